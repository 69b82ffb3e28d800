/* Waiting for a job to end and for a pool to close, and refusing the waits that could never end. */
#include "executor/waiting.h"

#include "executor/hiring.h"
#include "executor/leaves.h"
#include "executor/parking.h"
#include "executor/queue.h"
#include "executor/scheduler.h"
#include "executor/seats.h"

/* Unlocks. One step of a wait for a job or, if that is NULL, for the pool. */
static int doze(ft_pool *pool, ft_job *job, double seconds)
{
    struct ft_pool_state *state = &pool->state;
    if (ft_pool_forget_overdue(pool)) {
        bool hires = !state->searching && ft_first_to_want_help(state->first) && ft_pool_summon(pool);
        ft_unlock();
        if (hires) {
            ft_pool_hire(pool);
        }
        return 0;
    }
    bool noted = seconds == FT_NEVER && ft_note_wait(pool, job);
    ft_sleep(job ? &job->waiters : &state->closers, true, Py_MIN(seconds, FT_TICK));
    if (noted) {
        ft_lock();
        ft_note_wait(NULL, NULL);
        ft_unlock();
    }
    return ft_check_signals();
}

const char *ft_job_hopeless(ft_job *job)
{
    if (job->phase == FT_NEW) {
        return "the job has not been started";
    }
    if (ft_job_inherited(job)) {
        return "this job was started before a fork and belongs to the parent process; start it again here";
    }
    return ft_is_inside(job) ? "a job cannot be waited for from one of its own leaves; cancel it instead" : NULL;
}

/* Locked. A consumer that will soon look again by itself is woken only when the workers run short of items. It then
 * takes many results for one wake-up. */
static bool has_result(ft_job *job, bool looks_again)
{
    if (!job->feed) {
        return job->taken < job->delivered;
    }
    job->feed->wake_below = looks_again ? 1 + ft_window_in_flight(job->feed->window) / 3 : UINT_MAX;
    return ft_window_ready(job->feed->window, 1);
}

int ft_job_wait(ft_job *job, bool for_result, double until)
{
    /* A thread that others may be waiting for must not wait for leaves that nobody has started. */
    bool finalizing = Py_IsFinalizing();
    bool helps = !job->background || ft_is_needed() || finalizing;
    for (;;) {
        ft_lock();
        const char *refusal = ft_job_hopeless(job);
        if (!refusal && (job->phase == FT_ENDED || (for_result && has_result(job, until != FT_NEVER)))) {
            ft_unlock();
            return 1;
        }
        if (!refusal && finalizing && job->seated) {
            refusal = "the interpreter is shutting down, so this job's threads will not finish";
        }
        if (refusal) {
            return ft_refuse(refusal);
        }
        double now = ft_now();
        if (now >= job->deadline && ft_job_has_leaves(job)) {
            ft_job_stop(job, FT_TIMED_OUT);
        }
        int status;
        if (ft_job_is_over(job)) {
            status = ft_job_changed(job);
        } else if (!(now < until)) { /* NaN too, as in any future */
            ft_unlock();
            return 0;
        } else if (helps && ft_job_has_room(job)) {
            status = ft_job_join(job, for_result ? now : until);
        } else if (until == FT_NEVER && !job->attended && ft_waits_for_us(job->pool, job)) {
            /* Every circle has a wait of this kind or a close, so a map's caller can leave it to them. */
            status = ft_refuse("a job cannot be waited for from work that its own leaves wait for; cancel it instead");
        } else {
            status = doze(job->pool, job, until - now);
        }
        if (status < 0) {
            return -1;
        }
    }
}

int ft_job_see_through(ft_job *job, bool for_result)
{
    while (ft_job_wait(job, for_result, FT_NEVER) < 0) {
        bool by_force = !PyErr_ExceptionMatches(PyExc_Exception);
        ft_lock();
        bool gives_up = job->interrupted || job->phase != FT_STARTED || ft_job_inherited(job);
        job->abandoned |= job->interrupted && by_force;
        job->interrupted = true;
        ft_unlock();
        if (gives_up) {
            return -1;
        }
        ft_job_fail(job);
    }
    return 0;
}

/* Goes on after an `on_end` that raises, as under Ctrl-C, and raises the first such exception at the end. */
static int cancel_all(ft_pool *pool)
{
    PyObject *error = NULL;
    for (;;) {
        ft_lock_pool(pool);
        ft_job *job = pool->state.first;
        while (job && ft_job_stopped(job)) {
            job = job->next;
        }
        Py_XINCREF(job);
        ft_unlock();
        if (!job) {
            break;
        }
        if (ft_job_cancel(job) < 0 && !error) {
            error = PyErr_GetRaisedException();
        }
        PyErr_Clear();
        Py_DECREF(job);
    }
    if (error) {
        PyErr_SetRaisedException(error);
    }
    return error ? -1 : 0;
}

/* Locked. Whether there are jobs, and Ctrl-C has abandoned them all. */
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
    ft_lock_pool(pool);
    for (ft_job *job = pool->state.first; job; job = job->next) {
        job->abandoned = true;
    }
    ft_unlock();
}

/* A closed pool's threads leave when no job wants help. So once it has no thread and no caller in a seat,
 * each job has ended or is a stream that waits for its consumer. */
int ft_pool_close(ft_pool *pool, bool cancel)
{
    struct ft_pool_state *state = &pool->state;
    ft_lock_pool(pool);
    pool->closed = true;
    pool->cancelled |= cancel;
    ft_pool_rouse(pool);
    ft_unlock();
    if (cancel && cancel_all(pool) < 0) {
        return -1;
    }
    if (ft_is_inside(pool) || Py_IsFinalizing()) {
        return 0;
    }
    for (ft_lock_pool(pool); state->threads || state->seats; ft_lock_pool(pool)) {
        if ((cancel && only_abandoned(state->first)) || ft_waits_for_us(pool, NULL)) {
            ft_unlock();
            return 0;
        }
        if (doze(pool, NULL, FT_NEVER) < 0) {
            if (cancel) {
                abandon_all(pool);
            }
            return -1;
        }
    }
    ft_unlock();
    return 1;
}
