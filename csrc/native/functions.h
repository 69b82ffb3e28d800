/* The module's functions. Python passes every argument by position; `_native.pyi` names them. */
#ifndef FT_FUNCTIONS_H
#define FT_FUNCTIONS_H

#include "native/state.h"

extern PyMethodDef ft_functions[];

#endif
