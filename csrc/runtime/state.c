#include "runtime/state.h"

ft_state ft;

static const char HELPERS[] = "from _collections import defaultdict, deque\n"
                              "def do_nothing(): pass\n"
                              "class WithNew:\n"
                              "    def __new__(cls): pass\n";

int ft_state_setup(void)
{
    /* Never released: it owns what is borrowed below. */
    PyObject *globals = Py_BuildValue("{ss}", "__name__", "freetree._native");
    PyObject *result = globals ? PyRun_String(HELPERS, Py_file_input, globals, globals) : NULL;
    if (!result) {
        return -1;
    }
    Py_DECREF(result);
    PyTypeObject *with_new = (PyTypeObject *)PyDict_GetItemString(globals, "WithNew");
    ft.builtins[FT_NONE] = Py_TYPE(Py_None);
    ft.builtins[FT_TUPLE] = &PyTuple_Type;
    ft.builtins[FT_LIST] = &PyList_Type;
    ft.builtins[FT_DICT] = &PyDict_Type;
    ft.builtins[FT_ORDERED_DICT] = &PyODict_Type;
    ft.builtins[FT_FROZEN_DICT] = FT_FROZENDICT_TYPE;
    if (!with_new || !(ft.builtins[FT_DEQUE] = (PyTypeObject *)PyDict_GetItemString(globals, "deque")) ||
        !(ft.builtins[FT_DEFAULT_DICT] = (PyTypeObject *)PyDict_GetItemString(globals, "defaultdict")) ||
        !(ft.do_nothing = PyDict_GetItemString(globals, "do_nothing")) || !(ft.empty_tuple = PyTuple_New(0)) ||
        !(ft.default_factory_name = PyUnicode_InternFromString("default_factory")) ||
        !(ft.getattribute_name = PyUnicode_InternFromString("__getattribute__")) ||
        !(ft.maxlen_name = PyUnicode_InternFromString("maxlen"))) {
        PyErr_NoMemory();
        return -1;
    }
    ft.modules = Py_NewRef(PyImport_GetModuleDict());
    ft.python_new = with_new->tp_new;
    return 0;
}

PyTypeObject *ft_add_type(PyObject *module, PyType_Spec *spec)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromModuleAndSpec(module, spec, NULL);
    if (type && PyModule_AddType(module, type) < 0) {
        Py_CLEAR(type);
    }
    return type;
}

void ft_free_instance(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    type->tp_free(self);
    Py_DECREF(type);
}

int ft_check_signals(void)
{
    PyObject *result = PyObject_CallNoArgs(ft.do_nothing);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

int ft_raise(PyObject *error)
{
    if (error) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
    return -1;
}

void ft_raise_from_current(PyObject *type, const char *format, ...)
{
    PyObject *cause = PyErr_GetRaisedException();
    va_list values;
    va_start(values, format);
    PyErr_FormatV(type, format, values);
    va_end(values);
    PyObject *error = PyErr_GetRaisedException();
    PyException_SetCause(error, cause);
    PyErr_SetRaisedException(error);
}

bool ft_is_ordinary(PyObject *type)
{
    return !PyType_HasFeature((PyTypeObject *)type, Py_TPFLAGS_HEAPTYPE) && type != PyExc_Exception &&
           PyErr_GivenExceptionMatches(type, PyExc_Exception) && !PyErr_GivenExceptionMatches(type, PyExc_OSError) &&
           type != PyExc_MemoryError && type != PyExc_RecursionError;
}

int ft_check_arguments(const char *function, Py_ssize_t given, Py_ssize_t expected)
{
    if (given == expected) {
        return 0;
    }
    PyErr_Format(PyExc_TypeError, "%s() takes %zd arguments, got %zd", function, expected, given);
    return -1;
}
