#include "api/export.h"

#include "walk/build.h"
#include "walk/read.h"

/* The functions' `self` is the tuple of `export_functions`' arguments. */
enum { REGISTRY, AUX_TYPE, OTHER_FLATTEN, OTHER_UNFLATTEN };

/* The aux data is a tuple of AUX_TYPE: these, and then the static values. */
enum { AUX_REGISTRY, AUX_RULE, AUX_STATICS };

/* Moves the static values, which are the last of `fields`, into new aux data. */
static PyObject *pop_aux(PyObject *self, ft_registration *rule, ft_refs *fields)
{
    Py_ssize_t count = PyTuple_GET_SIZE(rule->static_fields);
    PyObject *aux = ft_tuple_alloc((PyTypeObject *)PyTuple_GET_ITEM(self, AUX_TYPE), AUX_STATICS + count);
    if (aux) {
        PyObject **to = ((PyTupleObject *)aux)->ob_item;
        to[AUX_REGISTRY] = Py_NewRef(PyTuple_GET_ITEM(self, REGISTRY));
        to[AUX_RULE] = Py_NewRef(rule);
        fields->size -= count;
        ft_copy_words(to + AUX_STATICS, fields->at + fields->size, count * sizeof(PyObject *));
    }
    return aux;
}

/* Returns NULL with no exception for a node that holds itself, so that the walker explains that. */
static PyObject *split(PyObject *self, ft_registration *rule, PyObject *node)
{
    ft_refs fields;
    FT_VECTOR_INIT(&fields);
    bool usable = ft_read_dataclass(rule, node, &fields) == 0;
    for (Py_ssize_t i = 0; usable && i < fields.size; i++) {
        usable = fields.at[i] != node;
    }
    PyObject *aux = usable ? pop_aux(self, rule, &fields) : NULL;
    PyObject *children = aux ? ft_refs_pop_tuple(&fields, 0) : NULL;
    PyObject *pair = children ? PyTuple_Pack(2, children, aux) : NULL;
    Py_XDECREF(children);
    Py_XDECREF(aux);
    ft_refs_free(&fields);
    return pair;
}

static PyObject *flatten(PyObject *self, PyObject *node)
{
    ft_registration *rule = NULL;
    PyObject *pair = NULL;
    if (ft_registry_find((ft_registry *)PyTuple_GET_ITEM(self, REGISTRY), Py_TYPE(node), &rule) > 0) {
        pair = rule->kind == FT_DATACLASS ? split(self, rule, node) : NULL;
        Py_DECREF(rule);
    }
    return pair || PyErr_Occurred() ? pair : PyObject_CallOneArg(PyTuple_GET_ITEM(self, OTHER_FLATTEN), node);
}

/* The borrowed rule in aux data such as `pop_aux` makes, or NULL for any other object. */
static ft_registration *rule_of(PyObject *self, PyObject *aux)
{
    if (!Py_IS_TYPE(aux, (PyTypeObject *)PyTuple_GET_ITEM(self, AUX_TYPE)) || PyTuple_GET_SIZE(aux) < AUX_STATICS) {
        return NULL;
    }
    ft_registration *rule = (ft_registration *)PyTuple_GET_ITEM(aux, AUX_RULE);
    bool fits = Py_IS_TYPE((PyObject *)rule, ft.registration_type) && rule->kind == FT_DATACLASS &&
                PyTuple_GET_SIZE(aux) == AUX_STATICS + PyTuple_GET_SIZE(rule->static_fields);
    return fits ? rule : NULL;
}

static PyObject *unflatten(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    ft_registration *rule = count == 2 && PyTuple_CheckExact(args[1]) ? rule_of(self, args[0]) : NULL;
    if (!rule || PyTuple_GET_SIZE(args[1]) != PyTuple_GET_SIZE(rule->fields)) {
        return PyObject_Vectorcall(PyTuple_GET_ITEM(self, OTHER_UNFLATTEN), args, count, NULL);
    }
    return ft_build_dataclass(rule, ((PyTupleObject *)args[1])->ob_item,
                              ((PyTupleObject *)args[0])->ob_item + AUX_STATICS);
}

static PyObject *export_functions(PyObject *Py_UNUSED(module), PyObject *args)
{
    static PyMethodDef definitions[] = {
        {"flatten", flatten, METH_O, NULL},
        {"unflatten", FT_METHOD(unflatten), METH_FASTCALL, NULL},
    };
    PyObject *registry, *other_flatten, *other_unflatten;
    PyTypeObject *aux_type;
    if (!PyArg_ParseTuple(args, "O!O!OO:export_functions", ft.registry_type, &registry, &PyType_Type, &aux_type,
                          &other_flatten, &other_unflatten)) {
        return NULL;
    }
    if (!PyType_IsSubtype(aux_type, &PyTuple_Type) || aux_type->tp_new != PyTuple_Type.tp_new) {
        return PyErr_Format(PyExc_TypeError, "the aux data's class must be a plain subclass of tuple");
    }
    PyObject *first = PyCFunction_New(&definitions[0], args);
    PyObject *second = first ? PyCFunction_New(&definitions[1], args) : NULL;
    PyObject *both = second ? PyTuple_Pack(2, first, second) : NULL;
    Py_XDECREF(first);
    Py_XDECREF(second);
    return both;
}

int ft_export_setup(PyObject *module)
{
    static PyMethodDef functions[] = {{"export_functions", export_functions, METH_VARARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, functions);
}
