#include "walk/dicts.h"

#include "walk/read.h"

/* Hashes keys in their order, if all are plain. Runs no Python code. */
FT_INLINE bool hash_plain_keys(ft_items items, uint64_t *result)
{
    uint64_t hash = 0;
    for (Py_ssize_t i = 0; i < items.count; i++) {
        PyObject *key = items.keys[i * items.stride];
        Py_hash_t key_hash = PyUnicode_CheckExact(key) ? FT_PEEK(((PyASCIIObject *)key)->hash) : -1;
        if (FT_UNLIKELY(key_hash == -1)) {
            if (!ft_key_is_plain(key)) {
                return false;
            }
            key_hash = PyObject_Hash(key);
        }
        hash = ft_mix(hash, (uint64_t)key_hash);
    }
    *result = hash;
    return true;
}

FT_INLINE Py_ssize_t use_key_order(ft_walk *walk, ft_key_order_entry *entry)
{
    if (entry->call != walk->cache->call) {
        Py_ssize_t ref = ft_draft_keep(&walk->draft, Py_NewRef(entry->key_order));
        if (ref < 0) {
            return -1;
        }
        entry->call = walk->cache->call;
        entry->ref = (uint32_t)ref;
    }
    return entry->ref;
}

/* What a search for a dict's key order has found out. */
typedef struct {
    ft_key_order_entry *entry; /* or NULL */
    bool plain;
    uint64_t hash; /* if the keys are plain */
} Search;

/* Runs no Python code. */
static Search search_key_order(ft_cache *cache, ft_items items, ft_dict_order order)
{
    Search search = {0};
    if ((search.plain = hash_plain_keys(items, &search.hash))) {
        search.entry = ft_cache_find_key_order(cache, items, search.hash, order);
    }
    return search;
}

/* Makes the key order of `walk->keys`, and returns its index in the draft. */
static Py_ssize_t make_key_order(ft_walk *walk, ft_dict_order order, const Search *search)
{
    PyObject **keys = walk->keys.at;
    Py_ssize_t count = walk->keys.size;
    ft_key_order *key_order = (ft_key_order *)walk->draft.refs.at[walk->unstored_key_order];
    if (walk->unstored_key_order && Py_SIZE(key_order) == count && key_order->dict_order == order &&
        memcmp(key_order->keys, keys, count * sizeof(PyObject *)) == 0) {
        return walk->unstored_key_order;
    }
    bool sorts = search->plain && order != FT_ORDER_INSERTION;
    const uint32_t *hint = sorts ? ft_cache_find_hint(walk->cache, search->hash, count) : NULL;
    key_order = ft_key_order_new(keys, count, order, (PyObject *)walk->registry, hint);
    Py_ssize_t ref = ft_draft_keep(&walk->draft, (PyObject *)key_order);
    int stored = ref < 0         ? -1
                 : search->plain ? ft_cache_add_key_order(walk->cache, key_order, search->hash, (uint32_t)ref)
                                 : 0;
    if (stored == 0) {
        walk->plain = false;
        walk->unstored_key_order = (uint32_t)ref;
    }
    return stored < 0 ? -1 : ref;
}

/* Moves `walk->values` to the leaves, in the order of the key order at `ref` in the draft. Returns `ref`. */
FT_INLINE Py_ssize_t place_values(ft_walk *walk, ft_key_order *key_order, Py_ssize_t ref)
{
    Py_ssize_t count = walk->values.size;
    if (ref < 0 || FT_RESERVE(&walk->leaves, count) < 0) {
        return -1;
    }
    PyObject **to = walk->leaves.at + walk->leaves.size, **from = walk->values.at;
    const uint32_t *order = key_order->order;
    walk->leaves.size += count;
    walk->values.size = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        to[i] = from[order[i]];
    }
    return ref;
}

/* Moves the dict in `walk->keys` and `walk->values` to the leaves. Returns its key order's index in the draft. */
static Py_ssize_t place_items(ft_walk *walk, ft_dict_order order, const Search *search)
{
    Py_ssize_t ref = search->entry ? use_key_order(walk, search->entry) : make_key_order(walk, order, search);
    ft_refs_truncate(&walk->keys, 0);
    return ref < 0 ? -1 : place_values(walk, (ft_key_order *)walk->draft.refs.at[ref], ref);
}

/* The rest of a dict's critical section when the guess was wrong. Keeps the keys if they have no key order yet. */
FT_OUT_OF_LINE static Search search_or_keep(ft_walk *walk, PyObject *const *keys, Py_ssize_t stride, uint32_t *guess)
{
    ft_items items = {keys, NULL, walk->values.size, stride};
    Search search = search_key_order(walk->cache, items, walk->registry->dict_order);
    if (search.entry) {
        *guess = (uint32_t)(search.entry - walk->cache->key_orders);
    } else {
        ft_keep_column(keys, items.count, stride, &walk->keys);
    }
    return search;
}

/* Reads a dict by a key order that is too large for the cache, if its keys fit one. Returns 0 if they do not. */
FT_OUT_OF_LINE static Py_ssize_t read_by_hint(ft_walk *walk, PyObject *dict)
{
    ft_key_order *key_order;
    for (size_t next = 0; (key_order = ft_cache_next_hinted(walk->cache, PyDict_GET_SIZE(dict), &next));) {
        int fit = ft_read_dict_if_fits(dict, key_order, &walk->keys, &walk->values, &walk->leaves, false);
        if (fit > 0) {
            Py_ssize_t ref = ft_draft_keep(&walk->draft, (PyObject *)key_order);
            walk->plain = false;
            walk->unstored_key_order = ref < 0 ? 0 : (uint32_t)ref;
            return ref;
        }
        Py_DECREF(key_order);
        if (fit < 0) {
            return -1;
        }
    }
    return 0;
}

/* A known key order is found inside the critical section, which spares the keys their reference counting. The values
 * come first: they are the likeliest to miss the cache, and need not wait for the key order. */
FT_INLINE_ACROSS_FILES Py_ssize_t ft_walk_dict(ft_walk *walk, PyObject *dict)
{
    Py_ssize_t ref;
    if (FT_UNLIKELY(PyDict_GET_SIZE(dict) > FT_FEWEST_FOR_HINT) && (ref = read_by_hint(walk, dict))) {
        return ref;
    }
    ft_key_order_entry *guessed = NULL;
    Search search;
    int status;
    ft_prefetch_neighbours(dict, 1);
    Py_BEGIN_CRITICAL_SECTION(dict);
    ft_items items;
    if ((status = ft_peek_items(dict, &walk->keys, &walk->values, &items)) == 0) {
        if (items.count) { /* in case the keys are new objects */
            FT_PREFETCH(items.keys[0]);
            FT_PREFETCH(items.keys[(items.count - 1) * items.stride]);
        }
        ft_prefetch_neighbours(items.values, 3);
        ft_keep_column(items.values, items.count, items.stride, &walk->values);
        uint32_t *guess;
        guessed = ft_cache_guess_key_order(walk->cache, items, walk->registry->dict_order, &guess);
        if (FT_UNLIKELY(!guessed)) {
            search = search_or_keep(walk, items.keys, items.stride, guess);
        }
    }
    Py_END_CRITICAL_SECTION();
    if (FT_LIKELY(guessed)) {
        return place_values(walk, guessed->key_order, use_key_order(walk, guessed));
    }
    return status < 0 ? -1 : place_items(walk, walk->registry->dict_order, &search);
}

Py_ssize_t ft_walk_ordered_dict(ft_walk *walk, PyObject *dict)
{
    if (ft_read_ordered_dict(dict, &walk->keys, &walk->values) < 0) {
        return -1;
    }
    Search search =
        search_key_order(walk->cache, (ft_items){walk->keys.at, NULL, walk->keys.size, 1}, FT_ORDER_INSERTION);
    return place_items(walk, FT_ORDER_INSERTION, &search);
}
