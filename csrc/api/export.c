#include "api/export.h"

#include "walk/build.h"
#include "walk/read.h"

typedef struct {
    PyObject_HEAD
    ft_registry *registry;
    PyTypeObject *aux_type;
    PyObject *other_flatten, *other_unflatten;
    ft_registration *first;      /* the class's rule when it was exported, or NULL */
    _Atomic(uint64_t) confirmed; /* a version of the registry at which that was still its rule, or FT_CHANGING */
} Exporter;

/* The aux data is a tuple of `aux_type`: these, and then the static values. */
enum { AUX_REGISTRY, AUX_RULE, AUX_STATICS };

/* Moves the static values, which are the last of `fields`, into new aux data. */
static PyObject *pop_aux(Exporter *self, ft_registration *rule, ft_refs *fields)
{
    Py_ssize_t count = PyTuple_GET_SIZE(rule->static_fields);
    PyObject *aux = ft_tuple_alloc(self->aux_type, AUX_STATICS + count);
    if (aux) {
        PyObject **to = ((PyTupleObject *)aux)->ob_item;
        to[AUX_REGISTRY] = Py_NewRef(self->registry);
        to[AUX_RULE] = Py_NewRef(rule);
        fields->size -= count;
        ft_copy_words(to + AUX_STATICS, fields->at + fields->size, count * sizeof(PyObject *));
    }
    return aux;
}

/* Returns NULL with no exception for what the walker must handle: another kind of node, or one that holds itself. */
static PyObject *split(Exporter *self, ft_registration *rule, PyObject *node)
{
    ft_refs fields;
    FT_VECTOR_INIT(&fields);
    bool usable = rule->kind == FT_DATACLASS && ft_read_dataclass(rule, node, &fields) == 0;
    for (Py_ssize_t i = 0; usable && i < fields.size; i++) {
        usable = fields.at[i] != node;
    }
    PyObject *aux = usable ? pop_aux(self, rule, &fields) : NULL;
    PyObject *children = aux ? ft_refs_pop_tuple(&fields, 0) : NULL;
    PyObject *pair = children ? PyTuple_New(2) : NULL;
    if (pair) {
        PyTuple_SET_ITEM(pair, 0, children);
        PyTuple_SET_ITEM(pair, 1, aux);
    } else {
        Py_XDECREF(children);
        Py_XDECREF(aux);
    }
    ft_refs_free(&fields);
    return pair;
}

static PyObject *flatten(Exporter *self, PyObject *node)
{
    /* The version is read before the rule, so that a change in between voids it. Relaxed, as `first` never changes. */
    uint64_t version = ft_registry_version(self->registry);
    ft_registration *rule = NULL;
    PyObject *pair = NULL;
    if (version != FT_CHANGING && version == atomic_load_explicit(&self->confirmed, memory_order_relaxed) &&
        Py_IS_TYPE(node, self->first->cls)) {
        pair = split(self, self->first, node);
    } else if (ft_registry_find(self->registry, Py_TYPE(node), &rule) > 0) {
        if (rule == self->first) {
            atomic_store_explicit(&self->confirmed, version, memory_order_relaxed);
        }
        pair = split(self, rule, node);
        Py_DECREF(rule);
    }
    return pair || PyErr_Occurred() ? pair : PyObject_CallOneArg(self->other_flatten, node);
}

/* The borrowed rule in aux data such as `pop_aux` makes, or NULL for any other object. */
static ft_registration *rule_of(Exporter *self, PyObject *aux)
{
    if (!Py_IS_TYPE(aux, self->aux_type) || PyTuple_GET_SIZE(aux) < AUX_STATICS) {
        return NULL;
    }
    ft_registration *rule = (ft_registration *)PyTuple_GET_ITEM(aux, AUX_RULE);
    bool fits = Py_IS_TYPE((PyObject *)rule, ft.registration_type) && rule->kind == FT_DATACLASS &&
                PyTuple_GET_SIZE(aux) == AUX_STATICS + PyTuple_GET_SIZE(rule->static_fields);
    return fits ? rule : NULL;
}

static PyObject *unflatten(Exporter *self, PyObject *const *args, Py_ssize_t count)
{
    ft_registration *rule = count == 2 && PyTuple_CheckExact(args[1]) ? rule_of(self, args[0]) : NULL;
    if (!rule || PyTuple_GET_SIZE(args[1]) != PyTuple_GET_SIZE(rule->fields)) {
        return PyObject_Vectorcall(self->other_unflatten, args, count, NULL);
    }
    return ft_build_dataclass(rule, ((PyTupleObject *)args[1])->ob_item,
                              ((PyTupleObject *)args[0])->ob_item + AUX_STATICS);
}

static PyObject *exporter_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"registry", "cls", "aux_type", "flatten", "unflatten", NULL};
    PyObject *registry, *other_flatten, *other_unflatten;
    PyTypeObject *cls, *aux_type;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!O!O!OO:Exporter", names, ft.registry_type, &registry,
                                     &PyType_Type, &cls, &PyType_Type, &aux_type, &other_flatten, &other_unflatten)) {
        return NULL;
    }
    if (!PyType_IsSubtype(aux_type, &PyTuple_Type) || aux_type->tp_new != PyTuple_Type.tp_new) {
        return PyErr_Format(PyExc_TypeError, "the aux data's class must be a plain subclass of tuple");
    }
    ft_registration *first = NULL;
    int found = ft_registry_find((ft_registry *)registry, cls, &first);
    Exporter *self = found < 0 ? NULL : (Exporter *)type->tp_alloc(type, 0);
    if (!self) {
        Py_XDECREF(first);
        return NULL;
    }
    self->registry = (ft_registry *)Py_NewRef(registry);
    self->aux_type = (PyTypeObject *)Py_NewRef(aux_type);
    self->other_flatten = Py_NewRef(other_flatten);
    self->other_unflatten = Py_NewRef(other_unflatten);
    self->first = first;
    atomic_init(&self->confirmed, FT_CHANGING);
    return (PyObject *)self;
}

/* There is no tp_clear: a cycle passes through a mutable object, as it would for a tuple. */
static int exporter_traverse(Exporter *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->registry);
    Py_VISIT(self->aux_type);
    Py_VISIT(self->other_flatten);
    Py_VISIT(self->other_unflatten);
    Py_VISIT(self->first);
    return 0;
}

static void exporter_dealloc(Exporter *self)
{
    PyObject_GC_UnTrack(self);
    Py_DECREF(self->registry);
    Py_DECREF(self->aux_type);
    Py_DECREF(self->other_flatten);
    Py_DECREF(self->other_unflatten);
    Py_XDECREF(self->first);
    ft_free_instance((PyObject *)self);
}

int ft_export_setup(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"flatten", FT_METHOD(flatten), METH_O, NULL},
        {"unflatten", FT_METHOD(unflatten), METH_FASTCALL, NULL},
        {0},
    };
    static PyMemberDef members[] = {
        {"other_flatten", T_OBJECT_EX, offsetof(Exporter, other_flatten), READONLY, NULL},
        {0},
    };
    PyType_Slot slots[] = {
        {Py_tp_new, exporter_new},           {Py_tp_methods, methods},          {Py_tp_members, members},
        {Py_tp_traverse, exporter_traverse}, {Py_tp_dealloc, exporter_dealloc}, {0},
    };
    PyType_Spec spec = {"freetree._native.Exporter", sizeof(Exporter), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE, slots};
    PyTypeObject *type = ft_add_type(module, &spec);
    Py_XDECREF(type);
    return type ? 0 : -1;
}
