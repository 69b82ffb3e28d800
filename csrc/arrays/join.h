/* Joins many small NumPy arrays, or numbers, end to end, for tree_stack and tree_ravel. */
#ifndef FT_JOIN_H
#define FT_JOIN_H

#include "runtime/state.h"

extern PyMethodDef ft_join_functions[];

#endif
