/* A pool's threads: calling them, starting them, and their life from then on. */
#include "executor/scheduler.h"

static const double RETIRE_AFTER = 5.0;
static const double OVERDUE_AFTER = 1.0;
static const double LONGEST_NAP = 1.0;

static ft_pool *first_shared; /* guarded by the lock */

void ft_pool_share(ft_pool *pool)
{
    Py_INCREF(pool);
    pool->shared = true;
    ft_lock();
    pool->next_shared = first_shared;
    first_shared = pool;
    ft_unlock();
}

/* Locked. Moves an idle thread from another shared pool to this one, and wakes it. */
static bool borrow(ft_pool *pool)
{
    for (ft_pool *lender = pool->shared ? first_shared : NULL; lender; lender = lender->next_shared) {
        if (lender->state.generation == ft_generation && ft_wake(&lender->state.idle, pool)) {
            lender->state.threads--;
            return true;
        }
    }
    return false;
}

bool ft_pool_summon(ft_pool *pool)
{
    struct ft_pool_state *state = &pool->state;
    if (ft_wake(&state->idle, pool)) {
        state->searching++;
    } else if (state->threads < pool->workers - !state->background) {
        state->searching++;
        state->threads++;
        if (!borrow(pool)) {
            state->starting++;
            state->last_hired = ft_now();
            return true;
        }
    }
    return false;
}

void ft_pool_rouse(ft_pool *pool)
{
    while (ft_wake(&pool->state.idle, pool)) {
        pool->state.searching++;
    }
    ft_wake_all(&pool->state.watcher);
}

void ft_pool_dismiss(ft_pool *pool)
{
    ft_lock_pool(pool);
    pool->dismissed = true;
    ft_pool_rouse(pool);
    ft_unlock();
}

/* Locked. */
static void retire(ft_pool *pool)
{
    pool->state.threads--;
    ft_wake_all(&pool->state.closers);
}

int ft_pool_launch(ft_pool *pool, const char *method)
{
    PyObject *function = PyObject_GetAttrString((PyObject *)pool, method);
    PyObject *started = function ? PyObject_CallFunction(pool->launch, "((O))", function) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(started);
    return started ? 0 : -1;
}

/* If the system refuses, jobs make do with the threads they have, and those that have none fail. At shutdown, a stream
 * is left to its consumer. */
void ft_pool_hire(ft_pool *pool)
{
    if (ft_pool_launch(pool, "serve") == 0) {
        return;
    }
    PyObject *error = PyErr_GetRaisedException();
    ft_lock();
    if (pool->state.starting) {
        pool->state.starting--;
        if (!ft_wake(&pool->state.idle, pool)) { /* one that has gone to sleep since can search instead */
            pool->state.searching--;
        }
        retire(pool);
    }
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

/* A new thread runs Python code before it serves, so it may die on the way, or wait for its own pool in a finalizer. */
bool ft_pool_forget_overdue(ft_pool *pool)
{
    struct ft_pool_state *state = &pool->state;
    if (!state->starting || ft_now() - state->last_hired < OVERDUE_AFTER) {
        return false;
    }
    state->threads -= state->starting;
    state->searching -= state->starting;
    state->starting = 0;
    return true;
}

/* Unlocks. */
static int help(ft_pool *pool, ft_job *job)
{
    Py_INCREF(job);
    ft_seat *seat = ft_job_sit(job);
    /* Two each, so that the number of threads at work doubles with every wake-up's delay. */
    int hires = 0;
    ft_job *needy = ft_first_to_want_help(job);
    for (int i = 0; i < 2 && needy && pool->state.searching < needy->seats - needy->seated; i++) {
        hires += ft_pool_summon(pool);
    }
    ft_unlock();
    while (hires--) {
        ft_pool_hire(pool);
    }
    int status = ft_job_take_part(job, seat, FT_NEVER);
    Py_DECREF(job);
    return status;
}

/* Locked. How long a worker stays without work. A dismissed pool's streams may still want it back soon. */
static double patience(ft_pool *pool)
{
    return pool->closed ? 0 : pool->dismissed ? FT_TICK : RETIRE_AFTER;
}

/* Releases that are queued to a worker grow less likely the longer it has been idle, so its naps double. */
static double nap(double idle, double patience)
{
    return FT_FREE_THREADED ? Py_MIN(Py_MAX(idle, FT_TICK), Py_MIN(LONGEST_NAP, patience - idle)) : patience - idle;
}

void ft_pool_serve(ft_pool *pool, ft_seat *seat)
{
    ft_lock_pool(pool);
    if (!pool->state.starting) { /* another has taken this thread's place */
        ft_unlock();
        return;
    }
    pool->state.starting--;
    ft_seat_take(seat, pool, NULL);
    unsigned generation = ft_generation;
    double last_needed = 0;
    bool fresh = true;
    /* The thread is attached whenever it looks, so no job waits for a worker that is still waiting for the GIL. */
    for (ft_pool *summoner = pool; generation == ft_generation; ft_lock()) {
        if (summoner && summoner != pool) {
            ft_seat_leave(seat, generation);
            ft_seat_take(seat, pool = summoner, NULL);
        }
        pool->state.searching -= summoner != NULL;
        ft_job *job = ft_first_to_want_help(pool->state.first);
        int status = 0;
        if (job || summoner) {
            /* One that came too late also checks for signals, or a run of short jobs would keep it from doing so. */
            if (job) {
                status = help(pool, job);
            } else {
                ft_unlock();
            }
            summoner = NULL;
            fresh = true;
            last_needed = ft_now();
        } else {
            double idle = ft_now() - last_needed;
            if (idle >= patience(pool)) {
                retire(pool);
                break;
            }
            summoner = ft_sleep(&pool->state.idle, fresh, nap(idle, patience(pool)));
            fresh = false;
        }
        /* A searcher runs no finalizer, which might block while jobs count on it. */
        if (status < 0 || (!summoner && ft_check_signals() < 0)) {
            PyErr_WriteUnraisable((PyObject *)pool);
        }
    }
    ft_seat_leave(seat, generation);
    ft_unlock();
}
