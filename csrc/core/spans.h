/* The bytes that a strided array covers, and whether two arrays have one in common. */
#ifndef FT_CORE_SPANS_H
#define FT_CORE_SPANS_H

#include <stdbool.h>
#include <stdint.h>

/* Offers the offsets 0, stride, ..., steps * stride. */
typedef struct {
    uint64_t stride, steps;
} ft_axis;

/* Both ends are included. */
typedef struct {
    uint64_t low, high;
} ft_interval;

/* Runs of `run` bytes, which start at `bounds.low` plus one offset from each axis. The strides ascend, and an axis
 * that only continues a smaller one is merged with it. So a dense array has no axes, whatever its order. */
typedef struct {
    ft_interval bounds;
    uint64_t run;
    ft_axis *axes;
    unsigned count;
} ft_span;

enum { FT_MOST_AXES = 64 };

/* One element, at `address`. `axes` has room for FT_MOST_AXES, and `size` is not 0. */
ft_span ft_span_of_element(uint64_t address, uint64_t size, ft_axis *axes);

/* Repeats the span `length` times, which is at least 1. A layout that no memory could hold becomes the whole of
 * memory. */
void ft_span_repeat(ft_span *span, uint64_t length, int64_t stride);

bool ft_spans_equal(const ft_span *a, const ft_span *b);

/* Whether they share a byte. The search spends `*work`, and the answer is true if that runs out. */
bool ft_spans_meet(const ft_span *a, const ft_span *b, int64_t *work);

/* An interval that holds `(address - origin) % period` for each of the span's bytes. With the length of a buffer's rows
 * as the period, those are the columns that the span covers. `origin` is not above the span. */
ft_interval ft_span_residues(const ft_span *span, uint64_t origin, uint64_t period);

#endif
