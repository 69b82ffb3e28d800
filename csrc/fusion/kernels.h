/* `Kernel`, through which Python runs the engine on NumPy arrays. */
#ifndef FT_FUSION_KERNELS_H
#define FT_FUSION_KERNELS_H

#include "runtime/state.h"

int ft_kernels_setup(PyObject *module);

#endif
