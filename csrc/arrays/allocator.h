/* Memory for a map's NumPy results. An array frees its own, on any thread, at any time. */
#ifndef FT_ALLOCATOR_H
#define FT_ALLOCATOR_H

#include "arrays/ndarray.h"

/* For arrays that will be written in full. */
extern ft_numpy_handler ft_result_handler;

int ft_allocator_setup(void);

/* Names NumPy's own handler, before ours is used. Every call must pass the same one. */
void ft_allocator_wrap(const ft_numpy_handler *numpys);

/* Returns the memory that is kept from freed results to the system, and says how many bytes it had. */
size_t ft_allocator_trim(void);

#endif
