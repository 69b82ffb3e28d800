#include "fusion/kernels.h"

#include "fusion/layouts.h"
#include "kernel/run.h"

/* Less work than this, in elements, is over before another thread could have made use of the GIL. */
enum { WORTH_DETACHING = 1 << 12 };

/* Immutable. It refers only to bytes and capsules, so it is in no cycle. */
typedef struct {
    PyObject_HEAD
    ft_kernel kernel;
    PyTypeObject *ndarray;
    PyObject *tables; /* owns what `kernel` points to */
    size_t arrays, constants, totals;
    ft_place array_places[FT_MOST_ARRAYS];
    bool written[FT_MOST_ARRAYS], has_rows;
    ft_library_loop loops[];
} Kernel;

/* Tests choose each in turn. A run reads it once and any value will do, so no ordering is needed. */
static _Atomic(const ft_instruction_set *) instruction_set;

static int read_loops(Kernel *self, PyObject *capsules)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(capsules); i++) {
        const struct {
            ft_library_loop loop;
            unsigned char needs_python;
        } *info = PyCapsule_GetPointer(PyTuple_GET_ITEM(capsules, i), "numpy_1.24_ufunc_call_info");
        if (!info || !info->loop.function || info->needs_python) {
            PyErr_SetString(PyExc_NotImplementedError, "one of NumPy's loops cannot run without Python");
            return -1;
        }
        self->loops[i] = info->loop;
    }
    return 0;
}

static void count_places(Kernel *self)
{
    const ft_kernel *kernel = &self->kernel;
    for (const ft_place *place = kernel->places; place < kernel->places + kernel->place_count; place++) {
        size_t *count = place->role == FT_PLACE_ARRAY      ? &self->arrays
                        : place->role == FT_PLACE_CONSTANT ? &self->constants
                        : place->role == FT_PLACE_TOTAL    ? &self->totals
                                                           : NULL;
        if (count) {
            *count = Py_MAX(*count, place->index + 1u);
        }
        if (place->role == FT_PLACE_ARRAY) {
            self->array_places[place->index] = *place;
        }
        self->has_rows |= place->extent == FT_ROWS;
    }
    for (const ft_instruction *at = kernel->instructions; at < kernel->instructions + kernel->instruction_count; at++) {
        if (at->operation >= FT_OP_STORE && kernel->places[at->place].role == FT_PLACE_ARRAY) {
            self->written[kernel->places[at->place].index] = true;
        }
    }
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *api, *places, *instructions, *steps, *capsules;
    void **table;
    if (!PyArg_ParseTuple(args, "OSSSO!:Kernel", &api, &places, &instructions, &steps, &PyTuple_Type, &capsules) ||
        !(table = ft_require_numpy(api))) {
        return NULL;
    }
    size_t loop_count = (size_t)PyTuple_GET_SIZE(capsules);
    Kernel *self = PyObject_Calloc(1, sizeof(Kernel) + loop_count * sizeof(ft_library_loop));
    if (!self) {
        return PyErr_NoMemory();
    }
    PyObject_Init((PyObject *)self, type);
    self->ndarray = table[FT_NUMPY_ARRAY_TYPE];
    self->tables = Py_NewRef(args);
    self->kernel = (ft_kernel){
        .places = (const ft_place *)PyBytes_AS_STRING(places),
        .instructions = (const ft_instruction *)PyBytes_AS_STRING(instructions),
        .steps = (const ft_step *)PyBytes_AS_STRING(steps),
        .loops = self->loops,
        .place_count = (size_t)PyBytes_GET_SIZE(places) / sizeof(ft_place),
        .instruction_count = (size_t)PyBytes_GET_SIZE(instructions) / sizeof(ft_instruction),
        .step_count = (size_t)PyBytes_GET_SIZE(steps) / sizeof(ft_step),
        .loop_count = loop_count,
    };
    if (!ft_kernel_is_valid(&self->kernel)) {
        PyErr_SetString(PyExc_ValueError, "the kernel has a number that is out of range");
    } else if (read_loops(self, capsules) == 0) {
        count_places(self);
        return (PyObject *)self;
    }
    Py_DECREF(self);
    return NULL;
}

static void kernel_dealloc(Kernel *self)
{
    PyTypeObject *type = Py_TYPE(self);
    Py_DECREF(self->tables);
    PyObject_Free(self);
    Py_DECREF(type);
}

static const ft_ndarray *array_at(const Kernel *self, PyObject *columns, size_t index, Py_ssize_t call)
{
    PyObject *value = PyList_GET_ITEM(PyList_GET_ITEM(columns, index), call);
    return PyObject_TypeCheck(value, self->ndarray) ? (ft_ndarray *)value : NULL;
}

/* Returns false if an array no longer fits the kernel or the call's other arrays, as when it has been resized. */
static bool read_call(const Kernel *self, PyObject *columns, Py_ssize_t call, char **data, ft_range *range)
{
    const ft_ndarray *first = array_at(self, columns, 0, call);
    if (!first || !first->ndim || !(range->size = (size_t)ft_ndarray_size(first))) {
        return false;
    }
    range->row = (size_t)first->shape[first->ndim - 1];
    for (size_t i = 0; i < self->arrays; i++) {
        ft_place place = self->array_places[i];
        const ft_ndarray *array = array_at(self, columns, i, call);
        if (!array || !ft_is_dense(array) || (self->written[i] && !(array->flags & FT_ARRAY_WRITABLE)) ||
            (size_t)((const ft_dtype *)array->dtype)->item_size != ft_type_size(place.type) ||
            (size_t)ft_ndarray_size(array) != (place.extent == FT_ROWS ? range->size / range->row : range->size)) {
            return false;
        }
        data[i] = array->data;
    }
    return !self->has_rows || range->row <= FT_LONGEST_ROW;
}

typedef struct {
    PyObject *columns;
    Py_ssize_t call, end, start, stop;
    int watched, streams;
    Py_buffer constants, totals;
} Request;

static bool is_sound(const Kernel *self, const Request *request)
{
    PyObject *columns = request->columns;
    size_t end = (size_t)request->end, doubles = (size_t)request->constants.len / sizeof(double);
    bool sound = 0 <= request->call && request->call < request->end && request->start >= 0 && self->arrays &&
                 (size_t)PyList_GET_SIZE(columns) >= self->arrays &&
                 (doubles == self->constants || doubles >= end * self->constants) &&
                 (size_t)request->totals.len >= end * self->totals * sizeof(double);
    for (size_t i = 0; sound && i < self->arrays; i++) {
        PyObject *column = PyList_GET_ITEM(columns, i);
        sound = PyList_CheckExact(column) && PyList_GET_SIZE(column) >= request->end;
    }
    return sound;
}

/* Fills `ranges` for the calls up to the first that does not fit, and returns how many there are. */
static size_t read_calls(const Kernel *self, const Request *request, ft_range *ranges, char **data)
{
    bool share_constants = (size_t)request->constants.len <= self->constants * sizeof(double);
    size_t count = 0, constants = share_constants ? 0 : self->constants;
    for (Py_ssize_t call = request->call; call < request->end; call++, count++, data += self->arrays) {
        ft_range *range = &ranges[count];
        *range = (ft_range){.arrays = data,
                            .constants = (const double *)request->constants.buf + (size_t)call * constants,
                            .totals = (double *)request->totals.buf + (size_t)call * self->totals,
                            .start = count ? 0 : (size_t)request->start};
        if (!read_call(self, request->columns, call, data, range)) {
            break;
        }
        range->stop = Py_MIN(range->size, (size_t)request->stop);
        bool cuts_a_row = self->has_rows && (range->start % range->row || range->stop % range->row);
        if (range->start >= range->stop || cuts_a_row) {
            break;
        }
    }
    return count;
}

static PyObject *run_calls(const Kernel *self, const Request *request, ft_range *ranges)
{
    size_t wanted = (size_t)(request->end - request->call), done = 0, work = 0, longest = 0, row = 0;
    size_t count = read_calls(self, request, ranges, (char **)(ranges + wanted));
    for (size_t i = 0; i < count; i++) {
        work += ranges[i].stop - ranges[i].start;
        longest = Py_MAX(longest, ranges[i].size);
        row = Py_MAX(row, ranges[i].row);
    }
    ft_runner *runner = ft_runner_new(&self->kernel, atomic_load_explicit(&instruction_set, memory_order_relaxed),
                                      longest, row, request->streams);
    if (!runner) {
        return PyErr_NoMemory();
    }
    PyThreadState *state = work >= WORTH_DETACHING ? PyEval_SaveThread() : NULL;
    int failure = 0;
    for (; done < count; done++) {
        /* A chain's own prefetching does not reach the start of the next leaf. */
        for (size_t i = 0; done + 2 < count && i < 4 * self->arrays; i++) {
            FT_PREFETCH((char *)((uintptr_t)ranges[done + 2].arrays[i / 4] + 64 * (i % 4)));
        }
        if ((failure = ft_run(runner, &ranges[done], request->watched))) {
            break;
        }
    }
    ft_runner_free(runner);
    if (state) {
        PyEval_RestoreThread(state);
    }
    if (PyErr_Occurred()) { /* from one of NumPy's loops */
        return NULL;
    }
    if (done == wanted) {
        Py_RETURN_NONE;
    }
    return Py_BuildValue("nni", request->call + (Py_ssize_t)done, (Py_ssize_t)ranges[done].start,
                         failure ? failure : FT_DOUBT);
}

static PyObject *kernel_run(Kernel *self, PyObject *args)
{
    Request request;
    if (!PyArg_ParseTuple(args, "O!y*w*nnnnip:run", &PyList_Type, &request.columns, &request.constants, &request.totals,
                          &request.call, &request.end, &request.start, &request.stop, &request.watched,
                          &request.streams)) {
        return NULL;
    }
    PyObject *result = NULL;
    ft_range *ranges = NULL;
    if (!is_sound(self, &request)) {
        PyErr_SetString(PyExc_ValueError, "the arguments do not fit the kernel");
    } else if ((ranges = PyMem_Calloc((size_t)(request.end - request.call),
                                      sizeof(ft_range) + self->arrays * sizeof(char *)))) {
        result = run_calls(self, &request, ranges);
    } else {
        PyErr_NoMemory();
    }
    PyMem_Free(ranges);
    PyBuffer_Release(&request.constants);
    PyBuffer_Release(&request.totals);
    return result;
}

static PyObject *instruction_sets(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && ft_usable_instruction_set(i); i++) {
        PyObject *name = PyUnicode_FromString(ft_usable_instruction_set(i)->name);
        if (!name || PyList_Append(names, name) < 0) {
            Py_CLEAR(names);
        }
        Py_XDECREF(name);
    }
    return names;
}

static PyObject *use_instruction_set(PyObject *Py_UNUSED(module), PyObject *name)
{
    for (size_t i = 0; PyUnicode_Check(name) && ft_usable_instruction_set(i); i++) {
        if (PyUnicode_CompareWithASCIIString(name, ft_usable_instruction_set(i)->name) == 0) {
            atomic_store_explicit(&instruction_set, ft_usable_instruction_set(i), memory_order_relaxed);
            Py_RETURN_NONE;
        }
    }
    return PyErr_Format(PyExc_ValueError, "this processor has no instruction set named %R", name);
}

int ft_kernels_setup(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"run", FT_METHOD(kernel_run), METH_VARARGS,
         "Run some calls, whose arrays are in private lists. Return None, or the call and the element at which it "
         "stopped, and why."},
        {0},
    };
    static PyMethodDef functions[] = {
        {"instruction_sets", instruction_sets, METH_NOARGS, "Those that the engine can use here, the fastest first."},
        {"use_instruction_set", use_instruction_set, METH_O, "Have the engine use another of them."},
        {0},
    };
    PyType_Slot slots[] = {{Py_tp_new, kernel_new}, {Py_tp_dealloc, kernel_dealloc}, {Py_tp_methods, methods}, {0}};
    PyType_Spec spec = {"freetree._native.Kernel", sizeof(Kernel), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
                        slots};
    atomic_store_explicit(&instruction_set, ft_usable_instruction_set(0), memory_order_relaxed);
#define X(name, ...) " " #name
    bool failed = !ft_add_type(module, &spec) || PyModule_AddFunctions(module, functions) < 0 ||
                  PyModule_AddStringConstant(module, "KERNEL_TYPES", FT_TYPES(X)) < 0 ||
                  PyModule_AddStringConstant(module, "KERNEL_OPERATIONS", FT_OPERATIONS(X)) < 0 ||
                  PyModule_AddStringConstant(module, "KERNEL_STEPS", FT_STEP_KINDS(X)) < 0;
#undef X
    return failed ? -1 : 0;
}
