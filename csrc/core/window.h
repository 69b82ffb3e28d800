/* A stream's items between its source and its consumer: which runs next, and which is yielded next.
 *
 * An item has a numbered slot, and the user keeps its data under that number. One thread at a time, the
 * consumer, feeds and takes slots. Any thread may claim and finish them, and they are claimed in the order of
 * feeding. Each step publishes the slot's data to whoever takes the next step. Nothing here locks or waits.
 */
#ifndef FT_CORE_WINDOW_H
#define FT_CORE_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

typedef struct ft_window ft_window;

typedef struct {
    uint64_t index; /* how many items were fed before this one */
    uint32_t slot;
} ft_item;

/* `slots` is from 1 to 2**31. Items are taken in the order of feeding if `ordered`, and otherwise in that of
 * finishing. Returns NULL when out of memory. */
ft_window *ft_window_new(uint32_t slots, bool ordered);

/* Accepts NULL. */
void ft_window_free(ft_window *window);

/* For the consumer, while fewer items are in flight than there are slots: the item that it feeds next. Its slot
 * stays the same whatever is taken meanwhile. */
ft_item ft_window_vacancy(ft_window *window);
void ft_window_feed(ft_window *window);

bool ft_window_claim(ft_window *window, ft_item *item);
void ft_window_finish(ft_window *window, ft_item item);

/* For the consumer. The slot keeps its data until the next vacancy is asked for. */
bool ft_window_take(ft_window *window, ft_item *item);

/* How many items could be taken now, counting no further than `most`. */
uint32_t ft_window_ready(ft_window *window, uint32_t most);

uint64_t ft_window_fed(ft_window *window);

/* Fed and not taken; of those, the ones not claimed. Another thread's steps may outdate either at once. */
uint32_t ft_window_in_flight(ft_window *window);
uint32_t ft_window_unclaimed(ft_window *window);

#endif
