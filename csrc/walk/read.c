#include "walk/read.h"

int ft_read_iterable(PyObject *iterable, Py_ssize_t most, ft_refs *out)
{
    if (PyTuple_CheckExact(iterable)) {
        return ft_read_tuple(iterable, out);
    }
    if (PyList_CheckExact(iterable)) {
        return ft_read_list(iterable, out);
    }
    /* The iterable may be a tree_iter that comes back here, with no call in between that the interpreter counts. */
    if (Py_EnterRecursiveCall(" while reading a tree")) {
        return -1;
    }
    PyObject *iterator = PyObject_GetIter(iterable), *item;
    for (Py_ssize_t count = 1; iterator && count <= most + 1 && (item = PyIter_Next(iterator)); count++) {
        if (ft_refs_push(out, item) < 0 || (count % FT_SIGNAL_INTERVAL == 0 && ft_check_signals() < 0)) {
            break;
        }
    }
    Py_XDECREF(iterator);
    Py_LeaveRecursiveCall();
    return PyErr_Occurred() ? -1 : 0;
}

ft_items ft_list_items(PyObject *dict, ft_refs *keys, ft_refs *values)
{
    Py_ssize_t count = PyDict_GET_SIZE(dict), position = 0, found = 0;
    while (found < count && PyDict_Next(dict, &position, keys->at + found, values->at + found)) {
        found++;
    }
    return (ft_items){keys->at, values->at, found, 1};
}

static int changed(PyObject *container)
{
    PyErr_Format(PyExc_RuntimeError, "the %.100s changed while it was being read; do not modify a tree during a call",
                 Py_TYPE(container)->tp_name);
    return -1;
}

/* Deques and OrderedDicts are read through their tp_traverse. Their iterators lock once per item, and
 * OrderedDict's calls the keys' __hash__ and __eq__, which can crash it by clearing the dict. tp_traverse
 * lists the items in order, runs no user code, and is valid whenever another thread could see the object. The iterators
 * serve only where that order has failed its test; they raise RuntimeError if the container changes. */
typedef struct {
    ft_refs *out;
    Py_ssize_t room;
} Collector;

static int collect(PyObject *item, void *arg)
{
    Collector *collector = arg;
    collector->out->at[collector->out->size++] = Py_NewRef(item);
    return --collector->room == 0;
}

static int read_maxlen(PyObject *deque, PyObject **maxlen)
{
    return !maxlen || (*maxlen = PyObject_GetAttr(deque, ft.maxlen_name)) ? 0 : -1;
}

static int traverse_deque(PyObject *deque, ft_refs *out, PyObject **maxlen)
{
    Py_ssize_t start = out->size, count;
    int status = 0;
    Py_BEGIN_CRITICAL_SECTION(deque);
    while (count = Py_SIZE(deque), status == 0 && count + 1 > out->capacity - start) {
        status = FT_RESERVE(out, count + 1);
    }
    if (status == 0) {
        Py_TYPE(deque)->tp_traverse(deque, collect, &(Collector){out, count + 1});
        status = read_maxlen(deque, maxlen); /* which __init__ can change. It runs no Python code. */
    }
    Py_END_CRITICAL_SECTION();
    if (status == 0 && out->size > start + count) { /* a heap type visits itself first */
        PyObject *type = out->at[start];
        memmove(out->at + start, out->at + start + 1, count * sizeof(PyObject *));
        out->size--;
        Py_DECREF(type);
    }
    return status;
}

int ft_read_deque(PyObject *deque, ft_refs *out, PyObject **maxlen)
{
    Py_ssize_t start = out->size;
    int status = FT_LIKELY(ft_fast.traverse_deques)                 ? traverse_deque(deque, out, maxlen)
                 : ft_read_iterable(deque, FT_MOST_NODES, out) == 0 ? read_maxlen(deque, maxlen)
                                                                    : -1;
    /* The iterator holds no lock, and looking up an attribute may drop it. A rebuilt deque would lose the excess. */
    if (status == 0 && maxlen && *maxlen != Py_None && PyLong_AsSsize_t(*maxlen) < out->size - start) {
        Py_CLEAR(*maxlen);
        return changed(deque);
    }
    return status;
}

static int collect_key(PyObject *item, void *arg)
{
    /* The instance's __dict__ comes first, if it has one; an unhashable dict cannot be a key. */
    bool is_key = !PyDict_Check(item) || Py_TYPE(item)->tp_hash != PyObject_HashNotImplemented;
    return is_key ? collect(item, arg) : 0;
}

typedef struct {
    PyObject *key, *value;
} Pair;

static int by_address(const void *a, const void *b)
{
    uintptr_t x = (uintptr_t)((const Pair *)a)->key, y = (uintptr_t)((const Pair *)b)->key;
    return (x > y) - (x < y);
}

/* Reorders `values`, which go with `stored`, to go with `keys`: the same objects in another order. */
static int follow_keys(PyObject *dict, ft_refs *keys, ft_refs *stored, ft_refs *values)
{
    Py_ssize_t count = stored->size, found = 0;
    Pair *pairs = PyMem_New(Pair, count);
    if (!pairs) {
        PyErr_NoMemory();
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        pairs[i] = (Pair){stored->at[i], values->at[i]};
        values->at[i] = NULL;
    }
    qsort(pairs, count, sizeof(Pair), by_address);
    for (; found < keys->size; found++) {
        Pair *pair = bsearch(&(Pair){.key = keys->at[found]}, pairs, count, sizeof(Pair), by_address);
        if (!pair || !pair->value) {
            break;
        }
        values->at[found] = pair->value;
        pair->value = NULL;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        Py_XDECREF(pairs[i].value);
    }
    PyMem_Free(pairs);
    return found == count && keys->size == count ? 0 : changed(dict);
}

int ft_read_ordered_dict(PyObject *dict, ft_refs *keys, ft_refs *values)
{
    ft_refs stored;
    FT_VECTOR_INIT(&stored);
    Py_ssize_t count;
    Py_BEGIN_CRITICAL_SECTION(dict);
    ft_items items;
    count = ft_peek_items(dict, &stored, values, &items) < 0 ? -1 : items.count;
    if (count > 0) {
        ft_keep_items(items, &stored, values);
        if (FT_RESERVE(keys, count) < 0) {
            count = -1;
        } else if (FT_LIKELY(ft_fast.traverse_ordered_dicts)) {
            PyODict_Type.tp_traverse(dict, collect_key, &(Collector){keys, count});
        }
    }
    Py_END_CRITICAL_SECTION();
    if (count > 0 && !ft_fast.traverse_ordered_dicts && ft_read_iterable(dict, count, keys) < 0) {
        count = -1;
    }
    int status = count < 0 ? -1 : 0;
    if (count > 0 && (keys->size != count || memcmp(keys->at, stored.at, count * sizeof(PyObject *)) != 0)) {
        status = follow_keys(dict, keys, &stored, values);
    }
    ft_refs_free(&stored);
    return status;
}

PyObject *ft_read_attributes(PyObject *dict)
{
    Py_ssize_t offset = PyODict_Type.tp_dictoffset;
    if (offset > 0 && !FT_PEEK(*(PyObject **)((char *)dict + offset))) {
        Py_RETURN_NONE; /* without making the __dict__, as asking for it would */
    }
    PyObject *attributes = PyObject_GenericGetDict(dict, NULL);
    PyObject *items = attributes ? PyDict_Items(attributes) : NULL;
    PyObject *pairs = !items ? NULL : PyList_GET_SIZE(items) ? PyList_AsTuple(items) : Py_NewRef(Py_None);
    Py_XDECREF(attributes);
    Py_XDECREF(items);
    return pairs;
}

/* The guard raises if the object has state that rebuilding would lose. */
static int call_guard(ft_registration *registration, PyObject *object)
{
    PyObject *result = PyObject_CallOneArg(registration->guard, object);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

int ft_read_namedtuple(ft_registration *registration, PyObject *tuple, ft_refs *out)
{
    if (FT_UNLIKELY(registration->guard != Py_None)) { /* a subclass, whose instances may have attributes */
        PyObject *attributes = PyObject_GenericGetDict(tuple, NULL);
        int status = !attributes ? -1 : PyDict_GET_SIZE(attributes) ? call_guard(registration, tuple) : 0;
        Py_XDECREF(attributes);
        if (status < 0) {
            return -1;
        }
    }
    return ft_read_tuple(tuple, out);
}

FT_INLINE void copy_slots(ft_registration *registration, PyObject *object, PyObject **to)
{
    const ft_field *fields = registration->declared;
    for (Py_ssize_t i = 0; registration->has_slots && i < Py_SIZE(registration); i++) {
        if (fields[i].offset) {
            to[fields[i].position] = Py_XNewRef(*(PyObject **)((char *)object + fields[i].offset));
        }
    }
}

/* Copies an instance's `index`th attribute, and returns whether it is a field. Attribute names are usually
 * interned, and in the order of declaration. */
FT_INLINE bool copy_attribute(ft_registration *registration, Py_ssize_t index, PyObject *name, PyObject *value,
                              PyObject **to)
{
    bool in_order = index < Py_SIZE(registration) && registration->declared[index].name == name;
    const ft_field *field = FT_LIKELY(in_order) ? &registration->declared[index] : ft_find_field(registration, name);
    if (FT_UNLIKELY(!field || field->offset)) {
        return false;
    }
    to[field->position] = Py_NewRef(value);
    return true;
}

/* These two copy an instance's fields as one snapshot, and return how many other attributes it has. */

/* Returns -1, with no error, if the attributes are not inline. */
FT_INLINE Py_ssize_t copy_inline_fields(ft_registration *registration, PyObject *object, PyObject **to)
{
    PyObject *names[FT_MOST_INLINE], *values[FT_MOST_INLINE];
    int others;
    Py_BEGIN_CRITICAL_SECTION(object);
    int count = others = registration->has_dict ? ft_inline_attributes(object, names, values) : 0;
    if (count >= 0) {
        copy_slots(registration, object, to);
    }
    for (int i = 0; i < count; i++) {
        others -= copy_attribute(registration, i, names[i], values[i], to);
    }
    Py_END_CRITICAL_SECTION();
    return others;
}

static Py_ssize_t copy_dict_fields(ft_registration *registration, PyObject *object, PyObject **to)
{
    PyObject *dict = PyObject_GenericGetDict(object, NULL), *name, *value;
    if (!dict) {
        return -1;
    }
    Py_ssize_t others, position = 0;
    Py_BEGIN_CRITICAL_SECTION2(dict, registration->has_slots ? object : dict);
    Py_ssize_t count = others = PyDict_GET_SIZE(dict);
    copy_slots(registration, object, to);
    for (Py_ssize_t i = 0; i < count && PyDict_Next(dict, &position, &name, &value); i++) {
        others -= copy_attribute(registration, i, name, value, to);
    }
    Py_END_CRITICAL_SECTION2();
    Py_DECREF(dict);
    return others;
}

typedef struct {
    PyObject *type, *const *fields;
    Py_ssize_t count, seen;
} Referents;

static int count_referent(PyObject *referent, void *arg)
{
    Referents *referents = arg;
    bool known = referent == referents->type;
    for (Py_ssize_t i = 0; !known && i < referents->count; i++) {
        known = referent == referents->fields[i];
    }
    referents->seen++;
    return !known;
}

/* Under the GIL, plain getattr is already one snapshot, and spares the object a real __dict__. The collector's view of
 * the object then shows whether it holds anything else. If that is in doubt, this copies nothing and returns false. */
static bool copy_sole_fields(ft_registration *registration, PyObject *object, PyObject **to)
{
    Py_ssize_t count = Py_SIZE(registration);
    bool sole = count <= FT_MOST_INLINE && PyObject_IS_GC(object);
    for (Py_ssize_t i = 0; sole && i < count; i++) {
        const ft_field *field = &registration->declared[i];
        PyObject *inherited = field->offset ? NULL : _PyType_LookupRef(Py_TYPE(object), field->name);
        bool runs_code = inherited && Py_TYPE(inherited)->tp_descr_get;
        PyObject *value = to[field->position] = runs_code ? NULL : PyObject_GenericGetAttr(object, field->name);
        sole = value && value != inherited;
        Py_XDECREF(inherited);
    }
    Referents referents = {(PyObject *)Py_TYPE(object), to, count, 0};
    if (sole && !Py_TYPE(object)->tp_traverse(object, count_referent, &referents) && referents.seen == count + 1) {
        return true;
    }
    PyErr_Clear(); /* a missing field is explained later */
    for (Py_ssize_t i = 0; i < count; i++) {
        Py_CLEAR(to[i]);
    }
    return false;
}

FT_COLD static int explain_missing(ft_registration *registration, const ft_field *field)
{
    if (PyErr_ExceptionMatches(PyExc_AttributeError)) {
        ft_raise_from_current(PyExc_AttributeError,
                              "cannot flatten %.200s: its field %R has no value; set it, or give it a default",
                              registration->cls->tp_name, field->name);
    }
    return -1;
}

static int get_missing_fields(ft_registration *registration, PyObject *object, PyObject **to)
{
    const ft_field *fields = registration->declared;
    for (const ft_field *field = fields; field < fields + Py_SIZE(registration); field++) {
        if (!to[field->position] && !(to[field->position] = PyObject_GetAttr(object, field->name))) {
            return explain_missing(registration, field);
        }
    }
    return 0;
}

/* Shows `watch` the static values, except those of classes that it has approved. The tags are only hints, so relaxed
 * order will do. */
FT_OUT_OF_LINE static int watch_statics(ft_registration *registration, PyObject *const *values)
{
    for (ft_field *field = registration->declared; field < registration->declared + Py_SIZE(registration); field++) {
        PyObject *value = values[field->position];
        if (field->position < PyTuple_GET_SIZE(registration->fields) || !Py_TYPE(value)->tp_call) {
            continue;
        }
        unsigned tag = ft_type_tag(Py_TYPE(value));
        tag = tag ? tag : ft_assign_type_tag(Py_TYPE(value), field->name);
        _Atomic(unsigned) *approved = &field->approved[tag % Py_ARRAY_LENGTH(field->approved)];
        if (!tag || atomic_load_explicit(approved, memory_order_relaxed) != tag) {
            PyObject *answer = PyObject_CallFunctionObjArgs(registration->watch, field->name, value, NULL);
            if (!answer) {
                return -1;
            }
            if (answer == Py_True) {
                atomic_store_explicit(approved, tag, memory_order_relaxed);
            }
            Py_DECREF(answer);
        }
    }
    return 0;
}

int ft_read_dataclass(ft_registration *registration, PyObject *object, ft_refs *out)
{
    Py_ssize_t count = Py_SIZE(registration);
    bool direct = ft_fields_are_direct(registration);
    if (FT_RESERVE(out, count) < 0) {
        return -1;
    }
    PyObject **to = out->at + out->size;
    for (Py_ssize_t i = 0; i < count; i++) {
        to[i] = NULL;
    }
    out->size += count;

    Py_ssize_t others = direct ? copy_inline_fields(registration, object, to) : 0;
    if (others < 0 && !FT_FREE_THREADED &&
        (registration->guard == Py_None || copy_sole_fields(registration, object, to))) {
        others = 0;
    }
    if (others < 0 && (others = copy_dict_fields(registration, object, to)) < 0) {
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        if (FT_UNLIKELY(!to[i]) && get_missing_fields(registration, object, to) < 0) {
            return -1;
        }
    }
    if (FT_UNLIKELY(registration->watch != Py_None) && watch_statics(registration, to) < 0) {
        return -1;
    }
    bool suspect = others || registration->always_guard || !direct;
    return registration->guard != Py_None && suspect ? call_guard(registration, object) : 0;
}

int ft_read_own_fields(ft_registration *registration, PyObject *object, ft_refs *out)
{
    Py_ssize_t count = Py_SIZE(registration), found = 0;
    if (FT_RESERVE(out, count) < 0) {
        return -1;
    }
    PyObject **to = memset(out->at + out->size, 0, count * sizeof(PyObject *));
    out->size += count;
    Py_ssize_t others = copy_inline_fields(registration, object, to);
    if (others < 0 && (others = copy_dict_fields(registration, object, to)) < 0) {
        return -1;
    }
    while (found < count && to[found]) {
        found++;
    }
    return found == count && !others;
}
