/* A job's life. */
#ifndef FT_SCHEDULER_H
#define FT_SCHEDULER_H

#include "executor/types.h"

/* Locked. Why the pool takes no new work from this thread, or NULL. */
const char *ft_pool_refusal(ft_pool *pool);

/* Unlocks, raises RuntimeError and returns -1. */
int ft_refuse(const char *reason);

/* Marks a job as started, and returns with the lock held, for the caller to join it. Or else returns -1 with an
 * exception, if it was refused. */
int ft_job_open(ft_job *job, bool background, PyObject *on_end);

/* Opens a job and leaves it to the pool. */
int ft_job_start(ft_job *job, PyObject *on_end);

/* Unlocks. Does whatever the job's state now calls for: ends it, calls a worker to it, wakes its waiters. Returns -1
 * with an exception if `on_end` raised. */
int ft_job_changed(ft_job *job);

/* Starts the worker that ft_pool_summon asked for. */
void ft_pool_hire(ft_pool *pool);

/* Locked. */
ft_seat *ft_job_sit(ft_job *job);

/* Returns as ft_job_changed does. */
int ft_job_stand_up(ft_job *job, ft_seat *seat);

/* Stops the job with the raised exception, and clears that. */
void ft_job_fail(ft_job *job);

int ft_job_cancel(ft_job *job);

#endif
