#include "api/iterator.h"

#include "walk/flatten.h"

enum { IDLE, RUNNING, FINISHED };

typedef struct {
    PyObject_HEAD
    PyObject *weakrefs;
    atomic_int state;
    Py_ssize_t next; /* in the walk's leaves; those before it were handed out */
    ft_walk walk;    /* here it owns its registry and predicate */
} Iterator;

PyObject *ft_iterator_new(ft_registry *registry, PyObject *tree, PyObject *is_leaf)
{
    Iterator *self = PyObject_GC_New(Iterator, ft.iterator_type);
    if (self) {
        atomic_init(&self->state, IDLE);
        self->weakrefs = NULL;
        self->next = 0;
        ft_walk_init(&self->walk, (ft_registry *)Py_NewRef(registry), tree, is_leaf, 0);
        Py_XINCREF(self->walk.is_leaf);
        PyObject_GC_Track(self);
    }
    return (PyObject *)self;
}

static int iterator_clear(Iterator *self)
{
    /* Relaxed: the caller has the walk already, and a thread that finds FINISHED reads nothing else. */
    if (atomic_exchange_explicit(&self->state, FINISHED, memory_order_relaxed) != FINISHED) {
        ft_walk_free(&self->walk);
        Py_XDECREF(self->walk.is_leaf);
        Py_DECREF(self->walk.registry);
    }
    return 0;
}

static PyObject *iterator_next(Iterator *self)
{
    int state = IDLE;
    if (!atomic_compare_exchange_strong_explicit(&self->state, &state, RUNNING, memory_order_acquire,
                                                 memory_order_relaxed)) {
        return state == FINISHED ? NULL
                                 : PyErr_Format(PyExc_RuntimeError,
                                                "this tree iterator is already running; give each thread its own");
    }
    ft_walk *walk = &self->walk;
    int status = 0;
    if (self->next == walk->leaves.size) {
        self->next = walk->leaves.size = 0;
        Py_ssize_t settled = walk->draft.nodes.size;
        status = ft_walk_resume(walk) < 0 ? -1 : ft_walk_run(walk, 1);
        ft_walk_pause(walk);
        status = status < 0 ? -1 : ft_walk_forget(walk, settled);
    }
    if (status < 0 || !walk->leaves.size) {
        if (status < 0 && PyErr_ExceptionMatches(PyExc_StopIteration)) {
            /* It would end the iteration silently. */
            ft_raise_from_current(PyExc_RuntimeError, "a flatten function or is_leaf raised StopIteration");
        }
        iterator_clear(self);
        return NULL;
    }
    PyObject *leaf = walk->leaves.at[self->next];
    walk->leaves.at[self->next++] = NULL;
    /* Release pairs with the acquire above, and hands the walk to a next call on another thread. */
    atomic_store_explicit(&self->state, IDLE, memory_order_release);
    return leaf;
}

static int iterator_traverse(Iterator *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    /* A running iterator is reachable anyway, and its vectors may be half updated. Acquire, as above. */
    if (atomic_load_explicit(&self->state, memory_order_acquire) != IDLE) {
        return 0;
    }
    ft_walk *walk = &self->walk;
    ft_refs *vectors[] = {&walk->pending, &walk->leaves, &walk->draft.refs};
    for (size_t v = 0; v < sizeof vectors / sizeof *vectors; v++) {
        for (Py_ssize_t i = 0; i < vectors[v]->size; i++) {
            Py_VISIT(vectors[v]->at[i]);
        }
    }
    for (Py_ssize_t i = 0; i < walk->frames.size; i++) {
        Py_VISIT(walk->frames.at[i].container);
    }
    Py_VISIT(walk->sample);
    Py_VISIT(walk->is_leaf);
    Py_VISIT(walk->registry);
    return 0;
}

static void iterator_dealloc(Iterator *self)
{
    PyObject_GC_UnTrack(self);
    Py_TRASHCAN_BEGIN(self, iterator_dealloc)
    PyObject_ClearWeakRefs((PyObject *)self);
    iterator_clear(self);
    ft_free_instance((PyObject *)self);
    Py_TRASHCAN_END
}

int ft_iterator_setup(PyObject *module)
{
    static PyMemberDef members[] = {
        {"__weaklistoffset__", T_PYSSIZET, offsetof(Iterator, weakrefs), READONLY, NULL},
        {0},
    };
    PyType_Slot slots[] = {
        {Py_tp_iter, PyObject_SelfIter},
        {Py_tp_iternext, iterator_next},
        {Py_tp_traverse, iterator_traverse},
        {Py_tp_clear, iterator_clear},
        {Py_tp_dealloc, iterator_dealloc},
        {Py_tp_members, members},
        {0},
    };
    PyType_Spec spec = {
        "freetree._native.LeafIterator", sizeof(Iterator), 0,
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (ft.iterator_type = ft_add_type(module, &spec)) ? 0 : -1;
}
