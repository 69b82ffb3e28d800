/* Where each thread is, and so who waits for whom. */
#ifndef FT_SEATS_H
#define FT_SEATS_H

#include "executor/types.h"

/* Locked. */
void ft_seat_take(ft_seat *seat, ft_pool *pool, ft_job *job);
void ft_seat_leave(ft_seat *seat, unsigned generation);

/* Locked. Notes what this thread is about to sleep for. NULL for both takes the note back. Returns false if the
 * thread has no seat, and so cannot be waited for. */
bool ft_note_wait(ft_pool *pool, ft_job *job);

/* Whether this thread has a seat in the job, or in the pool or any of its jobs. */
bool ft_is_inside(const void *pool_or_job);

/* Whether other threads may be waiting for this one. */
bool ft_is_needed(void);

/* Locked. Whether the job, or if that is NULL the pool, cannot finish until this thread has gone on. */
bool ft_waits_for_us(ft_pool *pool, ft_job *job);

/* The job whose leaf is calling (borrowed), or NULL. */
ft_job *ft_current_job(void);

#endif
