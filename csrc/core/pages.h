/* Large pieces of memory, straight from the system, which are kept for a while after use.
 *
 * The system clears each fresh page before its first use, and that can cost more than the work that fills it. A loop
 * that frees one round's results before it makes the next can have the same pages again. Thread-safe. */
#ifndef FT_CORE_PAGES_H
#define FT_CORE_PAGES_H

#include "core/threads.h"

#include <stdint.h>

/* Each piece is a mapping, of which Linux allows a process 65,530 by default. */
enum { FT_MOST_PIECES = 8192 };

typedef struct {
    char *start;
    size_t size;
    double since;
} ft_spare;

typedef struct {
    double patience;
    bool strict;          /* the system counts every address. Unlike a process's limits, that is as good as fixed */
    atomic_size_t pieces; /* in use or spare */
    ft_mutex lock;        /* guards the rest; nothing waits under it */
    bool swept;           /* a thread will see to the spares */
    size_t count;
    ft_spare spares[FT_MOST_PIECES]; /* the oldest first */
} ft_pages;

/* `pages` is zeroed, and lives as long as the process. A piece is kept for `patience` seconds. */
bool ft_pages_init(ft_pages *pages, double patience);

/* Returns memory with any contents, all of which is to be written. NULL means that it must come from elsewhere, as it
 * always must except on Linux. Pieces in use and spares together never exceed the most that was in use at one time. */
void *ft_pages_take(ft_pages *pages, size_t size);

/* `size` is as it was taken. Until the piece is taken again, the system may reclaim it if memory is short. */
void ft_pages_give(ft_pages *pages, void *start, size_t size);

/* Returns the spares to the system now, and says how many bytes they had. */
size_t ft_pages_drop_spares(ft_pages *pages);

/* Asks for huge pages within somebody else's memory. It changes no contents, and may do nothing. */
void ft_pages_advise_huge(uintptr_t start, size_t size);

/* For the child of a fork that was made under the lock. Unlocks. */
void ft_pages_after_fork(ft_pages *pages);

#endif
