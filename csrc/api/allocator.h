/* Memory for the NumPy arrays that are made while `split` runs. An array frees its own, on any thread, at any time. */
#ifndef FT_ALLOCATOR_H
#define FT_ALLOCATOR_H

#include "api/ndarray.h"

/* A handler that aligns the memory of NumPy's own to cache lines. Every call must pass the same one. */
ft_numpy_handler *ft_aligned_handler(const ft_numpy_handler *numpys);

#endif
