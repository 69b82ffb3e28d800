/* Work-stealing index ranges: hands out each of 0..count-1 exactly once.
 *
 * Each seat has a range on a cache line of its own. The thread in a seat takes indices from the front, and
 * when it has none left it steals the back half of the longest range. A seat holds one thread at a time,
 * and what a thread leaves behind in its seat can still be stolen.
 *
 * Only indices pass between threads here. The user publishes the data that they refer to.
 */
#ifndef FT_CORE_RANGES_H
#define FT_CORE_RANGES_H

#include <stdbool.h>
#include <stdint.h>

typedef struct ft_ranges ft_ranges;

/* Seat 0 starts with every index. `seats` is at least 1. Returns NULL when out of memory. */
ft_ranges *ft_ranges_new(uint32_t count, uint32_t seats);

/* No other thread may be using the ranges. Takes no lock, and accepts NULL. */
void ft_ranges_free(ft_ranges *ranges);

/* Returns false only when every index has been handed out. */
bool ft_ranges_take(ft_ranges *ranges, uint32_t seat, uint32_t *index);

/* Whether every index has been handed out. Once true, it stays true. */
bool ft_ranges_empty(ft_ranges *ranges);

#endif
