/* Sorting dict keys. */
#ifndef FT_SORT_H
#define FT_SORT_H

#include "runtime/state.h"

/* Sorts `order`, which holds each index of `keys` once, in linear time if it is sorted already. Returns 1 if that order
 * is strictly increasing, 0 if it is not or the keys cannot be compared, and -1 on a failure that must not be
 * swallowed. May run Python code, whose answers need not be consistent. */
int ft_sort_keys(PyObject *const *keys, Py_ssize_t count, uint32_t *order);

#endif
