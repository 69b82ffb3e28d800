/* Waiting for jobs and pools. */
#ifndef FT_WAITING_H
#define FT_WAITING_H

#include "executor/types.h"

/* Locked. Why waiting for the job would be in vain, or NULL. */
const char *ft_job_hopeless(ft_job *job);

/* Waits until the job has ended or, with `for_result`, has a result to take, and runs its leaves meanwhile
 * if this thread should. Returns 1, or 0 at the time `until`, or -1 with an exception. */
int ft_job_wait(ft_job *job, bool for_result, double until);

/* Waits on behalf of the job's owner. The first interruption stops the job and becomes its error, and the
 * second is raised at once. */
int ft_job_see_through(ft_job *job, bool for_result);

/* Returns 1 if it waited for the pool's jobs and threads to end, 0 if it could not, or -1 with an exception. */
int ft_pool_close(ft_pool *pool, bool cancel);

#endif
