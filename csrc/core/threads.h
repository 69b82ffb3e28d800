/* All that freetree asks of the system about threads and time, so that a port changes only this file.
 * Atomics and thread-local variables are C11's own. On Windows, mingw-w64 supplies the POSIX names. */
#ifndef FT_CORE_THREADS_H
#define FT_CORE_THREADS_H

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#ifdef _WIN32
#include <malloc.h>
#endif

/* Apple's cores have 128-byte lines, and Intel's fetch 64-byte lines in pairs. */
enum { FT_CACHE_LINE = 128 };

typedef pthread_mutex_t ft_mutex;

#define FT_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER

static inline bool ft_mutex_init(ft_mutex *mutex)
{
    return pthread_mutex_init(mutex, NULL) == 0;
}

static inline void ft_mutex_destroy(ft_mutex *mutex)
{
    pthread_mutex_destroy(mutex);
}

static inline void ft_mutex_lock(ft_mutex *mutex)
{
    pthread_mutex_lock(mutex);
}

static inline void ft_mutex_unlock(ft_mutex *mutex)
{
    pthread_mutex_unlock(mutex);
}

/* A pointer for each thread, which is given to a destructor when the thread ends. */
typedef pthread_key_t ft_thread_key;

static inline bool ft_thread_key_init(ft_thread_key *key, void (*destructor)(void *))
{
    return pthread_key_create(key, destructor) == 0;
}

static inline void *ft_thread_key_get(ft_thread_key key)
{
    return pthread_getspecific(key);
}

static inline bool ft_thread_key_set(ft_thread_key key, void *value)
{
    return pthread_setspecific(key, value) == 0;
}

static inline bool ft_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
#ifdef _WIN32
    (void)before, (void)in_parent, (void)in_child;
    return true;
#else
    return pthread_atfork(before, in_parent, in_child) == 0;
#endif
}

/* Starts a thread that nobody joins, and that gets no signals. */
static inline bool ft_start_thread(void *(*function)(void *), void *argument)
{
#ifndef _WIN32
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
#endif
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, function, argument) == 0;
    if (started) {
        pthread_detach(thread);
    }
#ifndef _WIN32
    pthread_sigmask(SIG_SETMASK, &before, NULL);
#endif
    return started;
}

/* Lets another thread have this core, if one is waiting for it. */
static inline void ft_yield(void)
{
    sched_yield();
}

/* How this thread's floating-point unit rounds, and whether it flushes subnormal numbers to zero. A new thread inherits
 * that from its maker. Setting it keeps the flags of the errors so far. */
#if defined(__x86_64__)
enum { FT_FLOAT_FLAGS = 0x3F };

static inline uint64_t ft_float_mode(void)
{
    return __builtin_ia32_stmxcsr() & ~FT_FLOAT_FLAGS;
}

static inline void ft_set_float_mode(uint64_t mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode | (__builtin_ia32_stmxcsr() & FT_FLOAT_FLAGS));
}
#elif defined(__aarch64__)
static inline uint64_t ft_float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void ft_set_float_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
#define ft_float_mode() ((uint64_t)0)
#define ft_set_float_mode(mode) ((void)(mode))
#endif

/* Seconds on a clock that never goes back. */
static inline double ft_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* May return early. */
static inline void ft_sleep_until(double time)
{
    double seconds = time - ft_now();
    if (seconds > 0) {
        nanosleep(&(struct timespec){(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)}, NULL);
    }
}

/* Memory that starts on a cache line. `bytes` is a multiple of FT_CACHE_LINE. */
static inline void *ft_lines_alloc(size_t bytes)
{
#ifdef _WIN32
    return _aligned_malloc(bytes, FT_CACHE_LINE);
#else
    return aligned_alloc(FT_CACHE_LINE, bytes);
#endif
}

static inline void ft_lines_free(void *lines)
{
#ifdef _WIN32
    _aligned_free(lines);
#else
    free(lines);
#endif
}

#endif
