/* The leaf loops. Without weights, progress or `as_completed`, a leaf that shares no memory takes no lock, and writes
 * only to its seat's range and to its own place among the results. */
#include "executor/leaves.h"

#include "executor/pacing.h"
#include "executor/parking.h"
#include "executor/queue.h"
#include "executor/scheduler.h"

/* An endless stream would keep its workers for ever, so they look this often for a job that has none. */
static const double TURN = 0.02;

/* How long a worker that has run out of items looks for the next. That is about what a sleep and a wake-up cost. */
static const double LINGER = 30e-6;

static bool claim_from_ranges(ft_job *job, uint32_t seat, uint32_t *index)
{
    bool taken = job->ranges && ft_ranges_take(job->ranges, seat, index);
    if (FT_UNLIKELY(job->unheld) && taken) {
        *index = job->unheld[*index];
    }
    return taken;
}

/* A leaf that has waited for others goes first, since more may be waiting for it. */
static bool claim_under_lock(ft_job *job, uint32_t *index)
{
    ft_lock();
    bool taken = ft_job_has_released(job, index);
    if (taken) {
        ft_stages_pop(job->stages);
        if (job->budget) {
            ft_budget_admit(job->budget, *index);
        }
    }
    taken = taken || (job->budget && ft_budget_take(job->budget, index));
    ft_job_changed(job); /* there may be room for another thread; with a seat taken, this cannot fail */
    return taken;
}

/* `chained` says that this thread's last leaf may have let others go. */
static bool claim(ft_job *job, uint32_t seat, bool chained, uint32_t *index)
{
    if (FT_UNLIKELY(chained)) {
        return claim_under_lock(job, index) || claim_from_ranges(job, seat, index);
    }
    return claim_from_ranges(job, seat, index) || ((job->budget || job->stages) && claim_under_lock(job, index));
}

/* Turns the raised exception into a leaf's result. */
static FT_COLD PyObject *fail(ft_job *job)
{
    if (!job->collect || !PyErr_ExceptionMatches(PyExc_Exception)) {
        if (job->feed) {
            job->feed->shut = true;
        } else {
            ft_job_stop(job, FT_FAILED);
        }
    }
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        ft_lock();
        job->interrupted = true;
        ft_unlock();
    }
    return ft_failure(PyErr_GetRaisedException());
}

/* Counts a leaf as done. One thread at a time reports, for itself and for those that finish meanwhile, so
 * `progress` sees each count once and in order, and no thread waits for it. */
static int report(ft_job *job)
{
    int status = 0;
    ft_lock();
    job->done++;
    if (!job->reporting) {
        job->reporting = true;
        while (status == 0 && job->reported < job->done && !ft_job_stopped(job)) {
            unsigned done = ++job->reported;
            ft_unlock();
            PyObject *answer = PyObject_CallFunction(job->progress, "II", done, (unsigned)job->count);
            Py_XDECREF(answer);
            status = answer ? 0 : -1;
            ft_lock();
        }
        job->reporting = status < 0;
    }
    ft_unlock();
    return status;
}

/* A stream's result stays in flight until it is taken. */
static void deliver(ft_job *job, uint32_t index, bool failed)
{
    ft_lock();
    if (job->stages) {
        ft_stages_finish(job->stages, index);
    }
    if (job->finished && !failed) {
        job->finished[job->delivered++] = index;
    } else if (job->budget) {
        ft_budget_release(job->budget, index);
    }
    if (job->finished || job->progress) {
        ft_job_changed(job);
    } else {
        ft_unlock(); /* this thread's next claim follows at once */
    }
}

static int loop_over_rows(ft_job *job, uint32_t seat, double until)
{
    /* A Python function passes through the eval loop by itself. */
    bool needs_check = !PyFunction_Check(job->function);
    bool chained = false;
    uint32_t index;
    while (!ft_job_inherited(job) && claim(job, seat, chained, &index) && !ft_job_expired(job) &&
           !ft_job_stopped(job)) {
        PyObject *result = PyObject_Vectorcall(job->function, job->rows + index * job->width, job->width, NULL);
        job->results[index] = FT_LIKELY(result) ? result : fail(job);
        if (FT_UNLIKELY(ft_job_inherited(job))) {
            break;
        }
        chained = job->stages && ft_stages_chained(job->stages, index);
        if (chained || job->budget || job->finished) {
            deliver(job, index, !result);
        }
        if ((job->progress && report(job) < 0) || (needs_check && ft_check_signals() < 0)) {
            return -1;
        }
        if (ft_job_expired(job) || (until != FT_NEVER && ft_now() >= until)) {
            break;
        }
    }
    return 0;
}

double ft_feed_weigh(ft_feed *feed, PyObject *const *trees, size_t count)
{
    PyObject *answer = PyObject_Vectorcall(feed->weigh, trees, count, NULL);
    double weight = answer ? PyFloat_AsDouble(answer) : -1;
    Py_XDECREF(answer);
    return weight;
}

static bool claim_item(ft_job *job, ft_item *item)
{
    ft_feed *feed = job->feed;
    if (!ft_job_within_allowance(job)) {
        return false;
    }
    if (FT_LIKELY(!feed->weigh)) {
        return ft_window_claim(feed->window, item);
    }
    ft_lock();
    bool claimed = ft_feed_within_budget(feed) && ft_window_claim(feed->window, item);
    ft_unlock();
    return claimed;
}

/* Otherwise a consumer that is only just behind would have to wake a worker for each item, and often lose its core
 * to it. With the GIL, the consumer could not feed one meanwhile. */
static bool await_item(ft_job *job, ft_item *item)
{
    ft_feed *feed = job->feed;
    double until = ft_now() + LINGER;
    while (FT_FREE_THREADED && !feed->weigh && !feed->sealed && ft_now() < until) {
        ft_yield();
        if (ft_job_stopped(job) || feed->shut) {
            break;
        }
        if (claim_item(job, item)) {
            return true;
        }
    }
    return false;
}

/* Locked. */
static void recharge(ft_feed *feed, uint32_t slot, double weight)
{
    feed->load += weight - feed->charges[slot];
    feed->charges[slot] = weight;
}

/* From here on the result counts against the budget, in place of its item. Steals and returns it, or NULL. */
static PyObject *charge_for_result(ft_job *job, uint32_t slot, PyObject *result)
{
    ft_feed *feed = job->feed;
    double weight = ft_feed_weigh(feed, &result, 1);
    if (weight < 0) {
        Py_DECREF(result);
        return NULL;
    }
    ft_job_clear_row(job, slot);
    ft_lock();
    recharge(feed, slot, weight);
    /* Items that were let in before any result was known are now charged for theirs too. */
    for (uint32_t other = 0; feed->usual_result < 0 && other < feed->early; other++) {
        if (feed->charges[other] >= 0 && feed->charges[other] < weight) {
            recharge(feed, other, weight);
        }
    }
    feed->usual_result = Py_MAX(weight, 0.9 * feed->usual_result); /* a heavy one is forgotten slowly */
    ft_unlock();
    return result;
}

static void wake_consumer(ft_job *job)
{
    ft_feed *feed = job->feed;
    unsigned below = feed->wake_below;
    if (below && ft_window_unclaimed(feed->window) < below && ft_window_ready(feed->window, 1)) {
        ft_lock();
        feed->wake_below = 0; /* the consumer sets it again, under the lock, before each sleep */
        ft_wake_all(&job->waiters);
        ft_unlock();
    }
}

/* An item that has been claimed always runs, so none is missing before a failure. */
static int loop_over_items(ft_job *job, double until)
{
    bool needs_check = !PyFunction_Check(job->function);
    ft_feed *feed = job->feed;
    ft_stint stint = {.since = ft_now()};
    double end_of_turn = until == FT_NEVER ? stint.since + TURN : until;
    ft_item item;
    while (!ft_job_inherited(job) && !ft_job_stopped(job) && !feed->shut &&
           (claim_item(job, &item) || (until == FT_NEVER && await_item(job, &item)))) {
        PyObject *result = PyObject_Vectorcall(job->function, job->rows + item.slot * job->width, job->width, NULL);
        double now = ft_now();
        if (result && ft_pace_worker(job, &stint, result, now) < 0) {
            Py_CLEAR(result);
        }
        if (result && feed->weigh) {
            result = charge_for_result(job, item.slot, result);
        }
        /* On a consumer that helps its workers, Ctrl-C must not queue behind the results and failures of theirs. */
        if (!result && until != FT_NEVER && !job->confined && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
            return -1;
        }
        job->results[item.slot] = FT_LIKELY(result) ? result : fail(job);
        if (FT_UNLIKELY(ft_job_inherited(job))) {
            break;
        }
        ft_window_finish(feed->window, item);
        wake_consumer(job);
        if (needs_check && ft_check_signals() < 0) {
            return -1;
        }
        if (now >= end_of_turn) {
            if (until != FT_NEVER || ft_job_inherited(job) || ft_job_gives_way(job)) {
                break;
            }
            end_of_turn = now + TURN;
        }
    }
    return 0;
}

static int loop(ft_job *job, ft_seat *seat, double until)
{
    return job->feed ? loop_over_items(job, until) : loop_over_rows(job, (uint32_t)(seat - job->seat), until);
}

/* The manager surrounds many leaves, so it is not shown their exceptions and cannot swallow them. */
static int loop_in_hook(ft_job *job, ft_seat *seat, double until)
{
    PyObject *entered = NULL, *exited = NULL, *manager = PyObject_CallNoArgs(job->hook);
    if (!manager) {
        return -1;
    }
    if (!PyObject_HasAttrString(manager, "__enter__") || !PyObject_HasAttrString(manager, "__exit__")) {
        PyErr_Format(PyExc_TypeError, "context must return a context manager, but it returned a %.100s",
                     Py_TYPE(manager)->tp_name);
    } else if ((entered = PyObject_CallMethod(manager, "__enter__", NULL))) {
        if (loop(job, seat, until) < 0) {
            ft_job_fail(job);
        }
        exited = PyObject_CallMethod(manager, "__exit__", "OOO", Py_None, Py_None, Py_None);
    }
    Py_XDECREF(entered);
    Py_XDECREF(exited);
    Py_DECREF(manager);
    return exited ? 0 : -1;
}

static void run_leaves(ft_job *job, ft_seat *seat, double until)
{
    if (job->count == 0) {
        return;
    }
    PyObject *variables = seat->variables = PyContext_Copy(job->variables);
    if (!variables || PyContext_Enter(variables) < 0) {
        ft_job_fail(job);
    } else {
        if ((job->hook ? loop_in_hook(job, seat, until) : loop(job, seat, until)) < 0) {
            ft_job_fail(job);
        }
        if (PyContext_Exit(variables) < 0) {
            ft_job_fail(job);
        }
    }
    seat->variables = NULL;
    Py_XDECREF(variables);
}

int ft_job_take_part(ft_job *job, ft_seat *seat, double until)
{
    uint64_t own_mode = ft_float_mode();
    if (FT_UNLIKELY(own_mode != job->float_mode)) {
        ft_set_float_mode(job->float_mode);
    }
    run_leaves(job, seat, until);
    if (FT_UNLIKELY(own_mode != job->float_mode)) {
        ft_set_float_mode(own_mode);
    }
    return ft_job_stand_up(job, seat);
}

int ft_job_join(ft_job *job, double until)
{
    ft_seat *seat = ft_job_sit(job);
    ft_job_changed(job); /* cannot end the job, so cannot fail */
    return ft_job_take_part(job, seat, until);
}
