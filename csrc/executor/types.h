/* What the executor's files share: pools, jobs, and the rules by which threads meet jobs.
 *
 * One lock guards the scheduling state of every pool and job. Only plain C runs under it: no Python code,
 * no decref, no attaching or detaching. So a signal handler, a finalizer or the collector never finds it
 * held by its own thread, and no thread is paused or ended while it holds it.
 *
 * A thread runs a job's leaves from one of the job's seats, and gives the seat up as soon as it has no leaf
 * to start. A job ends when its seats are empty and it has been stopped or has no leaf left or to come.
 *
 * In this folder, "locked" means that a function's caller holds the lock, and "unlocks" that the function also releases
 * it. Otherwise the caller does not hold it. Callers own a reference to the job or pool.
 */
#ifndef FT_EXECUTOR_TYPES_H
#define FT_EXECUTOR_TYPES_H

#include "runtime/state.h"

#include "core/budget.h"
#include "core/ranges.h"
#include "core/stages.h"
#include "core/window.h"

#include <math.h>

#define FT_NEVER ((double)INFINITY)

/* An object's last release can be queued to the thread that made it, so waiting threads wake this often. */
#define FT_TICK 0.04

typedef struct ft_job ft_job;
typedef struct ft_pool ft_pool;
typedef struct ft_seat ft_seat;
typedef struct ft_sleeper ft_sleeper;

/* A thread's place in a job or a pool, which cannot finish until the thread has left it. It is never on the stack,
 * which a greenlet takes away when it switches. Guarded by the lock, but a thread may read its own. */
struct ft_seat {
    ft_pool *pool;
    ft_job *job;              /* or NULL */
    PyObject *variables;      /* the Context in which its leaves run, for comparing only */
    ft_seat *outer, *inner;   /* the same thread's, in the order of sitting down */
    ft_seat *previous, *next; /* the same pool's; `next` also links a job's vacant seats */
    ft_pool *awaited_pool;    /* while the thread sleeps, on its innermost seat: whose closing, or */
    ft_job *awaited_job;      /* if this is given, which of that pool's jobs, it waits for */
    uint64_t searched;
    ft_seat *next_to_search;
};

struct ft_pool {
    PyObject_HEAD
    PyObject *launch; /* launch((function,)) starts a thread that calls it; it runs no bytecode */
    PyObject *owner;  /* a weak reference whose callback dismisses the pool, or NULL */
    uint32_t workers;
    bool shared; /* it lives for ever, and trades idle threads with the others that do */

    /* Written under the lock. A stream peeks at `closed` without it, and then looks again with it. */
    atomic_bool closed;
    bool cancelled;
    bool dismissed; /* its owner has gone, so no new job is likely */
    ft_pool *next_shared;

    /* Guarded by the lock, and forgotten in the child of a fork. */
    struct ft_pool_state {
        unsigned generation;
        bool background;    /* it has had a job with no caller, and so may have one more thread */
        uint32_t threads;   /* workers that are alive or being started */
        uint32_t searching; /* of those, how many will look at the jobs before doing anything else */
        uint32_t starting;  /* of those, how many have not begun to serve */
        double last_hired;
        bool watched; /* a thread minds the jobs' deadlines, and will next look at the time `alarm` */
        double alarm;
        ft_seat *seats;       /* the occupied ones, callers' included */
        ft_job *first, *last; /* the jobs that have or want a thread; owned, and hidden from the collector */
        ft_sleeper *idle;     /* the most recently busy comes first */
        ft_sleeper *closers, *watcher;
    } state;
};

typedef enum { FT_GOING, FT_FAILED, FT_TIMED_OUT, FT_CANCELLED } ft_stop;

typedef enum { FT_NEW, FT_STARTED, FT_ENDED } ft_phase;

/* What a job has whose rows arrive one by one, for `imap`. Its rows and results are the window's slots.
 * The atomics are sequentially consistent, as the window's steps are: each side writes, and then reads the other's. */
typedef struct {
    ft_window *window;
    atomic_bool sealed; /* no more items will be fed */
    atomic_bool shut;   /* an item has failed, so no more start; those that are running still count */

    /* Unless 0, the consumer sleeps, and wants a result once fewer items than this are left to start. */
    atomic_uint wake_below;

    /* See pacing.c. */
    uint32_t least;        /* so many items may always be in flight */
    atomic_uint allowance; /* so many may have started and not been taken */
    PyObject *estimate;    /* gives the bytes of its arguments together, or is NULL */

    /* With a budget. */
    PyObject *weigh; /* gives the weight of its arguments together */
    double limit;
    double *charges;     /* by slot; negative once its item has been taken */
    double load;         /* guarded by the lock: the sum of the charges */
    double usual_result; /* guarded by the lock: negative until a result has been weighed */
    uint32_t early;      /* guarded by the lock: how many slots were used until then */
} ft_feed;

struct ft_job {
    PyObject_HEAD

    /* Fixed from the start until the job has ended. */
    ft_pool *pool;
    PyObject *function;
    PyObject *variables; /* the caller's contextvars.Context */
    PyObject *hook;      /* returns a context manager, or NULL */
    PyObject *progress;  /* or NULL */
    PyObject **rows;     /* `count` rows of `width` arguments */
    PyObject **results;  /* each written once, by the thread that ran the leaf; see ft_failure */
    size_t width;
    uint32_t count, seats;
    double deadline;
    uint64_t float_mode; /* the caller's */
    bool collect;        /* an Exception from a leaf does not stop the job */
    bool confined;       /* only a thread that waits for the job may run it */
    bool background;     /* a thread that waits for the job runs it only if it must */
    bool attended;       /* one call starts it and waits for it, and nobody else can */
    unsigned generation;
    ft_seat *seat;
    ft_ranges *ranges; /* the leaves not yet started, unless they are in `budget`, held in `stages` or come by `feed` */
    const uint32_t *unheld; /* with `stages`, the leaf that each index of the ranges stands for; otherwise NULL */
    ft_feed *feed;

    /* An ft_stop. Relaxed: it publishes no data, and the lock orders it before the job's end. */
    atomic_int stop;

    /* Written under the lock. Sequentially consistent, so that a thread that leaves for want of an item, and a
     * consumer that feeds one, cannot both miss the other. */
    atomic_uint seated;

    /* Guarded by the lock. */
    ft_phase phase;
    ft_budget *budget;
    ft_stages *stages; /* or NULL, if no leaf waits for another */
    ft_seat *vacant;
    uint32_t *finished;        /* for `as_completed`, the successes in order of arrival; otherwise NULL */
    uint32_t taken, delivered; /* finished[taken..delivered) have not been taken */
    uint32_t done, reported;
    bool reporting;   /* some thread is calling `progress` */
    bool interrupted; /* the next interruption abandons the running leaves */
    bool abandoned;   /* that has happened */
    PyObject *error;  /* a failure that belongs to no leaf */
    PyObject *on_end; /* called with no arguments, and once more if it raises; or NULL */
    bool linked;      /* in its pool's list */
    ft_job *previous, *next, *next_expired;
    ft_sleeper *waiters;
};

/* A leaf's exception takes its result's place, marked by the lowest bit, so failing allocates nothing. */
FT_INLINE PyObject *ft_failure(PyObject *error)
{
    return (PyObject *)((uintptr_t)error | 1);
}

FT_INLINE bool ft_is_failure(PyObject *entry)
{
    return (uintptr_t)entry & 1;
}

FT_INLINE PyObject *ft_entry_object(PyObject *entry)
{
    return (PyObject *)((uintptr_t)entry & ~(uintptr_t)1);
}

/* How many forks lie behind this process. It changes only while the process has one thread. */
extern unsigned ft_generation;

/* Whether a job that has been started belongs to a parent process. */
FT_INLINE bool ft_job_inherited(const ft_job *job)
{
    return job->generation != ft_generation;
}

FT_INLINE ft_stop ft_job_why_stopped(ft_job *job)
{
    return (ft_stop)atomic_load_explicit(&job->stop, memory_order_relaxed);
}

FT_INLINE bool ft_job_stopped(ft_job *job)
{
    return ft_job_why_stopped(job) != FT_GOING;
}

/* The first reason stands. */
FT_INLINE void ft_job_stop(ft_job *job, ft_stop reason)
{
    int going = FT_GOING;
    atomic_compare_exchange_strong_explicit(&job->stop, &going, (int)reason, memory_order_relaxed,
                                            memory_order_relaxed);
}

/* Stops the job if its time is up. For a thread in one of its seats. */
FT_INLINE bool ft_job_expired(ft_job *job)
{
    if (FT_LIKELY(job->deadline == FT_NEVER) || ft_now() < job->deadline) {
        return false;
    }
    ft_job_stop(job, FT_TIMED_OUT);
    return true;
}

FT_INLINE void ft_job_clear_row(ft_job *job, uint32_t row)
{
    for (size_t j = 0; j < job->width; j++) {
        Py_CLEAR(job->rows[row * job->width + j]);
    }
}

/* setup.c makes these. The last stands in an outcome for the result of a row that did not finish. */
extern PyTypeObject *ft_pool_type, *ft_job_type;
extern PyObject *ft_unfinished;

#endif
