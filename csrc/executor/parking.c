/* The scheduler's lock, and sleeping until something that it guards has changed.
 *
 * A thread joins a list of sleepers under the same hold of the lock in which it found nothing to do, and its
 * gate remembers being opened, so no wake-up is lost. */
#include "executor/scheduler.h"

#include <pthread.h>
#include <time.h>

/* Lives on the sleeping thread's stack. A list is a ring, known by its first sleeper. */
struct ft_sleeper {
    PyThread_type_lock gate;
    bool woken;
    ft_sleeper *previous, *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Each thread's gate, made when it first has to sleep. */
static pthread_key_t gates;

unsigned ft_generation;

void ft_lock(void)
{
    pthread_mutex_lock(&lock);
}

void ft_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    ft_generation++;
    ft_unlock();
}

int ft_parking_setup(void)
{
    /* A second set of handlers would take the lock twice. */
    static atomic_flag installed = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&installed) &&
        (pthread_key_create(&gates, PyThread_free_lock) || pthread_atfork(ft_lock, ft_unlock, after_fork_in_child))) {
        atomic_flag_clear(&installed);
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

double ft_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void enlist(ft_sleeper **list, ft_sleeper *sleeper, bool front)
{
    sleeper->next = *list ? *list : sleeper;
    sleeper->previous = *list ? (*list)->previous : sleeper;
    sleeper->previous->next = sleeper->next->previous = sleeper;
    if (front || !*list) {
        *list = sleeper;
    }
}

static void delist(ft_sleeper **list, ft_sleeper *sleeper)
{
    sleeper->previous->next = sleeper->next;
    sleeper->next->previous = sleeper->previous;
    if (*list == sleeper) {
        *list = sleeper->next == sleeper ? NULL : sleeper->next;
    }
}

/* Not under the lock: an allocator's hook, such as tracemalloc's, may detach the thread. */
static void make_gate(void)
{
    PyThread_type_lock gate = PyThread_allocate_lock();
    if (gate && pthread_setspecific(gates, gate) != 0) {
        PyThread_free_lock(gate);
    }
}

bool ft_sleep(ft_sleeper **list, bool front, double seconds)
{
    ft_sleeper self = {.gate = pthread_getspecific(gates)};
    if (!self.gate) {
        ft_unlock();
        make_gate();
        return false; /* every caller looks again, as it does after a timeout */
    }
    PyThread_acquire_lock(self.gate, NOWAIT_LOCK); /* it is open if new, or if a wake-up came after a timeout */
    enlist(list, &self, front);
    ft_unlock();

    /* The thread leaves the list before it attaches, because during shutdown attaching never returns. */
    Py_BEGIN_ALLOW_THREADS
    PyThread_acquire_lock_timed(self.gate, seconds > 0 ? (PY_TIMEOUT_T)(seconds * 1e6) + 1 : 0, 1);
    ft_lock();
    if (!self.woken) {
        delist(list, &self);
    }
    ft_unlock();
    Py_END_ALLOW_THREADS
    return self.woken;
}

bool ft_wake(ft_sleeper **list)
{
    ft_sleeper *sleeper = *list;
    if (sleeper) {
        delist(list, sleeper);
        sleeper->woken = true;
        PyThread_release_lock(sleeper->gate);
    }
    return sleeper != NULL;
}
