/* Key paths, worked out from a treedef.
 *
 * A treedef does not hold the keys that a flatten_with_keys function gives. They come separately, as
 * `own_keys`: a tuple for each node that has such a function, in node order. Nodes past its end get flat
 * indices. With NULL for `own_keys`, every key is bare: a dict's key, a dataclass's field name, a node's own entry, or
 * else an int. */
#ifndef FT_PATHS_H
#define FT_PATHS_H

#include "model/treedef.h"

/* The key of child `index`. `own_keys` is this node's tuple, or NULL. */
PyObject *ft_child_key(const ft_node *node, PyObject *const *refs, PyObject *own_keys, Py_ssize_t index);

typedef struct {
    const ft_node *node;
    PyObject *own_keys;
    uint32_t next_child;
} ft_cursor_frame;

/* Steps through every position of a treedef, keeping the path to it. */
typedef struct {
    ft_treedef *treedef;
    const ft_refs *own_keys;
    const ft_node *node; /* the next one */
    Py_ssize_t leaf, keyed_nodes, work;
    FT_VECTOR(ft_cursor_frame, 16) frames;
    ft_refs path; /* a key for each frame */
} ft_cursor;

void ft_cursor_init(ft_cursor *cursor, ft_treedef *treedef, const ft_refs *own_keys);
void ft_cursor_free(ft_cursor *cursor);

/* The path of the next leaf, of which there must be one. */
PyObject *ft_cursor_next_path(ft_cursor *cursor);

/* A tuple with every leaf's path. */
PyObject *ft_leaf_paths(ft_treedef *treedef, const ft_refs *own_keys);

/* A tuple with the paths of some leaves, or of some positions. `wanted` is a tuple of ascending indices. */
PyObject *ft_some_paths(ft_treedef *treedef, const ft_refs *own_keys, PyObject *wanted, bool leaves_only);

#endif
