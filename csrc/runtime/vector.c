#include "runtime/vector.h"

int ft_vector_grow(void *at, Py_ssize_t *capacity, void *small, size_t item_size, Py_ssize_t needed)
{
    void *items;
    memcpy(&items, at, sizeof items);
    Py_ssize_t wanted = Py_MAX(needed, *capacity * (*capacity < 4096 ? 8 : 2));
    void *grown = NULL;
    if ((size_t)wanted <= PY_SSIZE_T_MAX / item_size) {
        grown = PyMem_Malloc(wanted * item_size);
    }
    if (!grown) {
        PyErr_NoMemory();
        return -1;
    }
    ft_copy_words(grown, items, *capacity * item_size);
    if (items != small) {
        PyMem_Free(items);
    }
    memcpy(at, &grown, sizeof grown);
    *capacity = wanted;
    return 0;
}

static PyObject *pop_into(PyObject *sequence, ft_refs *refs, Py_ssize_t start)
{
    if (sequence && refs->size > start) {
        ft_copy_words(PySequence_Fast_ITEMS(sequence), refs->at + start, (refs->size - start) * sizeof(PyObject *));
        refs->size = start;
    }
    return sequence;
}

PyObject *ft_refs_pop_list(ft_refs *refs, Py_ssize_t start)
{
    return pop_into(ft_list_new(refs->size - start), refs, start);
}

PyObject *ft_refs_pop_tuple(ft_refs *refs, Py_ssize_t start)
{
    return pop_into(PyTuple_New(refs->size - start), refs, start);
}

PyObject *ft_tuple_of(PyObject *const *items, Py_ssize_t count)
{
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) {
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
    }
    return tuple;
}
