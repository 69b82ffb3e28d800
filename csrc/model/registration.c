#include "model/registration.h"

#include "model/keys.h"

#define OBJECT(name) {#name, T_OBJECT_EX, offsetof(ft_registration, name), READONLY, NULL}
#define FLAG(name) {#name, T_BOOL, offsetof(ft_registration, name), READONLY, NULL}

static PyMemberDef members[] = {
    OBJECT(cls),
    OBJECT(flatten),
    OBJECT(unflatten),
    OBJECT(flatten_with_keys),
    OBJECT(fields),
    OBJECT(static_fields),
    OBJECT(storage),
    OBJECT(init_names),
    OBJECT(guard),
    OBJECT(watch),
    OBJECT(serialized_name),
    OBJECT(bad_result),
    OBJECT(shortcut),
    OBJECT(shortcut_aux),
    OBJECT(shortcut_unless),
    OBJECT(shortcut_then),
    OBJECT(path_keys),
    FLAG(subclasses),
    FLAG(compare_aux),
    FLAG(call_class),
    FLAG(entries),
    {"kind", T_INT, offsetof(ft_registration, kind), READONLY, NULL},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(ft_registration, weakrefs), READONLY, NULL},
    {0},
};

/* The object members come first. */
#define FOR_EACH_OBJECT(self, object)                                                                                  \
    for (PyMemberDef *member = members;                                                                                \
         member->type == T_OBJECT_EX && ((object) = *(PyObject **)((char *)(self) + member->offset), true); member++)

int ft_registration_equal(ft_registration *a, ft_registration *b)
{
    if (a->cls != b->cls || a->entries != b->entries) {
        return 0;
    }
    int equal = PyObject_RichCompareBool(a->fields, b->fields, Py_EQ);
    return equal > 0 ? PyObject_RichCompareBool(a->static_fields, b->static_fields, Py_EQ) : equal;
}

static int refuse(ft_registration *self, const char *reason)
{
    PyErr_Format(PyExc_TypeError, "cannot register %.200s: %s", self->cls->tp_name, reason);
    return -1;
}

/* Whether `base.__new__(cls)` is safe: no class between the two has state of its own in C. */
static bool allocated_by(PyTypeObject *cls, PyTypeObject *base)
{
    while (cls->tp_new == ft.python_new) {
        cls = cls->tp_base;
    }
    return cls->tp_new == base->tp_new;
}

/* Where the field of this exact str is listed, or would be. By text, since a name that was written through a __dict__
 * need not be interned, and the class's later instances share it. */
static uint32_t *probe_name(ft_registration *self, PyObject *name)
{
    for (size_t i = (size_t)PyObject_Hash(name);; i++) {
        uint32_t *entry = &self->by_name[i & self->name_mask];
        if (!*entry || ft_same_key(self->declared[*entry - 1].name, name)) {
            return entry;
        }
    }
}

FT_OUT_OF_LINE const ft_field *ft_find_field(ft_registration *self, PyObject *name)
{
    uint32_t entry = PyUnicode_CheckExact(name) ? *probe_name(self, name) : 0;
    return entry ? &self->declared[entry - 1] : NULL;
}

FT_COLD bool ft_check_fields(ft_registration *self)
{
    /* The tag is read first, so that a change to the class during the check voids it. */
    uint64_t tag = ft_assign_type_tag(self->cls, ft.maxlen_name);
    PyObject *getattribute = _PyType_LookupRef(self->cls, ft.getattribute_name);
    bool direct = self->direct && getattribute == self->getattribute;
    Py_XDECREF(getattribute);
    for (Py_ssize_t i = 0; direct && i < Py_SIZE(self); i++) {
        PyObject *found = _PyType_LookupRef(self->cls, self->declared[i].name);
        direct = self->declared[i].offset ? found == PyTuple_GET_ITEM(PyTuple_GET_ITEM(self->storage, i), 2)
                                          : !found || !Py_TYPE(found)->tp_descr_set;
        Py_XDECREF(found);
    }
    atomic_store_explicit(&self->checked, tag << 1 | direct, memory_order_relaxed);
    return direct;
}

static int read_storage(ft_registration *self)
{
    size_t capacity = 2;
    while (capacity < 2 * (size_t)Py_SIZE(self)) {
        capacity *= 2;
    }
    self->name_mask = capacity - 1;
    self->getattribute = _PyType_LookupRef(self->cls, ft.getattribute_name);
    if (!(self->by_name = PyMem_Calloc(capacity * sizeof(uint32_t) + Py_SIZE(self), 1))) {
        PyErr_NoMemory();
        return -1;
    }
    char *position_taken = (char *)(self->by_name + capacity);
    for (Py_ssize_t i = 0; i < Py_SIZE(self); i++) {
        ft_field *field = &self->declared[i];
        PyObject *entry = PyTuple_GET_ITEM(self->storage, i), *slot;
        if (!PyTuple_Check(entry) || !PyArg_ParseTuple(entry, "UnO", &field->name, &field->position, &slot) ||
            !PyUnicode_CheckExact(field->name)) {
            return refuse(self, "a field's storage must be (name, position, slot)");
        }
        if (field->position < 0 || field->position >= Py_SIZE(self) || position_taken[field->position]++ ||
            ft_find_field(self, field->name)) {
            return refuse(self, "each field needs a position of its own, and a name");
        }
        *probe_name(self, field->name) = (uint32_t)i + 1;
        if (slot != Py_None) {
            PyMemberDef *member =
                Py_IS_TYPE(slot, &PyMemberDescr_Type) ? ((PyMemberDescrObject *)slot)->d_member : NULL;
            if (member && member->type == T_OBJECT_EX && !member->flags &&
                PyType_IsSubtype(self->cls, PyDescr_TYPE(slot))) {
                field->offset = member->offset;
            } else {
                self->direct = false;
            }
        }
        self->has_slots |= field->offset != 0;
        self->has_dict |= field->offset == 0;
    }
    self->has_dict = self->cls->tp_dictoffset && (self->has_dict || self->guard != Py_None);
    return 0;
}

/* Checks all that the walker and the builder take for granted. */
static int validate(ft_registration *self)
{
    Py_ssize_t count = PyTuple_GET_SIZE(self->fields) + PyTuple_GET_SIZE(self->static_fields);
    if (!PyExceptionClass_Check(self->bad_result)) {
        return refuse(self, "bad_result must be an exception class");
    }
    ft_registration *shortcut = (ft_registration *)self->shortcut;
    if (self->shortcut != Py_None &&
        (!Py_IS_TYPE(self->shortcut, ft.registration_type) || shortcut->kind != FT_DATACLASS ||
         shortcut->cls != self->cls ||
         (PyTuple_GET_SIZE(shortcut->static_fields) && !PyTuple_CheckExact(self->shortcut_aux)))) {
        return refuse(self, "a shortcut must register the same class as a dataclass, with a tuple as its aux data");
    }
    if (self->entries && (self->kind != FT_CUSTOM || self->shortcut != Py_None)) {
        return refuse(self, "only a custom node without a shortcut can have entries");
    }
    switch (self->kind) {
    case FT_NAMEDTUPLE:
        if (!PyType_IsSubtype(self->cls, &PyTuple_Type)) {
            return refuse(self, "it is not a tuple");
        }
        self->call_class |= !allocated_by(self->cls, &PyTuple_Type);
        return 0;
    case FT_DATACLASS:
        if (count != Py_SIZE(self) || (self->call_class && count != PyTuple_GET_SIZE(self->init_names))) {
            return refuse(self, "its lists of fields differ in length");
        }
        if (!self->call_class && !allocated_by(self->cls, &PyBaseObject_Type)) {
            return refuse(self,
                          "it extends a built-in type, whose state its fields do not hold; pass rebuild=\"init\"");
        }
        return read_storage(self);
    case FT_CUSTOM:
        return 0;
    default:
        return refuse(self, "the kind takes no registration");
    }
}

static PyObject *attribute_keys(PyObject *names)
{
    PyObject *keys = PyTuple_New(PyTuple_GET_SIZE(names));
    for (Py_ssize_t i = 0; keys && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *key = ft_key_new(FT_ATTRIBUTE_KEY, PyTuple_GET_ITEM(names, i));
        if (key) {
            PyTuple_SET_ITEM(keys, i, key);
        } else {
            Py_CLEAR(keys);
        }
    }
    return keys;
}

static PyObject *registration_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"cls",
                            "kind",
                            "flatten",
                            "unflatten",
                            "flatten_with_keys",
                            "fields",
                            "static_fields",
                            "storage",
                            "init_names",
                            "guard",
                            "serialized_name",
                            "bad_result",
                            "subclasses",
                            "compare_aux",
                            "call_class",
                            "direct",
                            "always_guard",
                            "derived",
                            "shortcut",
                            "shortcut_aux",
                            "entries",
                            "shortcut_unless",
                            "watch",
                            "shortcut_then",
                            NULL};
    ft_registration given = {
        .flatten = Py_None,
        .unflatten = Py_None,
        .flatten_with_keys = Py_None,
        .fields = ft.empty_tuple,
        .static_fields = ft.empty_tuple,
        .storage = ft.empty_tuple,
        .init_names = ft.empty_tuple,
        .guard = Py_None,
        .watch = Py_None,
        .serialized_name = Py_None,
        .bad_result = PyExc_TypeError,
        .shortcut = Py_None,
        .shortcut_aux = Py_None,
        .shortcut_unless = Py_None,
        .shortcut_then = Py_None,
    };
    int subclasses = 0, compare_aux = 1, call_class = 0, direct = 0, always_guard = 0, derived = 0, entries = 0;
    PyTypeObject *tuple = &PyTuple_Type;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!i|OOO$O!O!O!O!OOOppppppOOpOOU:Registration", names, &PyType_Type,
                                     &given.cls, &given.kind, &given.flatten, &given.unflatten,
                                     &given.flatten_with_keys, tuple, &given.fields, tuple, &given.static_fields, tuple,
                                     &given.storage, tuple, &given.init_names, &given.guard, &given.serialized_name,
                                     &given.bad_result, &subclasses, &compare_aux, &call_class, &direct, &always_guard,
                                     &derived, &given.shortcut, &given.shortcut_aux, &entries, &given.shortcut_unless,
                                     &given.watch, &given.shortcut_then)) {
        return NULL;
    }
    ft_registration *self = (ft_registration *)type->tp_alloc(type, PyTuple_GET_SIZE(given.storage));
    if (!self) {
        return NULL;
    }
    PyObject *object;
    FOR_EACH_OBJECT(&given, object)
    {
        *(PyObject **)((char *)self + member->offset) = Py_XNewRef(object);
    }
    self->base.hash = ft_mix(0, (uintptr_t)given.cls);
    self->kind = given.kind;
    self->subclasses = (char)subclasses;
    self->compare_aux = (char)compare_aux;
    self->call_class = (char)call_class;
    self->direct = (char)direct;
    self->always_guard = (char)always_guard;
    self->entries = (char)entries;
    /* Until it is complete, keep it from gc.get_objects(). */
    PyObject_GC_UnTrack(self);
    if (validate(self) < 0 || !(self->path_keys = attribute_keys(self->fields))) {
        Py_DECREF(self);
        return NULL;
    }
    /* The store may not keep a class alive, so it holds registrations weakly, and no registry owns a derived
     * one (a namedtuple's, a subclass's, a resolver's). This cycle keeps it until the collector next runs,
     * which is also the earliest that its class can die. */
    self->itself = derived ? Py_NewRef(self) : NULL;
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

static int registration_traverse(ft_registration *self, visitproc visit, void *arg)
{
    PyObject *object;
    FOR_EACH_OBJECT(self, object)
    {
        Py_VISIT(object);
    }
    Py_VISIT(self->itself);
    Py_VISIT(self->getattribute);
    Py_VISIT(Py_TYPE(self));
    return 0;
}

/* Any other cycle passes through a mutable object, as it would for a tuple. */
static int registration_clear(ft_registration *self)
{
    Py_CLEAR(self->itself);
    return 0;
}

static void registration_dealloc(ft_registration *self)
{
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs((PyObject *)self);
    PyObject *object;
    FOR_EACH_OBJECT(self, object)
    {
        Py_XDECREF(object);
    }
    Py_XDECREF(self->getattribute);
    PyMem_Free(self->by_name);
    ft_free_instance((PyObject *)self);
}

int ft_registration_setup(PyObject *module)
{
    PyType_Slot slots[] = {
        {Py_tp_new, registration_new},           {Py_tp_members, members},
        {Py_tp_traverse, registration_traverse}, {Py_tp_clear, registration_clear},
        {Py_tp_dealloc, registration_dealloc},   {0},
    };
    PyType_Spec spec = {"freetree._native.Registration", sizeof(ft_registration), sizeof(ft_field),
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE, slots};
    return (ft.registration_type = ft_add_type(module, &spec)) ? 0 : -1;
}
