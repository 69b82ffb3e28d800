/* A worker's life: looking for jobs, sleeping and retiring. */
#include "executor/workers.h"

#include "executor/hiring.h"
#include "executor/leaves.h"
#include "executor/parking.h"
#include "executor/queue.h"
#include "executor/scheduler.h"
#include "executor/seats.h"

static const double RETIRE_AFTER = 5.0;
static const double LONGEST_NAP = 1.0;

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
                ft_pool_retire(pool);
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
