/* Reading one container as a consistent snapshot.
 *
 * A mutable container is copied, as strong references, inside one critical section. Nothing else happens in
 * there: releasing a reference or calling user code could detach the thread, which drops the lock.
 *
 * Each function appends to its output vectors and returns 0, or -1 with an exception set. */
#ifndef FT_READ_H
#define FT_READ_H

#include "model/registry.h"
#include "runtime/vector.h"

FT_INLINE void ft_copy_refs(PyObject **to, PyObject *const *from, Py_ssize_t count)
{
    for (Py_ssize_t i = 0; i < count; i++) {
        to[i] = Py_NewRef(from[i]);
    }
}

/* Most trees are made in about the order that they are walked, and the allocator puts blocks of one size in a row. So
 * what lies a little beyond a block is likely to be wanted soon. A prefetch of any address is harmless. */
FT_INLINE void ft_prefetch_neighbours(const void *block, int lines)
{
    for (int line = 0; line < lines; line++) {
        FT_PREFETCH((const void *)((uintptr_t)block + 1024 * lines + 64 * line));
    }
}

FT_INLINE int ft_read_tuple(PyObject *tuple, ft_refs *out)
{
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    if (FT_RESERVE(out, count) < 0) {
        return -1;
    }
    ft_copy_refs(out->at + out->size, ((PyTupleObject *)tuple)->ob_item, count);
    out->size += count;
    return 0;
}

FT_INLINE int ft_read_list(PyObject *list, ft_refs *out)
{
    ft_prefetch_neighbours(list, 1);
    if (!PyList_GET_SIZE(list)) { /* which one atomic load has shown */
        return 0;
    }
    int status = 0;
    Py_BEGIN_CRITICAL_SECTION(list);
    while (status == 0 && FT_UNLIKELY(PyList_GET_SIZE(list) > out->capacity - out->size)) {
        status = FT_RESERVE(out, PyList_GET_SIZE(list));
    }
    if (status == 0) {
        ft_copy_refs(out->at + out->size, ((PyListObject *)list)->ob_item, PyList_GET_SIZE(list));
        out->size += PyList_GET_SIZE(list);
    }
    Py_END_CRITICAL_SECTION();
    return status;
}

/* Writes a dict's borrowed keys and values into the room of two empty vectors. */
ft_items ft_list_items(PyObject *dict, ft_refs *keys, ft_refs *values);

/* Finds a dict's items, in place if possible, and makes room for them in two empty vectors. The room comes first,
 * because an allocator may detach. The caller holds the dict's critical section. */
FT_INLINE int ft_peek_items(PyObject *dict, ft_refs *keys, ft_refs *values, ft_items *items)
{
    for (Py_ssize_t count;
         count = PyDict_GET_SIZE(dict), FT_UNLIKELY(count > keys->capacity || count > values->capacity);) {
        if (FT_RESERVE(keys, count) < 0 || FT_RESERVE(values, count) < 0) {
            return -1;
        }
    }
    if (FT_UNLIKELY(!ft_dict_entries(dict, items))) {
        *items = ft_list_items(dict, keys, values);
    }
    return 0;
}

/* Makes one of those vectors own the keys or the values. */
FT_INLINE void ft_keep_column(PyObject *const *from, Py_ssize_t count, Py_ssize_t stride, ft_refs *column)
{
    PyObject **to = column->at;
    column->size = count;
    for (Py_ssize_t i = 0; i < count; i++) {
        to[i] = Py_NewRef(from[i * stride]);
    }
}

FT_INLINE void ft_keep_items(ft_items items, ft_refs *keys, ft_refs *values)
{
    ft_keep_column(items.keys, items.count, items.stride, keys);
    ft_keep_column(items.values, items.count, items.stride, values);
}

/* Appends a dict's values in leaf order and returns 1, if its keys can stand in for the key order's. Otherwise returns
 * 0, and with `else_keep` leaves its items in the two empty vectors. */
FT_INLINE int ft_read_dict_if_fits(PyObject *dict, ft_key_order *key_order, ft_refs *keys, ft_refs *values,
                                   ft_refs *out, bool else_keep)
{
    if (FT_RESERVE(out, Py_SIZE(key_order)) < 0) {
        return -1;
    }
    int fit;
    Py_BEGIN_CRITICAL_SECTION(dict);
    ft_items items;
    fit = ft_peek_items(dict, keys, values, &items) < 0 ? -1 : ft_items_fit(items, key_order);
    if (fit > 0) {
        PyObject **to = out->at + out->size;
        out->size += items.count;
        for (Py_ssize_t i = 0; i < items.count; i++) {
            to[key_order->rank[i]] = Py_NewRef(items.values[i * items.stride]);
        }
    } else if (fit == 0 && else_keep) {
        ft_keep_items(items, keys, values);
    }
    Py_END_CRITICAL_SECTION();
    return fit;
}

/* Starts loading a dict's or list's items, which sit in an allocation of their own. */
FT_INLINE void ft_prefetch_items(PyObject *object)
{
    if (PyDict_CheckExact(object)) {
        const char *keys = (const char *)FT_PEEK(((PyDictObject *)object)->ma_keys);
        FT_PREFETCH(keys);
        FT_PREFETCH(keys + 64);
        FT_PREFETCH(keys + 127);
    } else if (PyList_CheckExact(object)) {
        FT_PREFETCH(FT_PEEK(((PyListObject *)object)->ob_item));
    }
}

/* Reads at most `most` + 1 items, so that the caller can tell when there are too many. */
int ft_read_iterable(PyObject *iterable, Py_ssize_t most, ft_refs *out);

/* On success, `*maxlen` gets a strong reference to the limit that went with those items, unless `maxlen` is NULL. */
int ft_read_deque(PyObject *deque, ft_refs *out, PyObject **maxlen);

/* Both vectors start empty. */
int ft_read_ordered_dict(PyObject *dict, ft_refs *keys, ft_refs *values);

/* An OrderedDict's own attributes, as a tuple of (name, value) pairs, or None if it has none. */
PyObject *ft_read_attributes(PyObject *dict);

int ft_read_namedtuple(ft_registration *registration, PyObject *tuple, ft_refs *out);

/* The data fields, then the static ones. */
int ft_read_dataclass(ft_registration *registration, PyObject *object, ft_refs *out);

/* The same from what the instance itself holds, running no code of its class. Returns 1 if it holds each field and
 * nothing else; otherwise 0 or -1, and some of what it appended may be NULL. */
int ft_read_own_fields(ft_registration *registration, PyObject *object, ft_refs *out);

#endif
