/* A registry's store: what it remembers about classes, dict keys and whole structures.
 *
 * The memory is split into caches. A call claims a cache with one atomic exchange and has it to itself, so
 * nothing in a cache is locked or written by two threads. Nobody waits for a cache either: a call that finds
 * one busy (another thread, a flatten function calling back in, a thread lost to a fork) takes the next. */
#ifndef FT_STORE_H
#define FT_STORE_H

#include "cache/cache.h"

enum { FT_CACHES = 64 };

typedef struct ft_store {
    PyObject_HEAD
    _Atomic(ft_cache *) caches[FT_CACHES];
} ft_store;

ft_cache *ft_cache_claim(ft_registry *registry);
void ft_cache_release(ft_cache *cache);

int ft_store_setup(PyObject *module);

#endif
