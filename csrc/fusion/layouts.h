/* How a NumPy array lies in memory, and making arrays for a fused function. */
#ifndef FT_FUSION_LAYOUTS_H
#define FT_FUSION_LAYOUTS_H

#include "arrays/ndarray.h"

/* Whether its elements fill their memory, in some order of its axes, and each axis goes forwards. */
bool ft_is_dense(const ft_ndarray *array);

/* Raises TypeError unless `api` is NumPy 2's. */
void **ft_require_numpy(PyObject *api);

extern PyMethodDef ft_layout_functions[];

#endif
