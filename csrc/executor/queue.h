/* What work there is: in a job, and in a pool's list of jobs. */
#ifndef FT_QUEUE_H
#define FT_QUEUE_H

#include "executor/types.h"

/* Locked. Whether a leaf is there to start; whether one can start now, in a vacant seat; whether a worker may take that
 * seat; whether the job can end. */
bool ft_job_has_leaves(ft_job *job);
bool ft_job_has_room(ft_job *job);
bool ft_job_wants_help(ft_job *job);
bool ft_job_is_over(ft_job *job);

/* Locked. Whether a leaf that waited for others can start now, and which. */
bool ft_job_has_released(ft_job *job, uint32_t *index);

/* Whether the allowance lets another item start. Threads that ask together may each start one too many. */
bool ft_job_within_allowance(ft_job *job);

/* Locked. Whether the budget lets another item start. */
bool ft_feed_within_budget(ft_feed *feed);

/* Locked. The first job from this one on, in its pool's list, that wants help. Accepts NULL. */
ft_job *ft_first_to_want_help(ft_job *job);

/* Locked. The caller's reference passes to the pool, and back. */
void ft_job_link(ft_job *job);
void ft_job_unlink(ft_job *job);

/* For a worker in one of the job's seats. If another job has no thread, moves this one behind it and says so. */
bool ft_job_gives_way(ft_job *job);

#endif
