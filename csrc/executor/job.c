/* The type Job: one function over rows of leaves.
 *
 * Each step that must not be cut short by KeyboardInterrupt, such as starting a job and waiting for it, is
 * one method here, so that no bytecode runs in the middle of it. */
#include "executor/job.h"

#include "executor/leaves.h"
#include "executor/parking.h"
#include "executor/scheduler.h"
#include "executor/seats.h"
#include "executor/waiting.h"

static void free_entries(PyObject **entries, size_t count)
{
    for (size_t i = 0; entries && i < count; i++) {
        Py_XDECREF(ft_entry_object(entries[i]));
    }
    PyMem_Free(entries);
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
    if (job->feed) {
        Py_VISIT(job->feed->weigh);
        Py_VISIT(job->feed->estimate);
    }
    for (size_t i = 0; job->rows && i < job->count * job->width; i++) {
        Py_VISIT(job->rows[i]);
    }
    for (size_t i = 0; job->results && i < job->count; i++) {
        Py_VISIT(ft_entry_object(job->results[i]));
    }
    return 0;
}

/* No thread is in a seat, and none will be. */
void ft_job_drop_inputs(ft_job *job)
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
    job->taken = job->delivered;
    free_entries(results, job->count);
    ft_job_drop_inputs(job);
    Py_CLEAR(job->error);
    Py_CLEAR(job->on_end);
    if (job->feed) {
        Py_CLEAR(job->feed->weigh);
        Py_CLEAR(job->feed->estimate);
    }
    return 0;
}

static void job_dealloc(PyObject *self)
{
    ft_job *job = (ft_job *)self;
    PyObject_GC_UnTrack(self);
    job_clear(self);
    ft_ranges_free(job->ranges);
    ft_budget_free(job->budget);
    ft_stages_free(job->stages);
    if (job->feed) {
        ft_window_free(job->feed->window);
        PyMem_Free(job->feed->charges);
        PyMem_Free(job->feed);
    }
    PyMem_Free(job->seat);
    PyMem_Free(job->finished);
    Py_DECREF(job->pool);
    ft_free_instance(self);
}

static PyObject *none_unless(int status)
{
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *run(ft_job *job, bool background)
{
    job->attended = true;
    if (ft_job_open(job, background, NULL) < 0 || (background ? ft_job_changed(job) : ft_job_join(job, FT_NEVER)) < 0) {
        return NULL;
    }
    return none_unless(ft_job_see_through(job, false));
}

static PyObject *job_run(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    return run((ft_job *)self, false);
}

static PyObject *job_run_on_pool(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    return run((ft_job *)self, true);
}

static PyObject *job_start(PyObject *self, PyObject *on_end)
{
    return none_unless(ft_job_start((ft_job *)self, on_end == Py_None ? NULL : on_end));
}

static PyObject *job_cancel(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    return none_unless(ft_job_cancel((ft_job *)self));
}

static PyObject *job_cancelled(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(ft_job_why_stopped((ft_job *)self) == FT_CANCELLED);
}

/* A backend's thread is in the job too, as far as waiting goes: the leaf that sent it the batch waits for it. */
static PyObject *job_host(PyObject *self, PyObject *function)
{
    ft_job *job = (ft_job *)self;
    ft_seat *seat = malloc(sizeof(ft_seat));
    if (!seat) {
        return PyErr_NoMemory();
    }
    unsigned generation = ft_generation;
    Py_INCREF(job); /* for good, if this thread never comes back to leave the seat */
    ft_lock_pool(job->pool);
    ft_seat_take(seat, job->pool, job);
    ft_unlock();
    PyObject *result = PyObject_CallNoArgs(function);
    ft_lock();
    ft_seat_leave(seat, generation);
    ft_unlock();
    free(seat);
    Py_DECREF(job);
    return result;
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
        if (ft_job_see_through(job, true) < 0) {
            return NULL;
        }
        ft_lock();
        if (job->taken < job->delivered && job->interrupted) {
            job->taken = job->delivered; /* Ctrl-C does not wait its turn behind the results */
        }
        if (job->taken < job->delivered) {
            break;
        }
        bool ended = job->phase == FT_ENDED; /* if not, another consumer got there first */
        ft_unlock();
        if (ended) {
            Py_RETURN_NONE;
        }
    }
    uint32_t index = job->finished[job->taken++];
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
        PyList_SET_ITEM(values, i, entry ? ft_entry_object(entry) : Py_NewRef(ft_unfinished));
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
        job->taken = job->delivered;
    }
    ft_unlock();
    if (!entries) {
        Py_XDECREF(error);
        return PyErr_Format(PyExc_RuntimeError, "a job gives its outcome once, after it has ended");
    }
    ft_job_drop_inputs(job);
    PyObject *outcome = NULL, *failed = PyList_New(0), *values = failed ? ft_list_new(job->count) : NULL;
    bool unpacked = values && unpack(entries, values, failed) == 0;
    if (unpacked) {
        outcome = Py_BuildValue("OOOi", values, failed, error ? error : Py_None, (int)ft_job_why_stopped(job));
    }
    Py_XDECREF(values);
    Py_XDECREF(failed);
    Py_XDECREF(error);
    free_entries(entries, unpacked ? 0 : job->count);
    return outcome;
}

static PyMethodDef methods[] = {
    {"run", job_run, METH_NOARGS, "Start the job, take part in it, and wait for its end."},
    {"run_on_pool", job_run_on_pool, METH_NOARGS, "Start the job on the pool, and wait for its end."},
    {"start", job_start, METH_O, "Start the job on the pool. The argument, unless None, is called at its end."},
    {"wait", job_wait, METH_O, "Wait for at most so many seconds, and return whether the job has ended."},
    {"next", job_next, METH_NOARGS, "Wait for a stream's next (index, result), or None at the end."},
    {"cancel", job_cancel, METH_NOARGS, "Start no more leaves."},
    {"cancelled", job_cancelled, METH_NOARGS, "Whether a cancellation is what stopped the job."},
    {"host", job_host, METH_O, "Call a function on this thread, for which one of the job's leaves is waiting."},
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

PyType_Spec ft_job_spec = {
    .name = "freetree._native.Job",
    .basicsize = sizeof(ft_job),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};
