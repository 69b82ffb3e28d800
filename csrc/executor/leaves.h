/* Running a job's leaves on this thread. */
#ifndef FT_LEAVES_H
#define FT_LEAVES_H

#include "executor/types.h"

/* Runs leaves from `seat` until none can start, or until the time `until` has come and one has been run, and then gives
 * the seat up. Failures are recorded in the job. Returns as ft_job_changed does. */
int ft_job_take_part(ft_job *job, ft_seat *seat, double until);

/* Unlocks. Sits down and takes part, for a thread that waits for the job. */
int ft_job_join(ft_job *job, double until);

/* Calls a feed's `weigh`. Returns -1 with an exception. */
double ft_feed_weigh(ft_feed *feed, PyObject *const *trees, size_t count);

#endif
