/* The treedefs of a root's children. Each costs its own size, whatever the size of its parent. */
#ifndef FT_CHILDREN_H
#define FT_CHILDREN_H

#include "model/treedef.h"

PyObject *ft_child(ft_treedef *treedef, Py_ssize_t index);

/* A list of all. */
PyObject *ft_children(ft_treedef *treedef);

#endif
