/* The state of one walk, which flatten.c drives and its helpers share. */
#ifndef FT_WALKER_H
#define FT_WALKER_H

#include "cache/store.h"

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
    FT_WALK_HOLES = 4,           /* take HOLE for a leaf */
} ft_walk_option;

typedef struct {
    ft_registry *registry; /* borrowed */
    PyObject *is_leaf;     /* borrowed, or NULL */
    unsigned options;
    ft_cache *cache;         /* claimed between ft_walk_resume and ft_walk_pause */
    PyTypeObject *leaf_type; /* of the last leaf, which the next one usually shares */
    unsigned leaf_tag;
    PyObject *untagged; /* NULL, or a list of the leaf classes that the cache knows only by their addresses */
    uint64_t flushes;   /* the cache's, when it was claimed */
    bool plain;         /* the draft refers only to key orders that the cache holds */
    bool has_custom;
    uint32_t unstored_key_order;         /* in the draft's refs: the last one that the cache does not hold, or 0 */
    Py_ssize_t count;                    /* nodes and leaves seen */
    Py_ssize_t count_at_scan;            /* for cycles */
    Py_ssize_t count_check, depth_check; /* when to leave the fast path next */
    Py_ssize_t size_check;               /* the count at which to look ahead next */
    PyObject *sample;                    /* see size.h; a strong reference or NULL, and None at first */
    bool repeats;
    ft_refs pending; /* objects not yet visited, the next on top */
    ft_refs leaves;
    ft_refs own_keys;     /* see paths.h */
    ft_refs keys, values; /* scratch space for one dict */
    FT_VECTOR(ft_frame, 8) frames;
    ft_draft draft;
} ft_walk;

#endif
