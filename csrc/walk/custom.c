#include "walk/custom.h"

#include "walk/read.h"
#include "walk/shortcut.h"

static int bad_result(ft_registration *registration, bool keyed, const char *expected, PyObject *got)
{
    char length[40] = "";
    if (PyTuple_Check(got)) {
        snprintf(length, sizeof length, " of length %zd", PyTuple_GET_SIZE(got));
    }
    PyErr_Format(registration->bad_result, "the %s function of %.200s must return %s, got %.100s%s",
                 keyed ? "flatten_with_keys" : "flatten", registration->cls->tp_name, expected, Py_TYPE(got)->tp_name,
                 length);
    return -1;
}

/* Replaces the (key, child) pairs from `start` on with the children, and returns the keys. */
static PyObject *split_pairs(ft_registration *registration, ft_refs *out, Py_ssize_t start)
{
    ft_refs keys;
    FT_VECTOR_INIT(&keys);
    int status = 0;
    for (Py_ssize_t i = start; status == 0 && i < out->size; i++) {
        PyObject *pair = out->at[i];
        if (!PyTuple_Check(pair) || PyTuple_GET_SIZE(pair) != 2) {
            status = bad_result(registration, true, "each child as a tuple (key, child)", pair);
        } else if ((status = ft_refs_push(&keys, Py_NewRef(PyTuple_GET_ITEM(pair, 0)))) == 0) {
            Py_SETREF(out->at[i], Py_NewRef(PyTuple_GET_ITEM(pair, 1)));
        }
    }
    PyObject *result = status == 0 ? ft_refs_pop_tuple(&keys, 0) : NULL;
    ft_refs_free(&keys);
    return result;
}

/* A tuple of the items, or of `most` + 1 of them if there are more: the iterable may never end. */
FT_OUT_OF_LINE static PyObject *as_tuple(PyObject *iterable, Py_ssize_t most)
{
    if (PyTuple_CheckExact(iterable)) {
        return Py_NewRef(iterable);
    }
    ft_refs items;
    FT_VECTOR_INIT(&items);
    PyObject *tuple = ft_read_iterable(iterable, most, &items) == 0 ? ft_refs_pop_tuple(&items, 0) : NULL;
    ft_refs_free(&items);
    return tuple;
}

/* The pair of ft_has_entries, from a flatten function's tuple. */
static PyObject *pair_with_entries(ft_registration *registration, PyObject *result, Py_ssize_t arity)
{
    PyObject *given = PyTuple_GET_SIZE(result) == 3 ? PyTuple_GET_ITEM(result, 2) : Py_None, *pair = NULL;
    PyObject *entries = given == Py_None ? Py_NewRef(given) : as_tuple(given, arity);
    if (entries && entries != Py_None && PyTuple_GET_SIZE(entries) != arity) {
        bool counted = PyTuple_GET_SIZE(entries) < arity || PyList_CheckExact(given) || PyTuple_CheckExact(given);
        PyErr_Format(registration->bad_result,
                     "the flatten function of %.200s must return one entry for each child, got %s%zd for %zd children",
                     registration->cls->tp_name, counted ? "" : "at least ", PyTuple_GET_SIZE(entries), arity);
    } else if (entries) {
        pair = PyTuple_Pack(2, PyTuple_GET_ITEM(result, 1), entries);
    }
    Py_XDECREF(entries);
    return pair;
}

PyObject *ft_read_custom(ft_registration *registration, PyObject *object, Py_ssize_t most, ft_refs *out,
                         PyObject **keys)
{
    if (registration->shortcut != Py_None) {
        PyObject *aux = ft_shortcut_read(registration, object, out);
        if (aux && keys) {
            *keys = Py_NewRef(((ft_registration *)registration->shortcut)->path_keys);
        }
        if (aux || PyErr_Occurred()) {
            return aux;
        }
    }
    PyObject *result = PyObject_CallOneArg(keys ? registration->flatten_with_keys : registration->flatten, object);
    bool entries = registration->entries;
    if (result && entries && !PyTuple_Check(result)) {
        Py_SETREF(result, as_tuple(result, 3));
    }
    if (!result) {
        return NULL;
    }
    PyObject *aux = NULL;
    Py_ssize_t start = out->size;
    if (!PyTuple_Check(result) || PyTuple_GET_SIZE(result) < 2 || PyTuple_GET_SIZE(result) > 2 + entries) {
        bad_result(registration, keys, entries ? "(children, aux[, entries])" : "a tuple (children, aux)", result);
        goto done;
    }
    PyObject *children = PyTuple_GET_ITEM(result, 0);
    if (!entries && !Py_TYPE(children)->tp_iter && !PySequence_Check(children)) {
        bad_result(registration, keys, "(children, aux) with iterable children", children);
        goto done;
    }
    if (ft_read_iterable(children, most, out) == 0) {
        aux = entries ? pair_with_entries(registration, result, out->size - start)
                      : Py_NewRef(PyTuple_GET_ITEM(result, 1));
    }
    if (aux && keys && !(*keys = split_pairs(registration, out, start))) {
        Py_CLEAR(aux);
    }
done:
    Py_DECREF(result);
    return aux;
}
