/* The collector may traverse a lane whenever its user releases a reference, so every function here unlinks
 * first and releases afterwards. */
#include "native/lane.h"

#include "native/paths.h"

enum { FIRST_CAPACITY = 32, MOST_TYPES = 1 << 13 };

size_t ft_lane_bytes(ft_lane *lane)
{
    return atomic_load_explicit(&lane->bytes, memory_order_relaxed);
}

static void set_lane_bytes(ft_lane *lane, size_t bytes)
{
    atomic_store_explicit(&lane->bytes, bytes, memory_order_relaxed);
}

void ft_lane_forget_types(ft_lane *lane)
{
    for (size_t i = 0; lane->type_count && i <= lane->type_mask; i++) {
        PyObject *weak = lane->types[i].weak_registration;
        lane->types[i] = (ft_type_entry){0};
        Py_XDECREF(weak);
    }
    lane->type_count = 0;
    memset(lane->builtins, 0, sizeof lane->builtins);
}

static void forget_structure(ft_lane *lane, ft_structure_entry *entry)
{
    ft_structure_entry old = *entry;
    *entry = (ft_structure_entry){0};
    set_lane_bytes(lane, ft_lane_bytes(lane) - old.bytes);
    Py_XDECREF(old.treedef);
}

static void forget_paths(ft_lane *lane, ft_paths_entry *entry)
{
    ft_paths_entry old = *entry;
    *entry = (ft_paths_entry){0};
    set_lane_bytes(lane, ft_lane_bytes(lane) - old.bytes);
    Py_XDECREF(old.paths);
    Py_XDECREF(old.nodes);
    Py_XDECREF(old.keys);
}

/* Structures and paths go with the layouts, which they would otherwise keep alive uncounted. */
static void flush(ft_lane *lane)
{
    for (size_t i = 0; lane->structures && i < FT_STRUCTURES; i++) {
        forget_structure(lane, &lane->structures[i]);
    }
    for (size_t i = 0; i < FT_PATH_SETS; i++) {
        forget_paths(lane, &lane->paths[i]);
    }
    for (size_t i = 0; i <= lane->layout_mask; i++) {
        Py_CLEAR(lane->layouts[i].layout);
    }
    lane->layout_count = 0;
    lane->refused_bytes = 0;
    lane->flushes++;
    set_lane_bytes(lane, 0);
}

void ft_lane_free(ft_lane *lane)
{
    ft_lane_forget_types(lane);
    flush(lane);
    PyMem_Free(lane->types);
    PyMem_Free(lane->layouts);
    PyMem_Free(lane->structures);
    PyMem_Free(lane);
}

ft_lane *ft_lane_new(void)
{
    ft_lane *lane = PyMem_Calloc(1, sizeof(ft_lane));
    ft_type_entry *types = PyMem_Calloc(FIRST_CAPACITY, sizeof(ft_type_entry));
    ft_layout_entry *layouts = PyMem_Calloc(FIRST_CAPACITY, sizeof(ft_layout_entry));
    if (!lane || !types || !layouts) {
        PyMem_Free(lane);
        PyMem_Free(types);
        PyMem_Free(layouts);
        PyErr_NoMemory();
        return NULL;
    }
    atomic_init(&lane->busy, true);
    lane->types = types;
    lane->layouts = layouts;
    lane->type_mask = lane->layout_mask = FIRST_CAPACITY - 1;
    return lane;
}

static int grow_types(ft_lane *lane)
{
    ft_type_entry *old = lane->types;
    size_t capacity = lane->type_mask + 1;
    ft_type_entry *grown = PyMem_Calloc(2 * capacity, sizeof(ft_type_entry));
    if (!grown) {
        PyErr_NoMemory();
        return -1;
    }
    lane->types = grown;
    lane->type_mask = 2 * capacity - 1;
    for (size_t i = 0; i < capacity; i++) {
        if (old[i].type) {
            *ft_lane_probe_type(lane, old[i].type) = old[i];
        }
    }
    PyMem_Free(old);
    return 0;
}

ft_type_entry *ft_lane_add_type(ft_lane *lane, PyTypeObject *type, unsigned tag, const ft_verdict *verdict)
{
    if (lane->type_count >= MOST_TYPES) {
        ft_lane_forget_types(lane);
    }
    if (2 * lane->type_count > lane->type_mask && grow_types(lane) < 0) {
        return NULL;
    }
    PyObject *weak = NULL;
    if (verdict->registration && !(weak = PyWeakref_NewRef((PyObject *)verdict->registration, NULL))) {
        return NULL;
    }
    ft_type_entry *entry = ft_lane_probe_type(lane, type);
    PyObject *old = entry->weak_registration;
    lane->type_count += !entry->type;
    if (verdict->kind != FT_LEAF && !FT_HAS_REGISTRATION(verdict->kind)) {
        lane->builtins[verdict->kind] = type;
    }
    *entry = (ft_type_entry){type, verdict->lasting ? tag : 0, verdict->kind, weak, .call = lane->call};
    Py_XDECREF(old);
    return entry;
}

static void place_layout(ft_lane *lane, ft_layout_entry entry)
{
    size_t i = (size_t)(entry.hash >> 40);
    while (lane->layouts[i & lane->layout_mask].layout) {
        i++;
    }
    lane->layouts[i & lane->layout_mask] = entry;
}

static int grow_layouts(ft_lane *lane)
{
    ft_layout_entry *old = lane->layouts;
    size_t capacity = lane->layout_mask + 1;
    ft_layout_entry *grown = PyMem_Calloc(2 * capacity, sizeof(ft_layout_entry));
    if (!grown) {
        PyErr_NoMemory();
        return -1;
    }
    lane->layouts = grown;
    lane->layout_mask = 2 * capacity - 1;
    for (size_t i = 0; i < capacity; i++) {
        if (old[i].layout) {
            place_layout(lane, old[i]);
        }
    }
    PyMem_Free(old);
    return 0;
}

/* An upper estimate, with the keys, the table entry, and the template and path keys that may come later. */
static size_t layout_bytes(ft_layout *layout)
{
    size_t bytes = 512;
    for (Py_ssize_t i = 0; i < Py_SIZE(layout); i++) {
        PyObject *key = layout->keys[i];
        bytes += 224 + (PyUnicode_CheckExact(key) ? (size_t)PyUnicode_GET_LENGTH(key) * PyUnicode_KIND(key)
                        : PyBytes_CheckExact(key) ? (size_t)PyBytes_GET_SIZE(key)
                                                  : (size_t)_PyLong_NumBits(key) / 7);
    }
    return bytes;
}

/* A full lane is emptied only for keys that come twice, or after many refusals. Emptying it for every newcomer
 * would make a stream of new keys, or a rotation larger than the lane, slower than having no cache. */
static bool deserves_room(ft_lane *lane, uint64_t hash, size_t bytes)
{
    uint64_t *refused = &lane->refused[(hash >> 40) % FT_REFUSALS];
    bool repeated = *refused == hash;
    *refused = hash;
    lane->refused_bytes += bytes;
    return repeated || lane->refused_bytes / 16 > FT_LANE_BYTES;
}

int ft_lane_add_layout(ft_lane *lane, ft_layout *layout, uint64_t hash, uint32_t ref)
{
    size_t bytes = layout_bytes(layout);
    if (bytes > FT_LANE_BYTES) {
        return 0;
    }
    if (ft_lane_bytes(lane) + bytes > FT_LANE_BYTES) {
        if (!deserves_room(lane, hash, bytes)) {
            return 0;
        }
        flush(lane);
    }
    if (2 * lane->layout_count > lane->layout_mask && grow_layouts(lane) < 0) {
        return -1;
    }
    place_layout(lane, (ft_layout_entry){(ft_layout *)Py_NewRef(layout), hash, lane->call, ref});
    lane->layout_count++;
    set_lane_bytes(lane, ft_lane_bytes(lane) + bytes);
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

ft_treedef *ft_lane_treedef(ft_lane *lane, ft_draft *draft, ft_registry *registry, Py_ssize_t leaf_count)
{
    if (!lane->structures && !(lane->structures = PyMem_Calloc(FT_STRUCTURES, sizeof(ft_structure_entry)))) {
        PyErr_NoMemory();
        return NULL;
    }
    ft_treedef *last = lane->structures[lane->last_structure].treedef;
    if (last && is_identical(last, draft, leaf_count)) {
        return (ft_treedef *)Py_NewRef(last);
    }
    Py_hash_t hash = ft_draft_hash(draft, leaf_count);
    ft_structure_entry *entry = &lane->structures[lane->last_structure = hash % FT_STRUCTURES];
    if (entry->treedef && entry->hash == hash && is_identical(entry->treedef, draft, leaf_count)) {
        return (ft_treedef *)Py_NewRef(entry->treedef);
    }
    if (entry->treedef && entry->challenger != hash) {
        entry->challenger = hash;
        return ft_draft_finish(draft, registry, leaf_count, hash);
    }
    forget_structure(lane, entry);
    ft_treedef *treedef = ft_draft_finish(draft, registry, leaf_count, hash);
    size_t bytes = treedef ? 128 + Py_SIZE(treedef) * sizeof(PyObject *) : 0;
    if (treedef && ft_lane_bytes(lane) + bytes <= FT_LANE_BYTES) {
        *entry = (ft_structure_entry){(ft_treedef *)Py_NewRef(treedef), hash, 0, bytes};
        set_lane_bytes(lane, ft_lane_bytes(lane) + bytes);
    }
    return treedef;
}

/* A node's tuple of path keys, or None if it needs none or has not made any. Borrowed. */
FT_INLINE PyObject *keys_behind(ft_treedef *treedef, const ft_node *node)
{
    void *head = treedef->refs[node->head];
    PyObject *keys = FT_HAS_LAYOUT(node->kind) ? atomic_load(&((ft_layout *)head)->path_keys)
                     : node->head              ? ((ft_registration *)head)->path_keys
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
        fit = PyTuple_GET_ITEM(entry->keys, node->head) == keys_behind(treedef, node);
    }
    return fit;
}

static size_t own_layout_bytes(ft_treedef *treedef)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < treedef->ref_count; i++) {
        bytes += Py_IS_TYPE(treedef->refs[i], ft.layout_type) ? layout_bytes((ft_layout *)treedef->refs[i]) : 0;
    }
    return bytes;
}

static int remember_paths(ft_lane *lane, ft_paths_entry *entry, ft_treedef *treedef, PyObject *paths)
{
    size_t bytes = 120 * ((size_t)treedef->node_count + treedef->leaf_count); /* a key, an int and a node for each */
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(paths); i++) {
        bytes += 72 + sizeof(PyObject *) * PyTuple_GET_SIZE(PyTuple_GET_ITEM(paths, i));
    }
    if (ft_lane_bytes(lane) + bytes > FT_LANE_BYTES) {
        /* Make room for next time, unless the tree would crowd itself out again. */
        if (bytes + own_layout_bytes(treedef) <= FT_LANE_BYTES / 2) {
            flush(lane);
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
        Py_SETREF(((PyTupleObject *)keys)->ob_item[node->head], Py_NewRef(keys_behind(treedef, node)));
    }
    *entry = (ft_paths_entry){Py_NewRef(paths), nodes, keys, bytes};
    set_lane_bytes(lane, ft_lane_bytes(lane) + bytes);
    return 0;
}

PyObject *ft_lane_paths(ft_lane *lane, ft_treedef *treedef)
{
    ft_paths_entry *entry = &lane->paths[ft_treedef_hash(treedef) % FT_PATH_SETS];
    if (paths_fit(entry, treedef)) {
        return Py_NewRef(entry->paths);
    }
    forget_paths(lane, entry);
    PyObject *paths = ft_leaf_paths(treedef, NULL);
    if (paths && remember_paths(lane, entry, treedef, paths) < 0) {
        Py_CLEAR(paths);
    }
    return paths;
}

int ft_lane_traverse(ft_lane *lane, visitproc visit, void *arg)
{
    for (size_t i = 0; i <= lane->type_mask; i++) {
        Py_VISIT(lane->types[i].weak_registration);
    }
    for (size_t i = 0; i <= lane->layout_mask; i++) {
        Py_VISIT(lane->layouts[i].layout);
    }
    for (size_t i = 0; lane->structures && i < FT_STRUCTURES; i++) {
        Py_VISIT(lane->structures[i].treedef);
    }
    for (size_t i = 0; i < FT_PATH_SETS; i++) {
        Py_VISIT(lane->paths[i].paths);
        Py_VISIT(lane->paths[i].nodes);
        Py_VISIT(lane->paths[i].keys);
    }
    return 0;
}
