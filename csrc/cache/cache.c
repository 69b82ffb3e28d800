/* The collector may traverse a cache whenever its user releases a reference, so every function here unlinks
 * first and releases afterwards. */
#include "cache/cache.h"

enum { FIRST_CAPACITY = 32, MOST_TYPES = 1 << 13 };

size_t ft_cache_bytes(ft_cache *cache)
{
    return atomic_load_explicit(&cache->bytes, memory_order_relaxed);
}

static void set_cache_bytes(ft_cache *cache, size_t bytes)
{
    atomic_store_explicit(&cache->bytes, bytes, memory_order_relaxed);
}

void ft_cache_forget_types(ft_cache *cache)
{
    for (size_t i = 0; cache->type_count && i <= cache->type_mask; i++) {
        PyObject *detail = cache->types[i].detail;
        cache->types[i] = (ft_type_entry){0};
        Py_XDECREF(detail);
    }
    cache->type_count = 0;
    memset(cache->builtins, 0, sizeof cache->builtins);
}

static void forget_structure(ft_cache *cache, ft_structure_entry *entry)
{
    ft_structure_entry old = *entry;
    *entry = (ft_structure_entry){0};
    set_cache_bytes(cache, ft_cache_bytes(cache) - old.bytes);
    Py_XDECREF(old.treedef);
}

static void forget_paths(ft_cache *cache, ft_paths_entry *entry)
{
    ft_paths_entry old = *entry;
    *entry = (ft_paths_entry){0};
    set_cache_bytes(cache, ft_cache_bytes(cache) - old.bytes);
    Py_XDECREF(old.paths);
    Py_XDECREF(old.nodes);
    Py_XDECREF(old.keys);
}

/* Steals `weak`, which may be NULL. */
static void set_hinted_key_order(ft_hint *hint, PyObject *weak)
{
    PyObject *old = hint->weak_key_order, *key_order;
    hint->weak_key_order = weak;
    if (old && PyWeakref_GetRef(old, &key_order) > 0) {
        Py_CLEAR(((ft_key_order *)key_order)->itself);
        Py_DECREF(key_order);
    }
    Py_XDECREF(old);
}

static void forget_hint(ft_cache *cache, ft_hint *hint)
{
    set_hinted_key_order(hint, NULL);
    set_cache_bytes(cache, ft_cache_bytes(cache) - hint->count * sizeof *hint->order);
    PyMem_Free(hint->order);
    *hint = (ft_hint){0};
}

/* Structures and paths go with the key orders, which they would otherwise keep alive uncounted. */
static void flush(ft_cache *cache)
{
    for (size_t i = 0; cache->structures && i < FT_STRUCTURES; i++) {
        forget_structure(cache, &cache->structures[i]);
    }
    for (size_t i = 0; i < FT_PATH_SETS; i++) {
        forget_paths(cache, &cache->paths[i]);
    }
    for (size_t i = 0; i < FT_HINTS; i++) {
        forget_hint(cache, &cache->hints[i]);
    }
    for (size_t i = 0; i <= cache->key_order_mask; i++) {
        Py_CLEAR(cache->key_orders[i].key_order);
    }
    cache->key_order_count = 0;
    cache->refused_bytes = 0;
    cache->flushes++;
    set_cache_bytes(cache, 0);
}

void ft_cache_free(ft_cache *cache)
{
    ft_cache_forget_types(cache);
    flush(cache);
    PyMem_Free(cache->types);
    PyMem_Free(cache->key_orders);
    PyMem_Free(cache->structures);
    PyMem_Free(cache);
}

ft_cache *ft_cache_new(void)
{
    ft_cache *cache = PyMem_Calloc(1, sizeof(ft_cache));
    ft_type_entry *types = PyMem_Calloc(FIRST_CAPACITY, sizeof(ft_type_entry));
    ft_key_order_entry *key_orders = PyMem_Calloc(FIRST_CAPACITY, sizeof(ft_key_order_entry));
    if (!cache || !types || !key_orders) {
        PyMem_Free(cache);
        PyMem_Free(types);
        PyMem_Free(key_orders);
        PyErr_NoMemory();
        return NULL;
    }
    atomic_init(&cache->busy, true);
    cache->types = types;
    cache->key_orders = key_orders;
    cache->type_mask = cache->key_order_mask = FIRST_CAPACITY - 1;
    return cache;
}

static int grow_types(ft_cache *cache)
{
    ft_type_entry *old = cache->types;
    size_t capacity = cache->type_mask + 1;
    ft_type_entry *grown = PyMem_Calloc(2 * capacity, sizeof(ft_type_entry));
    if (!grown) {
        PyErr_NoMemory();
        return -1;
    }
    cache->types = grown;
    cache->type_mask = 2 * capacity - 1;
    for (size_t i = 0; i < capacity; i++) {
        if (old[i].type) {
            *ft_cache_probe_type(cache, old[i].type) = old[i];
        }
    }
    PyMem_Free(old);
    return 0;
}

int ft_cache_renew_leaf(ft_cache *cache, PyTypeObject *type)
{
    ft_type_entry *entry = ft_cache_probe_type(cache, type);
    if (entry->kind != FT_LEAF || !entry->detail || !entry->until || !entry->tag || entry->tag != ft_type_tag(type)) {
        return 0;
    }
    int shows = ft_signs_show(entry->detail, type);
    if (shows == 0) {
        entry->until = cache->call;
    }
    return shows < 0 ? -1 : !shows;
}

ft_type_entry *ft_cache_add_type(ft_cache *cache, PyTypeObject *type, unsigned tag,
                                 const ft_classification *classification)
{
    if (cache->type_count >= MOST_TYPES) {
        ft_cache_forget_types(cache);
    }
    if (2 * cache->type_count > cache->type_mask && grow_types(cache) < 0) {
        return NULL;
    }
    PyObject *detail = Py_XNewRef(classification->signs);
    if (classification->registration && !(detail = PyWeakref_NewRef((PyObject *)classification->registration, NULL))) {
        return NULL;
    }
    ft_type_entry *entry = ft_cache_probe_type(cache, type);
    PyObject *old = entry->detail;
    cache->type_count += !entry->type;
    if (classification->kind != FT_LEAF && !FT_HAS_REGISTRATION(classification->kind)) {
        cache->builtins[classification->kind] = type;
    }
    PyObject *signs = classification->signs;
    uint64_t until = signs && !PyTuple_GET_SIZE(signs) ? 0 : tag && !signs ? UINT64_MAX : cache->call;
    *entry = (ft_type_entry){type, tag, classification->kind, until, detail, .call = cache->call};
    Py_XDECREF(old);
    return entry;
}

static void place_key_order(ft_cache *cache, ft_key_order_entry entry)
{
    size_t i = (size_t)(entry.hash >> 40);
    while (cache->key_orders[i & cache->key_order_mask].key_order) {
        i++;
    }
    cache->key_orders[i & cache->key_order_mask] = entry;
}

static int grow_key_orders(ft_cache *cache)
{
    ft_key_order_entry *old = cache->key_orders;
    size_t capacity = cache->key_order_mask + 1;
    ft_key_order_entry *grown = PyMem_Calloc(2 * capacity, sizeof(ft_key_order_entry));
    if (!grown) {
        PyErr_NoMemory();
        return -1;
    }
    cache->key_orders = grown;
    cache->key_order_mask = 2 * capacity - 1;
    for (size_t i = 0; i < capacity; i++) {
        if (old[i].key_order) {
            place_key_order(cache, old[i]);
        }
    }
    PyMem_Free(old);
    return 0;
}

/* An upper estimate, with the keys, the table entry, and the template and path keys that may come later. It
 * stops counting once no cache could hold that much. */
static size_t key_order_bytes(ft_key_order *key_order)
{
    size_t bytes = 512;
    for (Py_ssize_t i = 0; i < Py_SIZE(key_order) && bytes <= FT_CACHE_BYTES; i++) {
        PyObject *key = key_order->keys[i];
        bytes += 224 + (PyUnicode_CheckExact(key) ? (size_t)PyUnicode_GET_LENGTH(key) * PyUnicode_KIND(key)
                        : PyBytes_CheckExact(key) ? (size_t)PyBytes_GET_SIZE(key)
                                                  : (size_t)_PyLong_NumBits(key) / 7);
    }
    return bytes;
}

/* A full cache is emptied only for keys that come twice, or after many refusals. Emptying it for every newcomer
 * would make a stream of new keys, or a rotation larger than the cache, slower than having no cache. */
static bool deserves_room(ft_cache *cache, uint64_t hash, size_t bytes)
{
    uint64_t *refused = &cache->refused[(hash >> 40) % FT_REFUSALS];
    bool repeated = *refused == hash;
    *refused = hash;
    cache->refused_bytes += bytes;
    return repeated || cache->refused_bytes / 16 > FT_CACHE_BYTES;
}

static bool make_room(ft_cache *cache, uint64_t hash, size_t bytes)
{
    if (ft_cache_bytes(cache) + bytes > FT_CACHE_BYTES && deserves_room(cache, hash, bytes)) {
        flush(cache);
    }
    return ft_cache_bytes(cache) + bytes <= FT_CACHE_BYTES;
}

static ft_hint *find_hint(ft_cache *cache, uint64_t hash, Py_ssize_t count)
{
    for (ft_hint *hint = cache->hints; count > FT_FEWEST_FOR_HINT && hint < cache->hints + FT_HINTS; hint++) {
        if (hint->hash == hash && hint->count == count) {
            return hint;
        }
    }
    return NULL;
}

const uint32_t *ft_cache_find_hint(ft_cache *cache, uint64_t hash, Py_ssize_t count)
{
    ft_hint *hint = find_hint(cache, hash, count);
    return hint ? hint->order : NULL;
}

ft_key_order *ft_cache_next_hinted(ft_cache *cache, Py_ssize_t count, size_t *next)
{
    PyObject *key_order = NULL;
    for (; !key_order && *next < FT_HINTS; ++*next) {
        ft_hint *hint = &cache->hints[*next];
        if (hint->count == count && hint->weak_key_order && PyWeakref_GetRef(hint->weak_key_order, &key_order) <= 0) {
            key_order = NULL;
        }
    }
    return (ft_key_order *)key_order;
}

static int point_hint_at(ft_hint *hint, ft_key_order *key_order, bool lingers)
{
    set_hinted_key_order(hint, ft_key_order_weakly(key_order, lingers));
    return hint->weak_key_order ? 0 : -1;
}

static int add_hint(ft_cache *cache, ft_key_order *key_order, uint64_t hash)
{
    Py_ssize_t count = Py_SIZE(key_order);
    size_t bytes = count * sizeof(uint32_t);
    ft_hint *hint = find_hint(cache, hash, count);
    if (hint && key_order->dict_order != FT_ORDER_INSERTION) {
        return point_hint_at(hint, key_order, true);
    }
    if (key_order->dict_order == FT_ORDER_INSERTION || count <= FT_FEWEST_FOR_HINT || bytes > FT_CACHE_BYTES ||
        !make_room(cache, hash, bytes)) {
        return 0;
    }
    uint32_t *order = PyMem_Malloc(bytes);
    if (!order) {
        PyErr_NoMemory();
        return -1;
    }
    hint = &cache->hints[cache->next_hint++ % FT_HINTS];
    forget_hint(cache, hint);
    *hint = (ft_hint){hash, count, memcpy(order, key_order->order, bytes), NULL};
    set_cache_bytes(cache, ft_cache_bytes(cache) + bytes);
    return point_hint_at(hint, key_order, false);
}

int ft_cache_add_key_order(ft_cache *cache, ft_key_order *key_order, uint64_t hash, uint32_t ref)
{
    size_t bytes = key_order_bytes(key_order);
    if (bytes > FT_CACHE_BYTES) {
        return add_hint(cache, key_order, hash);
    }
    if (!make_room(cache, hash, bytes)) {
        return 0;
    }
    if (2 * cache->key_order_count > cache->key_order_mask && grow_key_orders(cache) < 0) {
        return -1;
    }
    place_key_order(cache, (ft_key_order_entry){(ft_key_order *)Py_NewRef(key_order), hash, cache->call, ref});
    cache->key_order_count++;
    set_cache_bytes(cache, ft_cache_bytes(cache) + bytes);
    return 1;
}

/* Identical down to the objects, so that a dict never comes back in an equal dict's order. */
static bool is_identical(const ft_treedef *treedef, const ft_draft *draft, Py_ssize_t leaf_count)
{
    return treedef->leaf_count == leaf_count && treedef->node_count == draft->nodes.size &&
           treedef->ref_count == draft->refs.size &&
           memcmp(treedef->refs, draft->refs.at, draft->refs.size * sizeof(PyObject *)) == 0 &&
           memcmp(treedef->nodes, draft->nodes.at, draft->nodes.size * sizeof(ft_node)) == 0;
}

ft_treedef *ft_cache_treedef(ft_cache *cache, ft_draft *draft, ft_registry *registry, Py_ssize_t leaf_count)
{
    if (!cache->structures && !(cache->structures = PyMem_Calloc(FT_STRUCTURES, sizeof(ft_structure_entry)))) {
        PyErr_NoMemory();
        return NULL;
    }
    ft_treedef *last = cache->structures[cache->last_structure].treedef;
    if (last && is_identical(last, draft, leaf_count)) {
        return (ft_treedef *)Py_NewRef(last);
    }
    Py_hash_t hash = ft_draft_hash(draft, leaf_count);
    ft_structure_entry *entry = &cache->structures[cache->last_structure = hash % FT_STRUCTURES];
    if (entry->treedef && entry->hash == hash && is_identical(entry->treedef, draft, leaf_count)) {
        return (ft_treedef *)Py_NewRef(entry->treedef);
    }
    if (entry->treedef && entry->challenger != hash) {
        entry->challenger = hash;
        return ft_draft_finish(draft, registry, leaf_count, hash);
    }
    forget_structure(cache, entry);
    ft_treedef *treedef = ft_draft_finish(draft, registry, leaf_count, hash);
    size_t bytes = treedef ? 128 + Py_SIZE(treedef) * sizeof(PyObject *) : 0;
    if (treedef && ft_cache_bytes(cache) + bytes <= FT_CACHE_BYTES) {
        *entry = (ft_structure_entry){(ft_treedef *)Py_NewRef(treedef), hash, 0, bytes};
        set_cache_bytes(cache, ft_cache_bytes(cache) + bytes);
    }
    return treedef;
}

/* A node's tuple of path keys, or None if it needs none or has not made any. Borrowed. */
FT_INLINE PyObject *keys_behind(ft_treedef *treedef, const ft_node *node)
{
    void *detail = treedef->refs[node->detail];
    PyObject *keys = FT_HAS_KEY_ORDER(node->kind) ? FT_PUBLISHED(&((ft_key_order *)detail)->path_keys)
                     : node->detail               ? ((ft_registration *)detail)->path_keys
                                                  : NULL;
    return keys ? keys : Py_None;
}

static bool paths_fit(const ft_paths_entry *entry, ft_treedef *treedef)
{
    size_t size = treedef->node_count * sizeof(ft_node);
    bool fit = entry->paths && PyTuple_GET_SIZE(entry->paths) == treedef->leaf_count &&
               (size_t)PyBytes_GET_SIZE(entry->nodes) == size &&
               memcmp(PyBytes_AS_STRING(entry->nodes), treedef->nodes, size) == 0;
    for (const ft_node *node = treedef->nodes; fit && node < treedef->nodes + treedef->node_count; node++) {
        fit = PyTuple_GET_ITEM(entry->keys, node->detail) == keys_behind(treedef, node);
    }
    return fit;
}

static size_t own_key_order_bytes(ft_treedef *treedef)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < treedef->ref_count; i++) {
        bytes +=
            Py_IS_TYPE(treedef->refs[i], ft.key_order_type) ? key_order_bytes((ft_key_order *)treedef->refs[i]) : 0;
    }
    return bytes;
}

static ft_paths_entry *paths_entry(ft_cache *cache, ft_treedef *treedef)
{
    return &cache->paths[ft_treedef_hash(treedef) % FT_PATH_SETS];
}

int ft_cache_add_paths(ft_cache *cache, ft_treedef *treedef, PyObject *paths)
{
    ft_paths_entry *entry = paths_entry(cache, treedef);
    forget_paths(cache, entry);
    size_t bytes = 120 * ((size_t)treedef->node_count + treedef->leaf_count); /* a key, an int and a node for each */
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(paths); i++) {
        bytes += 72 + sizeof(PyObject *) * PyTuple_GET_SIZE(PyTuple_GET_ITEM(paths, i));
    }
    if (ft_cache_bytes(cache) + bytes > FT_CACHE_BYTES) {
        /* Make room for next time, unless the tree would crowd itself out again. */
        if (bytes + own_key_order_bytes(treedef) <= FT_CACHE_BYTES / 2) {
            flush(cache);
        }
        return 0;
    }
    PyObject *nodes = PyBytes_FromStringAndSize((char *)treedef->nodes, treedef->node_count * sizeof(ft_node));
    PyObject *keys = nodes ? PyTuple_New(treedef->ref_count) : NULL;
    if (!keys) {
        Py_XDECREF(nodes);
        return -1;
    }
    for (uint32_t i = 0; i < treedef->ref_count; i++) {
        PyTuple_SET_ITEM(keys, i, Py_NewRef(Py_None));
    }
    for (const ft_node *node = treedef->nodes; node < treedef->nodes + treedef->node_count; node++) {
        Py_SETREF(((PyTupleObject *)keys)->ob_item[node->detail], Py_NewRef(keys_behind(treedef, node)));
    }
    *entry = (ft_paths_entry){Py_NewRef(paths), nodes, keys, bytes};
    set_cache_bytes(cache, ft_cache_bytes(cache) + bytes);
    return 0;
}

PyObject *ft_cache_find_paths(ft_cache *cache, ft_treedef *treedef)
{
    ft_paths_entry *entry = paths_entry(cache, treedef);
    return paths_fit(entry, treedef) ? Py_NewRef(entry->paths) : NULL;
}

int ft_cache_traverse(ft_cache *cache, visitproc visit, void *arg)
{
    for (size_t i = 0; i <= cache->type_mask; i++) {
        Py_VISIT(cache->types[i].detail);
    }
    for (size_t i = 0; i <= cache->key_order_mask; i++) {
        Py_VISIT(cache->key_orders[i].key_order);
    }
    for (size_t i = 0; cache->structures && i < FT_STRUCTURES; i++) {
        Py_VISIT(cache->structures[i].treedef);
    }
    for (size_t i = 0; i < FT_HINTS; i++) {
        Py_VISIT(cache->hints[i].weak_key_order);
    }
    for (size_t i = 0; i < FT_PATH_SETS; i++) {
        Py_VISIT(cache->paths[i].paths);
        Py_VISIT(cache->paths[i].nodes);
        Py_VISIT(cache->paths[i].keys);
    }
    return 0;
}
