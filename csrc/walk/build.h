/* The builder: from a treedef and its leaves to a tree, without recursion. */
#ifndef FT_BUILD_H
#define FT_BUILD_H

#include "model/treedef.h"

/* Consumes `leaves`, which holds exactly the treedef's number, on failure too. */
PyObject *ft_build(ft_treedef *treedef, ft_refs *leaves);

#endif
