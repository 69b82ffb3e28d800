/* Reads where the arguments' memory is, for core/overlaps.c. NumPy's arrays are read in place. About any other class
 * Python is asked once for each map, and gives a reader: see `reader_for` in parallel/_sharing.py.
 *
 * All devices count as one space of addresses. With CUDA they are; elsewhere a chance match only makes a call wait. */
#include "arrays/sharing.h"

#include "arrays/dlpack.h"
#include "arrays/ndarray.h"
#include "core/overlaps.h"

enum { SHORT_TUPLE = 16, MANY_CALLS = 4096 };

typedef struct {
    PyObject *columns;        /* private to a plan, as are the lists in it */
    Py_ssize_t width, count;  /* of the columns */
    PyObject *ask, *registry; /* ask(value, registry) gives the reader for the value's class */
    PyObject *readers;        /* by class, or NULL */
    PyObject *opened;         /* the parts of each value that has been opened, by its address; or NULL */
    PyTypeObject *last_class; /* borrowed from `readers`, as is its reader */
    PyObject *last_reader;
    PyObject *last_dtype;
    Py_ssize_t last_item_size;
    bool dlpack_failed;
    ft_overlaps *overlaps;
    uint32_t call, steps;
    bool written; /* whether `f` may write to the argument that is being read */
} Survey;

/* It only ever gets one value, a static type that is complete by then. So no ordering is needed. */
static _Atomic(PyTypeObject *) known_ndarray;

static PyTypeObject *ndarray_class(void)
{
    return atomic_load_explicit(&known_ndarray, memory_order_relaxed);
}

static PyObject *learn_ndarray(PyObject *Py_UNUSED(module), PyObject *api)
{
    void **table = ft_numpy_table(api, FT_NUMPY_1);
    if (table) {
        atomic_store_explicit(&known_ndarray, table[FT_NUMPY_ARRAY_TYPE], memory_order_relaxed);
    }
    return PyBool_FromLong(table != NULL);
}

static bool is_ndarray(PyObject *value)
{
    return ndarray_class() && PyObject_TypeCheck(value, ndarray_class());
}

FT_INLINE bool is_scalar(PyObject *value)
{
    PyTypeObject *type = Py_TYPE(value);
    return type == &PyLong_Type || type == &PyFloat_Type || type == &PyUnicode_Type || type == &PyBytes_Type ||
           type == &PyBool_Type || value == Py_None;
}

static bool is_tuple_of_scalars(PyObject *value)
{
    Py_ssize_t left = PyTuple_CheckExact(value) ? PyTuple_GET_SIZE(value) : SHORT_TUPLE + 1;
    while (left && left <= SHORT_TUPLE && is_scalar(PyTuple_GET_ITEM(value, left - 1))) {
        left--;
    }
    return !left;
}

/* Borrowed. */
static FT_OUT_OF_LINE PyObject *find_reader(Survey *self, PyObject *value)
{
    if (!self->readers && !(self->readers = PyDict_New())) {
        return NULL;
    }
    /* By address, since a metaclass may define equality. The entry keeps the class alive. */
    PyTypeObject *type = (PyTypeObject *)Py_NewRef(Py_TYPE(value));
    PyObject *key = PyLong_FromVoidPtr(type), *entry = key ? PyDict_GetItemWithError(self->readers, key) : NULL;
    if (!entry && !PyErr_Occurred()) {
        PyObject *reader = PyObject_CallFunctionObjArgs(self->ask, value, self->registry, NULL);
        PyObject *made = reader ? PyTuple_Pack(2, type, reader) : NULL;
        entry = made ? PyDict_SetDefault(self->readers, key, made) : NULL;
        Py_XDECREF(reader);
        Py_XDECREF(made);
    }
    self->last_class = entry ? type : NULL;
    self->last_reader = entry ? PyTuple_GET_ITEM(entry, 1) : NULL;
    Py_XDECREF(key);
    Py_DECREF(type);
    return self->last_reader;
}

/* Borrowed. None for a value that has no memory to share, and True for a NumPy array. */
FT_INLINE PyObject *reader_of(Survey *self, PyObject *value)
{
    if (Py_IS_TYPE(value, ndarray_class())) {
        return Py_True;
    }
    if (Py_IS_TYPE(value, self->last_class) && !PyTuple_CheckExact(value)) {
        return self->last_reader;
    }
    return is_scalar(value) || is_tuple_of_scalars(value) ? Py_None : find_reader(self, value);
}

/* The quick look: arrays that own their memory, or are the only views of such arrays, share none. */

typedef struct {
    uint32_t *marks; /* a hash set of parts of addresses, in which a false match only costs the full look */
    int shift;
} Owners;

/* Returns whether the array's memory may be an earlier one's too. */
FT_INLINE bool may_repeat(Owners *owners, const ft_ndarray *array)
{
    if (!(array->flags & FT_ARRAY_OWNS_DATA)) {
        array = (ft_ndarray *)array->base;
        if (!array || !Py_IS_TYPE((PyObject *)array, ndarray_class()) || !(array->flags & FT_ARRAY_OWNS_DATA)) {
            return true;
        }
    }
    uint32_t mark = (uint32_t)((uintptr_t)array >> 3) | 1, mask = UINT32_MAX >> owners->shift;
    uint32_t place = mark * 0x9E3779B1u >> owners->shift;
    while (owners->marks[place] && owners->marks[place] != mark) {
        place = (place + 1) & mask;
    }
    bool found = owners->marks[place];
    owners->marks[place] = mark;
    return found;
}

static int may_share(Survey *self)
{
    uint64_t total = (uint64_t)self->width * (uint64_t)self->count;
    uint32_t few[64];
    Owners owners = {NULL, __builtin_clzll(total | 15) - 33}; /* so that the set is at most half full */
    int answer = owners.shift < 2;
    for (Py_ssize_t j = 0; !answer && j < self->width; j++) {
        PyObject *const *column = ((PyListObject *)PyList_GET_ITEM(self->columns, j))->ob_item;
        for (Py_ssize_t i = 0; !answer && i < self->count; i++) {
            PyObject *reader = reader_of(self, column[i]);
            if (reader == Py_None) {
                continue;
            }
            if (reader != Py_True || !is_ndarray(column[i])) {
                answer = reader ? 1 : -1;
                break;
            }
            if (!owners.marks) {
                size_t bytes = sizeof(uint32_t) << (32 - owners.shift);
                if (!(owners.marks = bytes <= sizeof few ? memset(few, 0, sizeof few) : PyMem_Calloc(1, bytes))) {
                    PyErr_NoMemory();
                    return -1;
                }
            }
            answer = may_repeat(&owners, (ft_ndarray *)column[i]);
        }
    }
    if (owners.marks != few) {
        PyMem_Free(owners.marks);
    }
    return answer;
}

/* The full look. */

static int add(Survey *self, const ft_span *span, bool writable)
{
    if (!ft_overlaps_add(self->overlaps, self->call, span, writable && self->written)) {
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

static int read_ndarray(Survey *self, const ft_ndarray *array)
{
    while (array->dtype != self->last_dtype) { /* NumPy 1 and 2 keep the size in different places */
        Py_XSETREF(self->last_dtype, Py_NewRef(array->dtype));
        PyObject *size = PyObject_GetAttrString(self->last_dtype, "itemsize");
        self->last_item_size = size ? PyLong_AsSsize_t(size) : -1;
        Py_XDECREF(size);
        if (self->last_item_size == -1 && PyErr_Occurred()) {
            return -1;
        }
    }
    if (self->last_item_size <= 0 || !ft_ndarray_size(array)) {
        return 0;
    }
    ft_axis axes[FT_MOST_AXES];
    bool dense = array->flags & (FT_ARRAY_C_ORDER | FT_ARRAY_FORTRAN_ORDER);
    uint64_t run = (uint64_t)self->last_item_size * (dense ? (uint64_t)ft_ndarray_size(array) : 1);
    ft_span span = ft_span_of_element((uintptr_t)array->data, run, axes);
    for (int axis = array->ndim; !dense && axis--;) {
        ft_span_repeat(&span, (uint64_t)array->shape[axis], array->strides[axis]);
    }
    return add(self, &span, array->flags & FT_ARRAY_WRITABLE);
}

/* Returns whether the library could show the tensor, or -1. */
static int read_dlpack(Survey *self, PyObject *capsule, PyObject *value)
{
    static const char NAME[] = "dlpack_exchange_api";
    const ft_dl_exchange *exchange = PyCapsule_IsValid(capsule, NAME) ? PyCapsule_GetPointer(capsule, NAME) : NULL;
    if (!exchange || exchange->major != 1 || !exchange->view) {
        return 0;
    }
    ft_dl_tensor tensor;
    if (exchange->view(value, &tensor) < 0) {
        if (!PyErr_ExceptionMatches(PyExc_RuntimeError) && !PyErr_ExceptionMatches(PyExc_BufferError)) {
            return -1;
        }
        PyErr_Clear();
        self->dlpack_failed = true; /* torch takes over a millisecond to say so, and there may be many more */
        return 0;
    }
    uint64_t size = ((uint64_t)tensor.bits * tensor.lanes + 7) / 8;
    if (!tensor.data || !size || (tensor.ndim && !tensor.strides)) {
        return 0;
    }
    ft_axis axes[FT_MOST_AXES];
    ft_span span = ft_span_of_element((uintptr_t)tensor.data + tensor.byte_offset, size, axes);
    for (int axis = tensor.ndim; axis--;) {
        if (tensor.shape[axis] == 0) {
            return 1;
        }
        ft_span_repeat(&span, (uint64_t)tensor.shape[axis], (int64_t)((uint64_t)tensor.strides[axis] * size));
    }
    return add(self, &span, true) < 0 ? -1 : 1;
}

/* Reads an adapter's `Memory`. */
static int read_memory(Survey *self, PyObject *memory)
{
    PyObject *device, *shape, *strides;
    unsigned long long address, size;
    int writable;
    if (!PyArg_ParseTuple(memory, "OKO!O!Kp", &device, &address, &PyTuple_Type, &shape, &PyTuple_Type, &strides, &size,
                          &writable)) {
        return -1;
    }
    ft_axis axes[FT_MOST_AXES];
    ft_span span = ft_span_of_element(address, Py_MAX(size, 1), axes);
    for (Py_ssize_t axis = Py_MIN(PyTuple_GET_SIZE(shape), PyTuple_GET_SIZE(strides)); axis--;) {
        long long length = PyLong_AsLongLong(PyTuple_GET_ITEM(shape, axis));
        long long stride = PyErr_Occurred() ? -1 : PyLong_AsLongLong(PyTuple_GET_ITEM(strides, axis));
        if (PyErr_Occurred()) {
            return -1;
        }
        ft_span_repeat(&span, (uint64_t)Py_MAX(length, 1), stride);
    }
    return add(self, &span, writable);
}

/* Returns a private list of the value's parts that have memory, borrowed. A subtree that many calls get is opened once,
 * and parts that were made for the occasion stay alive, so that no two get one address. */
static PyObject *parts_of(Survey *self, PyObject *open, PyObject *value)
{
    if (!self->opened && !(self->opened = PyDict_New())) {
        return NULL;
    }
    PyObject *key = PyLong_FromVoidPtr(value), *kept = key ? PyDict_GetItemWithError(self->opened, key) : NULL;
    if (kept || PyErr_Occurred()) {
        Py_XDECREF(key);
        return kept;
    }
    PyObject *parts = PyObject_CallOneArg(open, value), *made = parts ? PyList_New(0) : NULL;
    bool going = made && (PyList_CheckExact(parts) || PyErr_Format(PyExc_TypeError, "a reader must return a list"));
    for (Py_ssize_t i = 0; going && i < PyList_GET_SIZE(parts); i++) {
        PyObject *part = PyList_GET_ITEM(parts, i), *reader = part == value ? Py_None : reader_of(self, part);
        going = reader && (reader == Py_None || PyList_Append(made, part) == 0);
    }
    kept = going ? PyDict_SetDefault(self->opened, key, made) : NULL;
    Py_XDECREF(parts);
    Py_XDECREF(made);
    Py_DECREF(key);
    return kept;
}

static int read_value(Survey *self, PyObject *value)
{
    PyObject *reader = ++self->steps % FT_SIGNAL_INTERVAL || ft_check_signals() == 0 ? reader_of(self, value) : NULL;
    if (!reader || reader == Py_None) {
        return reader ? 0 : -1;
    }
    if (reader == Py_True) {
        return is_ndarray(value) ? read_ndarray(self, (ft_ndarray *)value) : 0;
    }
    if (reader == Py_False) {
        return read_memory(self, value);
    }
    if (PyTuple_CheckExact(reader) && PyTuple_GET_SIZE(reader) == 2) {
        int shown = self->dlpack_failed ? 0 : read_dlpack(self, PyTuple_GET_ITEM(reader, 0), value);
        if (shown) {
            return Py_MIN(shown, 0);
        }
        reader = PyTuple_GET_ITEM(reader, 1);
    }
    PyObject *parts = parts_of(self, reader, value);
    if (!parts || Py_EnterRecursiveCall(" while looking for the arrays in a leaf")) {
        return -1;
    }
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(parts); i++) {
        status = read_value(self, PyList_GET_ITEM(parts, i));
    }
    Py_LeaveRecursiveCall();
    return status;
}

static PyObject *order_calls(Survey *self, PyObject *written)
{
    if (!(self->overlaps = ft_overlaps_new((uint32_t)self->count))) {
        return PyErr_NoMemory();
    }
    for (; self->call < self->count; self->call++) {
        for (Py_ssize_t j = 0; j < self->width; j++) {
            self->written = written == Py_None || PyTuple_GET_ITEM(written, j) != Py_False;
            if (read_value(self, PyList_GET_ITEM(PyList_GET_ITEM(self->columns, j), self->call)) < 0) {
                return NULL;
            }
        }
    }
    const uint32_t *stages;
    const int32_t *awaited;
    PyThreadState *state = self->steps >= MANY_CALLS ? PyEval_SaveThread() : NULL;
    int waits = ft_overlaps_order(self->overlaps, &stages, &awaited);
    if (state) {
        PyEval_RestoreThread(state);
    }
    if (waits <= 0) {
        return waits ? PyErr_NoMemory() : Py_NewRef(Py_None);
    }
    Py_ssize_t bytes = self->count * (Py_ssize_t)sizeof *stages;
    return Py_BuildValue("y#y#", (const char *)stages, bytes, (const char *)awaited, bytes);
}

static bool are_columns(PyObject *columns, PyObject *written)
{
    Py_ssize_t width = PyList_CheckExact(columns) ? PyList_GET_SIZE(columns) : 0;
    bool fit = width && (written == Py_None || (PyTuple_CheckExact(written) && PyTuple_GET_SIZE(written) == width));
    for (Py_ssize_t j = 0; fit && j < width; j++) {
        PyObject *column = PyList_GET_ITEM(columns, j);
        fit = PyList_CheckExact(column) && PyList_GET_SIZE(column) < INT32_MAX &&
              PyList_GET_SIZE(column) == PyList_GET_SIZE(PyList_GET_ITEM(columns, 0));
    }
    return fit;
}

static PyObject *order_sharers(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 4 || !are_columns(args[0], args[1])) {
        return PyErr_Format(PyExc_TypeError, "expected equally long lists, a tuple with a flag for each or None, a "
                                             "function that gives readers, and a registry");
    }
    Survey survey = {.columns = args[0],
                     .width = PyList_GET_SIZE(args[0]),
                     .count = PyList_GET_SIZE(PyList_GET_ITEM(args[0], 0)),
                     .ask = args[2],
                     .registry = args[3]};
    int doubtful = survey.count < 2 ? 0 : may_share(&survey);
    PyObject *order = doubtful > 0 ? order_calls(&survey, args[1]) : doubtful ? NULL : Py_NewRef(Py_None);
    ft_overlaps_free(survey.overlaps);
    Py_XDECREF(survey.readers);
    Py_XDECREF(survey.opened);
    Py_XDECREF(survey.last_dtype);
    return order;
}

PyMethodDef ft_sharing_functions[] = {
    {"order_sharers", FT_METHOD(order_sharers), METH_FASTCALL,
     "The stage of each call, and the call that it waits for, as two strings of integers. None if no call waits."},
    {"learn_ndarray", learn_ndarray, METH_O, "Take NumPy's API, and return whether its arrays can be read in place."},
    {0},
};
