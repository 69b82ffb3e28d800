/* Key paths, worked out from a treedef.
 *
 * A treedef does not hold the keys that a flatten_with_keys function gives. They come separately, as
 * `own_keys`: a tuple for each node that has such a function, in node order. Nodes past its end get flat
 * indices. */
#ifndef FT_PATHS_H
#define FT_PATHS_H

#include "model/treedef.h"

/* The key of child `index`. `own_keys` is this node's tuple, or NULL. */
PyObject *ft_child_key(const ft_node *node, PyObject *const *refs, PyObject *own_keys, Py_ssize_t index);

/* A tuple with every leaf's path. */
PyObject *ft_leaf_paths(ft_treedef *treedef, const ft_refs *own_keys);

/* A tuple with the paths of some leaves, or of some positions. `wanted` is a tuple of ascending indices. */
PyObject *ft_some_paths(ft_treedef *treedef, const ft_refs *own_keys, PyObject *wanted, bool leaves_only);

#endif
