#include "core/budget.h"

#include "driver.h"

#include <pthread.h>
#include <sched.h>

enum { COUNT = 2000, LIMIT = 20 };

/* The budget leaves locking to its user. */
typedef struct {
    pthread_mutex_t lock;
    ft_budget *budget;
    double weights[COUNT], load;
    unsigned char taken[COUNT];
} Shared;

static void spend(unsigned thread, void *argument)
{
    (void)thread;
    Shared *shared = argument;
    pthread_mutex_lock(&shared->lock);
    while (!ft_budget_empty(shared->budget)) {
        uint32_t index;
        bool taken = ft_budget_take(shared->budget, &index);
        CHECK(taken || shared->load > 0);
        if (taken) {
            CHECK(!shared->taken[index]++ && (shared->load == 0 || shared->load + shared->weights[index] <= LIMIT));
            shared->load += shared->weights[index];
        }
        pthread_mutex_unlock(&shared->lock);
        sched_yield();
        pthread_mutex_lock(&shared->lock);
        if (taken) {
            shared->load -= shared->weights[index];
            ft_budget_release(shared->budget, index);
        }
    }
    pthread_mutex_unlock(&shared->lock);
}

void drive_budget(void)
{
    Shared shared = {.lock = PTHREAD_MUTEX_INITIALIZER};
    for (unsigned i = 0; i < COUNT; i++) {
        shared.weights[i] = 1 + i * 7 % (LIMIT + 3);
    }
    fail_after(0);
    CHECK(!ft_budget_new(shared.weights, COUNT, LIMIT, NULL, COUNT) && failure_came());
    CHECK((shared.budget = ft_budget_new(shared.weights, COUNT, LIMIT, NULL, COUNT)));
    race(spend, &shared);
    for (unsigned i = 0; i < COUNT; i++) {
        CHECK(shared.taken[i] == 1);
    }
    ft_budget_free(shared.budget);
}
