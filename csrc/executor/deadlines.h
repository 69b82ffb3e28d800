/* The life of the thread that times out queued jobs. */
#ifndef FT_DEADLINES_H
#define FT_DEADLINES_H

#include "executor/types.h"

void ft_pool_watch(ft_pool *pool, ft_seat *seat);

#endif
