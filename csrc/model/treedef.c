#include "model/treedef.h"

#include "runtime/upcalls.h"

static const ft_node SENTINEL = {.first_leaf = UINT32_MAX};

Py_ssize_t ft_draft_keep(ft_draft *draft, PyObject *object)
{
    if (object == Py_None) {
        Py_DECREF(object);
        return 0;
    }
    if (ft_refs_push(&draft->refs, object) < 0) {
        return -1;
    }
    if (FT_UNLIKELY(draft->refs.size > 1 << 28)) {
        PyErr_SetString(PyExc_ValueError, "a treedef holds at most 2**28 distinct key sets, classes and aux values");
        return -1;
    }
    return draft->refs.size - 1;
}

static Py_hash_t hash_nodes(const ft_node *nodes, Py_ssize_t node_count, PyObject *const *refs, Py_ssize_t leaf_count)
{
    uint64_t hash = (uint64_t)leaf_count;
    for (const ft_node *node = nodes; node < nodes + node_count; node++) {
        uint64_t detail = node->detail ? ((ft_detail *)refs[node->detail])->hash : 0;
        hash = ft_mix(hash, detail + ((uint64_t)node->first_leaf << 32) + ((uint64_t)node->arity << 4) + node->kind);
    }
    hash = ft_mix(0, hash ^ hash >> 32);
    return (Py_hash_t)((hash ^ hash >> 32) & PY_SSIZE_T_MAX);
}

Py_hash_t ft_draft_hash(const ft_draft *draft, Py_ssize_t leaf_count)
{
    return hash_nodes(draft->nodes.at, draft->nodes.size, draft->refs.at, leaf_count);
}

Py_hash_t ft_treedef_hash(ft_treedef *self)
{
    /* Relaxed: threads that race here store the same number. */
    Py_hash_t hash = atomic_load_explicit(&self->hash, memory_order_relaxed);
    if (hash == FT_NO_HASH) {
        hash = hash_nodes(self->nodes, self->node_count, self->refs, self->leaf_count);
        atomic_store_explicit(&self->hash, hash, memory_order_relaxed);
    }
    return hash;
}

ft_treedef *ft_draft_finish(ft_draft *draft, ft_registry *registry, Py_ssize_t leaf_count, Py_hash_t hash)
{
    Py_ssize_t node_count = draft->nodes.size, ref_count = draft->refs.size;
    Py_ssize_t words = (node_count + 1) * (sizeof(ft_node) / sizeof(PyObject *)) + ref_count;
    ft_treedef *self = PyObject_GC_NewVar(ft_treedef, registry->treedef_type, words);
    if (!self) {
        return NULL;
    }
    self->registry = (ft_registry *)Py_NewRef(registry);
    self->weakrefs = NULL;
    atomic_init(&self->hash, hash);
    atomic_init(&self->child_places, NULL);
    self->node_count = (uint32_t)node_count;
    self->leaf_count = (uint32_t)leaf_count;
    self->ref_count = (uint32_t)ref_count;
    self->refs = (PyObject **)(self->nodes + node_count + 1);
    ft_copy_words(self->nodes, draft->nodes.at, node_count * sizeof(ft_node));
    self->nodes[node_count] = SENTINEL;
    ft_copy_words(self->refs, draft->refs.at, ref_count * sizeof(PyObject *));
    draft->refs.size = 0;
    PyObject_GC_Track(self);
    return self;
}

int ft_treedef_aux_equal(ft_treedef *self, const ft_node *node, PyObject *aux)
{
    PyObject *own = self->refs[node->aux], *detail = self->refs[node->detail];
    /* An OrderedDict's attributes travel with it, but are no part of its structure. */
    if (own == aux || node->kind == FT_ORDERED_DICT ||
        (node->kind == FT_CUSTOM && !((ft_registration *)detail)->compare_aux)) {
        return 1;
    }
    if (ft_has_entries(node->kind, detail)) {
        own = PyTuple_GET_ITEM(own, 0);
        aux = PyTuple_GET_ITEM(aux, 0);
    }
    int equal = PyObject_RichCompareBool(own, aux, Py_EQ);
    if (equal < 0 && ft_error_is_ordinary()) {
        PyObject *cause = PyErr_GetRaisedException();
        ft_raise(FT_UPCALL(self, FT_EXPLAIN_UNCOMPARABLE, ft_position(self, node), cause));
        Py_DECREF(cause);
    }
    return equal;
}

int ft_treedef_equal(ft_treedef *a, ft_treedef *b)
{
    int equal =
        a->node_count == b->node_count && a->leaf_count == b->leaf_count && ft_treedef_hash(a) == ft_treedef_hash(b);
    for (uint32_t i = 0; a != b && equal > 0 && i < a->node_count; i++) {
        const ft_node *x = &a->nodes[i], *y = &b->nodes[i];
        if (x->kind != y->kind || x->arity != y->arity || x->first_leaf != y->first_leaf) {
            return 0;
        }
        void *x_detail = a->refs[x->detail], *y_detail = b->refs[y->detail];
        if (x_detail != y_detail) {
            equal = FT_HAS_KEY_ORDER(x->kind) ? ft_key_order_equal(x_detail, y_detail)
                                              : ft_registration_equal(x_detail, y_detail);
        }
        if (equal > 0 && (x->aux || y->aux)) {
            equal = ft_treedef_aux_equal(a, x, b->refs[y->aux]);
        }
        if (equal > 0 && (i + 1) % FT_SIGNAL_INTERVAL == 0 && ft_check_signals() < 0) {
            return -1;
        }
    }
    return equal;
}

static PyObject *treedef_compare(ft_treedef *self, PyObject *other, int op)
{
    if (!PyObject_TypeCheck(other, ft.treedef_type) || (op != Py_EQ && op != Py_NE)) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    int equal = ft_treedef_equal(self, (ft_treedef *)other);
    return equal < 0 ? NULL : PyBool_FromLong(equal == (op == Py_EQ));
}

static int treedef_traverse(ft_treedef *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->registry);
    for (uint32_t i = 0; i < self->ref_count; i++) {
        Py_VISIT(self->refs[i]);
    }
    return 0;
}

/* Leaves the valid treedef of a bare leaf. The registry stays, since the store's tp_clear breaks that cycle.
 */
static int treedef_clear(ft_treedef *self)
{
    self->nodes[0] = SENTINEL;
    self->node_count = 0;
    self->leaf_count = 1;
    while (self->ref_count) {
        Py_DECREF(self->refs[--self->ref_count]);
    }
    return 0;
}

static void treedef_dealloc(ft_treedef *self)
{
    PyObject_GC_UnTrack(self);
    Py_TRASHCAN_BEGIN(self, treedef_dealloc)
    PyObject_ClearWeakRefs((PyObject *)self);
    treedef_clear(self);
    PyMem_Free(atomic_load_explicit(&self->child_places, memory_order_relaxed)); /* no other thread is left */
    Py_DECREF(self->registry);
    ft_free_instance((PyObject *)self);
    Py_TRASHCAN_END
}

static PyObject *treedef_new(PyTypeObject *Py_UNUSED(type), PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kwargs))
{
    return PyErr_Format(PyExc_TypeError, "a TreeDef cannot be made directly; use tree_structure(tree)");
}

static PyObject *get_num_nodes(ft_treedef *self, void *Py_UNUSED(closure))
{
    return PyLong_FromSize_t((size_t)self->node_count + self->leaf_count);
}

int ft_treedef_setup(PyObject *module, PyMethodDef *methods)
{
    static PyMemberDef members[] = {
        {"num_leaves", T_UINT, offsetof(ft_treedef, leaf_count), READONLY, "The number of leaves."},
        {"_registry", T_OBJECT, offsetof(ft_treedef, registry), READONLY, NULL},
        {"__weaklistoffset__", T_PYSSIZET, offsetof(ft_treedef, weakrefs), READONLY, NULL},
        {0},
    };
    static PyGetSetDef getters[] = {
        {"num_nodes", (getter)get_num_nodes, NULL, "The number of containers and leaves.", NULL},
        {0},
    };
    PyType_Slot slots[] = {
        {Py_tp_new, treedef_new},
        {Py_tp_methods, methods},
        {Py_tp_members, members},
        {Py_tp_getset, getters},
        {Py_tp_richcompare, treedef_compare},
        {Py_tp_hash, ft_treedef_hash},
        {Py_tp_traverse, treedef_traverse},
        {Py_tp_clear, treedef_clear},
        {Py_tp_dealloc, treedef_dealloc},
        {0},
    };
    PyType_Spec spec = {"freetree._native.TreeDefCore", sizeof(ft_treedef), sizeof(PyObject *),
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
                        slots};
    return (ft.treedef_type = ft_add_type(module, &spec)) ? 0 : -1;
}
