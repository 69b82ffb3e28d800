#include "fusion/layouts.h"

#include "kernel/kernel.h"

enum { KEEP_ORDER = 2 };

bool ft_is_dense(const ft_ndarray *array)
{
    if (array->flags & (FT_ARRAY_C_ORDER | FT_ARRAY_FORTRAN_ORDER)) {
        return true;
    }
    Py_ssize_t item_size = ((const ft_dtype *)array->dtype)->item_size, filled = item_size;
    for (bool found = item_size > 0; found;) {
        found = false;
        for (int axis = 0; axis < array->ndim && !found; axis++) {
            found = array->shape[axis] > 1 && array->strides[axis] == filled &&
                    !__builtin_mul_overflow(filled, array->shape[axis], &filled);
        }
    }
    return filled == item_size * ft_ndarray_size(array);
}

void **ft_require_numpy(PyObject *api)
{
    void **table = ft_numpy_table(api, FT_NUMPY_2);
    if (!table) {
        PyErr_SetString(PyExc_TypeError, "expected the API of NumPy 2");
    }
    return table;
}

/* PyArray_NewFromDescr. Without `data`, it allocates. */
static PyObject *new_array(void **table, PyObject *type, PyObject *dtype, int ndim, const Py_ssize_t *shape,
                           const Py_ssize_t *strides, void *data)
{
    typedef PyObject *make(PyObject *, PyObject *, int, const Py_ssize_t *, const Py_ssize_t *, void *, int, void *);
    int flags = data ? FT_ARRAY_WRITABLE : 0;
    return ((make *)table[FT_NUMPY_NEW_ARRAY])(type, Py_NewRef(dtype), ndim, shape, strides, data, flags, NULL);
}

static PyObject *empty_result(void **table, PyObject *like, PyObject *dtype, int extent, bool keep_axis)
{
    if (!PyObject_TypeCheck(like, table[FT_NUMPY_ARRAY_TYPE]) || !((ft_ndarray *)like)->ndim) {
        return PyErr_Format(PyExc_TypeError, "expected a NumPy array with an axis");
    }
    if (extent == FT_ELEMENTS) {
        typedef PyObject *make(PyObject *, int, PyObject *, int);
        return ((make *)table[FT_NUMPY_NEW_LIKE])(like, KEEP_ORDER, Py_NewRef(dtype), false);
    }
    Py_ssize_t shape[FT_NUMPY_MOST_AXES];
    int ndim = ((ft_ndarray *)like)->ndim;
    memcpy(shape, ((ft_ndarray *)like)->shape, (size_t)ndim * sizeof *shape);
    shape[ndim - 1] = 1;
    return new_array(table, table[FT_NUMPY_ARRAY_TYPE], dtype, ndim - !keep_axis, shape, NULL, NULL);
}

static PyObject *empty_results(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *api, *likes, *dtype;
    int extent, keep_axis;
    void **table;
    if (!PyArg_ParseTuple(args, "OO!Oip:empty_results", &api, &PyList_Type, &likes, &dtype, &extent, &keep_axis) ||
        !(table = ft_require_numpy(api))) {
        return NULL;
    }
    if (!PyObject_TypeCheck(dtype, table[FT_NUMPY_DTYPE_TYPE])) {
        return PyErr_Format(PyExc_TypeError, "expected a dtype");
    }
    PyObject *results = ft_list_new(PyList_GET_SIZE(likes));
    for (Py_ssize_t i = 0; results && i < PyList_GET_SIZE(likes); i++) {
        PyObject *result = empty_result(table, PyList_GET_ITEM(likes, i), dtype, extent, keep_axis);
        if (result) {
            PyList_SET_ITEM(results, i, result);
        } else {
            Py_CLEAR(results);
        }
    }
    return results;
}

static bool read_axes(PyObject *tuple, Py_ssize_t unit, Py_ssize_t *numbers)
{
    for (Py_ssize_t axis = 0; axis < PyTuple_GET_SIZE(tuple); axis++) {
        numbers[axis] = (Py_ssize_t)((size_t)PyLong_AsSsize_t(PyTuple_GET_ITEM(tuple, axis)) * (size_t)unit);
    }
    return !PyErr_Occurred();
}

static PyObject *view_of_memory(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *api, *type, *dtype, *owner, *lengths, *steps;
    unsigned long long address;
    void **table;
    if (!PyArg_ParseTuple(args, "OO!OOKO!O!:view_of_memory", &api, &PyType_Type, &type, &dtype, &owner, &address,
                          &PyTuple_Type, &lengths, &PyTuple_Type, &steps) ||
        !(table = ft_require_numpy(api))) {
        return NULL;
    }
    Py_ssize_t ndim = PyTuple_GET_SIZE(lengths), shape[FT_NUMPY_MOST_AXES], strides[FT_NUMPY_MOST_AXES];
    if (!PyObject_TypeCheck(dtype, table[FT_NUMPY_DTYPE_TYPE]) || !address || ndim != PyTuple_GET_SIZE(steps) ||
        !PyType_IsSubtype((PyTypeObject *)type, table[FT_NUMPY_ARRAY_TYPE]) || ndim > FT_NUMPY_MOST_AXES) {
        return PyErr_Format(PyExc_TypeError,
                            "expected a class of array, a dtype, an address and a stride for each axis");
    }
    if (!read_axes(lengths, 1, shape) || !read_axes(steps, ((ft_dtype *)dtype)->item_size, strides)) {
        return NULL;
    }
    PyObject *view = new_array(table, type, dtype, (int)ndim, shape, strides, (void *)(uintptr_t)address);
    if (view && ((int (*)(PyObject *, PyObject *))table[FT_NUMPY_SET_BASE])(view, Py_NewRef(owner)) < 0) {
        Py_CLEAR(view);
    }
    return view;
}

PyMethodDef ft_layout_functions[] = {
    {"empty_results", empty_results, METH_VARARGS,
     "For each array of a private list, a new one with a value for each of its elements, or of its rows."},
    {"view_of_memory", view_of_memory, METH_VARARGS,
     "A NumPy array over memory that an owner keeps alive. The strides are in elements."},
    {0},
};
