#include "core/stages.h"

#include "driver.h"

#include <pthread.h>
#include <sched.h>

enum { COUNT = 2000, STAGES = 300, CHAIN = 7 };

/* The stages leave locking to their user. */
typedef struct {
    pthread_mutex_t lock;
    ft_stages *stages;
    uint32_t numbers[COUNT], unfinished[STAGES], unheld_taken, finished;
} Shared;

static void work(unsigned thread, void *argument)
{
    (void)thread;
    Shared *shared = argument;
    uint32_t unheld_count, index;
    const uint32_t *unheld = ft_stages_unheld(shared->stages, &unheld_count);
    pthread_mutex_lock(&shared->lock);
    while (shared->finished < COUNT) {
        bool taken = ft_stages_peek(shared->stages, &index);
        if (taken) {
            ft_stages_pop(shared->stages);
        } else if ((taken = shared->unheld_taken < unheld_count)) {
            index = unheld[shared->unheld_taken++];
        }
        CHECK(!taken || !shared->numbers[index] || !shared->unfinished[shared->numbers[index] - 1]);
        pthread_mutex_unlock(&shared->lock);
        CHECK(!taken || ft_stages_chained(shared->stages, index) == (shared->numbers[index] != 0));
        sched_yield();
        pthread_mutex_lock(&shared->lock);
        if (taken) {
            CHECK(shared->unfinished[shared->numbers[index]]--);
            shared->finished++;
            ft_stages_finish(shared->stages, index);
        }
    }
    pthread_mutex_unlock(&shared->lock);
}

void drive_stages(void)
{
    Shared shared = {.lock = PTHREAD_MUTEX_INITIALIZER};
    for (unsigned i = 0; i < COUNT; i++) {
        uint32_t stage = i * 11 % STAGES;
        shared.unfinished[shared.numbers[i] = stage % CHAIN == 1 ? 0 : stage]++;
    }
    fail_after(0);
    CHECK(!ft_stages_new(shared.numbers, COUNT) && failure_came());
    CHECK((shared.stages = ft_stages_new(shared.numbers, COUNT)));
    race(work, &shared);
    CHECK(ft_stages_empty(shared.stages));
    ft_stages_free(shared.stages);
}
