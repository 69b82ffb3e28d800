/* A range is one word, so a compare-and-swap decides between its owner and a thief. The word is the whole
 * state of the range: a value that comes back means the same indices, and relaxed ordering is enough.
 *
 * Thieves take a lock, which owners never touch. Without it, indices on their way from one seat to another
 * would be in neither, and a third thread could give up while there is still work. */
#include "core/ranges.h"

#include "core/threads.h"

typedef struct {
    alignas(FT_CACHE_LINE) _Atomic uint64_t word;
} range;

struct ft_ranges {
    ft_mutex thieves;
    uint32_t reach; /* ranges from here on have always been empty; guarded by `thieves` */
    range at[];
};

_Static_assert(sizeof(range) == FT_CACHE_LINE, "no two seats may share a cache line");

static uint64_t pack(uint32_t begin, uint32_t end)
{
    return (uint64_t)end << 32 | begin;
}

static uint32_t begin_of(uint64_t word)
{
    return (uint32_t)word;
}

static uint32_t end_of(uint64_t word)
{
    return (uint32_t)(word >> 32);
}

static uint32_t length_of(uint64_t word)
{
    return end_of(word) - begin_of(word);
}

static bool replace(range *target, uint64_t *expected, uint64_t desired)
{
    return atomic_compare_exchange_weak_explicit(&target->word, expected, desired, memory_order_relaxed,
                                                 memory_order_relaxed);
}

ft_ranges *ft_ranges_new(uint32_t count, uint32_t seats)
{
    ft_ranges *ranges = ft_lines_alloc(sizeof(ft_ranges) + (size_t)seats * sizeof(range));
    if (!ranges || !ft_mutex_init(&ranges->thieves)) {
        ft_lines_free(ranges);
        return NULL;
    }
    ranges->reach = 1;
    for (uint32_t seat = 0; seat < seats; seat++) {
        atomic_init(&ranges->at[seat].word, pack(0, seat == 0 ? count : 0));
    }
    return ranges;
}

void ft_ranges_free(ft_ranges *ranges)
{
    if (ranges) {
        ft_mutex_destroy(&ranges->thieves);
        ft_lines_free(ranges);
    }
}

/* Returns NULL if all ranges are empty. The caller holds the lock, so ranges can only shrink meanwhile. */
static range *longest(ft_ranges *ranges)
{
    range *best = NULL;
    uint32_t most = 0;
    for (uint32_t seat = 0; seat < ranges->reach; seat++) {
        uint32_t length = length_of(atomic_load_explicit(&ranges->at[seat].word, memory_order_relaxed));
        if (length > most) {
            most = length;
            best = &ranges->at[seat];
        }
    }
    return best;
}

/* Moves the back half of `victim`, rounded up, to the empty range `own`, and takes its first index. */
static bool split(range *victim, range *own, uint32_t *index)
{
    uint64_t word = atomic_load_explicit(&victim->word, memory_order_relaxed);
    while (length_of(word)) {
        uint32_t middle = begin_of(word) + length_of(word) / 2;
        if (replace(victim, &word, pack(begin_of(word), middle))) {
            atomic_store_explicit(&own->word, pack(middle + 1, end_of(word)), memory_order_relaxed);
            *index = middle;
            return true;
        }
    }
    return false;
}

static bool steal(ft_ranges *ranges, uint32_t seat, uint32_t *index)
{
    range *victim;
    ft_mutex_lock(&ranges->thieves);
    if (seat >= ranges->reach) {
        ranges->reach = seat + 1;
    }
    do {
        victim = longest(ranges);
    } while (victim && !split(victim, &ranges->at[seat], index));
    ft_mutex_unlock(&ranges->thieves);
    return victim != NULL;
}

bool ft_ranges_take(ft_ranges *ranges, uint32_t seat, uint32_t *index)
{
    range *own = &ranges->at[seat];
    uint64_t word = atomic_load_explicit(&own->word, memory_order_relaxed);
    while (length_of(word)) {
        if (replace(own, &word, word + 1)) {
            *index = begin_of(word);
            return true;
        }
    }
    return steal(ranges, seat, index);
}

bool ft_ranges_empty(ft_ranges *ranges)
{
    ft_mutex_lock(&ranges->thieves);
    bool empty = longest(ranges) == NULL;
    ft_mutex_unlock(&ranges->thieves);
    return empty;
}
