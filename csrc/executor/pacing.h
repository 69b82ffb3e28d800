/* How far a stream runs ahead of its consumer, unless the user has said. */
#ifndef FT_PACING_H
#define FT_PACING_H

#include "executor/types.h"

/* The consumer's side: how many items may be in flight. */
typedef struct {
    uint32_t ahead, most; /* from the feed's `least` to the job's count of slots */
    uint32_t results;     /* since the time `resized` */
    double resized;
} ft_look_ahead;

/* After each result that is taken. */
void ft_pace_consumer(ft_job *job, ft_look_ahead *look);

/* Before each item is fed. Returns -1 with an exception. */
int ft_pace_source(ft_job *job, ft_look_ahead *look, ft_item item);

/* One worker's side: what it has done since it last set the feed's allowance. */
typedef struct {
    uint32_t results;
    double since;
} ft_stint;

/* Before each result is published. Returns -1 with an exception. */
int ft_pace_worker(ft_job *job, ft_stint *stint, PyObject *result, double now);

#endif
