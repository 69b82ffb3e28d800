/* Counting, calling and starting a pool's threads. A new one enters at workers.c or deadlines.c, on its own stack. */
#ifndef FT_HIRING_H
#define FT_HIRING_H

#include "executor/types.h"

void ft_pool_share(ft_pool *pool);
void ft_pool_dismiss(ft_pool *pool);

/* Locked. Makes one more thread search, if possible. Returns whether the caller must hire it. */
bool ft_pool_summon(ft_pool *pool);

/* Starts that thread. If the system refuses, stops counting on it and returns -1 with an exception. */
int ft_pool_start_worker(ft_pool *pool);

/* Locked. Stops counting on a worker. */
void ft_pool_retire(ft_pool *pool);

/* Locked. Stops counting on new threads that are overdue, and says whether there were any. */
bool ft_pool_forget_overdue(ft_pool *pool);

/* Locked. Makes the idle threads and the watcher look at the pool again. */
void ft_pool_rouse(ft_pool *pool);

/* Locked. Makes the watcher look at the jobs by this time. Returns whether the caller must hire one. */
bool ft_pool_set_alarm(ft_pool *pool, double deadline);
void ft_pool_hire_watcher(ft_pool *pool);

#endif
