#include "walk/paths.h"

#include "model/keys.h"
#include "walk/custom.h"

PyObject *ft_child_key(const ft_node *node, PyObject *const *refs, PyObject *own_keys, Py_ssize_t index)
{
    PyObject *keys = own_keys;
    if (FT_HAS_KEY_ORDER(node->kind) && !(keys = ft_key_order_path_keys((ft_key_order *)refs[node->detail]))) {
        return NULL;
    }
    if (!keys && FT_HAS_REGISTRATION(node->kind)) {
        keys = ((ft_registration *)refs[node->detail])->path_keys;
    }
    if (keys && index < PyTuple_GET_SIZE(keys)) {
        return Py_NewRef(PyTuple_GET_ITEM(keys, index));
    }
    bool sequence =
        node->kind != FT_CUSTOM || PyType_IsSubtype(((ft_registration *)refs[node->detail])->cls, &PyTuple_Type);
    return ft_key_from_index(sequence ? FT_SEQUENCE_KEY : FT_FLAT_INDEX_KEY, index);
}

/* A dict's key, a dataclass's field name, a node's own entry, or else the index. */
static PyObject *bare_key(const ft_node *node, PyObject *const *refs, Py_ssize_t index)
{
    if (FT_HAS_KEY_ORDER(node->kind)) {
        ft_key_order *key_order = (ft_key_order *)refs[node->detail];
        return Py_NewRef(key_order->keys[key_order->order[index]]);
    }
    if (node->kind == FT_DATACLASS) {
        return Py_NewRef(PyTuple_GET_ITEM(((ft_registration *)refs[node->detail])->fields, index));
    }
    PyObject *entries = ft_has_entries(node->kind, refs[node->detail]) ? PyTuple_GET_ITEM(refs[node->aux], 1) : Py_None;
    return entries == Py_None ? PyLong_FromSsize_t(index) : Py_NewRef(PyTuple_GET_ITEM(entries, index));
}

void ft_cursor_init(ft_cursor *cursor, ft_treedef *treedef, const ft_refs *own_keys)
{
    cursor->treedef = treedef;
    cursor->own_keys = own_keys;
    cursor->node = treedef->nodes;
    cursor->leaf = cursor->keyed_nodes = cursor->work = 0;
    FT_VECTOR_INIT(&cursor->frames);
    FT_VECTOR_INIT(&cursor->path);
}

void ft_cursor_free(ft_cursor *cursor)
{
    ft_refs_free(&cursor->path);
    FT_VECTOR_FREE(&cursor->frames);
}

FT_INLINE bool at_leaf(const ft_cursor *cursor)
{
    return cursor->node->first_leaf != cursor->leaf;
}

FT_INLINE int step(ft_cursor *cursor)
{
    if (at_leaf(cursor)) {
        cursor->leaf++;
    } else {
        const ft_node *node = cursor->node++;
        bool keyed = ft_has_own_keys(node->kind, cursor->treedef->refs[node->detail]) && cursor->own_keys &&
                     cursor->keyed_nodes < cursor->own_keys->size;
        if (FT_RESERVE(&cursor->frames, 1) < 0) {
            return -1;
        }
        cursor->frames.at[cursor->frames.size++] =
            (ft_cursor_frame){node, keyed ? cursor->own_keys->at[cursor->keyed_nodes++] : NULL, 0};
    }
    if (FT_UNLIKELY(++cursor->work > FT_SIGNAL_INTERVAL) && (cursor->work = 0, ft_check_signals() < 0)) {
        return -1;
    }
    for (; cursor->frames.size; cursor->frames.size--) {
        ft_cursor_frame *frame = &cursor->frames.at[cursor->frames.size - 1];
        if (frame->next_child < frame->node->arity) {
            ft_refs_truncate(&cursor->path, cursor->frames.size - 1);
            PyObject *const *refs = cursor->treedef->refs;
            Py_ssize_t index = frame->next_child++;
            return ft_refs_push(&cursor->path, cursor->own_keys
                                                   ? ft_child_key(frame->node, refs, frame->own_keys, index)
                                                   : bare_key(frame->node, refs, index));
        }
    }
    return 0;
}

FT_INLINE PyObject *path_here(ft_cursor *cursor)
{
    cursor->work += cursor->path.size;
    return ft_tuple_of(cursor->path.at, cursor->path.size);
}

PyObject *ft_cursor_next_path(ft_cursor *cursor)
{
    while (!at_leaf(cursor)) {
        if (step(cursor) < 0) {
            return NULL;
        }
    }
    PyObject *path = path_here(cursor);
    if (path && step(cursor) < 0) {
        Py_CLEAR(path);
    }
    return path;
}

static PyObject *finish(ft_cursor *cursor, ft_refs *paths, int status)
{
    PyObject *result = status == 0 ? ft_refs_pop_tuple(paths, 0) : NULL;
    ft_refs_free(paths);
    ft_cursor_free(cursor);
    return result;
}

PyObject *ft_leaf_paths(ft_treedef *treedef, const ft_refs *own_keys)
{
    ft_cursor cursor;
    ft_refs paths;
    ft_cursor_init(&cursor, treedef, own_keys);
    FT_VECTOR_INIT(&paths);
    int status = FT_RESERVE(&paths, (Py_ssize_t)treedef->leaf_count);
    while (status == 0 && cursor.leaf < treedef->leaf_count) {
        status = ft_refs_push(&paths, ft_cursor_next_path(&cursor));
    }
    return finish(&cursor, &paths, status);
}

PyObject *ft_some_paths(ft_treedef *treedef, const ft_refs *own_keys, PyObject *wanted, bool leaves_only)
{
    ft_cursor cursor;
    ft_refs paths;
    ft_cursor_init(&cursor, treedef, own_keys);
    FT_VECTOR_INIT(&paths);
    int status = 0;
    Py_ssize_t end = (Py_ssize_t)treedef->leaf_count + (leaves_only ? 0 : treedef->node_count);
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(wanted); i++) {
        Py_ssize_t target = PyLong_AsSsize_t(PyTuple_GET_ITEM(wanted, i));
        while (status == 0) {
            Py_ssize_t here = cursor.leaf + (leaves_only ? 0 : cursor.node - treedef->nodes);
            if (target < here || target >= end) {
                PyErr_SetString(PyExc_IndexError, "the indices must ascend, and lie within the treedef");
                status = -1;
            } else if (here == target && (!leaves_only || at_leaf(&cursor))) {
                status = ft_refs_push(&paths, path_here(&cursor));
                break;
            } else {
                status = step(&cursor);
            }
        }
    }
    return finish(&cursor, &paths, status);
}
