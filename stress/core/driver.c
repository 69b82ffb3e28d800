#include "driver.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

typedef struct {
    void (*function)(unsigned, void *);
    void *shared;
    pthread_barrier_t start;
    atomic_uint arrivals;
} Race;

static void *run(void *argument)
{
    Race *self = argument;
    unsigned thread = atomic_fetch_add(&self->arrivals, 1);
    pthread_barrier_wait(&self->start);
    self->function(thread, self->shared);
    return NULL;
}

void race(void (*function)(unsigned, void *), void *shared)
{
    Race self = {.function = function, .shared = shared};
    pthread_t threads[THREADS];
    pthread_barrier_init(&self.start, NULL, THREADS);
    for (unsigned i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], NULL, run, &self) == 0);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    pthread_barrier_destroy(&self.start);
}

static _Thread_local int countdown; /* the allocation that brings it to zero fails */

void fail_after(int count)
{
    countdown = count + 1;
}

bool failure_came(void)
{
    bool came = countdown == 0;
    countdown = 0;
    return came;
}

/* The linker's --wrap sends the core's allocations here. */
#define FALLIBLE(name, parameters, arguments)                                                                          \
    void *__real_##name parameters;                                                                                    \
    void *__wrap_##name parameters                                                                                     \
    {                                                                                                                  \
        return countdown && !--countdown ? NULL : __real_##name arguments;                                             \
    }

FALLIBLE(malloc, (size_t size), (size))
FALLIBLE(calloc, (size_t count, size_t size), (count, size))
FALLIBLE(aligned_alloc, (size_t alignment, size_t size), (alignment, size))

int main(void)
{
    alarm(300); /* a hang is a failure too */
    drive_table();
    drive_ranges();
    drive_budget();
    drive_stages();
    drive_overlaps();
    drive_window();
    drive_pages();
    drive_kernel();
    puts("csrc/core, csrc/kernel: ok");
    return 0;
}
