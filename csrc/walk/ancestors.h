/* What a walk's open containers tell: the path so far, and whether the tree contains itself. */
#ifndef FT_ANCESTORS_H
#define FT_ANCESTORS_H

#include "walk/walker.h"

/* The path through the first `depth` frames. */
PyObject *ft_ancestors_path(ft_walk *walk, Py_ssize_t depth);

/* Raises CycleError if a container is its own ancestor. The walker asks only as the depth doubles and at each
 * check for signals, so the check costs an acyclic tree next to nothing. */
int ft_ancestors_check(ft_walk *walk);

/* Notes the path of the node being visited on the exception that is set, if that is a refusal to read the node. */
void ft_ancestors_blame(ft_walk *walk);

#endif
