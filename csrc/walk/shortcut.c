#include "walk/shortcut.h"

#include "walk/read.h"

FT_INLINE bool contains(PyObject *const *items, Py_ssize_t count, PyObject *wanted)
{
    bool found = false;
    for (Py_ssize_t i = 0; i < count; i++) {
        found |= items[i] == wanted;
    }
    return found;
}

/* `prefix` and the last `count` of `values` as one tuple. Takes those off `values`, unless it fails. */
static PyObject *pop_after(PyObject *prefix, ft_refs *values, Py_ssize_t count)
{
    Py_ssize_t length = PyTuple_GET_SIZE(prefix);
    PyObject *tuple = PyTuple_New(length + count);
    if (tuple) {
        PyObject **to = ((PyTupleObject *)tuple)->ob_item;
        ft_copy_refs(to, ((PyTupleObject *)prefix)->ob_item, length);
        values->size -= count;
        ft_copy_words(to + length, values->at + values->size, count * sizeof(PyObject *));
    }
    return tuple;
}

PyObject *ft_shortcut_read(ft_registration *registration, PyObject *object, ft_refs *out)
{
    ft_registration *shortcut = (ft_registration *)registration->shortcut;
    Py_ssize_t start = out->size, statics = PyTuple_GET_SIZE(shortcut->static_fields);
    bool read = shortcut->guard == Py_None ? ft_read_dataclass(shortcut, object, out) == 0
                                           : ft_read_own_fields(shortcut, object, out) > 0;
    if (!read || contains(out->at + start, out->size - start, registration->shortcut_unless)) {
        ft_refs_truncate(out, start);
        return NULL;
    }
    return statics ? pop_after(registration->shortcut_aux, out, statics) : Py_NewRef(registration->shortcut_aux);
}

PyObject *const *ft_shortcut_statics(ft_registration *registration, PyObject *aux, PyObject *const *children,
                                     Py_ssize_t count)
{
    ft_registration *shortcut = (ft_registration *)registration->shortcut;
    PyObject *prefix = registration->shortcut_aux, *unless = registration->shortcut_unless;
    Py_ssize_t statics = PyTuple_GET_SIZE(shortcut->static_fields);
    if (count != PyTuple_GET_SIZE(shortcut->fields) || contains(children, count, unless)) {
        return NULL;
    }
    if (!statics) {
        return aux == prefix ? ((PyTupleObject *)shortcut->static_fields)->ob_item : NULL;
    }
    Py_ssize_t length = PyTuple_GET_SIZE(prefix);
    if (!PyTuple_CheckExact(aux) || PyTuple_GET_SIZE(aux) != length + statics) {
        return NULL;
    }
    PyObject *const *items = ((PyTupleObject *)aux)->ob_item;
    bool fits = memcmp(items, ((PyTupleObject *)prefix)->ob_item, length * sizeof(PyObject *)) == 0;
    return fits && !contains(items + length, statics, unless) ? items + length : NULL;
}
