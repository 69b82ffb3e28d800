#include "model/keys.h"

typedef struct {
    PyObject_HEAD
    PyObject *value;
    ft_key_kind kind;
} Key;

#define VALUE_NAMED(name)                                                                                              \
    (PyMemberDef[])                                                                                                    \
    {                                                                                                                  \
        {name, T_OBJECT_EX, offsetof(Key, value), READONLY, NULL}, {0}                                                 \
    }

/* The texts and hashes are JAX's, so that its dialect can use these classes as they are. */
static const struct {
    const char *name, *doc, *repr, *str;
    PyMemberDef *members;
    Py_hash_t hash_offset;
} KINDS[] = {
    {"freetree.SequenceKey", "SequenceKey(idx)\n--\n\nA position in a list, tuple or deque.", "SequenceKey(idx=%R)",
     "[%R]", VALUE_NAMED("idx"), 1},
    {"freetree.DictKey", "DictKey(key)\n--\n\nA key of a mapping.", "DictKey(key=%R)", "[%R]", VALUE_NAMED("key"), 0},
    {"freetree.GetAttrKey", "GetAttrKey(name)\n--\n\nA field of a namedtuple or dataclass.", "GetAttrKey(name=%R)",
     ".%S", VALUE_NAMED("name"), 0},
    {"freetree.FlattenedIndexKey", "FlattenedIndexKey(key)\n--\n\nA child of a custom node that has no keys.",
     "FlattenedIndexKey(key=%R)", "[<flat index %R>]", VALUE_NAMED("key"), 42},
};

PyObject *ft_key_new(ft_key_kind kind, PyObject *value)
{
    Key *key = PyObject_GC_New(Key, ft.key_types[kind]);
    if (key) {
        key->value = Py_NewRef(value);
        key->kind = kind;
        if (PyType_IS_GC(Py_TYPE(value))) {
            PyObject_GC_Track(key);
        }
    }
    return (PyObject *)key;
}

PyObject *ft_key_from_index(ft_key_kind kind, Py_ssize_t index)
{
    PyObject *value = PyLong_FromSsize_t(index);
    PyObject *key = value ? ft_key_new(kind, value) : NULL;
    Py_XDECREF(value);
    return key;
}

static PyObject *key_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    ft_key_kind kind = 0;
    while (ft.key_types[kind] != type) {
        kind++;
    }
    char *names[] = {(char *)KINDS[kind].members->name, NULL};
    PyObject *value;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O", names, &value)) {
        return NULL;
    }
    PyTypeObject *wanted = kind == FT_DICT_KEY        ? &PyBaseObject_Type
                           : kind == FT_ATTRIBUTE_KEY ? &PyUnicode_Type
                                                      : &PyLong_Type;
    if (wanted != &PyLong_Type && !PyObject_TypeCheck(value, wanted)) {
        return PyErr_Format(PyExc_TypeError, "%s takes a %s, got %.100s", type->tp_name, wanted->tp_name,
                            Py_TYPE(value)->tp_name);
    }
    value = wanted == &PyLong_Type ? PyNumber_Index(value) : Py_NewRef(value);
    PyObject *key = value ? ft_key_new(kind, value) : NULL;
    Py_XDECREF(value);
    return key;
}

static int key_traverse(Key *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->value);
    return 0;
}

static void key_dealloc(Key *self)
{
    PyObject_GC_UnTrack(self);
    Py_TRASHCAN_BEGIN(self, key_dealloc)
    Py_DECREF(self->value);
    ft_free_instance((PyObject *)self);
    Py_TRASHCAN_END
}

static PyObject *key_repr(Key *self)
{
    return PyUnicode_FromFormat(KINDS[self->kind].repr, self->value);
}

static PyObject *key_str(Key *self)
{
    return PyUnicode_FromFormat(KINDS[self->kind].str, self->value);
}

static Py_hash_t key_hash(Key *self)
{
    if (Py_EnterRecursiveCall(" while hashing a key")) {
        return -1;
    }
    Py_hash_t hash = PyObject_Hash(self->value);
    Py_LeaveRecursiveCall();
    return hash == -1 ? -1 : (hash += KINDS[self->kind].hash_offset) == -1 ? -2 : hash;
}

static PyObject *key_compare(Key *self, PyObject *other, int op)
{
    if (Py_TYPE(other) != Py_TYPE(self) || (op != Py_EQ && op != Py_NE)) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    int equal = PyObject_RichCompareBool(self->value, ((Key *)other)->value, Py_EQ);
    return equal < 0 ? NULL : PyBool_FromLong(equal == (op == Py_EQ));
}

static PyObject *key_reduce(Key *self, PyObject *Py_UNUSED(unused))
{
    return Py_BuildValue("O(O)", Py_TYPE(self), self->value);
}

int ft_keys_setup(PyObject *module)
{
    static PyMethodDef methods[] = {{"__reduce__", FT_METHOD(key_reduce), METH_NOARGS, NULL}, {0}};
    for (ft_key_kind kind = 0; kind <= FT_FLAT_INDEX_KEY; kind++) {
        PyType_Slot slots[] = {
            {Py_tp_doc, (void *)KINDS[kind].doc},
            {Py_tp_members, KINDS[kind].members},
            {Py_tp_methods, methods},
            {Py_tp_new, key_new},
            {Py_tp_traverse, key_traverse},
            {Py_tp_dealloc, key_dealloc},
            {Py_tp_repr, key_repr},
            {Py_tp_str, key_str},
            {Py_tp_hash, key_hash},
            {Py_tp_richcompare, key_compare},
            {0},
        };
        PyType_Spec spec = {KINDS[kind].name, sizeof(Key), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE, slots};
        PyTypeObject *type = ft.key_types[kind] = ft_add_type(module, &spec);
        PyObject *fields = type ? Py_BuildValue("(s)", KINDS[kind].members->name) : NULL;
        int status = fields ? PyDict_SetItemString(type->tp_dict, "__match_args__", fields) : -1;
        Py_XDECREF(fields);
        if (status < 0) {
            return -1;
        }
        PyType_Modified(type);
    }
    return 0;
}
