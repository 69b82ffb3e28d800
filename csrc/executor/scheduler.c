/* A job's life: from its start, through the threads that come and go, to its end.
 *
 * The invariant: while a job wants help, one of its pool's threads is searching, unless all are busy and the
 * pool may start no more. A change to a job keeps it in ft_job_changed. A searcher that takes a seat keeps
 * it by calling others, and a busy thread looks at the jobs before it sleeps or retires. So a caller wakes
 * one thread at most, and the rest come only if the job lasts. */
#include "executor/scheduler.h"

bool ft_job_has_leaves(ft_job *job)
{
    if (ft_job_stopped(job)) {
        return false;
    }
    if (job->feed) {
        return !job->feed->shut && ft_window_unclaimed(job->feed->window);
    }
    return (job->stages && !ft_stages_empty(job->stages)) ||
           !(job->budget ? ft_budget_empty(job->budget) : ft_ranges_empty(job->ranges));
}

bool ft_job_has_released(ft_job *job, uint32_t *index)
{
    return job->stages && ft_stages_peek(job->stages, index) && (!job->budget || ft_budget_fits(job->budget, *index));
}

bool ft_job_has_room(ft_job *job)
{
    if (!job->vacant || ft_job_stopped(job)) {
        return false;
    }
    if (job->feed) {
        return ft_job_has_leaves(job) && ft_feed_within_budget(job->feed);
    }
    uint32_t index;
    return ft_job_has_released(job, &index) ||
           (job->budget ? ft_budget_ready(job->budget) : !ft_ranges_empty(job->ranges));
}

bool ft_job_is_over(ft_job *job)
{
    /* The seal is read before the leaves, because it is set after the last one has been fed. */
    bool more_to_come = job->feed && !job->feed->sealed && !job->feed->shut && !ft_job_stopped(job);
    return !job->seated && !more_to_come && !ft_job_has_leaves(job);
}

static bool wants_help(ft_job *job)
{
    return !job->confined && ft_job_has_room(job);
}

ft_job *ft_first_to_want_help(ft_job *job)
{
    while (job && !wants_help(job)) {
        job = job->next;
    }
    return job;
}

/* The caller's reference passes to the pool. */
static void link_job(ft_job *job)
{
    struct ft_pool_state *state = &job->pool->state;
    job->linked = true;
    job->previous = state->last;
    job->next = NULL;
    *(state->last ? &state->last->next : &state->first) = job;
    state->last = job;
}

/* The pool's reference passes to the caller. */
static void unlink_job(ft_job *job)
{
    struct ft_pool_state *state = &job->pool->state;
    job->linked = false;
    *(job->previous ? &job->previous->next : &state->first) = job->next;
    *(job->next ? &job->next->previous : &state->last) = job->previous;
    if (!state->first && job->pool->closed) {
        ft_wake_all(&state->watcher);
    }
}

bool ft_job_gives_way(ft_job *job)
{
    ft_lock();
    ft_job *other = ft_first_to_want_help(job->pool->state.first);
    while (other && other->seated) {
        other = ft_first_to_want_help(other->next);
    }
    bool gives_way = other && !job->pool->state.searching;
    if (gives_way) {
        unlink_job(job);
        link_job(job);
    }
    ft_unlock();
    return gives_way;
}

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
    bool wanting = wants_help(job), active = wanting || job->seated, unlinks = job->linked && !active;
    bool hires_watcher = false;
    if (unlinks) {
        unlink_job(job);
    } else if (active && !job->linked) {
        link_job((ft_job *)Py_NewRef(job));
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

int ft_job_take_part(ft_job *job, ft_seat *seat, double until)
{
    ft_run_leaves(job, seat, until);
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

int ft_job_join(ft_job *job, double until)
{
    ft_seat *seat = ft_job_sit(job);
    ft_job_changed(job); /* cannot end the job, so cannot fail */
    return ft_job_take_part(job, seat, until);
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

int ft_job_start(ft_job *job, bool background, PyObject *on_end)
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
    return background ? ft_job_changed(job) : ft_job_join(job, FT_NEVER);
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
