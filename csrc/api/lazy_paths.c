#include "api/lazy_paths.h"

#include "walk/custom.h"
#include "walk/paths.h"

#define NONE UINT32_MAX

typedef struct {
    uint32_t parent;   /* a node, or NONE */
    uint32_t index;    /* among the parent's children */
    uint32_t own_keys; /* a node's place in that tuple, or NONE */
} Link;

/* Immutable. */
typedef struct {
    PyObject_VAR_HEAD
    ft_treedef *treedef;
    PyObject *own_keys;
    Link links[]; /* the nodes', and then the leaves' */
} LazyPaths;

static void link_all(LazyPaths *self)
{
    const ft_treedef *treedef = self->treedef;
    uint32_t node = 0, leaf = 0, keyed = 0, parent = NONE, index = 0;
    while (node < treedef->node_count || leaf < treedef->leaf_count) {
        const ft_node *next = &treedef->nodes[node];
        if (next->first_leaf != leaf) {
            self->links[treedef->node_count + leaf++] = (Link){parent, index++, NONE};
        } else {
            bool has_keys = ft_has_own_keys(next->kind, treedef->refs[next->detail]) &&
                            (Py_ssize_t)keyed < PyTuple_GET_SIZE(self->own_keys);
            self->links[node] = (Link){parent, index, has_keys ? keyed++ : NONE};
            parent = node++;
            index = 0;
        }
        for (; parent != NONE && index == treedef->nodes[parent].arity; parent = self->links[parent].parent) {
            index = self->links[parent].index + 1;
        }
    }
}

PyObject *ft_lazy_paths_new(ft_treedef *treedef, const ft_refs *own_keys)
{
    PyObject *keys = ft_tuple_of(own_keys->at, own_keys->size);
    Py_ssize_t count = (Py_ssize_t)treedef->node_count + treedef->leaf_count;
    LazyPaths *self = keys ? PyObject_GC_NewVar(LazyPaths, ft.lazy_paths_type, count) : NULL;
    if (!self) {
        Py_XDECREF(keys);
        return NULL;
    }
    self->treedef = (ft_treedef *)Py_NewRef(treedef);
    self->own_keys = keys;
    link_all(self);
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

static Py_ssize_t lazy_paths_length(LazyPaths *self)
{
    return self->treedef->leaf_count;
}

static PyObject *lazy_paths_item(LazyPaths *self, Py_ssize_t leaf)
{
    const ft_treedef *treedef = self->treedef;
    if (leaf < 0 || leaf >= (Py_ssize_t)treedef->leaf_count) {
        return PyErr_Format(PyExc_IndexError, "leaf index out of range");
    }
    ft_refs upward, keys;
    FT_VECTOR_INIT(&upward);
    FT_VECTOR_INIT(&keys);
    PyObject *positions[8] = {0}; /* borrowed from `upward`: a chain of sequences needs the same few keys again */
    int status = 0;
    for (Link link = self->links[treedef->node_count + leaf]; status == 0 && link.parent != NONE;) {
        Link above = self->links[link.parent];
        PyObject *own_keys = above.own_keys == NONE ? NULL : PyTuple_GET_ITEM(self->own_keys, above.own_keys);
        const ft_node *node = &treedef->nodes[link.parent];
        PyObject *unshared = NULL;
        PyObject **key =
            node->kind <= FT_DEQUE && link.index < Py_ARRAY_LENGTH(positions) ? &positions[link.index] : &unshared;
        *key = *key ? Py_NewRef(*key) : ft_child_key(node, treedef->refs, own_keys, link.index);
        status = ft_refs_push(&upward, *key);
        link = above;
    }
    PyObject *path = status == 0 && ft_refs_defer(&upward, 0, &keys) == 0 ? ft_refs_pop_tuple(&keys, 0) : NULL;
    ft_refs_free(&upward);
    ft_refs_free(&keys);
    return path;
}

/* There is no tp_clear: any cycle passes through a mutable object, as it would for a tuple. */
static int lazy_paths_traverse(LazyPaths *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->treedef);
    Py_VISIT(self->own_keys);
    return 0;
}

static void lazy_paths_dealloc(LazyPaths *self)
{
    PyObject_GC_UnTrack(self);
    Py_DECREF(self->treedef);
    Py_DECREF(self->own_keys);
    ft_free_instance((PyObject *)self);
}

int ft_lazy_paths_setup(PyObject *module)
{
    PyType_Slot slots[] = {
        {Py_sq_length, lazy_paths_length},
        {Py_sq_item, lazy_paths_item},
        {Py_tp_traverse, lazy_paths_traverse},
        {Py_tp_dealloc, lazy_paths_dealloc},
        {0},
    };
    PyType_Spec spec = {
        "freetree._native.LazyPaths", sizeof(LazyPaths), sizeof(Link),
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (ft.lazy_paths_type = ft_add_type(module, &spec)) ? 0 : -1;
}
