/* The walker: from a tree to its leaves and the draft of its treedef, without recursion. */
#ifndef FT_WALK_H
#define FT_WALK_H

#include "native/store.h"

/* A container whose children are still being visited. */
typedef struct {
    PyObject *container; /* a strong reference, so that its address identifies it */
    PyObject *own_keys;  /* borrowed from the walk, or NULL */
    Py_ssize_t node;
    Py_ssize_t floor; /* the size of `pending` below its children */
} ft_frame;

typedef enum {
    FT_WALK_KEYED = 1,           /* prefer flatten_with_keys functions, and keep their keys */
    FT_WALK_PREDICATE_PATHS = 2, /* call is_leaf(path, x) */
} ft_walk_option;

typedef struct {
    ft_registry *registry; /* borrowed */
    PyObject *is_leaf;     /* borrowed, or NULL */
    unsigned options;
    ft_lane *lane;           /* claimed between ft_walk_resume and ft_walk_pause */
    PyTypeObject *leaf_type; /* of the last leaf, which the next one usually shares */
    unsigned leaf_tag;
    PyObject *untagged; /* NULL, or a list of the leaf classes that the lane knows only by their addresses */
    uint64_t flushes;   /* the lane's, when it was claimed */
    bool plain;         /* the draft refers only to layouts that the lane holds */
    bool has_custom;
    uint32_t unstored_layout;            /* in the draft's refs: the last one that the lane does not hold, or 0 */
    Py_ssize_t count;                    /* nodes and leaves seen */
    Py_ssize_t count_at_scan;            /* for cycles */
    Py_ssize_t count_check, depth_check; /* when to leave the fast path next */
    ft_refs pending;                     /* objects not yet visited, the next on top */
    ft_refs leaves;
    ft_refs own_keys;     /* see paths.h */
    ft_refs keys, values; /* scratch space for one dict */
    FT_VECTOR(ft_frame, 8) frames;
    ft_draft draft;
} ft_walk;

/* `is_leaf` may be None. */
void ft_walk_init(ft_walk *walk, ft_registry *registry, PyObject *tree, PyObject *is_leaf, unsigned options);
void ft_walk_free(ft_walk *walk);

int ft_walk_resume(ft_walk *walk);
void ft_walk_pause(ft_walk *walk);

/* Walks until the tree ends or there are at least `wanted` leaves. After a failure the walk can only be
 * freed. */
int ft_walk_run(ft_walk *walk, Py_ssize_t wanted);

/* Whether the walk, which must have its lane, would open instances of `type`; or -1. */
int ft_walk_opens(ft_walk *walk, PyTypeObject *type);

/* The treedef of a finished walk, which must still have its lane. */
ft_treedef *ft_walk_treedef(ft_walk *walk);

/* The paths of that treedef's leaves, after a keyed walk. */
PyObject *ft_walk_paths(ft_walk *walk, ft_treedef *treedef);

#endif
