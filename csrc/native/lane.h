/* A lane of the store: caches of verdicts on classes, of key layouts, of treedefs and of paths. One call at a
 * time uses it, so nothing here is locked. */
#ifndef FT_LANE_H
#define FT_LANE_H

#include "native/treedef.h"

enum { FT_LANE_BYTES = 8 << 20, FT_STRUCTURES = 256, FT_PATH_SETS = 32, FT_REFUSALS = 64, FT_GUESSES = 512 };

/* `call` and `ref` let one call add a layout or registration to its draft only once. */
typedef struct {
    PyTypeObject *type; /* not a reference; `tag` tells whether it is still the same class */
    unsigned tag;       /* 0 if the verdict holds only during `call` */
    ft_kind kind;
    PyObject *weak_registration;
    uint64_t call;
    uint32_t ref, last_aux;
} ft_type_entry;

typedef struct {
    ft_layout *layout;
    uint64_t hash; /* of the keys in insertion order */
    uint64_t call;
    uint32_t ref;
} ft_layout_entry;

typedef struct {
    ft_treedef *treedef;
    Py_hash_t hash;
    Py_hash_t challenger; /* the last hash that missed here; it takes the place if it comes again */
    size_t bytes;
} ft_structure_entry;

/* Paths depend only on the nodes and their keys, so they can be kept for a tree whose classes cannot be. */
typedef struct {
    PyObject *paths;
    PyObject *nodes; /* the treedef's array, as bytes */
    PyObject *keys;  /* for each of its references, a tuple of path keys or None */
    size_t bytes;
} ft_paths_entry;

typedef struct {
    char padding_before[64];
    atomic_bool busy;
    bool spare;       /* not in the store, and freed on release */
    uint64_t call;    /* counts the claims */
    uint64_t version; /* of the registry, when `types` was last emptied */
    uint64_t flushes;
    atomic_size_t bytes;                   /* atomic only so that Store.nbytes may read it */
    PyTypeObject *builtins[FT_NAMEDTUPLE]; /* by kind: the built-in types that `types` has found to be nodes */
    /* Both tables use linear probing and are at most half full. */
    ft_type_entry *types;
    size_t type_mask, type_count;
    ft_layout_entry *layouts;
    size_t layout_mask, layout_count;
    uint32_t guesses[FT_GUESSES]; /* by the addresses of a few keys: where in `layouts` they last led */
    /* Once the lane is full: hashes of recently refused layouts, and the size of all that were refused. */
    uint64_t refused[FT_REFUSALS];
    size_t refused_bytes;
    ft_structure_entry *structures;     /* direct-mapped, made on demand */
    size_t last_structure;              /* tried first, which spares a repeated tree its hashing */
    ft_paths_entry paths[FT_PATH_SETS]; /* direct-mapped */
    char padding_after[64];
} ft_lane;

/* A lane that is already claimed. */
ft_lane *ft_lane_new(void);
void ft_lane_free(ft_lane *lane);
int ft_lane_traverse(ft_lane *lane, visitproc visit, void *arg);
size_t ft_lane_bytes(ft_lane *lane);

void ft_lane_forget_types(ft_lane *lane);

/* The entry for `type`, or the empty one that it would take. */
FT_INLINE ft_type_entry *ft_lane_probe_type(ft_lane *lane, PyTypeObject *type)
{
    for (size_t i = (size_t)(ft_mix(0, (uintptr_t)type) >> 40);; i++) {
        ft_type_entry *entry = &lane->types[i & lane->type_mask];
        if (FT_LIKELY(entry->type == type) || !entry->type) {
            return entry;
        }
    }
}

/* The verdict on `type`, if the lane has one that still holds. */
FT_INLINE ft_type_entry *ft_lane_find_type(ft_lane *lane, PyTypeObject *type)
{
    ft_type_entry *entry = ft_lane_probe_type(lane, type);
    bool holds = FT_LIKELY(entry->tag) ? entry->tag == ft_type_tag(type) : entry->call == lane->call;
    return holds ? entry : NULL;
}

ft_type_entry *ft_lane_add_type(ft_lane *lane, PyTypeObject *type, unsigned tag, const ft_verdict *verdict);

/* The next two look keys up. They run no Python code, so a critical section may be held. */

/* By the hash of plain keys. */
FT_INLINE ft_layout_entry *ft_lane_find_layout(ft_lane *lane, ft_items items, uint64_t hash, ft_dict_order order)
{
    for (size_t i = (size_t)(hash >> 40);; i++) {
        ft_layout_entry *entry = &lane->layouts[i & lane->layout_mask];
        if (!entry->layout) {
            return NULL;
        }
        if (entry->hash == hash && entry->layout->dict_order == order && ft_items_fit(items, entry->layout)) {
            return entry;
        }
    }
}

/* By a guess, which spares a look at the keys if they are the objects that were here before. `*guess` is set to
 * where a better one can be left. */
FT_INLINE ft_layout_entry *ft_lane_guess_layout(ft_lane *lane, ft_items items, ft_dict_order order, uint32_t **guess)
{
    uintptr_t clue = items.count;
    if (FT_LIKELY(items.count > 0)) {
        clue += (uintptr_t)items.keys[0] + 2 * (uintptr_t)items.keys[(items.count >> 1) * items.stride] +
                4 * (uintptr_t)items.keys[(items.count - 1) * items.stride];
    }
    *guess = &lane->guesses[ft_mix(0, clue) / (UINT64_MAX / FT_GUESSES + 1)];
    ft_layout_entry *entry = &lane->layouts[**guess];
    return entry->layout && entry->layout->dict_order == order && ft_items_fit(items, entry->layout) ? entry : NULL;
}

/* Remembers a layout of plain keys, if it fits, as `ref` of this call. Returns whether it did, or -1. */
int ft_lane_add_layout(ft_lane *lane, ft_layout *layout, uint64_t hash, uint32_t ref);

/* The treedef for a draft whose references are all layouts of this lane: a remembered one, or else a new one.
 */
ft_treedef *ft_lane_treedef(ft_lane *lane, ft_draft *draft, ft_registry *registry, Py_ssize_t leaf_count);

/* The paths of a treedef whose keys are all plain and which has no custom node: remembered ones, or else new. */
PyObject *ft_lane_paths(ft_lane *lane, ft_treedef *treedef);

#endif
