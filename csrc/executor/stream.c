/* The type Stream: the consumer's side of `imap`. It moves items from the sources into a job's window, and results out.
 *
 * All of `next` is native, so an interruption finds no item or result in transit: it ends the stream with an error. */
#include "executor/stream.h"

#include "executor/job.h"
#include "executor/leaves.h"
#include "executor/pacing.h"
#include "executor/parking.h"
#include "executor/scheduler.h"
#include "executor/seats.h"
#include "executor/waiting.h"
#include "runtime/upcalls.h"

/* After a source has taken this long over an item, the results that are ready go out before it is asked again. */
static const double SLOW_SOURCE = 1e-3;

/* How long a result may wait for others to share the consumer's wake-up. */
static const double GATHER = 1e-3;

enum { RESULTS_PER_CHECK = 64 }; /* for signals: neither the source nor the consumer need be Python */

typedef struct {
    PyObject_HEAD
    ft_job *job;
    atomic_bool busy;   /* a thread is in `next`, or is tidying up, and has the fields below to itself */
    atomic_bool closed; /* by the user */

    PyObject *sources;  /* a tuple of iterators; NULL once the stream has ended */
    PyObject *progress; /* called with the number of items done, or NULL */
    PyObject *failures; /* a list of (index, exception) */
    PyObject *source_error;
    bool ordered;
    bool held;     /* the window's vacancy has an item that waits for the budget */
    double weight; /* of the latest item */
    uint32_t owed; /* results to yield before the source is asked again */
    ft_look_ahead look;
    uint64_t done;
} stream;

static PyObject *stream_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"job", "sources", "least", "ordered", "progress", NULL};
    ft_job *job;
    PyObject *sources, *progress;
    int least, ordered;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!O!ipO:Stream", names, ft_job_type, &job, &PyTuple_Type, &sources,
                                     &least, &ordered, &progress)) {
        return NULL;
    }
    bool fit = job->feed && (size_t)PyTuple_GET_SIZE(sources) == job->width && least > 0 && least <= (int)job->count;
    for (size_t j = 0; fit && j < job->width; j++) {
        fit = PyIter_Check(PyTuple_GET_ITEM(sources, j));
    }
    if (!fit) {
        return PyErr_Format(PyExc_ValueError, "a stream takes a job with slots, and an iterator for each column");
    }
    stream *self = (stream *)type->tp_alloc(type, 0);
    if (!self || !(self->failures = PyList_New(0)) || ft_job_start(job, NULL) < 0) {
        Py_XDECREF(self);
        return NULL;
    }
    self->job = (ft_job *)Py_NewRef(job);
    self->sources = Py_NewRef(sources);
    self->progress = progress == Py_None ? NULL : Py_NewRef(progress);
    self->ordered = ordered;
    self->look = (ft_look_ahead){.ahead = (uint32_t)least, .most = job->count};
    job->feed->least = (uint32_t)least; /* no worker comes before the first item is fed */
    return (PyObject *)self;
}

static int stream_traverse(PyObject *object, visitproc visit, void *arg)
{
    stream *self = (stream *)object;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->job);
    Py_VISIT(self->sources);
    Py_VISIT(self->progress);
    Py_VISIT(self->failures);
    Py_VISIT(self->source_error);
    return 0;
}

/* The job clears itself, and stays, so that any thread can reach it. */
static int stream_clear(PyObject *object)
{
    stream *self = (stream *)object;
    Py_CLEAR(self->sources);
    Py_CLEAR(self->progress);
    Py_CLEAR(self->failures);
    Py_CLEAR(self->source_error);
    return 0;
}

/* This must not wait: it can run in one of the job's own items, or under a lock that they need. */
static void stream_dealloc(PyObject *object)
{
    stream *self = (stream *)object;
    PyObject_GC_UnTrack(self);
    if (self->job) {
        ft_job_cancel(self->job); /* there is no `on_end`, so this cannot fail */
    }
    stream_clear(object);
    Py_XDECREF(self->job);
    ft_free_instance(object);
}

/* Lets go of everything that no running item needs. */
static void tidy_up(stream *self)
{
    ft_job *job = self->job;
    stream_clear((PyObject *)self);
    ft_lock();
    bool ended = job->phase == FT_ENDED;
    ft_unlock();
    for (uint32_t slot = 0; ended && job->results && slot < job->count; slot++) {
        PyObject *entry = job->results[slot];
        job->results[slot] = NULL;
        Py_XDECREF(ft_entry_object(entry));
    }
    if (ended) {
        ft_job_drop_inputs(job);
    }
}

/* Ends the stream once its running items have. The subclass's `_explain` chooses the exception to end with. */
static FT_COLD PyObject *end(stream *self)
{
    ft_job *job = self->job;
    if (PyErr_Occurred()) {
        bool by_force = !PyErr_ExceptionMatches(PyExc_Exception);
        ft_job_fail(job);
        ft_lock();
        job->interrupted |= by_force;
        ft_unlock();
    }
    bool cancelled = ft_job_why_stopped(job) == FT_CANCELLED && !self->closed;
    ft_job_cancel(job);
    PyObject *error = NULL;
    if (ft_job_see_through(job, false) < 0) {
        error = PyErr_GetRaisedException();
    } else {
        ft_lock();
        PyObject *own = job->error;
        job->error = NULL;
        ft_unlock();
        unsigned long long fed = ft_window_fed(job->feed->window);
        PyObject *source_error = self->source_error ? self->source_error : Py_None;
        error = FT_UPCALL(self, FT_EXPLAIN_END, self->failures, source_error, fed, own ? own : Py_None,
                          cancelled ? Py_True : Py_False, job->collect ? Py_True : Py_False);
        error = error ? error : PyErr_GetRaisedException();
        Py_XDECREF(own);
    }
    tidy_up(self);
    if (PyExceptionInstance_Check(error)) {
        PyErr_SetRaisedException(error);
    } else {
        Py_DECREF(error);
    }
    return NULL;
}

/* Tells the scheduler, unless this is the child of a fork that the source or `weigh` has made. */
static void announce(ft_job *job)
{
    if (!ft_job_inherited(job)) {
        ft_lock();
        ft_job_changed(job);
    }
}

/* The source has ended, or has failed with the raised exception. Its own waits for the results before it, but
 * Ctrl-C's must not, since an item's failure would then take its place. */
static FT_COLD int seal(stream *self)
{
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) {
        return -1;
    }
    self->source_error = PyErr_Occurred() ? PyErr_GetRaisedException() : NULL;
    self->job->feed->sealed = true;
    announce(self->job);
    return 0;
}

/* Whether an item like the latest fits in the budget; if so and `slot` is given, charges it. An item is charged for
 * its result in advance, so until one has been weighed, no more are let in than can run. */
static bool fits(stream *self, const uint32_t *slot)
{
    ft_feed *feed = self->job->feed;
    uint32_t in_flight = ft_window_in_flight(feed->window);
    ft_lock();
    double charge = Py_MAX(self->weight, feed->usual_result);
    bool informed = feed->usual_result >= 0 || in_flight < self->job->seats;
    bool fit = !in_flight || (informed && feed->load + charge <= feed->limit);
    if (fit && slot) {
        feed->load += feed->charges[*slot] = charge;
        if (feed->usual_result < 0) {
            feed->early = Py_MAX(feed->early, *slot + 1);
        }
    }
    ft_unlock();
    return fit;
}

static bool can_feed(stream *self)
{
    ft_feed *feed = self->job->feed;
    return !feed->sealed && !feed->shut && ft_window_in_flight(feed->window) < self->look.ahead &&
           (!feed->weigh || fits(self, NULL));
}

/* Returns whether the row could be filled. If not, an exception may have been raised. */
static bool pull(stream *self, PyObject **row)
{
    ft_job *job = self->job;
    if (FT_UNLIKELY(job->pool->closed)) {
        ft_lock();
        if (ft_pool_refusal(job->pool)) {
            ft_refuse("the TreeExecutor was closed before this stream's source had ended; "
                      "iterate inside its `with` block");
            return false;
        }
        ft_unlock();
    }
    /* The items that workers have let go of are freed here, before another is made. */
    if (job->feed->weigh && ft_check_signals() < 0) {
        return false;
    }
    double began = ft_now();
    size_t j = 0;
    while (j < job->width && (row[j] = PyIter_Next(PyTuple_GET_ITEM(self->sources, j)))) {
        j++;
    }
    if (ft_now() - began >= SLOW_SOURCE) {
        self->owed = ft_window_ready(job->feed->window, UINT32_MAX);
    }
    return j == job->width && (!job->feed->weigh || (self->weight = ft_feed_weigh(job->feed, row, j)) >= 0);
}

static int feed_one(stream *self)
{
    ft_job *job = self->job;
    ft_item item = ft_window_vacancy(job->feed->window);
    if (!self->held &&
        (!pull(self, job->rows + item.slot * job->width) || ft_pace_source(job, &self->look, item) < 0)) {
        return seal(self);
    }
    self->held = job->feed->weigh && !fits(self, &item.slot);
    if (!self->held) {
        ft_window_feed(job->feed->window);
        if (job->seated < job->seats && !job->confined) {
            announce(job);
        }
    }
    return 0;
}

/* Empties the slot of an item that has been taken, and returns its result or its failure. */
static PyObject *empty_slot(stream *self, uint32_t slot)
{
    ft_job *job = self->job;
    ft_feed *feed = job->feed;
    PyObject *entry = job->results[slot];
    job->results[slot] = NULL;
    if (feed->weigh) {
        ft_lock();
        /* Starting again from zero keeps fractional weights from piling up rounding errors. */
        feed->load = ft_window_in_flight(feed->window) ? feed->load - feed->charges[slot] : 0;
        feed->charges[slot] = -1;
        ft_job_changed(job);
    } else if (feed->allowance < job->count) {
        /* Always through the lock, which orders this taking against a worker that is leaving for want of it. */
        announce(job);
    }
    ft_job_clear_row(job, slot); /* this thread made the item, and so can release it most cheaply */
    self->owed -= self->owed > 0;
    self->done++;
    ft_pace_consumer(job, &self->look);
    return entry;
}

static int report(stream *self)
{
    if (self->progress) {
        PyObject *answer = PyObject_CallFunction(self->progress, "K", (unsigned long long)self->done);
        Py_XDECREF(answer);
        return answer ? 0 : -1;
    }
    return self->done % RESULTS_PER_CHECK ? 0 : ft_check_signals();
}

/* Steals `error`. Returns 1 if the stream ends here: out of order, the items that had started still come first. */
static FT_COLD int note_failure(stream *self, uint64_t index, PyObject *error)
{
    bool ordinary = PyErr_GivenExceptionMatches(error, PyExc_Exception);
    PyObject *pair = Py_BuildValue("KN", (unsigned long long)index, error);
    int status = pair ? PyList_Append(self->failures, pair) : -1;
    Py_XDECREF(pair);
    return status < 0 ? -1 : !ordinary || (self->ordered && !self->job->collect) ? 1 : report(self);
}

/* Returns 1 if there is a result to take or the job has ended. */
static int wait_for_result(ft_job *job)
{
    int status = ft_job_wait(job, true, ft_now() + GATHER);
    return status ? status : ft_job_wait(job, true, FT_NEVER);
}

static PyObject *advance(stream *self)
{
    ft_job *job = self->job;
    ft_window *window = job->feed->window;
    /* Feeding comes before yielding, or a slow consumer would leave the workers idle. Twice lets the window fill. */
    for (int feeds = 2; !ft_job_stopped(job) && !ft_job_inherited(job);) {
        ft_item item;
        if (!self->owed && can_feed(self) && (feeds > 0 || !ft_window_ready(window, 1))) {
            feeds--;
            if (feed_one(self) < 0) {
                break;
            }
        } else if (ft_window_take(window, &item)) {
            if (ft_job_stopped(job)) {
                break; /* an item that saw the stop, as a backend's does, may have given up with no true result */
            }
            PyObject *entry = empty_slot(self, item.slot);
            if (FT_UNLIKELY(ft_is_failure(entry))) {
                if (note_failure(self, item.index, ft_entry_object(entry))) {
                    break;
                }
                feeds = 2;
            } else if (report(self) < 0) {
                Py_DECREF(entry);
                break;
            } else {
                return entry;
            }
        } else if (wait_for_result(job) < 0 || !ft_window_ready(window, 1)) {
            break;
        }
    }
    return end(self);
}

static PyObject *stream_next(PyObject *object)
{
    stream *self = (stream *)object;
    if (atomic_exchange(&self->busy, true)) {
        return PyErr_Format(PyExc_RuntimeError, "this stream is already in a call of next(); it has one consumer at "
                                                "a time, so threads that share it need a lock");
    }
    PyObject *result = NULL;
    if (self->sources && !self->closed && !Py_EnterRecursiveCall(" in a chain of streams")) {
        result = advance(self);
        Py_LeaveRecursiveCall();
    }
    /* Release: the next thread to make the exchange above sees this one's writes. */
    atomic_store_explicit(&self->busy, false, memory_order_release);
    return result;
}

static PyObject *stream_close(PyObject *object, PyObject *Py_UNUSED(ignored))
{
    stream *self = (stream *)object;
    ft_job *job = self->job;
    self->closed = true;
    ft_job_cancel(job);
    ft_lock();
    bool waits = !ft_job_hopeless(job) && !job->abandoned && !ft_waits_for_us(job->pool, job);
    ft_unlock();
    if (waits && ft_job_wait(job, false, FT_NEVER) < 0) {
        return NULL;
    }
    if (!atomic_exchange(&self->busy, true)) {
        tidy_up(self);
        self->busy = false;
    }
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"close", stream_close, METH_NOARGS, "Start no more items, and wait for those that are running."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "An iterator of a job's results, which starts the job and feeds it from some iterators."},
    {Py_tp_new, stream_new},
    {Py_tp_traverse, stream_traverse},
    {Py_tp_clear, stream_clear},
    {Py_tp_dealloc, stream_dealloc},
    {Py_tp_iter, PyObject_SelfIter},
    {Py_tp_iternext, stream_next},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec ft_stream_spec = {
    .name = "freetree._native.Stream",
    .basicsize = sizeof(stream),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = slots,
};
