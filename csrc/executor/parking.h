/* The scheduler's lock, and sleeping. */
#ifndef FT_PARKING_H
#define FT_PARKING_H

#include "executor/types.h"

int ft_parking_setup(void);
void ft_lock(void);
void ft_unlock(void);

/* Takes the lock. A pool from before a fork has lost its threads, and its jobs are left as they were. */
void ft_lock_pool(ft_pool *pool);

/* Unlocks. Sleeps in `list`, at its front or its back, until woken, until a signal arrives or for at most `seconds`.
 * Returns the waker's message, or NULL. */
void *ft_sleep(ft_sleeper **list, bool front, double seconds);

/* Locked. Wakes the first sleeper, if there is one. `message` is not NULL. */
bool ft_wake(ft_sleeper **list, void *message);
void ft_wake_all(ft_sleeper **list);

#endif
