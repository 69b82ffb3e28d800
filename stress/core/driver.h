/* Drives csrc/core and csrc/kernel from plain pthreads, for ThreadSanitizer and for AddressSanitizer. */
#ifndef STRESS_DRIVER_H
#define STRESS_DRIVER_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 6 };

#define CHECK(condition)                                                                                               \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

/* Runs `function(thread, shared)` on THREADS threads that start together. */
void race(void (*function)(unsigned, void *), void *shared);

/* Makes the allocation after the next `count` fail. For a process with one thread. */
void fail_after(int count);

/* Whether that failure has come. If it has not, it is called off. */
bool failure_came(void);

void drive_table(void);
void drive_ranges(void);
void drive_budget(void);
void drive_stages(void);
void drive_overlaps(void);
void drive_kernel(void);
void drive_pages(void);
void drive_window(void);

#endif
