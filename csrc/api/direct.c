#include "api/direct.h"

#include "api/methods.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *function; /* takes every call that has options */
    PyObject *target;   /* the function of this module that it ends in, or the class whose unflatten it is */
    PyObject *registry; /* or None */
    PyObject *unless;   /* NULL, or a list: while it has items, the function takes every call */
    PyObject *dict, *weakrefs;
} Direct;

FT_INLINE bool has_options(Direct *self, PyObject *names)
{
    return names || (self->unless && PyList_GET_SIZE(self->unless));
}

/* function(tree) is target(registry, tree, None). */
static PyObject *call_walk(PyObject *callable, PyObject *const *args, size_t flags, PyObject *names)
{
    Direct *self = (Direct *)callable;
    if (has_options(self, names) || PyVectorcall_NARGS(flags) != 1) {
        return PyObject_Vectorcall(self->function, args, flags, names);
    }
    return PyObject_Vectorcall(self->target, (PyObject *[]){self->registry, args[0], Py_None}, 3, NULL);
}

/* function(f, tree, *rest) is target(registry, tree, None, rest, PLAIN, f). */
static PyObject *call_map(PyObject *callable, PyObject *const *args, size_t flags, PyObject *names)
{
    Direct *self = (Direct *)callable;
    if (has_options(self, names) || PyVectorcall_NARGS(flags) < 2) {
        return PyObject_Vectorcall(self->function, args, flags, names);
    }
    PyObject *rest = ft_tuple_of(args + 2, PyVectorcall_NARGS(flags) - 2);
    PyObject *all[] = {self->registry, args[1], Py_None, rest, Py_False /* 0 */, args[0]};
    PyObject *result = rest ? PyObject_Vectorcall(self->target, all, 6, NULL) : NULL;
    Py_XDECREF(rest);
    return result;
}

/* function(treedef, leaves) is treedef.unflatten(leaves), which another class of treedef may have overridden. */
static PyObject *call_unflatten(PyObject *callable, PyObject *const *args, size_t flags, PyObject *names)
{
    Direct *self = (Direct *)callable;
    if (names || PyVectorcall_NARGS(flags) != 2 || !Py_IS_TYPE(args[0], (PyTypeObject *)self->target)) {
        return PyObject_Vectorcall(self->function, args, flags, names);
    }
    /* A class may have this as its unflatten function, with no call in between that the interpreter counts. */
    if (Py_EnterRecursiveCall(" while building a tree")) {
        return NULL;
    }
    PyObject *tree = ft_unflatten((ft_treedef *)args[0], args[1]);
    Py_LeaveRecursiveCall();
    return tree;
}

static PyObject *direct_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"function", "target", "maps", "registry", "unless", NULL};
    PyObject *function, *target, *registry = Py_None, *unless = NULL;
    int maps;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!Op|OO!:Direct", names, &PyFunction_Type, &function, &target,
                                     &maps, &registry, &PyList_Type, &unless)) {
        return NULL;
    }
    bool unflattens = PyType_Check(target) && PyType_IsSubtype((PyTypeObject *)target, ft.treedef_type);
    Direct *self = (Direct *)type->tp_alloc(type, 0);
    if (self) {
        self->vectorcall = unflattens ? call_unflatten : maps ? call_map : call_walk;
        self->function = Py_NewRef(function);
        self->target = Py_NewRef(target);
        self->registry = Py_NewRef(registry);
        self->unless = Py_XNewRef(unless);
        ft_share_cheaply((PyObject *)self);
    }
    return (PyObject *)self;
}

static int direct_traverse(Direct *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->function);
    Py_VISIT(self->target);
    Py_VISIT(self->registry);
    Py_VISIT(self->unless);
    Py_VISIT(self->dict);
    return 0;
}

static void direct_dealloc(Direct *self)
{
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs((PyObject *)self);
    Py_DECREF(self->function);
    Py_DECREF(self->target);
    Py_DECREF(self->registry);
    Py_XDECREF(self->unless);
    Py_XDECREF(self->dict);
    ft_free_instance((PyObject *)self);
}

/* It prints, binds, pickles and shows its parameters as the function does. */

static PyObject *get_from_function(Direct *self, void *name)
{
    return PyObject_GetAttrString(self->function, name);
}

/* torch's compiler traces, and takes for another library's function, only what `isinstance` says is one. */
static PyObject *get_class(Direct *Py_UNUSED(self), void *Py_UNUSED(unused))
{
    return Py_NewRef(&PyFunction_Type);
}

static PyObject *direct_repr(Direct *self)
{
    return PyObject_Repr(self->function);
}

static PyObject *direct_bind(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(owner))
{
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *direct_reduce(Direct *self, PyObject *Py_UNUSED(unused))
{
    return PyObject_GetAttrString(self->function, "__qualname__");
}

int ft_direct_setup(PyObject *module)
{
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(Direct, vectorcall), READONLY, NULL},
        {"__dictoffset__", T_PYSSIZET, offsetof(Direct, dict), READONLY, NULL},
        {"__weaklistoffset__", T_PYSSIZET, offsetof(Direct, weakrefs), READONLY, NULL},
        {0},
    };
    static PyGetSetDef getters[] = {
        {"__dict__", PyObject_GenericGetDict, NULL, NULL, NULL},
        {"__class__", (getter)get_class, NULL, NULL, NULL},
        {"__globals__", (getter)get_from_function, NULL, NULL, "__globals__"},
        {"__closure__", (getter)get_from_function, NULL, NULL, "__closure__"},
        {"__code__", (getter)get_from_function, NULL, NULL, "__code__"},
        {"__defaults__", (getter)get_from_function, NULL, NULL, "__defaults__"},
        {"__kwdefaults__", (getter)get_from_function, NULL, NULL, "__kwdefaults__"},
        {0},
    };
    static PyMethodDef methods[] = {{"__reduce__", FT_METHOD(direct_reduce), METH_NOARGS, NULL}, {0}};
    PyType_Slot slots[] = {
        {Py_tp_new, direct_new},         {Py_tp_call, PyVectorcall_Call},
        {Py_tp_members, members},        {Py_tp_getset, getters},
        {Py_tp_methods, methods},        {Py_tp_repr, direct_repr},
        {Py_tp_descr_get, direct_bind},  {Py_tp_traverse, direct_traverse},
        {Py_tp_dealloc, direct_dealloc}, {0},
    };
    PyType_Spec spec = {"freetree._native.Direct", sizeof(Direct), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
                        slots};
    return ft_add_type(module, &spec) ? 0 : -1;
}
