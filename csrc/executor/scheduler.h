/* What the executor's files share: pools, jobs, and the rules by which threads meet jobs.
 *
 * One lock guards the scheduling state of every pool and job. Only plain C runs under it: no Python code,
 * no decref, no attaching or detaching. So a signal handler, a finalizer or the collector never finds it
 * held by its own thread, and no thread is paused or ended while it holds it.
 *
 * A thread runs a job's leaves from one of the job's seats, and gives the seat up as soon as it has no leaf
 * to start. A job ends when its seats are empty and it has been stopped or has no leaf left.
 */
#ifndef FT_SCHEDULER_H
#define FT_SCHEDULER_H

#include "runtime/state.h"

#include "core/budget.h"
#include "core/ranges.h"

#include <math.h>

#define FT_NEVER ((double)INFINITY)

typedef struct ft_job ft_job;
typedef struct ft_sleeper ft_sleeper;

typedef struct {
    PyObject_HEAD
    PyObject *launch; /* launch((pool,)) starts a thread that calls serve(); it runs no bytecode */
    uint32_t workers;
    bool closed, cancelled; /* guarded by the lock */

    /* Guarded by the lock, and forgotten in the child of a fork. */
    struct ft_pool_state {
        unsigned generation;
        bool background;    /* it has had a job with no caller, and so may have one more thread */
        uint32_t threads;   /* alive or being started */
        uint32_t searching; /* of those, how many will look at the jobs before doing anything else */
        uint32_t starting;  /* of those, how many have not begun to serve */
        double last_hired;
        uint32_t seated;      /* threads in this pool's jobs, callers included */
        ft_job *first, *last; /* the jobs that have or want a thread; owned, and hidden from the collector */
        ft_sleeper *idle;     /* the most recently busy comes first */
        ft_sleeper *closers;
    } state;
} ft_pool;

typedef enum { FT_GOING, FT_FAILED, FT_TIMED_OUT, FT_CANCELLED } ft_stop;

typedef enum { FT_NEW, FT_STARTED, FT_ENDED } ft_phase;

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
    bool collect;    /* an Exception from a leaf does not stop the job */
    bool confined;   /* only a thread that waits for the job may run it */
    bool background; /* a thread that waits for the job runs it only if it must */
    unsigned generation;
    ft_ranges *ranges; /* the leaves not yet started, unless they are in `budget` */

    /* An ft_stop. Relaxed: it publishes no data, and the lock orders it before the job's end. */
    atomic_int stop;

    /* Guarded by the lock. */
    ft_phase phase;
    ft_budget *budget;
    uint32_t seated;
    uint32_t *vacant;    /* the numbers of the empty seats, from index `seated` on */
    uint32_t *finished;  /* for a stream, the successes in order of arrival; otherwise NULL */
    uint32_t head, tail; /* finished[head..tail) have not been taken */
    uint32_t done, reported;
    bool reporting;   /* some thread is calling `progress` */
    bool interrupted; /* the next interruption abandons the running leaves */
    bool abandoned;   /* that has happened */
    PyObject *error;  /* a failure that belongs to no leaf */
    PyObject *on_end; /* called once with no arguments, or NULL */
    bool linked;      /* in its pool's list */
    ft_job *previous, *next;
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

FT_INLINE bool ft_job_stopped(ft_job *job)
{
    return atomic_load_explicit(&job->stop, memory_order_relaxed) != FT_GOING;
}

/* The first reason stands. */
FT_INLINE void ft_job_stop(ft_job *job, ft_stop reason)
{
    int going = FT_GOING;
    atomic_compare_exchange_strong_explicit(&job->stop, &going, (int)reason, memory_order_relaxed,
                                            memory_order_relaxed);
}

/* parking.c: the lock, the clock, and sleeping. */

int ft_parking_setup(void);
void ft_lock(void);
void ft_unlock(void);
double ft_now(void);

/* The caller holds the lock, which this releases. Sleeps in `list`, at its front or its back, until woken,
 * until a signal arrives or for at most `seconds`. Returns whether it was woken. */
bool ft_sleep(ft_sleeper **list, bool front, double seconds);

/* The caller holds the lock. Wakes the first sleeper, if there is one. */
bool ft_wake(ft_sleeper **list);

/* Stops the job if its time is up. For a thread in one of its seats. */
FT_INLINE bool ft_job_expired(ft_job *job)
{
    if (FT_LIKELY(job->deadline == FT_NEVER) || ft_now() < job->deadline) {
        return false;
    }
    ft_job_stop(job, FT_TIMED_OUT);
    return true;
}

/* scheduler.c. Callers own a reference to the job or pool, and do not hold the lock unless that is said. */

/* Publishes a job. Returns -1 with an exception if it was refused. */
int ft_job_start(ft_job *job, bool background, PyObject *on_end);

/* The caller holds the lock, which this releases. Does whatever the job's state now calls for: ends it,
 * calls a worker to it, wakes its waiters. Returns -1 with an exception if `on_end` raised. */
int ft_job_changed(ft_job *job);

/* Stops the job with the raised exception, and clears that. */
void ft_job_fail(ft_job *job);

int ft_job_cancel(ft_job *job);

/* Waits until the job has ended or, with `for_result`, has a result to take, and runs its leaves meanwhile
 * if this thread should. Returns 1, or 0 at the time `until`, or -1 with an exception. */
int ft_job_wait(ft_job *job, bool for_result, double until);

/* The innermost job in one of whose seats this thread is (borrowed), or NULL. */
ft_job *ft_current_job(void);

/* The life of a worker thread. */
void ft_pool_serve(ft_pool *pool);

int ft_pool_close(ft_pool *pool, bool cancel);

/* leaves.c */

/* Runs leaves from `seat` until none can start, or until the time `until` has come and one has been run.
 * Failures are recorded in the job. */
void ft_run_leaves(ft_job *job, uint32_t seat, double until);

/* pool.c */

extern PyType_Spec ft_pool_spec;

#endif
