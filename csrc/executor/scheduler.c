/* A job's life: from its start, through the threads that come and go, to its end.
 *
 * The invariant: while a job wants help, one of its pool's threads is searching, unless all are busy and the
 * pool may start no more. A change to a job keeps it in ft_job_changed. A searcher that takes a seat keeps
 * it by calling others, and a busy thread looks at the jobs before it sleeps or retires. So a caller wakes
 * one thread at most, and the rest come only if the job lasts. */
#include "executor/scheduler.h"

#include "executor/hiring.h"
#include "executor/parking.h"
#include "executor/queue.h"
#include "executor/seats.h"

/* A signal handler can raise anywhere in `on_end`, even before its first line, and someone may be waiting for what it
 * does. So it gets a second turn. Steals the reference. */
static int announce_end(PyObject *on_end)
{
    PyObject *none = PyObject_CallNoArgs(on_end);
    PyObject *error = none ? NULL : PyErr_GetRaisedException();
    if (error && !(none = PyObject_CallNoArgs(on_end))) {
        PyErr_Clear();
    }
    Py_XDECREF(none);
    Py_DECREF(on_end);
    if (error) {
        PyErr_SetRaisedException(error);
    }
    return error ? -1 : 0;
}

int ft_job_changed(ft_job *job)
{
    ft_pool *pool = job->pool;
    PyObject *on_end = NULL;
    if (job->phase == FT_STARTED && !job->linked && pool->cancelled) {
        ft_job_stop(job, FT_CANCELLED); /* `cancel_all` could not see it */
    }
    if (job->phase == FT_STARTED && ft_job_is_over(job)) {
        job->phase = FT_ENDED;
        on_end = job->on_end;
        job->on_end = NULL;
    }
    /* The pool lets go of a stream that only its consumer can move, so that it can be collected. */
    bool wanting = ft_job_wants_help(job), active = wanting || job->seated, unlinks = job->linked && !active;
    bool hires_watcher = false;
    if (unlinks) {
        ft_job_unlink(job);
    } else if (active && !job->linked) {
        ft_job_link((ft_job *)Py_NewRef(job));
        hires_watcher = job->on_end && job->deadline != FT_NEVER && ft_pool_set_alarm(pool, job->deadline);
    }
    bool hires = wanting && !pool->state.searching && ft_pool_summon(pool);
    ft_wake_all(&job->waiters);
    ft_unlock();

    if (hires) {
        ft_pool_hire(pool);
    }
    if (hires_watcher) {
        ft_pool_hire_watcher(pool);
    }
    if (unlinks) {
        Py_DECREF(job);
    }
    return on_end ? announce_end(on_end) : 0;
}

/* If the system refuses, jobs make do with the threads they have, and those that have none fail. At shutdown, a stream
 * is left to its consumer. */
void ft_pool_hire(ft_pool *pool)
{
    if (ft_pool_start_worker(pool) == 0) {
        return;
    }
    PyObject *error = PyErr_GetRaisedException();
    ft_lock();
    ft_job *job = pool->state.first;
    while (!pool->state.threads && (job = ft_first_to_want_help(job))) {
        if (!job->background || job->seated || (!job->on_end && Py_IsFinalizing())) {
            job = job->next;
            continue;
        }
        ft_job_stop(job, FT_FAILED);
        job->error = Py_NewRef(error);
        Py_INCREF(job);
        if (ft_job_changed(job) < 0) {
            PyErr_WriteUnraisable((PyObject *)job);
        }
        Py_DECREF(job);
        ft_lock_pool(pool);
        job = pool->state.first;
    }
    ft_unlock();
    Py_DECREF(error);
}

ft_seat *ft_job_sit(ft_job *job)
{
    if (job->pool->cancelled) {
        ft_job_stop(job, FT_CANCELLED); /* `cancel_all` has not got this far yet */
    }
    ft_seat *seat = job->vacant;
    job->vacant = seat->next;
    job->seated++;
    ft_seat_take(seat, job->pool, job);
    return seat;
}

int ft_job_stand_up(ft_job *job, ft_seat *seat)
{
    ft_lock();
    ft_seat_leave(seat, job->generation);
    if (ft_job_inherited(job)) {
        ft_unlock();
        return 0; /* a leaf forked, and this is the child */
    }
    seat->next = job->vacant;
    job->vacant = seat;
    job->seated--;
    return ft_job_changed(job);
}

/* Jobs that a closing pool is waiting for may still start nested ones. */
const char *ft_pool_refusal(ft_pool *pool)
{
    bool open = !pool->closed || ft_is_inside(pool) || ft_waits_for_us(pool, NULL);
    return open ? NULL : "this TreeExecutor is closed; make a new one";
}

int ft_refuse(const char *reason)
{
    ft_unlock();
    PyErr_SetString(PyExc_RuntimeError, reason);
    return -1;
}

int ft_job_open(ft_job *job, bool background, PyObject *on_end)
{
    ft_pool *pool = job->pool;
    ft_lock_pool(pool);
    const char *refusal = job->phase != FT_NEW ? "the job has already been started" : ft_pool_refusal(pool);
    if (refusal) {
        return ft_refuse(refusal);
    }
    job->phase = FT_STARTED;
    job->generation = ft_generation;
    job->on_end = Py_XNewRef(on_end);
    job->background = background && !job->confined;
    pool->state.background |= job->background;
    return 0;
}

int ft_job_start(ft_job *job, PyObject *on_end)
{
    return ft_job_open(job, true, on_end) < 0 ? -1 : ft_job_changed(job);
}

void ft_job_fail(ft_job *job)
{
    PyObject *error = PyErr_GetRaisedException();
    bool outranks = !PyErr_GivenExceptionMatches(error, PyExc_Exception);
    bool interrupts = PyErr_GivenExceptionMatches(error, PyExc_KeyboardInterrupt);
    ft_lock();
    ft_job_stop(job, FT_FAILED);
    job->interrupted |= interrupts;
    if (!job->error || outranks) {
        PyObject *earlier = job->error;
        job->error = error;
        error = earlier;
    }
    ft_unlock();
    Py_XDECREF(error);
}

int ft_job_cancel(ft_job *job)
{
    ft_lock();
    if (job->phase != FT_STARTED || ft_job_inherited(job)) {
        ft_unlock();
        return 0;
    }
    ft_job_stop(job, FT_CANCELLED);
    return ft_job_changed(job);
}
