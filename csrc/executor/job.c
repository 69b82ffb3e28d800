/* The type Job: one function over rows of leaves.
 *
 * Each step that must not be cut short by KeyboardInterrupt, such as starting a job and waiting for it, is
 * one method here, so that no bytecode runs in the middle of it. */
#include "executor/job.h"

#include "executor/scheduler.h"

enum { CONTEXT, PROGRESS, WEIGHTS, MAX_BYTES, TIMEOUT, COLLECT, CONFINED, STREAM, OPTIONS };

static PyObject *option_names[OPTIONS]; /* interned, as the keywords in source code are */
static PyTypeObject *pool_type;

static void free_entries(PyObject **entries, size_t count)
{
    for (size_t i = 0; entries && i < count; i++) {
        Py_XDECREF(ft_entry_object(entries[i]));
    }
    PyMem_Free(entries);
}

/* Copies a list of equally long lists into rows, and empties them, so that they take no more memory. */
static int read_columns(ft_job *job, PyObject *columns)
{
    Py_ssize_t width = PyList_GET_SIZE(columns), count = -1;
    for (Py_ssize_t j = 0; j < width; j++) {
        PyObject *column = PyList_GET_ITEM(columns, j);
        if (!PyList_CheckExact(column) || (j > 0 && PyList_GET_SIZE(column) != count)) {
            count = -1;
            break;
        }
        count = PyList_GET_SIZE(column);
    }
    if (count < 0 || count > INT32_MAX) {
        PyErr_SetString(PyExc_ValueError, "a job takes equally long lists of fewer than 2**31 leaves");
        return -1;
    }
    if (!(job->rows = PyMem_Calloc(count, width * sizeof(PyObject *)))) {
        PyErr_NoMemory();
        return -1;
    }
    for (Py_ssize_t j = 0; j < width; j++) {
        PyObject *column = PyList_GET_ITEM(columns, j);
        for (Py_ssize_t i = 0; i < count; i++) {
            job->rows[i * width + j] = PyList_GET_ITEM(column, i);
        }
    }
    job->width = (size_t)width;
    job->count = (uint32_t)count;
    for (Py_ssize_t j = 0; j < width; j++) {
        Py_SET_SIZE(PyList_GET_ITEM(columns, j), 0); /* the references now belong to the rows */
    }
    return PyList_SetSlice(columns, 0, width, NULL);
}

static int read_weights(ft_job *job, PyObject *weights, double limit)
{
    Py_buffer view;
    if (PyObject_GetBuffer(weights, &view, PyBUF_SIMPLE) < 0) {
        return -1;
    }
    if ((size_t)view.len != job->count * sizeof(double)) {
        PyErr_SetString(PyExc_ValueError, "a job takes one double for each leaf as its weights");
    } else if (!(job->budget = ft_budget_new(view.buf, job->count, limit))) {
        PyErr_NoMemory();
    }
    PyBuffer_Release(&view);
    return job->budget ? 0 : -1;
}

static int allocate(ft_job *job, bool stream)
{
    uint32_t most = job->confined || job->count == 0 ? 1 : job->count;
    job->seats = Py_MIN(job->pool->workers, most);
    if (!(job->results = PyMem_Calloc(job->count, sizeof(PyObject *))) ||
        !(job->vacant = PyMem_Calloc(job->seats, sizeof(uint32_t))) ||
        (stream && !(job->finished = PyMem_Calloc(job->count, sizeof(uint32_t)))) ||
        (!job->budget && !(job->ranges = ft_ranges_new(job->count, job->seats)))) {
        PyErr_NoMemory();
        return -1;
    }
    for (uint32_t seat = 0; seat < job->seats; seat++) {
        job->vacant[seat] = seat;
    }
    return 0;
}

static PyObject *optional(PyObject *object)
{
    return object && object != Py_None ? Py_NewRef(object) : NULL;
}

/* An amount that is not given is unlimited. */
static int read_amount(PyObject *given, double *amount)
{
    *amount = given ? PyFloat_AsDouble(given) : FT_NEVER;
    return *amount == -1 && PyErr_Occurred() ? -1 : 0;
}

/* Sorts the keyword arguments by hand: PyArg_ParseTupleAndKeywords needs a dict, which slows a small map. */
static int read_options(PyObject *const *values, PyObject *names, PyObject *options[OPTIONS])
{
    for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names); i++) {
        int option = 0;
        while (option < OPTIONS && option_names[option] != PyTuple_GET_ITEM(names, i)) {
            option++;
        }
        if (option == OPTIONS) {
            PyErr_Format(PyExc_TypeError, "a job has no option %R", PyTuple_GET_ITEM(names, i));
            return -1;
        }
        options[option] = values[i];
    }
    return 0;
}

static PyObject *job_new(PyObject *type, PyObject *const *args, size_t flagged_count, PyObject *names)
{
    PyObject *options[OPTIONS] = {0};
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    double limit, timeout;
    if (count == 3 + OPTIONS) {
        memcpy(options, args + 3, sizeof(options));
    } else if (count != 3) {
        count = 0;
    }
    if (!count || !Py_IS_TYPE(args[0], pool_type) || !PyList_CheckExact(args[2])) {
        return PyErr_Format(PyExc_TypeError, "a job takes a pool, a function and a list of columns");
    }
    if (read_options(args + count, names, options) < 0 || read_amount(options[MAX_BYTES], &limit) < 0 ||
        read_amount(options[TIMEOUT], &timeout) < 0) {
        return NULL;
    }
    ft_job *job = (ft_job *)PyType_GenericAlloc((PyTypeObject *)type, 0);
    if (!job) {
        return NULL;
    }
    job->pool = (ft_pool *)Py_NewRef(args[0]);
    job->function = Py_NewRef(args[1]);
    job->hook = optional(options[CONTEXT]);
    job->progress = optional(options[PROGRESS]);
    job->deadline = timeout == FT_NEVER ? FT_NEVER : ft_now() + timeout;
    job->collect = options[COLLECT] == Py_True;
    job->confined = options[CONFINED] == Py_True;
    bool weighed = options[WEIGHTS] && options[WEIGHTS] != Py_None;
    if (!(job->variables = PyContext_CopyCurrent()) || read_columns(job, args[2]) < 0 ||
        (weighed && read_weights(job, options[WEIGHTS], limit) < 0) || allocate(job, options[STREAM] == Py_True) < 0) {
        Py_CLEAR(job);
    }
    return (PyObject *)job;
}

static int job_traverse(PyObject *self, visitproc visit, void *arg)
{
    ft_job *job = (ft_job *)self;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(job->pool);
    Py_VISIT(job->function);
    Py_VISIT(job->variables);
    Py_VISIT(job->hook);
    Py_VISIT(job->progress);
    Py_VISIT(job->error);
    Py_VISIT(job->on_end);
    for (size_t i = 0; job->rows && i < job->count * job->width; i++) {
        Py_VISIT(job->rows[i]);
    }
    for (size_t i = 0; job->results && i < job->count; i++) {
        Py_VISIT(ft_entry_object(job->results[i]));
    }
    return 0;
}

/* No thread is in a seat, and none will be. */
static void drop_inputs(ft_job *job)
{
    PyObject **rows = job->rows;
    job->rows = NULL;
    free_entries(rows, job->count * job->width);
    Py_CLEAR(job->function);
    Py_CLEAR(job->variables);
    Py_CLEAR(job->hook);
    Py_CLEAR(job->progress);
}

/* Its pool keeps a job alive while it has or wants a thread, so no thread can reach this one. */
static int job_clear(PyObject *self)
{
    ft_job *job = (ft_job *)self;
    PyObject **results = job->results;
    job->phase = FT_ENDED;
    ft_job_stop(job, FT_CANCELLED);
    job->results = NULL;
    job->head = job->tail;
    free_entries(results, job->count);
    drop_inputs(job);
    Py_CLEAR(job->error);
    Py_CLEAR(job->on_end);
    return 0;
}

static void job_dealloc(PyObject *self)
{
    ft_job *job = (ft_job *)self;
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    job_clear(self);
    ft_ranges_free(job->ranges);
    ft_budget_free(job->budget);
    PyMem_Free(job->vacant);
    PyMem_Free(job->finished);
    Py_DECREF(job->pool);
    type->tp_free(self);
    Py_DECREF(type);
}

/* Waits on behalf of the job's owner. The first interruption stops the job and becomes its error, and the
 * second is raised at once. */
static int see_through(ft_job *job, bool for_result)
{
    while (ft_job_wait(job, for_result, FT_NEVER) < 0) {
        bool by_force = !PyErr_ExceptionMatches(PyExc_Exception);
        ft_lock();
        bool gives_up = job->interrupted || job->phase != FT_STARTED || ft_job_inherited(job);
        job->abandoned |= job->interrupted && by_force;
        job->interrupted = true;
        ft_unlock();
        if (gives_up) {
            return -1;
        }
        ft_job_fail(job);
    }
    return 0;
}

static PyObject *none_unless(int status)
{
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *job_run(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    ft_job *job = (ft_job *)self;
    return none_unless(ft_job_start(job, false, NULL) < 0 ? -1 : see_through(job, false));
}

static PyObject *job_run_on_pool(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    ft_job *job = (ft_job *)self;
    return none_unless(ft_job_start(job, true, NULL) < 0 ? -1 : see_through(job, false));
}

static PyObject *job_start(PyObject *self, PyObject *on_end)
{
    return none_unless(ft_job_start((ft_job *)self, true, on_end == Py_None ? NULL : on_end));
}

static PyObject *job_cancel(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    return none_unless(ft_job_cancel((ft_job *)self));
}

static PyObject *job_wait(PyObject *self, PyObject *argument)
{
    double timeout = argument == Py_None ? FT_NEVER : PyFloat_AsDouble(argument);
    int ended = timeout == -1 && PyErr_Occurred() ? -1 : ft_job_wait((ft_job *)self, false, ft_now() + timeout);
    return ended < 0 ? NULL : PyBool_FromLong(ended);
}

static PyObject *job_next(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    ft_job *job = (ft_job *)self;
    for (;;) {
        if (see_through(job, true) < 0) {
            return NULL;
        }
        ft_lock();
        if (job->head < job->tail && job->interrupted) {
            job->head = job->tail; /* Ctrl-C does not wait its turn behind the results */
        }
        if (job->head < job->tail) {
            break;
        }
        bool ended = job->phase == FT_ENDED; /* if not, another consumer got there first */
        ft_unlock();
        if (ended) {
            Py_RETURN_NONE;
        }
    }
    uint32_t index = job->finished[job->head++];
    PyObject *result = job->results[index];
    /* A job that collects its failures must still have every result at the end. */
    job->results[index] = job->collect ? Py_NewRef(result) : NULL;
    if (!job->budget || ft_job_inherited(job)) {
        ft_unlock();
    } else {
        ft_budget_release(job->budget, index);
        if (ft_job_changed(job) < 0) {
            Py_DECREF(result);
            return NULL;
        }
    }
    return Py_BuildValue("IN", (unsigned)index, result);
}

/* Moves `entries` into `values`, which is as long, and lists the places of the failures. */
static int unpack(PyObject **entries, PyObject *values, PyObject *failed)
{
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(values); i++) {
        PyObject *entry = entries[i];
        entries[i] = NULL;
        PyList_SET_ITEM(values, i, entry ? ft_entry_object(entry) : Py_NewRef(Py_None));
        if (FT_UNLIKELY(ft_is_failure(entry))) {
            PyObject *index = PyLong_FromSsize_t(i);
            int status = index ? PyList_Append(failed, index) : -1;
            Py_XDECREF(index);
            if (status < 0) {
                return -1;
            }
        }
    }
    return 0;
}

static PyObject *job_outcome(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    ft_job *job = (ft_job *)self;
    PyObject **entries = NULL, *error = NULL;
    ft_lock();
    if (job->phase == FT_ENDED) {
        entries = job->results;
        error = job->error;
        job->results = NULL;
        job->error = NULL;
        job->head = job->tail;
    }
    ft_unlock();
    if (!entries) {
        Py_XDECREF(error);
        return PyErr_Format(PyExc_RuntimeError, "a job gives its outcome once, after it has ended");
    }
    drop_inputs(job);
    PyObject *outcome = NULL, *failed = PyList_New(0), *values = failed ? ft_list_new(job->count) : NULL;
    bool unpacked = values && unpack(entries, values, failed) == 0;
    if (unpacked) {
        int stop = atomic_load_explicit(&job->stop, memory_order_relaxed);
        outcome = Py_BuildValue("OOOi", values, failed, error ? error : Py_None, stop);
    }
    Py_XDECREF(values);
    Py_XDECREF(failed);
    Py_XDECREF(error);
    free_entries(entries, unpacked ? 0 : job->count);
    return outcome;
}

static PyMethodDef methods[] = {
    {"run", job_run, METH_VARARGS, "Start the job, take part in it, and wait for its end."},
    {"run_on_pool", job_run_on_pool, METH_NOARGS, "Start the job on the pool, and wait for its end."},
    {"start", job_start, METH_O, "Start the job on the pool. The argument, unless None, is called at its end."},
    {"wait", job_wait, METH_O, "Wait for at most so many seconds, and return whether the job has ended."},
    {"next", job_next, METH_NOARGS, "Wait for a stream's next (index, result), or None at the end."},
    {"cancel", job_cancel, METH_NOARGS, "Start no more leaves."},
    {"outcome", job_outcome, METH_NOARGS,
     "Empty the job into (values, indices of the failures among them, error of no leaf, why it stopped)."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Calls of one function over columns of leaves. The columns must be private, and are emptied."},
    {Py_tp_traverse, job_traverse},
    {Py_tp_clear, job_clear},
    {Py_tp_dealloc, job_dealloc},
    {Py_tp_methods, methods},
    {0},
};

static PyType_Spec job_spec = {
    .name = "freetree._native.Job",
    .basicsize = sizeof(ft_job),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};

static PyObject *any_instance(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *leaves;
    PyTypeObject *wanted, *last = NULL;
    if (!PyArg_ParseTuple(args, "O!O!:any_instance", &PyList_Type, &leaves, &PyType_Type, &wanted)) {
        return NULL;
    }
    bool found = false;
    Py_BEGIN_CRITICAL_SECTION(leaves);
    for (Py_ssize_t i = 0; !found && i < PyList_GET_SIZE(leaves); i++) {
        PyTypeObject *type = Py_TYPE(PyList_GET_ITEM(leaves, i));
        found = type != last && PyType_IsSubtype(type, wanted);
        last = type;
    }
    Py_END_CRITICAL_SECTION();
    return PyBool_FromLong(found);
}

static PyObject *reraise(PyObject *Py_UNUSED(module), PyObject *error)
{
    if (!PyExceptionInstance_Check(error)) {
        return PyErr_Format(PyExc_TypeError, "expected an exception, not %.100s", Py_TYPE(error)->tp_name);
    }
    PyErr_SetRaisedException(Py_NewRef(error));
    return NULL;
}

static PyObject *job_stopped(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    ft_job *job = ft_current_job();
    return PyBool_FromLong(job && !ft_job_inherited(job) && (ft_job_stopped(job) || ft_job_expired(job)));
}

static PyMethodDef functions[] = {
    {"job_stopped", job_stopped, METH_NOARGS, "Whether the job whose leaf this thread runs has been stopped."},
    {"any_instance", any_instance, METH_VARARGS, "Whether a list has an item whose type derives from a class."},
    {"reraise", reraise, METH_O, "Raise an exception without replacing its __context__, as `raise` would."},
    {0},
};

int ft_job_setup(PyObject *module)
{
    if (ft_parking_setup() < 0 || !(pool_type = (PyTypeObject *)PyType_FromSpec(&ft_pool_spec))) {
        return -1;
    }
    static const char *const names[OPTIONS] = {"context", "progress", "weights",  "max_bytes",
                                               "timeout", "collect",  "confined", "stream"};
    for (int option = 0; option < OPTIONS; option++) {
        if (!(option_names[option] = PyUnicode_InternFromString(names[option]))) {
            return -1;
        }
    }
    PyTypeObject *job_type = (PyTypeObject *)PyType_FromSpec(&job_spec);
    if (job_type) {
        job_type->tp_vectorcall = job_new; /* there is no slot for this before 3.14 */
    }
    bool failed = !job_type || PyModule_AddType(module, job_type) < 0 || PyModule_AddType(module, pool_type) < 0 ||
                  PyModule_AddIntConstant(module, "TIMED_OUT", FT_TIMED_OUT) < 0 ||
                  PyModule_AddIntConstant(module, "CANCELLED", FT_CANCELLED) < 0 ||
                  PyModule_AddFunctions(module, functions) < 0;
    Py_XDECREF(job_type);
    return failed ? -1 : 0;
}
