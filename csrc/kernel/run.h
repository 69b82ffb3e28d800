/* Running a kernel over a leaf, a tile at a time. Nothing here is shared between threads. */
#ifndef FT_KERNEL_RUN_H
#define FT_KERNEL_RUN_H

#include "kernel/loops.h"

/* A range of one leaf's elements, in the order of their memory. */
typedef struct {
    char *const *arrays;     /* each one's first element, by the index of its place */
    const double *constants; /* likewise */
    double *totals;          /* likewise; set to the range's reductions */
    size_t size, row;        /* the leaf's elements, and those of a row if the kernel has any */
    size_t start, stop;      /* multiples of `row` */
} ft_range;

/* One thread's tiles, for any number of ranges. */
typedef struct ft_runner ft_runner;

/* The instruction sets that this processor has, the fastest first, and then NULL. */
const ft_instruction_set *ft_usable_instruction_set(size_t number);

/* Whether every number in the kernel is in range. */
bool ft_kernel_is_valid(const ft_kernel *kernel);

/* For ranges of at most `longest` elements, in rows of at most `row`. `streams` is for results that are too large for
 * the cache. Returns NULL without memory. Only `ft_run` may compute with floats on this thread until it is freed. */
ft_runner *ft_runner_new(const ft_kernel *kernel, const ft_instruction_set *set, size_t longest, size_t row,
                         bool streams);

/* Other threads may read the results only after this. */
void ft_runner_free(ft_runner *runner);

/* Returns 0, or else why a tile failed: doubt, or those of the `watched` floating-point errors that it had. Then
 * `start` is that tile's, and no argument has been changed from there on. A kernel with totals changes no argument. */
int ft_run(ft_runner *runner, ft_range *range, int watched);

#endif
