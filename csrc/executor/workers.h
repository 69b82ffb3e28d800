/* The life of a worker thread. */
#ifndef FT_WORKERS_H
#define FT_WORKERS_H

#include "executor/types.h"

void ft_pool_serve(ft_pool *pool, ft_seat *seat);

#endif
