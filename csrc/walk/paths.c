#include "walk/paths.h"

#include "model/keys.h"
#include "walk/read.h"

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

typedef struct {
    const ft_node *node;
    PyObject *own_keys;
    uint32_t next_child;
} Frame;

/* Steps through every position of a treedef, keeping the path to it. */
typedef struct {
    ft_treedef *treedef;
    const ft_refs *own_keys;
    const ft_node *node; /* the next one */
    Py_ssize_t leaf, keyed_nodes, work;
    FT_VECTOR(Frame, 16) frames;
    ft_refs path; /* a key for each frame */
} Cursor;

static void cursor_init(Cursor *cursor, ft_treedef *treedef, const ft_refs *own_keys)
{
    cursor->treedef = treedef;
    cursor->own_keys = own_keys;
    cursor->node = treedef->nodes;
    cursor->leaf = cursor->keyed_nodes = cursor->work = 0;
    FT_VECTOR_INIT(&cursor->frames);
    FT_VECTOR_INIT(&cursor->path);
}

FT_INLINE bool at_leaf(const Cursor *cursor)
{
    return cursor->node->first_leaf != cursor->leaf;
}

FT_INLINE int step(Cursor *cursor)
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
            (Frame){node, keyed ? cursor->own_keys->at[cursor->keyed_nodes++] : NULL, 0};
    }
    if (FT_UNLIKELY(++cursor->work > FT_SIGNAL_INTERVAL) && (cursor->work = 0, ft_check_signals() < 0)) {
        return -1;
    }
    for (; cursor->frames.size; cursor->frames.size--) {
        Frame *frame = &cursor->frames.at[cursor->frames.size - 1];
        if (frame->next_child < frame->node->arity) {
            ft_refs_truncate(&cursor->path, cursor->frames.size - 1);
            return ft_refs_push(&cursor->path,
                                ft_child_key(frame->node, cursor->treedef->refs, frame->own_keys, frame->next_child++));
        }
    }
    return 0;
}

FT_INLINE int add_path(Cursor *cursor, ft_refs *paths)
{
    cursor->work += cursor->path.size;
    return ft_refs_push(paths, ft_tuple_of(cursor->path.at, cursor->path.size));
}

static PyObject *finish(Cursor *cursor, ft_refs *paths, int status)
{
    PyObject *result = status == 0 ? ft_refs_pop_tuple(paths, 0) : NULL;
    ft_refs_free(paths);
    ft_refs_free(&cursor->path);
    FT_VECTOR_FREE(&cursor->frames);
    return result;
}

PyObject *ft_leaf_paths(ft_treedef *treedef, const ft_refs *own_keys)
{
    Cursor cursor;
    ft_refs paths;
    cursor_init(&cursor, treedef, own_keys);
    FT_VECTOR_INIT(&paths);
    int status = FT_RESERVE(&paths, (Py_ssize_t)treedef->leaf_count);
    while (status == 0 && cursor.leaf < treedef->leaf_count) {
        status = at_leaf(&cursor) && add_path(&cursor, &paths) < 0 ? -1 : step(&cursor);
    }
    return finish(&cursor, &paths, status);
}

PyObject *ft_some_paths(ft_treedef *treedef, const ft_refs *own_keys, PyObject *wanted, bool leaves_only)
{
    Cursor cursor;
    ft_refs paths;
    cursor_init(&cursor, treedef, own_keys);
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
                status = add_path(&cursor, &paths);
                break;
            } else {
                status = step(&cursor);
            }
        }
    }
    return finish(&cursor, &paths, status);
}
