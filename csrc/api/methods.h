/* The C methods of TreeDef. */
#ifndef FT_METHODS_H
#define FT_METHODS_H

#include "model/treedef.h"

extern PyMethodDef ft_treedef_methods[];

PyObject *ft_unflatten(ft_treedef *treedef, PyObject *leaves);

#endif
