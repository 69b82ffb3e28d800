/* Which calls of a map must wait for which, given the memory of their arguments.
 *
 * Two calls conflict if they share a byte that one of them may write. The calls that conflicts connect form a chain of
 * stages, and each is in the stage after the last one that holds an earlier call in conflict with it. A list of every
 * conflict could be quadratic, as for the rows and columns of one matrix; this is one number for each call. */
#ifndef FT_CORE_OVERLAPS_H
#define FT_CORE_OVERLAPS_H

#include "core/spans.h"

typedef struct ft_overlaps ft_overlaps;

/* `calls` is below 2**31. Returns NULL when out of memory. */
ft_overlaps *ft_overlaps_new(uint32_t calls);

/* Accepts NULL. */
void ft_overlaps_free(ft_overlaps *overlaps);

/* Copies the span. Calls come in ascending order. Returns false when out of memory. */
bool ft_overlaps_add(ft_overlaps *overlaps, uint32_t call, const ft_span *span, bool written);

/* Once, after the last span. Returns whether any call must wait, or -1 when out of memory. If that is 1, the arrays
 * have a number for each call, until `overlaps` is freed: its stage, as stages.h numbers them, and a call in conflict
 * with it from the stage before, or -1.
 *
 * Layouts so odd that the exact test would take more than linear time are taken to conflict if their bounds do. */
int ft_overlaps_order(ft_overlaps *overlaps, const uint32_t **stages, const int32_t **awaited);

#endif
