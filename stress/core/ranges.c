#include "core/ranges.h"

#include "driver.h"

#include <sched.h>

enum { MOST = 5000 };

typedef struct {
    ft_ranges *ranges;
    unsigned char taken[MOST]; /* plain memory: an index handed out twice is a data race as well */
} Shared;

static void take_all(unsigned seat, void *argument)
{
    Shared *shared = argument;
    uint32_t index;
    for (unsigned count = 1; ft_ranges_take(shared->ranges, seat, &index); count++) {
        shared->taken[index]++;
        if (seat == 1 && count == 3) {
            return; /* the others must find what this one leaves behind */
        }
        if (index % 61 == 0) {
            sched_yield();
        }
    }
    CHECK(ft_ranges_empty(shared->ranges));
}

void drive_ranges(void)
{
    for (uint32_t count = 0; count <= MOST; count += 1 + count / 32) {
        Shared shared = {.ranges = ft_ranges_new(count, THREADS)};
        CHECK(shared.ranges && ft_ranges_empty(shared.ranges) == !count);
        race(take_all, &shared);
        for (uint32_t i = 0; i < MOST; i++) {
            CHECK(shared.taken[i] == (i < count));
        }
        ft_ranges_free(shared.ranges);
    }
    fail_after(0);
    CHECK(!ft_ranges_new(1, 1) && failure_came());
}
