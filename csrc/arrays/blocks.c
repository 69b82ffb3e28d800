#include "arrays/blocks.h"

#include "arrays/allocator.h"
#include "core/pages.h"

static bool is_large(const ft_ndarray *array, size_t elements, size_t bytes)
{
    size_t size = (size_t)ft_ndarray_size(array);
    return size > elements || size * (size_t)((const ft_dtype *)array->dtype)->item_size > bytes;
}

static PyObject *large_arrays(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *api, *column;
    Py_ssize_t elements, bytes;
    if (!PyArg_ParseTuple(args, "OO!nn:large_arrays", &api, &PyList_Type, &column, &elements, &bytes)) {
        return NULL;
    }
    void **table = ft_numpy_table(api, FT_NUMPY_2);
    PyObject *found = PyList_New(0);
    for (Py_ssize_t i = 0; found && i < PyList_GET_SIZE(column); i++) {
        PyObject *item = PyList_GET_ITEM(column, i); /* borrowed: the column is private to a plan */
        if (!table || (PyObject_TypeCheck(item, (PyTypeObject *)table[FT_NUMPY_ARRAY_TYPE]) &&
                       is_large((ft_ndarray *)item, (size_t)elements, (size_t)bytes))) {
            PyObject *index = PyLong_FromSsize_t(i);
            if (!index || PyList_Append(found, index) < 0) {
                Py_CLEAR(found);
            }
            Py_XDECREF(index);
        }
    }
    return found;
}

/* Steals `capsule`, which may be NULL after a failure, and returns the handler that was in force. */
static PyObject *swap_handler(void **table, PyObject *capsule)
{
    PyObject *previous = capsule ? ((PyObject * (*)(PyObject *)) table[FT_NUMPY_SET_HANDLER])(capsule) : NULL;
    Py_XDECREF(capsule);
    return previous;
}

/* Puts our handler in force, unless the user chose one. Returns the one before, or else NULL, perhaps with an
 * exception.
 *
 * NumPy keeps the handler in a context variable, so other threads, tasks and greenlets do not see it. Each array holds
 * its handler's capsule; with a new one for each call, threads do not count references on the same object. */
static PyObject *begin_using(void **table)
{
    PyObject *current = ((PyObject * (*)(void)) table[FT_NUMPY_GET_HANDLER])();
    bool is_default = current == *(PyObject **)table[FT_NUMPY_DEFAULT_HANDLER];
    const ft_numpy_handler *before = current ? PyCapsule_GetPointer(current, "mem_handler") : NULL;
    Py_XDECREF(current);
    if (!is_default || !before || before->version != 1) {
        return NULL;
    }
    ft_allocator_wrap(before);
    return swap_handler(table, PyCapsule_New(&ft_result_handler, "mem_handler", NULL));
}

static PyObject *with_result_memory(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count < 2) {
        return PyErr_Format(PyExc_TypeError, "expected NumPy's API, a function and its arguments");
    }
    void **table = ft_numpy_table(args[0], FT_NUMPY_2);
    PyObject *previous = table ? begin_using(table) : NULL;
    if (!previous && PyErr_Occurred()) {
        return NULL;
    }
    PyObject *result = PyObject_Vectorcall(args[1], args + 2, (size_t)count - 2, NULL);
    if (previous) {
        PyObject *error = result ? NULL : PyErr_GetRaisedException(), *ours = swap_handler(table, previous);
        if (!ours) {
            Py_CLEAR(result);
        }
        Py_XDECREF(ours);
        if (error) {
            PyErr_SetRaisedException(error);
        }
    }
    return result;
}

static PyObject *drop_spare_memory(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyLong_FromSize_t(ft_allocator_trim());
}

static PyObject *advise_huge_pages(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long address, size;
    if (!PyArg_ParseTuple(args, "KK:advise_huge_pages", &address, &size)) {
        return NULL;
    }
    ft_pages_advise_huge((uintptr_t)address, (size_t)size);
    Py_RETURN_NONE;
}

/* Whether a copy of the bytes is a copy of the elements. */
static bool lie_alike(const ft_ndarray *a, const ft_ndarray *b)
{
    return a->dtype == b->dtype && !(((const ft_dtype *)a->dtype)->flags & FT_DTYPE_HAS_REFERENCES) &&
           a->flags & b->flags & (FT_ARRAY_C_ORDER | FT_ARRAY_FORTRAN_ORDER) && a->ndim == b->ndim && a->ndim &&
           !memcmp(a->shape, b->shape, (size_t)a->ndim * sizeof *a->shape);
}

/* NumPy's own copy is memmove, which ft_copy_words beats on blocks. */
static PyObject *copy_block(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 3) {
        return PyErr_Format(PyExc_TypeError, "expected NumPy's API, a part of a result and a block");
    }
    void **table = ft_numpy_table(args[0], FT_NUMPY_2);
    PyTypeObject *type = table ? table[FT_NUMPY_ARRAY_TYPE] : NULL;
    const ft_ndarray *place = (ft_ndarray *)args[1], *block = (ft_ndarray *)args[2];
    if (!Py_IS_TYPE(args[1], type) || !Py_IS_TYPE(args[2], type) || !lie_alike(place, block)) {
        Py_RETURN_FALSE;
    }
    char *to = place->data, *from = block->data;
    size_t bytes = (size_t)ft_ndarray_size(block) * (size_t)((const ft_dtype *)block->dtype)->item_size;
    size_t whole = bytes - bytes % sizeof(void *);
    PyThreadState *state = PyEval_SaveThread();
    ft_copy_words(to, from, whole);
    memcpy(to + whole, from + whole, bytes - whole);
    PyEval_RestoreThread(state);
    Py_RETURN_TRUE;
}

PyMethodDef ft_block_functions[] = {
    {"large_arrays", large_arrays, METH_VARARGS,
     "The indices in a private list of what may be NumPy arrays of more than so many elements, or bytes."},
    {"with_result_memory", FT_METHOD(with_result_memory), METH_FASTCALL,
     "Call a function whose new NumPy arrays will be written in full, and may have the pages of freed ones."},
    {"advise_huge_pages", advise_huge_pages, METH_VARARGS, "Ask for huge pages for so many bytes from an address."},
    {"drop_spare_memory", drop_spare_memory, METH_NOARGS,
     "Return the pages of freed results to the system now, and say how many bytes they had."},
    {"copy_block", FT_METHOD(copy_block), METH_FASTCALL,
     "Copy an array into a private one, if their bytes lie alike, and return whether they did."},
    {0},
};
