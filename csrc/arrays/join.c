/* The buffer protocol costs more for a small array than copying it does, so the arrays' fields are read in place. The
 * caller checks them against a known array before it trusts the results. */
#include "arrays/join.h"

#include "arrays/ndarray.h"
#include "runtime/vector.h"

enum { MOST_AXES = 64 };            /* as NumPy defines it */
enum { MOST_BYTES_EACH = 1 << 16 }; /* NumPy copies larger ones as fast, and detached */

typedef FT_VECTOR(Py_ssize_t, 2 * MOST_AXES) Shapes;

/* The number of elements in all, or -1 unless every item is a small array of this class. */
static Py_ssize_t measure(PyObject *arrays, PyTypeObject *type, Py_ssize_t item_size)
{
    Py_ssize_t total = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(arrays); i++) {
        PyObject *item = PyTuple_GET_ITEM(arrays, i);
        Py_ssize_t count = Py_IS_TYPE(item, type) ? ft_ndarray_size((ft_ndarray *)item) : PY_SSIZE_T_MAX;
        if (count > MOST_BYTES_EACH || count * item_size > MOST_BYTES_EACH) {
            return -1;
        }
        total += count;
    }
    return total;
}

/* Equal dtypes are different objects after unpickling. */
static int has_dtype(const ft_ndarray *array, PyObject *dtype)
{
    if (array->dtype == dtype) {
        return 1;
    }
    PyObject *own = Py_NewRef(array->dtype);
    int equal = PyObject_RichCompareBool(own, dtype, Py_EQ);
    Py_DECREF(own);
    return equal > 0 ? array->dtype == own : equal;
}

/* Returns whether the arrays are contiguous, of the vector's dtype and still of its length, or -1. Python code can
 * change an array in place, so none runs between the look at one and its copy. */
static int copy(PyObject *arrays, Py_ssize_t item_size, ft_ndarray *vector, Shapes *shapes)
{
    Py_ssize_t done = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(arrays); i++) {
        const ft_ndarray *array = (ft_ndarray *)PyTuple_GET_ITEM(arrays, i);
        if (((i + 1) % 1024 == 0 && ft_check_signals() < 0) || FT_RESERVE(shapes, 1 + MOST_AXES) < 0) {
            return -1;
        }
        int fit = has_dtype(array, vector->dtype), ndim = array->ndim;
        Py_ssize_t count = ft_ndarray_size(array);
        if (fit <= 0 || !(array->flags & FT_ARRAY_C_ORDER) || ndim > MOST_AXES || count > vector->shape[0] - done) {
            return Py_MIN(fit, 0);
        }
        shapes->at[shapes->size++] = ndim;
        for (int axis = 0; axis < ndim; axis++) {
            shapes->at[shapes->size++] = array->shape[axis];
        }
        memcpy(vector->data + done * item_size, array->data, (size_t)(count * item_size));
        done += count;
    }
    return done == vector->shape[0];
}

static PyObject *join_arrays(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *arrays, *dtype, *empty;
    PyTypeObject *type;
    Py_ssize_t item_size;
    if (!PyArg_ParseTuple(args, "O!O!OnO:join_arrays", &PyTuple_Type, &arrays, &PyType_Type, &type, &dtype, &item_size,
                          &empty)) {
        return NULL;
    }
    bool readable = strcmp(type->tp_name, "numpy.ndarray") == 0 && item_size > 0 && item_size <= MOST_BYTES_EACH;
    Py_ssize_t total = readable ? measure(arrays, type, item_size) : -1;
    if (total < 0) {
        Py_RETURN_NONE;
    }
    PyObject *vector = PyObject_CallFunction(empty, "nO", total, dtype), *result = NULL;
    if (!vector) {
        return NULL;
    }
    Shapes shapes;
    FT_VECTOR_INIT(&shapes);
    int copied = Py_IS_TYPE(vector, type) ? copy(arrays, item_size, (ft_ndarray *)vector, &shapes) : 0;
    if (copied >= 0) {
        result = copied ? Py_BuildValue("Oy#", vector, (char *)shapes.at, shapes.size * (Py_ssize_t)sizeof(Py_ssize_t))
                        : Py_NewRef(Py_None);
    }
    FT_VECTOR_FREE(&shapes);
    Py_DECREF(vector);
    return result;
}

/* Returns whether the number is of exactly this class, and fits in `size` bytes. */
static bool store(PyObject *number, PyTypeObject *type, char *place, Py_ssize_t size)
{
    if (!Py_IS_TYPE(number, type)) {
        return false;
    }
    if (type == &PyBool_Type && size == 1) {
        *place = number == Py_True;
        return true;
    }
    if (type == &PyFloat_Type && size == sizeof(double)) {
        memcpy(place, &(double){PyFloat_AS_DOUBLE(number)}, sizeof(double));
        return true;
    }
    if (type == &PyLong_Type && size == sizeof(long long)) {
        int overflow;
        memcpy(place, &(long long){PyLong_AsLongLongAndOverflow(number, &overflow)}, sizeof(long long));
        return !overflow;
    }
    return false;
}

static PyObject *store_numbers(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *numbers;
    PyTypeObject *type;
    Py_buffer vector;
    if (!PyArg_ParseTuple(args, "O!O!w*:store_numbers", &PyTuple_Type, &numbers, &PyType_Type, &type, &vector)) {
        return NULL;
    }
    Py_ssize_t count = PyTuple_GET_SIZE(numbers), size = vector.itemsize;
    bool stored = vector.len == count * size;
    for (Py_ssize_t i = 0; stored && i < count; i++) {
        stored = store(PyTuple_GET_ITEM(numbers, i), type, (char *)vector.buf + i * size, size);
    }
    PyBuffer_Release(&vector);
    return PyBool_FromLong(stored);
}

PyMethodDef ft_join_functions[] = {
    {"join_arrays", join_arrays, METH_VARARGS, NULL},
    {"store_numbers", store_numbers, METH_VARARGS, NULL},
    {0},
};
