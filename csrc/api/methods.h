/* The C methods of TreeDef. */
#ifndef FT_METHODS_H
#define FT_METHODS_H

#include "runtime/state.h"

extern PyMethodDef ft_treedef_methods[];

#endif
