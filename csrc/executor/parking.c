/* The scheduler's lock, and sleeping until something that it guards has changed.
 *
 * A thread joins a list of sleepers under the same hold of the lock in which it found nothing to do, and its
 * gate remembers being opened, so no wake-up is lost. */
#include "executor/parking.h"

/* Lives on the sleeping thread's stack, which no greenlet can take away, as no Python code runs meanwhile.
 * A list is a ring, known by its first sleeper. */
struct ft_sleeper {
    PyThread_type_lock gate;
    void *message; /* from the thread that woke it */
    ft_sleeper *previous, *next;
};

static ft_mutex lock = FT_MUTEX_INIT;

/* Each thread's gate, made when it first has to sleep. */
static ft_thread_key gates;

void ft_lock(void)
{
    ft_mutex_lock(&lock);
}

void ft_unlock(void)
{
    ft_mutex_unlock(&lock);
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
        !(ft_thread_key_init(&gates, PyThread_free_lock) && ft_at_fork(ft_lock, ft_unlock, after_fork_in_child))) {
        atomic_flag_clear(&installed);
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

void ft_lock_pool(ft_pool *pool)
{
    ft_lock();
    if (pool->state.generation != ft_generation) {
        pool->state = (struct ft_pool_state){.generation = ft_generation};
    }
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
    if (gate && !ft_thread_key_set(gates, gate)) {
        PyThread_free_lock(gate);
    }
}

void *ft_sleep(ft_sleeper **list, bool front, double seconds)
{
    ft_sleeper self = {.gate = ft_thread_key_get(gates)};
    if (!self.gate) {
        ft_unlock();
        make_gate();
        return NULL; /* every caller looks again, as it does after a timeout */
    }
    PyThread_acquire_lock(self.gate, NOWAIT_LOCK); /* it is open if new, or if a wake-up came after a timeout */
    enlist(list, &self, front);
    ft_unlock();

    /* The thread leaves the list before it attaches, because during shutdown attaching never returns. */
    Py_BEGIN_ALLOW_THREADS
    PyThread_acquire_lock_timed(self.gate, seconds > 0 ? (PY_TIMEOUT_T)(seconds * 1e6) + 1 : 0, 1);
    ft_lock();
    if (!self.message) {
        delist(list, &self);
    }
    ft_unlock();
    Py_END_ALLOW_THREADS
    return self.message;
}

bool ft_wake(ft_sleeper **list, void *message)
{
    ft_sleeper *sleeper = *list;
    if (sleeper) {
        delist(list, sleeper);
        sleeper->message = message;
        PyThread_release_lock(sleeper->gate);
    }
    return sleeper != NULL;
}

void ft_wake_all(ft_sleeper **list)
{
    while (ft_wake(list, list)) {
    }
}
