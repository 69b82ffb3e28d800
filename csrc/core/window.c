/* Two rings of slot numbers: `in` leads to the threads that claim, and `out` back to the consumer. The counters only
 * rise, and a ring has a place for every item in flight, so no place is written again before it has been read.
 *
 * The steps that a sleeping thread waits for are sequentially consistent. A thread that announces its sleep and then
 * looks here, and one that takes a step and then looks for sleepers, cannot both miss the other.
 * The consumer alone writes `fed` and `taken`, so its own loads of them are relaxed. */
#include "core/window.h"

#include "core/threads.h"

static const uint32_t NO_SLOT = UINT32_MAX;

struct ft_window {
    uint64_t mask;
    bool ordered;
    _Atomic uint32_t *in;
    _Atomic uint32_t *out; /* a slot's number and one, or 0 */

    alignas(FT_CACHE_LINE) _Atomic uint64_t claimed;
    _Atomic uint64_t finished; /* unless ordered */

    alignas(FT_CACHE_LINE) _Atomic uint64_t fed;
    _Atomic uint64_t taken;

    /* The consumer's own. It reuses the slots that it has taken, so a wide window costs only what is in it. */
    alignas(FT_CACHE_LINE) uint32_t vacancy;
    uint32_t ever_used, spares;
    uint32_t *spare;
    uint64_t *indices; /* by slot */
};

ft_window *ft_window_new(uint32_t slots, bool ordered)
{
    size_t places = 1;
    while (places < slots) {
        places *= 2;
    }
    ft_window *window = ft_lines_alloc(sizeof(ft_window));
    if (!window) {
        return NULL;
    }
    *window = (ft_window){.mask = places - 1, .ordered = ordered, .vacancy = NO_SLOT};
    if (!(window->in = calloc(places, sizeof(*window->in))) || !(window->out = calloc(places, sizeof(*window->out))) ||
        !(window->spare = calloc(slots, sizeof(uint32_t))) || !(window->indices = calloc(slots, sizeof(uint64_t)))) {
        ft_window_free(window);
        return NULL;
    }
    return window;
}

void ft_window_free(ft_window *window)
{
    if (window) {
        free(window->in);
        free(window->out);
        free(window->spare);
        free(window->indices);
        ft_lines_free(window);
    }
}

ft_item ft_window_vacancy(ft_window *window)
{
    if (window->vacancy == NO_SLOT) {
        window->vacancy = window->spares ? window->spare[--window->spares] : window->ever_used++;
    }
    return (ft_item){atomic_load_explicit(&window->fed, memory_order_relaxed), window->vacancy};
}

void ft_window_feed(ft_window *window)
{
    ft_item item = ft_window_vacancy(window);
    window->vacancy = NO_SLOT;
    window->indices[item.slot] = item.index;
    /* Relaxed: the store to `fed` publishes it, and the slot's data. */
    atomic_store_explicit(&window->in[item.index & window->mask], item.slot, memory_order_relaxed);
    atomic_store(&window->fed, item.index + 1);
}

bool ft_window_claim(ft_window *window, ft_item *item)
{
    item->index = atomic_load(&window->claimed);
    while (item->index < atomic_load(&window->fed)) {
        /* Relaxed: if this place has been written again, its item has been claimed, and the exchange fails. */
        item->slot = atomic_load_explicit(&window->in[item->index & window->mask], memory_order_relaxed);
        if (atomic_compare_exchange_weak(&window->claimed, &item->index, item->index + 1)) {
            return true;
        }
    }
    return false;
}

void ft_window_finish(ft_window *window, ft_item item)
{
    uint64_t place = window->ordered ? item.index : atomic_fetch_add(&window->finished, 1);
    atomic_store(&window->out[place & window->mask], item.slot + 1);
}

bool ft_window_take(ft_window *window, ft_item *item)
{
    uint64_t taken = atomic_load_explicit(&window->taken, memory_order_relaxed);
    uint32_t found = atomic_load(&window->out[taken & window->mask]);
    if (!found) {
        return false;
    }
    /* Relaxed: the place is next written by a thread that has seen, or follows one that has seen, a later feeding. */
    atomic_store_explicit(&window->out[taken & window->mask], 0, memory_order_relaxed);
    /* Release: whoever sees this count sees the feedings before it, and the place emptied. A thread that sees it late
     * can only misjudge what is ready, and the consumer takes the scheduler's lock before it sleeps. */
    atomic_store_explicit(&window->taken, taken + 1, memory_order_release);
    *item = (ft_item){window->indices[found - 1], found - 1};
    window->spare[window->spares++] = item->slot;
    return true;
}

uint32_t ft_window_ready(ft_window *window, uint32_t most)
{
    uint64_t taken = atomic_load(&window->taken);
    uint32_t count = 0;
    while (count < most && count <= window->mask && atomic_load(&window->out[(taken + count) & window->mask])) {
        count++;
    }
    return count;
}

uint64_t ft_window_fed(ft_window *window)
{
    return atomic_load(&window->fed);
}

/* The counter that trails is read first, so the difference is never negative. */
static uint32_t behind_fed(ft_window *window, _Atomic uint64_t *counter)
{
    uint64_t trailing = atomic_load(counter);
    return (uint32_t)(atomic_load(&window->fed) - trailing);
}

uint32_t ft_window_in_flight(ft_window *window)
{
    return behind_fed(window, &window->taken);
}

uint32_t ft_window_unclaimed(ft_window *window)
{
    return behind_fed(window, &window->claimed);
}
