/* Finds the calls of a map whose arguments share memory. `parallel/_sharing.py` is the way in. */
#ifndef FT_SHARING_H
#define FT_SHARING_H

#include "runtime/state.h"

extern PyMethodDef ft_sharing_functions[];

#endif
