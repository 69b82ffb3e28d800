#include "model/key_order.h"

#include "model/keys.h"
#include "model/sort.h"
#include "runtime/upcalls.h"
#include "runtime/vector.h"

bool ft_plain_keys_equal(PyObject *a, PyObject *b)
{
    if (Py_TYPE(a) != Py_TYPE(b)) {
        return false;
    }
    if (PyUnicode_CheckExact(a)) {
        Py_ssize_t length = PyUnicode_GET_LENGTH(a);
        return length == PyUnicode_GET_LENGTH(b) && PyUnicode_KIND(a) == PyUnicode_KIND(b) &&
               memcmp(PyUnicode_DATA(a), PyUnicode_DATA(b), length * PyUnicode_KIND(a)) == 0;
    }
    /* The slot cannot fail for these types, and its answer is a bool, which is never freed. */
    PyObject *equal = ft_key_is_plain(a) ? Py_TYPE(a)->tp_richcompare(a, b, Py_EQ) : NULL;
    Py_XDECREF(equal);
    return equal == Py_True;
}

/* A key order with its keys in leaf order as given, and no hash yet. */
static ft_key_order *allocate(PyObject *const *keys, Py_ssize_t count, ft_dict_order dict_order)
{
    ft_key_order *self = PyObject_GC_NewVar(ft_key_order, ft.key_order_type, count);
    if (!self) {
        return NULL;
    }
    self->dict_order = dict_order;
    self->plain = false;
    self->weakrefs = self->itself = NULL;
    atomic_init(&self->has_built, false);
    atomic_init(&self->template, NULL);
    atomic_init(&self->path_keys, NULL);
    self->order = (uint32_t *)(self->keys + count);
    self->rank = self->order + count;
    for (Py_ssize_t i = 0; i < count; i++) {
        self->keys[i] = Py_NewRef(keys[i]);
        self->order[i] = (uint32_t)i;
    }
    return self;
}

/* Derives the ranks and the hash from the order. Steals `self`. */
static ft_key_order *finish(ft_key_order *self)
{
    uint64_t hash = 0;
    bool plain = true;
    for (Py_ssize_t i = 0; i < Py_SIZE(self); i++) {
        plain &= ft_key_is_plain(self->keys[i]);
        self->rank[self->order[i]] = (uint32_t)i;
        Py_hash_t key_hash = PyObject_Hash(self->keys[self->order[i]]);
        if (key_hash == -1) {
            Py_DECREF(self);
            return NULL;
        }
        hash = ft_mix(hash, (uint64_t)key_hash);
    }
    self->base.hash = hash;
    self->plain = plain;
    if (!plain) {
        PyObject_GC_Track(self);
    }
    return self;
}

/* Takes the order from a tuple that must hold each index once. */
static int set_order(ft_key_order *self, PyObject *indices)
{
    Py_ssize_t count = Py_SIZE(self);
    bool valid = PyTuple_Check(indices) && PyTuple_GET_SIZE(indices) == count;
    memset(self->rank, 0, count * sizeof(uint32_t));
    for (Py_ssize_t i = 0; valid && i < count; i++) {
        PyObject *item = PyTuple_GET_ITEM(indices, i);
        int overflow;
        long long index = PyLong_CheckExact(item) ? PyLong_AsLongLongAndOverflow(item, &overflow) : -1;
        valid = index >= 0 && index < count && !self->rank[index]++;
        self->order[i] = (uint32_t)index;
    }
    if (!valid) {
        PyErr_SetString(PyExc_ValueError, "a dict's key order must be a tuple that holds each position once");
    }
    return valid ? 0 : -1;
}

static int sort(ft_key_order *self, PyObject *registry)
{
    int sorted = ft_sort_keys(self->keys, Py_SIZE(self), self->order);
    if (sorted) {
        return sorted;
    }
    PyObject *keys = ft_tuple_of(self->keys, Py_SIZE(self));
    PyObject *indices = keys ? FT_UPCALL(registry, FT_ORDER_KEYS, keys) : NULL;
    int status = indices ? set_order(self, indices) : -1;
    Py_XDECREF(keys);
    Py_XDECREF(indices);
    return status;
}

ft_key_order *ft_key_order_new(PyObject *const *keys, Py_ssize_t count, ft_dict_order dict_order, PyObject *registry,
                               const uint32_t *hint)
{
    ft_key_order *self = allocate(keys, count, dict_order);
    if (self && hint) {
        memcpy(self->order, hint, count * sizeof *hint);
    }
    if (self && dict_order != FT_ORDER_INSERTION && count > 1 && sort(self, registry) < 0) {
        Py_CLEAR(self);
    }
    return self ? finish(self) : NULL;
}

PyObject *ft_key_order_weakly(ft_key_order *self, bool lingers)
{
    PyObject *weak = PyWeakref_NewRef((PyObject *)self, NULL);
    if (weak && lingers) {
        self->itself = Py_NewRef(self);
        PyObject_GC_Track(self);
    }
    return weak;
}

int ft_key_order_equal(ft_key_order *a, ft_key_order *b)
{
    int equal = Py_SIZE(a) == Py_SIZE(b) && a->base.hash == b->base.hash;
    for (Py_ssize_t i = 0; equal > 0 && i < Py_SIZE(a); i++) {
        equal = PyObject_RichCompareBool(a->keys[a->order[i]], b->keys[b->order[i]], Py_EQ);
    }
    return equal;
}

/* The key and the value that come `index`th in a rebuilt dict. */
FT_INLINE void get_item(ft_key_order *self, PyObject *const *values, Py_ssize_t index, PyObject **item)
{
    bool sorted = self->dict_order == FT_ORDER_SORTED_ALWAYS;
    item[0] = self->keys[sorted ? self->order[index] : index];
    item[1] = values[sorted ? index : self->rank[index]];
}

/* Steals `dict`, which may be NULL. */
FT_INLINE PyObject *check_size(ft_key_order *self, PyObject *dict)
{
    if (FT_UNLIKELY(dict && PyDict_GET_SIZE(dict) != Py_SIZE(self))) {
        Py_CLEAR(dict);
        PyErr_SetString(PyExc_ValueError, "two keys of one dict are equal, so one of their values would be lost");
    }
    return dict;
}

PyObject *ft_key_order_fill(ft_key_order *self, PyObject *dict, PyObject *const *values)
{
    for (Py_ssize_t i = 0; dict && i < Py_SIZE(self); i++) {
        PyObject *item[2];
        get_item(self, values, i, item);
        if ((PyODict_CheckExact(dict) ? PyODict_SetItem : PyDict_SetItem)(dict, item[0], item[1]) < 0) {
            Py_CLEAR(dict);
        }
    }
    return check_size(self, dict);
}

static PyObject *insert_items(ft_key_order *self, PyObject *const *values)
{
    ft_dict_maker *from_items = FT_DICT_FROM_ITEMS;
    if (!from_items) {
        /* Up to five keys fit a new dict; for more, copying the template saves the resizes. */
        if (Py_SIZE(self) <= 5) {
            return ft_key_order_fill(self, PyDict_New(), values);
        }
        PyObject *template = ft_key_order_template(self);
        return ft_key_order_fill(self, template ? PyDict_Copy(template) : NULL, values);
    }
    FT_VECTOR(PyObject *, 32) items;
    FT_VECTOR_INIT(&items);
    if (FT_RESERVE(&items, 2 * Py_SIZE(self)) < 0) {
        return NULL;
    }
    for (Py_ssize_t i = 0; i < Py_SIZE(self); i++) {
        get_item(self, values, i, items.at + 2 * i);
    }
    PyObject *dict = from_items(items.at, 2, items.at + 1, 2, Py_SIZE(self));
    FT_VECTOR_FREE(&items);
    return check_size(self, dict);
}

/* Copying the template's table is the quickest way, but making the template pays only from the second dict on. */
FT_INLINE_ACROSS_FILES PyObject *ft_key_order_dict(ft_key_order *self, PyObject *const *values)
{
    PyObject *dict, *template = FT_PUBLISHED(&self->template);
    /* Relaxed, since either answer leads to the same dict. */
    if (FT_LIKELY(self->plain && ft_fast.copy_dicts && Py_SIZE(self)) &&
        (FT_LIKELY(template) || atomic_exchange_explicit(&self->has_built, true, memory_order_relaxed))) {
        template = template ? template : ft_key_order_template(self);
        dict = template ? ft_dict_like(template, values, self->dict_order == FT_ORDER_SORTED_ALWAYS ? NULL : self->rank)
                        : NULL;
        if (FT_LIKELY(dict)) {
            return dict;
        }
    } else {
        dict = insert_items(self, values);
    }
    for (Py_ssize_t i = 0; i < Py_SIZE(self); i++) {
        Py_DECREF(values[i]);
    }
    return dict;
}

/* Publishes `made` unless another thread was first, and returns the winner, borrowed. Steals `made`. */
static PyObject *publish(_Atomic(PyObject *) *slot, PyObject *made)
{
    PyObject *winner = NULL;
    if (!made || FT_PUBLISH(slot, &winner, made)) {
        return made;
    }
    Py_DECREF(made);
    return winner;
}

PyObject *ft_key_order_template(ft_key_order *self)
{
    PyObject *template = FT_PUBLISHED(&self->template);
    if (template) {
        return template;
    }
    ft_refs positions;
    FT_VECTOR_INIT(&positions);
    while (positions.size < Py_SIZE(self) && ft_refs_push(&positions, PyLong_FromSsize_t(positions.size)) == 0) {
    }
    template = positions.size == Py_SIZE(self) ? ft_key_order_fill(self, PyDict_New(), positions.at) : NULL;
    ft_refs_free(&positions);
    if (template && self->plain) {
        PyObject_GC_UnTrack(template); /* it is in no cycle, and what the gc module cannot find, nobody can change */
    }
    return publish(&self->template, template);
}

PyObject *ft_key_order_path_keys(ft_key_order *self)
{
    PyObject *path_keys = FT_PUBLISHED(&self->path_keys);
    if (path_keys) {
        return path_keys;
    }
    ft_refs keys;
    FT_VECTOR_INIT(&keys);
    while (keys.size < Py_SIZE(self) &&
           ft_refs_push(&keys, ft_key_new(FT_DICT_KEY, self->keys[self->order[keys.size]])) == 0) {
    }
    path_keys = keys.size == Py_SIZE(self) ? ft_refs_pop_tuple(&keys, 0) : NULL;
    ft_refs_free(&keys);
    return publish(&self->path_keys, path_keys);
}

static PyObject *key_order_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"keys", "order", NULL};
    PyObject *keys, *order = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!|O:KeyOrder", names, &PyTuple_Type, &keys, &order)) {
        return NULL;
    }
    ft_key_order *self = allocate(PySequence_Fast_ITEMS(keys), PyTuple_GET_SIZE(keys), FT_ORDER_SORTED);
    if (self && order != Py_None && set_order(self, order) < 0) {
        Py_CLEAR(self);
    }
    /* Making the template refuses equal keys. */
    if (self && (self = finish(self)) && !ft_key_order_template(self)) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static PyObject *key_at(ft_key_order *self, Py_ssize_t index)
{
    if (index < 0 || index >= Py_SIZE(self)) {
        return PyErr_Format(PyExc_IndexError, "there is no key at the leaf position %zd", index);
    }
    return Py_NewRef(self->keys[self->order[index]]);
}

static PyObject *get_keys(ft_key_order *self, void *Py_UNUSED(closure))
{
    PyObject *keys = PyTuple_New(Py_SIZE(self));
    for (Py_ssize_t i = 0; keys && i < Py_SIZE(self); i++) {
        PyTuple_SET_ITEM(keys, i, Py_NewRef(self->keys[self->order[i]]));
    }
    return keys;
}

static PyObject *get_built_keys(ft_key_order *self, void *closure)
{
    bool sorted = self->dict_order == FT_ORDER_SORTED_ALWAYS;
    return sorted ? get_keys(self, closure) : ft_tuple_of(self->keys, Py_SIZE(self));
}

static PyObject *get_order(ft_key_order *self, void *Py_UNUSED(closure))
{
    bool sorted = self->dict_order == FT_ORDER_SORTED_ALWAYS;
    ft_refs order;
    FT_VECTOR_INIT(&order);
    while (order.size < Py_SIZE(self) &&
           ft_refs_push(&order, PyLong_FromSsize_t(sorted ? order.size : self->order[order.size])) == 0) {
    }
    PyObject *result = order.size == Py_SIZE(self) ? ft_refs_pop_tuple(&order, 0) : NULL;
    ft_refs_free(&order);
    return result;
}

static int key_order_traverse(ft_key_order *self, visitproc visit, void *arg)
{
    PyObject *template = FT_PUBLISHED(&self->template), *path_keys = FT_PUBLISHED(&self->path_keys);
    Py_VISIT(Py_TYPE(self));
    if (!self->plain) {
        Py_VISIT(template);
    }
    Py_VISIT(path_keys);
    Py_VISIT(self->itself);
    for (Py_ssize_t i = 0; !self->plain && i < Py_SIZE(self); i++) {
        Py_VISIT(self->keys[i]);
    }
    return 0;
}

/* Any other cycle passes through a mutable object, as it would for a tuple. */
static int key_order_clear(ft_key_order *self)
{
    Py_CLEAR(self->itself);
    return 0;
}

static void key_order_dealloc(ft_key_order *self)
{
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs((PyObject *)self);
    Py_XDECREF(FT_PUBLISHED(&self->template));
    Py_XDECREF(FT_PUBLISHED(&self->path_keys));
    for (Py_ssize_t i = 0; i < Py_SIZE(self); i++) {
        Py_DECREF(self->keys[i]);
    }
    ft_free_instance((PyObject *)self);
}

int ft_key_order_setup(PyObject *module)
{
    static PyGetSetDef getters[] = {
        {"keys", (getter)get_keys, NULL, "The keys in leaf order.", NULL},
        {"built_keys", (getter)get_built_keys, NULL, "The keys in the order of a rebuilt dict.", NULL},
        {"order", (getter)get_order, NULL, "For each leaf position, the index in built_keys.", NULL},
        {0},
    };
    static PyMemberDef members[] = {
        {"__weaklistoffset__", T_PYSSIZET, offsetof(ft_key_order, weakrefs), READONLY, NULL},
        {0},
    };
    PyType_Slot slots[] = {
        {Py_tp_new, key_order_new},
        {Py_tp_getset, getters},
        {Py_sq_item, key_at},
        {Py_tp_traverse, key_order_traverse},
        {Py_tp_members, members},
        {Py_tp_clear, key_order_clear},
        {Py_tp_dealloc, key_order_dealloc},
        {0},
    };
    PyType_Spec spec = {"freetree._native.KeyOrder", sizeof(ft_key_order), sizeof(PyObject *) + 2 * sizeof(uint32_t),
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE, slots};
    return (ft.key_order_type = ft_add_type(module, &spec)) ? 0 : -1;
}
