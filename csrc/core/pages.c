#include "core/pages.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __linux__
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* The headers that wheels are built with lack these. A kernel that does too refuses them. */
#ifndef MADV_FREE
#define MADV_FREE 8
#endif
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum { HUGE_PAGE = 1 << 21 };

/* A piece starts on a huge page, so that only its tail needs small ones. One call faults all of those in. */
static char *map(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), slack = size < HUGE_PAGE ? 0 : HUGE_PAGE;
    if (size > SIZE_MAX / 2) {
        return NULL;
    }
    size += -size % page;
    char *start = mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        return NULL;
    }
    if (slack) {
        size_t before = -(uintptr_t)start % HUGE_PAGE;
        if (before) {
            munmap(start, before);
        }
        start += before;
        munmap(start + size, slack - before);
        madvise(start, size, MADV_HUGEPAGE);
    }
    madvise(start + size - size % HUGE_PAGE, size % HUGE_PAGE, MADV_POPULATE_WRITE);
    return start;
}

static void unmap(char *start, size_t size)
{
    munmap(start, size);
}

static bool is_limited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

static bool never_overcommits(void)
{
    char mode = 0;
    int file = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    bool strict = read(file, &mode, 1) == 1 && mode == '2';
    close(file);
    return strict;
}

/* Reclaiming frees no addresses, so where those are counted a spare could make another allocation fail. */
static bool make_reclaimable(char *start, size_t size)
{
    return !is_limited(RLIMIT_AS) && !is_limited(RLIMIT_DATA) && madvise(start, size, MADV_FREE) == 0;
}
#else
#define map(size) ((void)(size), (char *)NULL)
#define unmap(start, size) ((void)(start), (void)(size))
#define never_overcommits() false
#define make_reclaimable(start, size) false
#endif

bool ft_pages_init(ft_pages *pages, double patience)
{
    pages->patience = patience;
    pages->strict = never_overcommits();
    return ft_mutex_init(&pages->lock);
}

/* Locked. */
static ft_spare remove_spare(ft_pages *pages, size_t index)
{
    ft_spare spare = pages->spares[index];
    memmove(pages->spares + index, pages->spares + index + 1, (--pages->count - index) * sizeof spare);
    return spare;
}

static void drop(ft_pages *pages, char *start, size_t size)
{
    unmap(start, size);
    atomic_fetch_sub(&pages->pieces, 1);
}

/* Drops the oldest spares, of those given by the time `until`, till that makes `wanted` bytes. */
static size_t drop_oldest(ft_pages *pages, size_t wanted, double until)
{
    size_t dropped = 0;
    while (dropped < wanted) {
        ft_mutex_lock(&pages->lock);
        ft_spare spare = pages->count && pages->spares[0].since <= until ? remove_spare(pages, 0) : (ft_spare){0};
        ft_mutex_unlock(&pages->lock);
        if (!spare.start) {
            break;
        }
        drop(pages, spare.start, spare.size);
        dropped += spare.size;
    }
    return dropped;
}

size_t ft_pages_drop_spares(ft_pages *pages)
{
    return drop_oldest(pages, SIZE_MAX, ft_now());
}

/* A thread of its own, since an array may be freed long after the last worker has gone. It ends when it wakes to find
 * no spare. */
static void *sweep(void *argument)
{
    ft_pages *pages = argument;
    for (;;) {
        ft_mutex_lock(&pages->lock);
        bool any = pages->swept = pages->count > 0;
        double due = pages->spares[0].since + pages->patience;
        ft_mutex_unlock(&pages->lock);
        if (!any) {
            return NULL;
        }
        ft_sleep_until(due);
        drop_oldest(pages, SIZE_MAX, ft_now() - pages->patience);
    }
}

static char *take_spare(ft_pages *pages, size_t size)
{
    char *start = NULL;
    ft_mutex_lock(&pages->lock);
    for (size_t i = pages->count; !start && i--;) {
        if (pages->spares[i].size == size) {
            start = remove_spare(pages, i).start;
        }
    }
    ft_mutex_unlock(&pages->lock);
    return start;
}

void *ft_pages_take(ft_pages *pages, size_t size)
{
    char *start = take_spare(pages, size);
    if (start) {
        return start;
    }
    drop_oldest(pages, size, INFINITY);
    if (atomic_fetch_add(&pages->pieces, 1) >= FT_MOST_PIECES || !(start = map(size))) {
        atomic_fetch_sub(&pages->pieces, 1);
        ft_pages_drop_spares(pages);
    }
    return start;
}

void ft_pages_give(ft_pages *pages, void *start, size_t size)
{
    if (pages->strict || !make_reclaimable(start, size)) {
        drop(pages, start, size);
        return;
    }
    ft_mutex_lock(&pages->lock);
    pages->spares[pages->count++] = (ft_spare){start, size, ft_now()};
    bool swept = pages->swept;
    pages->swept = true;
    ft_mutex_unlock(&pages->lock);
    if (!swept && !ft_start_thread(sweep, pages)) {
        ft_mutex_lock(&pages->lock);
        pages->swept = false;
        ft_mutex_unlock(&pages->lock);
        ft_pages_drop_spares(pages);
    }
}

void ft_pages_after_fork(ft_pages *pages)
{
    pages->swept = false;
    ft_mutex_unlock(&pages->lock);
    ft_pages_drop_spares(pages);
}

void ft_pages_advise_huge(uintptr_t start, size_t size)
{
#ifdef __linux__
    size_t before = -start % HUGE_PAGE;
    if (size >= before + HUGE_PAGE) {
        madvise((void *)(start + before), (size - before) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
#else
    (void)start, (void)size;
#endif
}
