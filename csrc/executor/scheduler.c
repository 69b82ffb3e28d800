/* Which thread runs which job.
 *
 * The invariant: while a job wants help, one of its pool's threads is searching, unless all are busy and the
 * pool may start no more. A change to a job keeps it in ft_job_changed. A searcher that takes a seat keeps
 * it by calling others, and a busy thread looks at the jobs before it sleeps or retires. So a caller wakes
 * one thread at most, and the rest come only if the job lasts. */
#include "executor/scheduler.h"

/* An object's last release can be queued to the thread that made it, so sleepers wake this often. */
static const double TICK = 0.04;
static const double RETIRE_AFTER = 5.0;
static const double OVERDUE_AFTER = 1.0;

#ifdef Py_GIL_DISABLED
#define IDLE_TICK TICK
#else
#define IDLE_TICK RETIRE_AFTER
#endif

/* The jobs in whose seats a thread is, innermost first, and then the pool that it serves. */
typedef struct visit {
    ft_pool *pool;
    ft_job *job; /* or NULL */
    struct visit *outer;
} visit;

static _Thread_local visit *visits;

static bool is_inside(const void *pool_or_job)
{
    visit *at = visits;
    while (at && at->pool != pool_or_job && at->job != pool_or_job) {
        at = at->outer;
    }
    return at != NULL;
}

/* Whether other threads may be waiting for this one. Only its own caller waits for a confined map. */
static bool is_needed(void)
{
    visit *at = visits;
    while (at && at->job && at->job->confined && !at->job->finished) {
        at = at->outer;
    }
    return at != NULL;
}

ft_job *ft_current_job(void)
{
    return visits ? visits->job : NULL;
}

/* Takes the lock. A pool from before a fork has lost its threads, and its jobs are left as they were. */
static void lock_pool(ft_pool *pool)
{
    ft_lock();
    if (pool->state.generation != ft_generation) {
        pool->state = (struct ft_pool_state){.generation = ft_generation};
    }
}

/* From here to `sit`, the caller holds the lock. */

static void wake_all(ft_sleeper **list)
{
    while (ft_wake(list)) {
    }
}

static bool has_leaves(ft_job *job)
{
    return !ft_job_stopped(job) && !(job->budget ? ft_budget_empty(job->budget) : ft_ranges_empty(job->ranges));
}

static bool has_room(ft_job *job)
{
    return job->seated < job->seats && has_leaves(job) && (!job->budget || ft_budget_ready(job->budget));
}

static bool wants_help(ft_job *job)
{
    return !job->confined && has_room(job);
}

static ft_job *first_to_want_help(ft_job *job)
{
    while (job && !wants_help(job)) {
        job = job->next;
    }
    return job;
}

static void link_job(ft_job *job)
{
    struct ft_pool_state *state = &job->pool->state;
    job->linked = true;
    job->previous = state->last;
    job->next = NULL;
    *(state->last ? &state->last->next : &state->first) = (ft_job *)Py_NewRef(job);
    state->last = job;
}

/* The pool's reference passes to the caller. */
static void unlink_job(ft_job *job)
{
    struct ft_pool_state *state = &job->pool->state;
    job->linked = false;
    *(job->previous ? &job->previous->next : &state->first) = job->next;
    *(job->next ? &job->next->previous : &state->last) = job->previous;
}

/* Makes one more thread search, if possible. Returns 1 if the caller must `hire` it. */
static int summon(ft_pool *pool)
{
    struct ft_pool_state *state = &pool->state;
    if (ft_wake(&state->idle)) {
        state->searching++;
    } else if (state->threads < pool->workers - !state->background) {
        state->searching++;
        state->threads++;
        state->starting++;
        state->last_hired = ft_now();
        return 1;
    }
    return 0;
}

static void retire(ft_pool *pool)
{
    pool->state.threads--;
    wake_all(&pool->state.closers);
}

static uint32_t sit(ft_job *job)
{
    if (job->pool->cancelled) {
        ft_job_stop(job, FT_CANCELLED); /* `cancel_all` has not got this far yet */
    }
    job->pool->state.seated++;
    return job->vacant[job->seated++];
}

/* Starts a thread that `summon` has counted. If the system refuses, jobs make do with the threads they have,
 * and those that have none fail. */
static void hire(ft_pool *pool)
{
    PyObject *started = PyObject_CallFunction(pool->launch, "((O))", pool);
    if (started) {
        Py_DECREF(started);
        return;
    }
    PyObject *error = PyErr_GetRaisedException();
    ft_lock();
    if (pool->state.starting) {
        pool->state.starting--;
        if (!ft_wake(&pool->state.idle)) { /* one that has gone to sleep since can search instead */
            pool->state.searching--;
        }
        retire(pool);
    }
    for (ft_job *job = pool->state.first; job && !pool->state.threads;) {
        if (!job->background || job->seated || !wants_help(job)) {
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
        lock_pool(pool);
        job = pool->state.first;
    }
    ft_unlock();
    Py_DECREF(error);
}

/* One step of a wait for a job or a pool. The caller holds the lock, which this releases.
 *
 * A new thread runs Python code before it serves, so it may die on the way, or be the one that waits here, in a
 * finalizer. The pool therefore stops counting on threads that are overdue, and calls another. */
static int doze(ft_pool *pool, ft_sleeper **list, double seconds)
{
    struct ft_pool_state *state = &pool->state;
    if (!state->starting || ft_now() - state->last_hired < OVERDUE_AFTER) {
        ft_sleep(list, true, seconds);
        return ft_check_signals();
    }
    state->threads -= state->starting;
    state->searching -= state->starting;
    state->starting = 0;
    bool hires = !state->searching && first_to_want_help(state->first) && summon(pool);
    ft_unlock();
    if (hires) {
        hire(pool);
    }
    return 0;
}

int ft_job_changed(ft_job *job)
{
    ft_pool *pool = job->pool;
    PyObject *on_end = NULL;
    if (job->phase == FT_STARTED && !job->linked && pool->cancelled) {
        ft_job_stop(job, FT_CANCELLED); /* `cancel_all` could not see it */
    }
    if (job->phase == FT_STARTED && !job->seated && !has_leaves(job)) {
        job->phase = FT_ENDED;
        on_end = job->on_end;
        job->on_end = NULL;
    }
    /* The pool lets go of a stream that only its consumer can move, so that it can be collected. */
    bool wanting = wants_help(job), active = wanting || job->seated, unlinks = job->linked && !active;
    if (unlinks) {
        unlink_job(job);
    } else if (active && !job->linked) {
        link_job(job);
    }
    bool hires = wanting && !pool->state.searching && summon(pool);
    wake_all(&job->waiters);
    ft_unlock();

    if (hires) {
        hire(pool);
    }
    if (unlinks) {
        Py_DECREF(job);
    }
    if (!on_end) {
        return 0;
    }
    PyObject *none = PyObject_CallNoArgs(on_end);
    Py_DECREF(on_end);
    Py_XDECREF(none);
    return none ? 0 : -1;
}

/* Runs leaves from a seat, and gives it up. */
static int take_part(ft_job *job, uint32_t seat, double until)
{
    ft_pool *pool = job->pool;
    visit here = {pool, job, visits};
    visits = &here;
    ft_run_leaves(job, seat, until);
    visits = here.outer;
    if (ft_job_inherited(job)) {
        return 0; /* a leaf forked, and this is the child */
    }
    ft_lock();
    job->vacant[--job->seated] = seat;
    if (--pool->state.seated == 0) {
        wake_all(&pool->state.closers);
    }
    return ft_job_changed(job);
}

/* For a thread that waits for the job. The caller holds the lock, which this releases. */
static int join(ft_job *job, double until)
{
    uint32_t seat = sit(job);
    ft_job_changed(job); /* cannot end the job, so cannot fail */
    return take_part(job, seat, until);
}

/* The caller holds the lock. Jobs that a closing pool is waiting for may still start nested ones. */
static const char *why_closed(ft_pool *pool)
{
    return pool->closed && !is_inside(pool) ? "this TreeExecutor is closed; make a new one" : NULL;
}

/* The caller holds the lock, which this releases. */
static int refuse(const char *reason)
{
    ft_unlock();
    PyErr_SetString(PyExc_RuntimeError, reason);
    return -1;
}

int ft_job_start(ft_job *job, bool background, PyObject *on_end)
{
    ft_pool *pool = job->pool;
    lock_pool(pool);
    const char *refusal = job->phase != FT_NEW ? "the job has already been started" : why_closed(pool);
    if (refusal) {
        return refuse(refusal);
    }
    job->phase = FT_STARTED;
    job->generation = ft_generation;
    job->on_end = Py_XNewRef(on_end);
    job->background = background && !job->confined;
    pool->state.background |= job->background;
    if (background) {
        return ft_job_changed(job);
    }
    return join(job, FT_NEVER);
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

/* The caller holds the lock. Returns why waiting for the job would be in vain, or NULL. */
static const char *hopeless(ft_job *job)
{
    if (job->phase == FT_NEW) {
        return "the job has not been started";
    }
    if (ft_job_inherited(job)) {
        return "this job was started before a fork and belongs to the parent process; start it again here";
    }
    return is_inside(job) ? "a job cannot be waited for from one of its own leaves; cancel it instead" : NULL;
}

int ft_job_wait(ft_job *job, bool for_result, double until)
{
    /* A thread that others may be waiting for must not wait for leaves that nobody has started. */
    bool finalizing = Py_IsFinalizing();
    bool helps = !job->background || is_needed() || finalizing;
    for (;;) {
        ft_lock();
        const char *refusal = hopeless(job);
        if (!refusal && (job->phase == FT_ENDED || (for_result && job->head < job->tail))) {
            ft_unlock();
            return 1;
        }
        if (!refusal && finalizing && job->seated) {
            refusal = "the interpreter is shutting down, so this job's threads will not finish";
        }
        if (refusal) {
            return refuse(refusal);
        }
        double now = ft_now();
        if (now >= job->deadline && has_leaves(job)) {
            ft_job_stop(job, FT_TIMED_OUT);
        }
        int status;
        if (!job->seated && !has_leaves(job)) {
            status = ft_job_changed(job);
        } else if (!(now < until)) { /* NaN too, as in any future */
            ft_unlock();
            return 0;
        } else if (helps && has_room(job)) {
            status = join(job, for_result ? now : until);
        } else {
            status = doze(job->pool, &job->waiters, until - now < TICK ? until - now : TICK);
        }
        if (status < 0) {
            return -1;
        }
    }
}

/* The caller holds the lock, which this releases. */
static int help(ft_pool *pool, ft_job *job)
{
    Py_INCREF(job);
    uint32_t seat = sit(job);
    /* Two each, so that the number of threads at work doubles with every wake-up's delay. */
    int hires = 0;
    ft_job *needy = first_to_want_help(job);
    for (int i = 0; i < 2 && needy && pool->state.searching < needy->seats - needy->seated; i++) {
        hires += summon(pool);
    }
    ft_unlock();
    while (hires--) {
        hire(pool);
    }
    int status = take_part(job, seat, FT_NEVER);
    Py_DECREF(job);
    return status;
}

void ft_pool_serve(ft_pool *pool)
{
    lock_pool(pool);
    bool expected = pool->state.starting > 0; /* if not, another has taken this thread's place */
    pool->state.starting -= expected;
    ft_unlock();
    if (!expected) {
        return;
    }
    visit here = {pool, NULL, visits};
    visits = &here;
    unsigned generation = ft_generation;
    double last_needed = ft_now();
    bool summoned = true, fresh = true;
    while (generation == ft_generation) {
        /* The thread is attached here, so no job waits for a worker that is still waiting for the GIL. */
        ft_lock();
        pool->state.searching -= summoned;
        ft_job *job = first_to_want_help(pool->state.first);
        int status = 0;
        if (job || summoned) {
            /* One that came too late checks_itself as well, or a run of short jobs would keep it from ever doing so. */
            if (job) {
                status = help(pool, job);
            } else {
                ft_unlock();
            }
            summoned = false;
            fresh = true;
            last_needed = ft_now();
        } else if (pool->closed || ft_now() - last_needed >= RETIRE_AFTER) {
            retire(pool);
            ft_unlock();
            break;
        } else {
            summoned = ft_sleep(&pool->state.idle, fresh, IDLE_TICK);
            fresh = false;
        }
        /* A searcher runs no finalizer, which might block while jobs count on it. */
        if (status < 0 || (!summoned && ft_check_signals() < 0)) {
            PyErr_WriteUnraisable((PyObject *)pool);
        }
    }
    visits = here.outer;
}

static int cancel_all(ft_pool *pool)
{
    for (;;) {
        lock_pool(pool);
        ft_job *job = pool->state.first;
        while (job && ft_job_stopped(job)) {
            job = job->next;
        }
        Py_XINCREF(job);
        ft_unlock();
        if (!job) {
            return 0;
        }
        int status = ft_job_cancel(job);
        Py_DECREF(job);
        if (status < 0) {
            return -1;
        }
    }
}

/* The caller holds the lock. Whether there are jobs, and Ctrl-C has abandoned them all. */
static bool only_abandoned(ft_job *first)
{
    ft_job *job = first;
    while (job && job->abandoned) {
        job = job->next;
    }
    return first && !job;
}

static void abandon_all(ft_pool *pool)
{
    lock_pool(pool);
    for (ft_job *job = pool->state.first; job; job = job->next) {
        job->abandoned = true;
    }
    ft_unlock();
}

/* A closed pool's threads leave when no job wants help. So once it has no thread and no caller in a seat,
 * each job has ended or is a stream that waits for its consumer. Returns 1 if it waited for that. */
int ft_pool_close(ft_pool *pool, bool cancel)
{
    struct ft_pool_state *state = &pool->state;
    lock_pool(pool);
    pool->closed = true;
    pool->cancelled |= cancel;
    while (ft_wake(&state->idle)) {
        state->searching++;
    }
    ft_unlock();
    if (cancel && cancel_all(pool) < 0) {
        return -1;
    }
    if (is_inside(pool) || Py_IsFinalizing()) {
        return 0;
    }
    for (lock_pool(pool); state->threads || state->seated; lock_pool(pool)) {
        if (cancel && only_abandoned(state->first)) {
            ft_unlock();
            return 0;
        }
        if (doze(pool, &state->closers, TICK) < 0) {
            if (cancel) {
                abandon_all(pool);
            }
            return -1;
        }
    }
    ft_unlock();
    return 1;
}
