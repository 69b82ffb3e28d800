/* The builder: from a treedef and its leaves to a tree, without recursion. */
#ifndef FT_BUILD_H
#define FT_BUILD_H

#include "model/treedef.h"

/* Consumes `leaves`, which holds exactly the treedef's number, on failure too. */
PyObject *ft_build(ft_treedef *treedef, ft_refs *leaves);

/* One object, from the borrowed values of its data fields and its static fields. */
PyObject *ft_build_dataclass(ft_registration *registration, PyObject *const *children, PyObject *const *statics);

#endif
