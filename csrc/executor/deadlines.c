/* Times out the jobs that no thread has come to.
 *
 * A job's own threads, and whoever waits for it through freetree, look at its clock. A future can also be watched by
 * callbacks or `concurrent.futures.wait`, while every worker is busy. So a pool has one more thread, the watcher, for
 * as long as such a job has a deadline and leaves to start. */
#include "executor/deadlines.h"

#include "executor/parking.h"
#include "executor/queue.h"
#include "executor/scheduler.h"
#include "executor/seats.h"

static const double LONGEST_NAP = 1.0;

/* The watcher walks the whole queue under the lock, and then rests this many times as long. */
static const double REST = 20;

/* Locked. Stops the jobs whose time is up and returns them, owned, as a list. Sets the alarm for the others. */
static ft_job *stop_expired(ft_pool *pool, double now)
{
    ft_job *expired = NULL;
    pool->state.alarm = FT_NEVER;
    for (ft_job *job = pool->state.last; job; job = job->previous) {
        if (!job->on_end || job->deadline == FT_NEVER || !ft_job_has_leaves(job)) {
            continue;
        }
        if (now < job->deadline) {
            pool->state.alarm = Py_MIN(pool->state.alarm, job->deadline);
        } else {
            ft_job_stop(job, FT_TIMED_OUT);
            job->next_expired = expired;
            expired = (ft_job *)Py_NewRef(job);
        }
    }
    return expired;
}

static void end_all(ft_job *expired)
{
    while (expired && !ft_job_inherited(expired)) { /* a callback may fork */
        ft_job *job = expired;
        expired = job->next_expired;
        ft_lock();
        if (ft_job_changed(job) < 0) {
            PyErr_WriteUnraisable((PyObject *)job);
        }
        Py_DECREF(job);
    }
}

void ft_pool_watch(ft_pool *pool, ft_seat *seat)
{
    ft_lock_pool(pool);
    ft_seat_take(seat, pool, NULL);
    unsigned generation = ft_generation;
    double last_needed = ft_now();
    for (; generation == ft_generation; ft_lock()) {
        double now = ft_now();
        ft_job *expired = stop_expired(pool, now);
        double nap = pool->closed || pool->dismissed ? FT_TICK : LONGEST_NAP;
        if (expired || pool->state.alarm != FT_NEVER) {
            last_needed = now;
        } else if (pool->closed || now - last_needed >= nap) { /* it stays a while for a run of short jobs */
            pool->state.watched = false;
            break;
        }
        if (expired) {
            ft_unlock();
            end_all(expired);
        } else {
            double rest = REST * (ft_now() - now), until_alarm = pool->state.alarm - now;
            ft_sleep(&pool->state.watcher, true, Py_MAX(rest, Py_MIN(nap, until_alarm)));
        }
        if (ft_check_signals() < 0) {
            PyErr_WriteUnraisable((PyObject *)pool);
        }
    }
    ft_seat_leave(seat, generation);
    ft_unlock();
}
