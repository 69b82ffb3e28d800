/* `_fusion/signatures.py` reads the signatures that this writes. */
#include "fusion/signatures.h"

#include "fusion/layouts.h"
#include "kernel/kernel.h"

/* Of all of a call's arrays together. Each is worse than the one before. */
typedef enum { C_ORDER, DENSE, STRIDED, BACKWARDS, TINY, UNEQUAL, NO_ARRAY } Layout;

enum { MOST_ARGUMENTS = FT_MOST_ARRAYS / 2, RECENT = 8 };

/* Fusing so many calls, with so many elements each, could not win back what a look at the function costs. */
enum { FEW = 4, SMALL = 1024 };

typedef struct {
    void *type, *scalar_type; /* only compared. The second is an array's, and NULL if its dtype is not plain */
    uint8_t is_array, writable;
    uint8_t object, view; /* the first argument that is the same object; and the same view of memory */
    uint8_t layout;       /* in the first argument only, as is the next */
    uint8_t crowded;      /* an array overlaps itself, or overlaps or touches one that is not the same view */
    uint8_t unused[2];
} Argument;

static bool is_among(PyObject *types, PyTypeObject *type)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(types); i++) {
        if (PyTuple_GET_ITEM(types, i) == (PyObject *)type) {
            return true;
        }
    }
    return false;
}

static Py_ssize_t item_size(const ft_ndarray *array)
{
    return ((const ft_dtype *)array->dtype)->item_size;
}

/* The strides of a result's axes of length 1 depend on the way through NumPy, unless the arrays are in C's order. */
static Layout layout_beside(const ft_ndarray *array, const ft_ndarray *first)
{
    bool plain = array->flags & first->flags & FT_ARRAY_C_ORDER, alike = true, backwards = false;
    if (array == first && plain && array->flags & FT_ARRAY_ALIGNED) {
        return C_ORDER;
    }
    if (array->ndim != first->ndim) {
        return UNEQUAL;
    }
    for (int axis = 0; axis < array->ndim; axis++) {
        if (array->shape[axis] != first->shape[axis]) {
            return UNEQUAL;
        }
        if (!plain) {
            alike &= array->shape[axis] > 1 && array->strides[axis] / Py_MAX(item_size(array), 1) ==
                                                   first->strides[axis] / Py_MAX(item_size(first), 1);
            backwards |= array->shape[axis] > 1 && array->strides[axis] <= 0;
        }
    }
    if (!(array->flags & FT_ARRAY_ALIGNED)) {
        return BACKWARDS; /* NumPy's loops get copies, in pieces */
    }
    return plain ? C_ORDER : backwards ? BACKWARDS : alike && ft_is_dense(array) ? DENSE : STRIDED;
}

typedef struct {
    uintptr_t low, high;
} Bounds;

static Bounds bounds_of(const ft_ndarray *array)
{
    Bounds bounds = {(uintptr_t)array->data, (uintptr_t)array->data + (uintptr_t)item_size(array)};
    for (int axis = 0; axis < array->ndim; axis++) {
        uintptr_t reach = (uintptr_t)array->strides[axis] * (uintptr_t)(array->shape[axis] - 1);
        *(array->strides[axis] < 0 ? &bounds.low : &bounds.high) += reach;
    }
    return bounds;
}

/* Whether two of its elements may lie on each other: some axis does not step over all that the shorter steps reach. */
static bool may_fold(const ft_ndarray *array)
{
    for (int axis = 0; !(array->flags & FT_ARRAY_C_ORDER) && axis < array->ndim; axis++) {
        size_t step = (size_t)Py_ABS(array->strides[axis]), reach = (size_t)item_size(array);
        for (int other = 0; other < array->ndim; other++) {
            size_t shorter = (size_t)Py_ABS(array->strides[other]);
            reach += other != axis && shorter <= step ? shorter * (size_t)(array->shape[other] - 1) : 0;
        }
        if (array->shape[axis] > 1 && step < reach) {
            return true;
        }
    }
    return false;
}

static bool is_same_view(const ft_ndarray *a, const ft_ndarray *b)
{
    return a->data == b->data && a->dtype == b->dtype && Py_IS_TYPE((PyObject *)a, Py_TYPE((PyObject *)b)) &&
           !((a->flags ^ b->flags) & FT_ARRAY_WRITABLE) && a->ndim == b->ndim &&
           (!a->ndim || !memcmp(a->strides, b->strides, (size_t)a->ndim * sizeof *a->strides));
}

/* Returns the number of elements in the call's first array. */
static Py_ssize_t describe(PyObject *columns, Py_ssize_t call, PyObject *types, Argument *signature)
{
    const ft_ndarray *arrays[MOST_ARGUMENTS], *first = NULL;
    Bounds bounds[MOST_ARGUMENTS];
    Layout layout = C_ORDER;
    bool crowded = false;
    for (uint8_t j = 0; j < PyList_GET_SIZE(columns); j++) {
        PyObject *value = PyList_GET_ITEM(PyList_GET_ITEM(columns, j), call);
        Argument *argument = &signature[j];
        *argument = (Argument){.type = Py_TYPE(value), .object = j, .view = j};
        const ft_ndarray *array = arrays[j] = is_among(types, Py_TYPE(value)) ? (ft_ndarray *)value : NULL;
        if (!array) {
            continue;
        }
        const ft_dtype *dtype = (ft_dtype *)array->dtype;
        bool plain = !dtype->metadata && (dtype->letters[2] == '=' || dtype->letters[2] == '|');
        argument->scalar_type = plain ? dtype->scalar_type : NULL;
        argument->is_array = true;
        argument->writable = (array->flags & (FT_ARRAY_WRITABLE | FT_ARRAY_WARNS_ON_WRITE)) == FT_ARRAY_WRITABLE;
        first = first ? first : array;
        Layout own = layout_beside(array, first);
        layout = Py_MAX(layout, own);
        bounds[j] = PyList_GET_SIZE(columns) > 1 ? bounds_of(array) : (Bounds){0};
        crowded |= may_fold(array);
        for (uint8_t earlier = j; earlier--;) {
            if (arrays[earlier] && bounds[earlier].low <= bounds[j].high && bounds[j].low <= bounds[earlier].high) {
                argument->object = arrays[earlier] == array ? earlier : argument->object;
                argument->view = is_same_view(arrays[earlier], array) ? earlier : argument->view;
                crowded |= argument->view != earlier;
            }
        }
    }
    Py_ssize_t size = first ? ft_ndarray_size(first) : 0;
    signature->layout = !first ? NO_ARRAY : size < 2 ? Py_MAX(layout, TINY) : layout;
    signature->crowded = crowded;
    return size;
}

/* Many small arrays are seldom in the cache. An array's shape is apart from it, and so is asked for later. */
static void look_ahead(PyObject *columns, Py_ssize_t call, PyObject *types)
{
    for (Py_ssize_t j = 0; j < PyList_GET_SIZE(columns); j++) {
        PyObject *column = PyList_GET_ITEM(columns, j);
        if (call + 8 < PyList_GET_SIZE(column)) {
            PyObject *sooner = PyList_GET_ITEM(column, call + 4);
            FT_PREFETCH(PyList_GET_ITEM(column, call + 8));
            FT_PREFETCH(&((ft_ndarray *)PyList_GET_ITEM(column, call + 8))->flags);
            FT_PREFETCH(Py_IS_TYPE(sooner, (PyTypeObject *)PyTuple_GET_ITEM(types, 0)) ? ((ft_ndarray *)sooner)->shape
                                                                                       : NULL);
        }
    }
}

/* Numbers the signatures as they first come. Most calls have one of a few, which are found without hashing. */
typedef struct {
    PyObject *numbers;        /* by signature */
    PyObject *recent[RECENT]; /* borrowed from `numbers`: signature n is at n % RECENT */
    Py_ssize_t count;
} Signatures;

/* Returns -1 on failure. */
static Py_ssize_t number_of(Signatures *self, const Argument *signature, size_t bytes)
{
    for (Py_ssize_t number = Py_MAX(self->count - RECENT, 0); number < self->count; number++) {
        if (!memcmp(PyBytes_AS_STRING(self->recent[number % RECENT]), signature, bytes)) {
            return number;
        }
    }
    PyObject *key = PyBytes_FromStringAndSize((const char *)signature, (Py_ssize_t)bytes);
    PyObject *next = key ? PyLong_FromSsize_t(self->count) : NULL;
    PyObject *found = next ? PyDict_SetDefault(self->numbers, key, next) : NULL;
    Py_ssize_t number = found ? PyLong_AsSsize_t(found) : -1;
    if (number == self->count) {
        self->recent[self->count++ % RECENT] = key;
    }
    Py_XDECREF(key);
    Py_XDECREF(next);
    return number;
}

typedef struct {
    Py_ssize_t signature, size;
} Call;

/* Steals `item`, which may be NULL after a failure. */
static bool append(PyObject *list, PyObject *item)
{
    bool done = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return done;
}

/* The usual case: one signature, and long runs of one size. */
static PyObject *one_group(const Call *calls, Py_ssize_t count)
{
    PyObject *sizes = ft_list_new(count);
    for (Py_ssize_t i = 0; sizes && i < count; i++) {
        bool again = i && calls[i].size == calls[i - 1].size;
        PyObject *size = again ? Py_NewRef(PyList_GET_ITEM(sizes, i - 1)) : PyLong_FromSsize_t(calls[i].size);
        if (size) {
            PyList_SET_ITEM(sizes, i, size);
        } else {
            Py_CLEAR(sizes);
        }
    }
    PyObject *all = sizes ? PyObject_CallFunction((PyObject *)&PyRange_Type, "n", count) : NULL;
    PyObject *groups = all ? Py_BuildValue("[(OO)]", all, sizes) : NULL;
    Py_XDECREF(all);
    Py_XDECREF(sizes);
    return groups;
}

static PyObject *several_groups(const Call *calls, Py_ssize_t count)
{
    PyObject *groups = PyList_New(0);
    for (Py_ssize_t i = 0; groups && i < count; i++) {
        bool exists = calls[i].signature < PyList_GET_SIZE(groups) || append(groups, Py_BuildValue("[][]"));
        PyObject *group = exists ? PyList_GET_ITEM(groups, calls[i].signature) : NULL;
        if (!group || !append(PyTuple_GET_ITEM(group, 0), PyLong_FromSsize_t(i)) ||
            !append(PyTuple_GET_ITEM(group, 1), PyLong_FromSsize_t(calls[i].size))) {
            Py_CLEAR(groups);
        }
    }
    return groups;
}

/* Each of `types` is a subclass of ndarray. */
static bool are_arguments(void **table, PyObject *columns, PyObject *types)
{
    bool fit = PyList_CheckExact(columns) && PyTuple_CheckExact(types) && PyTuple_GET_SIZE(types) &&
               PyList_GET_SIZE(columns) > 0 && PyList_GET_SIZE(columns) <= MOST_ARGUMENTS;
    for (Py_ssize_t j = 0; fit && j < PyList_GET_SIZE(columns); j++) {
        PyObject *column = PyList_GET_ITEM(columns, j);
        fit = PyList_CheckExact(column) && PyList_GET_SIZE(column) == PyList_GET_SIZE(PyList_GET_ITEM(columns, 0));
    }
    for (Py_ssize_t i = 0; fit && i < PyTuple_GET_SIZE(types); i++) {
        PyObject *type = PyTuple_GET_ITEM(types, i);
        fit = PyType_Check(type) && PyType_IsSubtype((PyTypeObject *)type, table[FT_NUMPY_ARRAY_TYPE]);
    }
    return fit;
}

static PyObject *group_calls(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    void **table = ft_check_arguments("group_calls", count, 3) < 0 ? NULL : ft_require_numpy(args[0]);
    if (!table || !are_arguments(table, args[1], args[2])) {
        return table ? PyErr_Format(PyExc_TypeError, "expected equally long lists, and classes of arrays") : NULL;
    }
    PyObject *columns = args[1], *groups = NULL, *result = NULL;
    Py_ssize_t done = 0, total = PyList_GET_SIZE(PyList_GET_ITEM(columns, 0));
    Signatures signatures = {.numbers = PyDict_New()};
    Call *calls = signatures.numbers ? PyMem_New(Call, total) : NULL;
    for (; calls && done < total; done++) {
        Argument signature[MOST_ARGUMENTS];
        look_ahead(columns, done, args[2]);
        calls[done].size = describe(columns, done, args[2], signature);
        calls[done].signature = number_of(&signatures, signature, (size_t)PyList_GET_SIZE(columns) * sizeof *signature);
        if (calls[done].signature < 0 || ((done + 1) % FT_SIGNAL_INTERVAL == 0 && ft_check_signals() < 0)) {
            break;
        }
    }
    if (!calls) {
        PyErr_NoMemory();
    } else if (done == total && (groups = (signatures.count == 1 ? one_group : several_groups)(calls, total))) {
        result = PyTuple_Pack(2, signatures.numbers, groups);
    }
    PyMem_Free(calls);
    Py_XDECREF(groups);
    Py_XDECREF(signatures.numbers);
    return result;
}

static bool is_small_ndarray(PyObject *value)
{
    PyTypeObject *type = Py_TYPE(value);
    return !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) && !strcmp(type->tp_name, "numpy.ndarray") &&
           ft_ndarray_size((ft_ndarray *)value) <= SMALL;
}

/* NumPy's arrays and torch's tensors have the operator @, which few other leaves do. */
static PyObject *may_have_arrays(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !PyList_CheckExact(args[0])) {
        return PyErr_Format(PyExc_TypeError, "expected a list of columns, and whether a few small arrays count");
    }
    for (Py_ssize_t j = 0; j < PyList_GET_SIZE(args[0]); j++) {
        PyObject *column = PyList_GET_ITEM(args[0], j);
        for (Py_ssize_t i = 0; PyList_CheckExact(column) && i < PyList_GET_SIZE(column); i++) {
            PyObject *value = PyList_GET_ITEM(column, i);
            PyNumberMethods *operators = Py_TYPE(value)->tp_as_number;
            if (operators && FT_PEEK(operators->nb_matrix_multiply) &&
                (args[1] == Py_True || PyList_GET_SIZE(column) > FEW || !is_small_ndarray(value))) {
                Py_RETURN_TRUE;
            }
        }
    }
    Py_RETURN_FALSE;
}

PyMethodDef ft_signature_functions[] = {
    {"may_have_arrays", FT_METHOD(may_have_arrays), METH_FASTCALL,
     "False if a plan's private columns surely have nothing that is worth fusing."},
    {"group_calls", FT_METHOD(group_calls), METH_FASTCALL,
     "The signatures in a plan's private columns, and for each the calls that have it and their numbers of elements."},
    {0},
};
