/* Making a job from Python's arguments. */
#include "executor/job_new.h"

/* With SLOTS, the rows are not in the columns but come from a Stream, and ORDERED, WEIGH and ESTIMATE apply. */
enum {
    CONTEXT,
    PROGRESS,
    WEIGHTS,
    STAGES,
    MAX_BYTES,
    TIMEOUT,
    COLLECT,
    CONFINED,
    STREAM,
    SLOTS,
    ORDERED,
    WEIGH,
    ESTIMATE,
    OPTIONS
};

static PyObject *option_names[OPTIONS]; /* interned, as the keywords in source code are */

int ft_job_options_setup(void)
{
    static const char *const names[OPTIONS] = {"context", "progress", "weights",  "stages", "max_bytes",
                                               "timeout", "collect",  "confined", "stream", "slots",
                                               "ordered", "weigh",    "estimate"};
    for (int option = 0; option < OPTIONS; option++) {
        if (!(option_names[option] = PyUnicode_InternFromString(names[option]))) {
            return -1;
        }
    }
    return 0;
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

/* Gets a buffer with an item of this size for each leaf. */
static int view_each(ft_job *job, PyObject *numbers, size_t size, Py_buffer *view)
{
    if (PyObject_GetBuffer(numbers, view, PyBUF_SIMPLE) < 0) {
        return -1;
    }
    if (job->feed || (size_t)view->len != job->count * size) {
        PyBuffer_Release(view);
        PyErr_SetString(PyExc_ValueError, "weights take one double for each leaf, and stages one uint32");
        return -1;
    }
    return 0;
}

/* Sets up whatever hands out the leaves. */
static int read_order(ft_job *job, PyObject *stages, PyObject *weights, double limit)
{
    Py_buffer view;
    uint32_t unheld = job->count;
    bool made = true;
    if (stages && stages != Py_None) {
        if (view_each(job, stages, sizeof(uint32_t), &view) < 0) {
            return -1;
        }
        if ((made = (job->stages = ft_stages_new(view.buf, job->count)))) {
            job->unheld = ft_stages_unheld(job->stages, &unheld);
        }
        PyBuffer_Release(&view);
    }
    if (made && weights && weights != Py_None) {
        if (view_each(job, weights, sizeof(double), &view) < 0) {
            return -1;
        }
        made = (job->budget = ft_budget_new(view.buf, job->count, limit, job->unheld, unheld));
        PyBuffer_Release(&view);
    } else if (made && !job->feed) {
        made = (job->ranges = ft_ranges_new(unheld, job->seats));
    }
    if (!made) {
        PyErr_NoMemory();
    }
    return made ? 0 : -1;
}

static int allocate(ft_job *job, bool stream)
{
    uint32_t most = job->confined || job->count == 0 ? 1 : job->count;
    job->seats = Py_MIN(job->pool->workers, most);
    if (!(job->results = PyMem_Calloc(job->count, sizeof(PyObject *))) ||
        !(job->seat = PyMem_Malloc(job->seats * sizeof(ft_seat))) ||
        (stream && !(job->finished = PyMem_Calloc(job->count, sizeof(uint32_t))))) {
        PyErr_NoMemory();
        return -1;
    }
    for (uint32_t number = job->seats; number--;) {
        job->seat[number].next = job->vacant;
        job->vacant = &job->seat[number];
    }
    return 0;
}

static PyObject *optional(PyObject *object)
{
    return object && object != Py_None ? Py_NewRef(object) : NULL;
}

static int make_feed(ft_job *job, size_t width, PyObject *options[OPTIONS], double limit)
{
    long slots = PyLong_AsLong(options[SLOTS]);
    if (slots < 1 || slots > INT32_MAX || !width) {
        if (!PyErr_Occurred()) {
            PyErr_SetString(PyExc_ValueError, "a job that is fed takes a column, and from 1 to 2**31 - 1 slots");
        }
        return -1;
    }
    job->width = width;
    job->count = (uint32_t)slots;
    ft_feed *feed = job->feed = PyMem_Calloc(1, sizeof(ft_feed));
    if (!feed || !(job->rows = PyMem_Calloc(slots, width * sizeof(PyObject *))) ||
        !(feed->window = ft_window_new(job->count, options[ORDERED] == Py_True)) ||
        ((feed->weigh = optional(options[WEIGH])) && !(feed->charges = PyMem_Calloc(slots, sizeof(double))))) {
        PyErr_NoMemory();
        return -1;
    }
    feed->allowance = feed->least = job->count;
    feed->estimate = optional(options[ESTIMATE]);
    feed->limit = limit;
    feed->usual_result = -1;
    return 0;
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

PyObject *ft_job_new(PyObject *type, PyObject *const *args, size_t flagged_count, PyObject *names)
{
    PyObject *options[OPTIONS] = {0};
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    double limit, timeout;
    if (count != 3 || !Py_IS_TYPE(args[0], ft_pool_type) || !PyList_CheckExact(args[2])) {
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
    job->float_mode = ft_float_mode();
    job->collect = options[COLLECT] == Py_True;
    job->confined = options[CONFINED] == Py_True;
    if (!(job->variables = PyContext_CopyCurrent()) ||
        (options[SLOTS] ? make_feed(job, PyList_GET_SIZE(args[2]), options, limit) : read_columns(job, args[2])) < 0 ||
        allocate(job, options[STREAM] == Py_True) < 0 ||
        read_order(job, options[STAGES], options[WEIGHTS], limit) < 0) {
        Py_CLEAR(job);
    }
    return (PyObject *)job;
}
