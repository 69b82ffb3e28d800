#include "core/window.h"

#include "driver.h"

#include <sched.h>
#include <stdatomic.h>

enum { ITEMS = 20000, MOST_SLOTS = 37 };

typedef struct {
    ft_window *window;
    uint32_t slots;
    bool ordered;
    atomic_bool over;
    uint64_t data[MOST_SLOTS]; /* plain memory: a slot that two threads hold is a data race as well */
    bool seen[ITEMS];
} Shared;

static void consume(Shared *shared)
{
    ft_window *window = shared->window;
    for (uint64_t fed = 0, taken = 0; taken < ITEMS;) {
        ft_item item;
        CHECK(ft_window_in_flight(window) == fed - taken && ft_window_unclaimed(window) <= fed - taken);
        if (fed < ITEMS && fed - taken < shared->slots) {
            item = ft_window_vacancy(window);
            CHECK(item.index == fed && item.slot < shared->slots);
            shared->data[item.slot] = fed++;
            ft_window_feed(window);
        } else if (!ft_window_ready(window, 1)) {
            sched_yield();
        }
        for (uint32_t ready = ft_window_ready(window, 1 + fed % 3); ready; ready--) {
            CHECK(ft_window_take(window, &item) && shared->data[item.slot] == ~item.index);
            CHECK(!shared->seen[item.index] && (!shared->ordered || item.index == taken));
            shared->seen[item.index] = true;
            taken++;
        }
    }
    shared->over = true;
}

static void take_part(unsigned thread, void *argument)
{
    Shared *shared = argument;
    if (thread == 0) {
        consume(shared);
    }
    while (!shared->over) {
        ft_item item;
        if (!ft_window_claim(shared->window, &item)) {
            sched_yield();
            continue;
        }
        CHECK(shared->data[item.slot] == item.index);
        if (item.index % 61 == 0) {
            sched_yield();
        }
        shared->data[item.slot] = ~item.index;
        ft_window_finish(shared->window, item);
    }
}

void drive_window(void)
{
    static const uint32_t slots[] = {1, 4, MOST_SLOTS};
    for (int round = 0; round < 6; round++) {
        Shared shared = {.slots = slots[round / 2], .ordered = round % 2};
        CHECK((shared.window = ft_window_new(shared.slots, shared.ordered)));
        race(take_part, &shared);
        ft_item item;
        CHECK(!ft_window_claim(shared.window, &item) && !ft_window_take(shared.window, &item));
        ft_window_free(shared.window);
    }
    for (int allocations = 0; allocations < 5; allocations++) {
        fail_after(allocations);
        CHECK(!ft_window_new(1, true) && failure_came());
    }
}
