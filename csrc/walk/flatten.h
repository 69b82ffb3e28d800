/* The walker: from a tree to its leaves and the draft of its treedef, without recursion. */
#ifndef FT_FLATTEN_H
#define FT_FLATTEN_H

#include "walk/walker.h"

/* `is_leaf` may be None. */
void ft_walk_init(ft_walk *walk, ft_registry *registry, PyObject *tree, PyObject *is_leaf, unsigned options);
void ft_walk_free(ft_walk *walk);

int ft_walk_resume(ft_walk *walk);
void ft_walk_pause(ft_walk *walk);

/* Walks until the tree ends or there are at least `wanted` leaves. After a failure the walk can only be
 * freed. */
int ft_walk_run(ft_walk *walk, Py_ssize_t wanted);

/* Whether the walk, which must have its cache, would open instances of `type`; or -1. */
int ft_walk_opens(ft_walk *walk, PyTypeObject *type);

/* For a paused walk that will make no treedef: cuts its draft down to one node and one reference for each frame, which
 * is all that an error's path needs. `settled` is the number of nodes that the last such call left. */
int ft_walk_forget(ft_walk *walk, Py_ssize_t settled);

/* Whether some path has more than a few dozen keys. */
bool ft_walk_went_deep(const ft_walk *walk);

/* The treedef of a finished walk, which must still have its cache. */
ft_treedef *ft_walk_treedef(ft_walk *walk);

/* The paths of that treedef's leaves, after a keyed walk. */
PyObject *ft_walk_paths(ft_walk *walk, ft_treedef *treedef);

#endif
