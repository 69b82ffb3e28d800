#include "model/registry.h"

#include "runtime/upcalls.h"

static ft_domain domain = FT_DOMAIN_INIT;

/* The registration for exactly `type` in this registry alone: 1 if there is one, 0 if not, -1 on error.
 *
 * A writer adds a registration to the dict before its id enters the table, and drops it only after the id has
 * left. So if the dict lacks an id, the table has moved on, and the lookup is tried again. */
static int find_exact(ft_registry *self, PyTypeObject *type, ft_registration **found)
{
    for (uint64_t id, tried = 0; (id = ft_table_lookup(self->table, (uintptr_t)type)) && id != tried; tried = id) {
        PyObject *key = PyLong_FromUnsignedLongLong(id), *value = NULL;
        int status = key ? PyDict_GetItemRef(self->registrations, key, &value) : -1;
        Py_XDECREF(key);
        if (status < 0) {
            return -1;
        }
        if (value && Py_IS_TYPE(value, ft.registration_type) && ((ft_registration *)value)->cls == type) {
            *found = (ft_registration *)value;
            return 1;
        }
        Py_XDECREF(value);
    }
    return 0;
}

int ft_registry_find(ft_registry *self, PyTypeObject *type, ft_registration **found)
{
    int status = 0;
    for (; self && !status; self = self->parent) {
        status = find_exact(self, type, found);
    }
    return status;
}

static ft_kind builtin_kind(PyObject *type)
{
    for (ft_kind kind = FT_NONE; kind <= FT_FROZEN_DICT; kind++) {
        if ((PyObject *)ft.builtins[kind] == type) {
            return kind;
        }
    }
    return FT_LEAF;
}

/* Subclasses, namedtuples, structseqs and resolvers are Python's business. */
static int resolve(ft_registry *self, PyTypeObject *type, ft_classification *classification)
{
    PyObject *answer = FT_UPCALL(self, FT_RESOLVE, type);
    if (!answer) {
        return -1;
    }
    if (Py_IS_TYPE(answer, ft.registration_type) && ((ft_registration *)answer)->cls == type) {
        classification->registration = (ft_registration *)answer;
        classification->kind = classification->registration->kind;
        return 0;
    }
    if (PyTuple_Check(answer)) {
        classification->signs = answer;
        return 0;
    }
    bool valid = answer == Py_None;
    Py_DECREF(answer);
    if (!valid) {
        PyErr_Format(PyExc_TypeError, "the registry resolved %.200s to another class's registration", type->tp_name);
    }
    return valid ? 0 : -1;
}

int ft_signs_show(PyObject *signs, PyTypeObject *type)
{
    int shows = 0;
    Py_INCREF(type); /* its last instance may be given another class meanwhile */
    for (Py_ssize_t i = 0; !shows && i < PyTuple_GET_SIZE(signs); i++) {
        PyObject *sign = PyTuple_GET_ITEM(signs, i);
        if (PyUnicode_CheckExact(sign)) {
            shows = PyDict_Contains(ft.modules, sign);
        } else {
            PyObject *answer = PyObject_CallOneArg(sign, (PyObject *)type);
            shows = answer ? PyObject_IsTrue(answer) : -1;
            Py_XDECREF(answer);
        }
    }
    Py_DECREF(type);
    return shows;
}

int ft_registry_classify(ft_registry *self, PyTypeObject *type, ft_classification *classification)
{
    *classification = (ft_classification){FT_LEAF, NULL, NULL};
    int found = ft_registry_find(self, type, &classification->registration);
    if (found) {
        classification->kind = found > 0 ? classification->registration->kind : FT_LEAF;
        return found > 0 ? 0 : -1;
    }
    ft_kind kind = builtin_kind((PyObject *)type);
    if (kind == FT_LEAF) {
        return resolve(self, type, classification);
    }
    classification->kind = self->builtins >> kind & 1 ? kind : FT_LEAF;
    return 0;
}

ft_registry *ft_registry_from(PyObject *argument)
{
    if (argument == Py_None && ft.default_registry) {
        return (ft_registry *)ft.default_registry;
    }
    if (PyObject_TypeCheck(argument, ft.registry_type)) {
        return (ft_registry *)argument;
    }
    PyErr_Format(PyExc_TypeError, "registry must be a freetree.Registry or None, got %.100s",
                 Py_TYPE(argument)->tp_name);
    return NULL;
}

int ft_registry_refuse_size(ft_registry *self)
{
    PyErr_Format(PyExc_ValueError,
                 "the tree has more than max_nodes=%zd nodes; if that is intended, use a Registry with a larger "
                 "max_nodes",
                 self->max_nodes);
    return -1;
}

static PyObject *registry_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"parent",    "builtins",  "dict_order", "pair_dicts", "treedef_type",
                            "max_depth", "max_nodes", "lender",     NULL};
    PyObject *parent, *builtins, *lender = Py_None;
    PyTypeObject *treedef_type;
    int dict_order, pair_dicts;
    Py_ssize_t max_depth, max_nodes;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO!ipO!nn|O:Registry", names, &parent, &PyTuple_Type, &builtins,
                                     &dict_order, &pair_dicts, &PyType_Type, &treedef_type, &max_depth, &max_nodes,
                                     &lender)) {
        return NULL;
    }
    PyObject *above = parent == Py_None ? lender : parent;
    if (above != Py_None && !PyObject_TypeCheck(above, ft.registry_type)) {
        return PyErr_Format(PyExc_TypeError, "parent must be a Registry or None, got %.100s", Py_TYPE(above)->tp_name);
    }
    if (max_depth < 1 || max_nodes < 1 || max_nodes > FT_MOST_NODES) {
        return PyErr_Format(PyExc_ValueError, "max_depth must be at least 1, and max_nodes from 1 to %d",
                            FT_MOST_NODES);
    }
    if (!PyType_IsSubtype(treedef_type, ft.treedef_type) || treedef_type->tp_dictoffset || dict_order < 0 ||
        dict_order > FT_ORDER_SORTED_ALWAYS) {
        return PyErr_Format(PyExc_TypeError,
                            "a registry needs a known dict order and a TreeDef class with no __dict__");
    }

    PyObject *registrations = PyDict_New();
    PyObject *store = registrations ? ft.store_type->tp_alloc(ft.store_type, 0) : NULL; /* empty when zeroed */
    ft_table *table = store ? ft_table_new(&domain) : NULL;
    ft_registry *self = table ? (ft_registry *)type->tp_alloc(type, 0) : NULL;
    if (!self) {
        Py_XDECREF(registrations);
        Py_XDECREF(store);
        ft_table_free(table);
        return PyErr_NoMemory();
    }
    self->above = above == Py_None ? NULL : (ft_registry *)Py_NewRef(above);
    self->parent = parent == Py_None ? NULL : self->above;
    self->table = table;
    self->registrations = registrations;
    self->store = (struct ft_store *)store;
    self->treedef_type = (PyTypeObject *)Py_NewRef(treedef_type);
    self->max_depth = max_depth;
    self->max_nodes = max_nodes;
    self->dict_order = dict_order;
    self->pair_dicts = (char)pair_dicts;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(builtins); i++) {
        self->builtins |= 1u << builtin_kind(PyTuple_GET_ITEM(builtins, i));
    }
    return (PyObject *)self;
}

/* There is no tp_clear: every cycle passes through the dict or the store, which have one. */
static int registry_traverse(ft_registry *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->above);
    Py_VISIT(self->registrations);
    Py_VISIT(self->store);
    Py_VISIT(self->treedef_type);
    return 0;
}

static void registry_dealloc(ft_registry *self)
{
    PyObject_GC_UnTrack(self);
    ft_table_free(self->table);
    Py_XDECREF(self->above);
    Py_DECREF(self->registrations);
    Py_DECREF(self->store);
    Py_DECREF(self->treedef_type);
    ft_free_instance((PyObject *)self);
}

static PyObject *get_table_address(ft_registry *self, void *Py_UNUSED(closure))
{
    return PyLong_FromVoidPtr(self->table);
}

static PyObject *get_version(ft_registry *self, void *Py_UNUSED(closure))
{
    uint64_t version = ft_registry_version(self);
    return version == FT_CHANGING ? Py_NewRef(Py_None) : PyLong_FromUnsignedLongLong(version);
}

static PyObject *follow(ft_registry *self, PyObject *dict)
{
    if (!PyDict_Check(dict)) {
        return PyErr_Format(PyExc_TypeError, "a registry can follow only a dict, got %.100s", Py_TYPE(dict)->tp_name);
    }
    if (ft_dict_follow(dict) < 0) {
        return NULL;
    }
    /* Release pairs with ft_registry_version, which must not find the dict before it is watched. */
    if (atomic_exchange_explicit(&self->followed, dict, memory_order_release) != dict) {
        Py_INCREF(dict); /* calls borrow it with no lock, so it stays for good */
    }
    Py_RETURN_NONE;
}

/* A thread inside cffi keeps running while another forks, so the lock is held across the fork. These are
 * pthread handlers because Python's own fork hooks would run one another under the lock. */
static void before_fork(void)
{
    ft_domain_before_fork(&domain);
}

static void after_fork_in_parent(void)
{
    ft_domain_after_fork_in_parent(&domain);
}

static void after_fork_in_child(void)
{
    ft_domain_after_fork_in_child(&domain);
    /* See _base/forks.py. Every thread locks this dict to specialise its bytecode, Python's own fork hooks too. */
    FT_RESET_LOCK(((PyFunctionObject *)ft.do_nothing)->func_builtins);
}

int ft_registry_setup(PyObject *module)
{
    static PyMemberDef members[] = {
        {"_parent", T_OBJECT, offsetof(ft_registry, parent), READONLY, NULL},
        {"_above", T_OBJECT, offsetof(ft_registry, above), READONLY, NULL},
        {"_registrations", T_OBJECT, offsetof(ft_registry, registrations), READONLY, NULL},
        {"_store", T_OBJECT, offsetof(ft_registry, store), READONLY, NULL},
        {"_max_depth", T_PYSSIZET, offsetof(ft_registry, max_depth), READONLY, NULL},
        {"_max_nodes", T_PYSSIZET, offsetof(ft_registry, max_nodes), READONLY, NULL},
        {"_dict_order", T_INT, offsetof(ft_registry, dict_order), READONLY, NULL},
        {"_pair_dicts", T_BOOL, offsetof(ft_registry, pair_dicts), READONLY, NULL},
        {0},
    };
    static PyGetSetDef getters[] = {
        {"_table_address", (getter)get_table_address, NULL, NULL, NULL},
        {"_version", (getter)get_version, NULL, NULL, NULL},
        {0},
    };
    static PyMethodDef methods[] = {{"_follow", FT_METHOD(follow), METH_O, NULL}, {0}};
    PyType_Slot slots[] = {
        {Py_tp_new, registry_new},
        {Py_tp_members, members},
        {Py_tp_getset, getters},
        {Py_tp_traverse, registry_traverse},
        {Py_tp_dealloc, registry_dealloc},
        {Py_tp_methods, methods},
        {0},
    };
    PyType_Spec spec = {"freetree._native.RegistryCore", sizeof(ft_registry), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
                        slots};
    if (!(ft.registry_type = ft_add_type(module, &spec))) {
        return -1;
    }
    if (!ft_at_fork(before_fork, after_fork_in_parent, after_fork_in_child)) {
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}
