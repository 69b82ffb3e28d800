#include "executor/hiring.h"

#include "executor/parking.h"

static const double OVERDUE_AFTER = 1.0;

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

void ft_pool_retire(ft_pool *pool)
{
    pool->state.threads--;
    ft_wake_all(&pool->state.closers);
}

/* Starts a thread that calls this method of the pool. Returns -1 with an exception if the system refuses. */
static int launch(ft_pool *pool, const char *method)
{
    PyObject *function = PyObject_GetAttrString((PyObject *)pool, method);
    PyObject *started = function ? PyObject_CallFunction(pool->launch, "((O))", function) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(started);
    return started ? 0 : -1;
}

int ft_pool_start_worker(ft_pool *pool)
{
    if (launch(pool, "serve") == 0) {
        return 0;
    }
    ft_lock();
    if (pool->state.starting) {
        pool->state.starting--;
        if (!ft_wake(&pool->state.idle, pool)) { /* one that has gone to sleep since can search instead */
            pool->state.searching--;
        }
        ft_pool_retire(pool);
    }
    ft_unlock();
    return -1;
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

bool ft_pool_set_alarm(ft_pool *pool, double deadline)
{
    struct ft_pool_state *state = &pool->state;
    if (deadline < state->alarm) {
        state->alarm = deadline;
        ft_wake_all(&state->watcher);
    }
    bool hires = !state->watched;
    state->watched = true;
    return hires;
}

/* Without one, a queued job still times out when a thread comes to it or waits for it. */
void ft_pool_hire_watcher(ft_pool *pool)
{
    if (launch(pool, "watch") < 0) {
        PyErr_Clear();
        ft_lock();
        pool->state.watched = false;
        ft_unlock();
    }
}
