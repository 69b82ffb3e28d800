/* One of the store's caches. It remembers how classes were classified, key orders, treedefs and paths. One call at a
 * time uses it, so nothing here is locked. */
#ifndef FT_CACHE_H
#define FT_CACHE_H

#include "model/treedef.h"

#include "core/threads.h" /* after Python.h, which must come before any system header */

enum {
    FT_CACHE_BYTES = 8 << 20,
    FT_STRUCTURES = 256,
    FT_PATH_SETS = 32,
    FT_REFUSALS = 64,
    FT_GUESSES = 512,
    FT_HINTS = 8,
    FT_FEWEST_FOR_HINT = 64
};

/* `call` and `ref` let one call add a key order or registration to its draft only once. */
typedef struct {
    PyTypeObject *type; /* not a reference; `tag` tells whether it is still the same class */
    unsigned tag;       /* 0 if the class has none */
    ft_kind kind;
    uint64_t until;   /* the last call in which the classification holds; 0 if it was for one object */
    PyObject *detail; /* a weak reference to the registration; or, for a leaf, its signs (see registry.h) or NULL */
    uint64_t call;
    uint32_t ref, last_aux;
} ft_type_entry;

typedef struct {
    ft_key_order *key_order;
    uint64_t hash; /* of the keys in insertion order */
    uint64_t call;
    uint32_t ref;
} ft_key_order_entry;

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

/* How the keys of a dict were sorted, if they were too many to keep. It needs no trust: they are sorted again from
 * there, which takes one comparison each if it was right.
 *
 * Even that is spared while their key order lives, as it does in any treedef. Keys that have come twice also keep
 * theirs until the next collection. */
typedef struct {
    uint64_t hash; /* of the keys in insertion order */
    Py_ssize_t count;
    uint32_t *order;
    PyObject *weak_key_order;
} ft_hint;

typedef struct {
    char padding_before[FT_CACHE_LINE];
    atomic_bool busy;
    bool spare;       /* not in the store, and freed on release */
    uint64_t call;    /* counts the claims */
    uint64_t version; /* of the registry, when `types` was last emptied */
    uint64_t flushes;
    atomic_size_t bytes;                   /* relaxed: atomic only so that Store.nbytes may read it */
    PyTypeObject *builtins[FT_NAMEDTUPLE]; /* by kind: the built-in types that `types` has found to be nodes */
    /* Both tables use linear probing and are at most half full. */
    ft_type_entry *types;
    size_t type_mask, type_count;
    ft_key_order_entry *key_orders;
    size_t key_order_mask, key_order_count;
    uint32_t guesses[FT_GUESSES]; /* by the addresses of a few keys: where in `key_orders` they last led */
    /* Once the cache is full: hashes of recently refused key orders, and the size of all that were refused. */
    uint64_t refused[FT_REFUSALS];
    size_t refused_bytes;
    ft_hint hints[FT_HINTS]; /* replaced in turn */
    size_t next_hint;
    ft_structure_entry *structures;     /* direct-mapped, made on demand */
    size_t last_structure;              /* tried first, which spares a repeated tree its hashing */
    ft_paths_entry paths[FT_PATH_SETS]; /* direct-mapped */
    char padding_after[FT_CACHE_LINE];
} ft_cache;

/* A cache that is already claimed. */
ft_cache *ft_cache_new(void);
void ft_cache_free(ft_cache *cache);
int ft_cache_traverse(ft_cache *cache, visitproc visit, void *arg);
size_t ft_cache_bytes(ft_cache *cache);

void ft_cache_forget_types(ft_cache *cache);

/* The entry for `type`, or the empty one that it would take. */
FT_INLINE ft_type_entry *ft_cache_probe_type(ft_cache *cache, PyTypeObject *type)
{
    for (size_t i = (size_t)(ft_mix(0, (uintptr_t)type) >> 40);; i++) {
        ft_type_entry *entry = &cache->types[i & cache->type_mask];
        if (FT_LIKELY(entry->type == type) || !entry->type) {
            return entry;
        }
    }
}

/* The classification of `type`, if the cache has one that still holds. */
FT_INLINE ft_type_entry *ft_cache_find_type(ft_cache *cache, PyTypeObject *type)
{
    ft_type_entry *entry = ft_cache_probe_type(cache, type);
    return entry->tag == ft_type_tag(type) && entry->until >= cache->call ? entry : NULL;
}

/* Extends to this call the classification of a leaf whose signs do not show: 1 if it did, 0 if there is none such, or
 * -1. May run Python code. */
int ft_cache_renew_leaf(ft_cache *cache, PyTypeObject *type);

ft_type_entry *ft_cache_add_type(ft_cache *cache, PyTypeObject *type, unsigned tag,
                                 const ft_classification *classification);

/* The next two look keys up. They run no Python code, so a critical section may be held. */

/* By the hash of plain keys. */
FT_INLINE ft_key_order_entry *ft_cache_find_key_order(ft_cache *cache, ft_items items, uint64_t hash,
                                                      ft_dict_order order)
{
    for (size_t i = (size_t)(hash >> 40);; i++) {
        ft_key_order_entry *entry = &cache->key_orders[i & cache->key_order_mask];
        if (!entry->key_order) {
            return NULL;
        }
        if (entry->hash == hash && entry->key_order->dict_order == order && ft_items_fit(items, entry->key_order)) {
            return entry;
        }
    }
}

/* By a guess, which spares a look at the keys if they are the objects that were here before. `*guess` is set to
 * where a better one can be left. */
FT_INLINE ft_key_order_entry *ft_cache_guess_key_order(ft_cache *cache, ft_items items, ft_dict_order order,
                                                       uint32_t **guess)
{
    uintptr_t clue = items.count;
    if (FT_LIKELY(items.count > 0)) {
        clue += (uintptr_t)items.keys[0] + 2 * (uintptr_t)items.keys[(items.count >> 1) * items.stride] +
                4 * (uintptr_t)items.keys[(items.count - 1) * items.stride];
    }
    *guess = &cache->guesses[ft_mix(0, clue) / (UINT64_MAX / FT_GUESSES + 1)];
    ft_key_order_entry *entry = &cache->key_orders[**guess];
    return entry->key_order && entry->key_order->dict_order == order && ft_items_fit(items, entry->key_order) ? entry
                                                                                                              : NULL;
}

/* The hint for `count` plain keys with this hash, or NULL. It lasts until something is added. */
const uint32_t *ft_cache_find_hint(ft_cache *cache, uint64_t hash, Py_ssize_t count);

/* The next living key order of `count` keys that only a hint knows, from the hint `*next` on: a strong reference, or
 * NULL with no error. */
ft_key_order *ft_cache_next_hinted(ft_cache *cache, Py_ssize_t count, size_t *next);

/* Remembers a key order of plain keys, if it fits, as `ref` of this call. Returns whether it did, or -1. Of one that
 * would never fit, it keeps a hint. */
int ft_cache_add_key_order(ft_cache *cache, ft_key_order *key_order, uint64_t hash, uint32_t ref);

/* The treedef for a draft whose references are all key orders of this cache: a remembered one, or else a new one.
 */
ft_treedef *ft_cache_treedef(ft_cache *cache, ft_draft *draft, ft_registry *registry, Py_ssize_t leaf_count);

/* The next two are for a treedef whose keys are all plain and which has no custom node. */

/* The remembered paths of its leaves, or NULL with no error. */
PyObject *ft_cache_find_paths(ft_cache *cache, ft_treedef *treedef);

/* Remembers them, if they fit. */
int ft_cache_add_paths(ft_cache *cache, ft_treedef *treedef, PyObject *paths);

#endif
