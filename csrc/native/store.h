/* A registry's store: what it remembers about classes, dict keys and whole structures.
 *
 * The memory is split into lanes. A call claims a lane with one atomic exchange and has it to itself, so
 * nothing in a lane is locked or written by two threads. Nobody waits for a lane either: a call that finds
 * one busy (another thread, a flatten function calling back in, a thread lost to a fork) takes the next. */
#ifndef FT_STORE_H
#define FT_STORE_H

#include "native/lane.h"

enum { FT_LANES = 64 };

typedef struct ft_store {
    PyObject_HEAD
    _Atomic(ft_lane *) lanes[FT_LANES];
} ft_store;

ft_store *ft_store_new(void);

ft_lane *ft_lane_claim(ft_registry *registry);
void ft_lane_release(ft_lane *lane);

int ft_store_setup(PyObject *module);

#endif
