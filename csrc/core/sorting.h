/* A stable sort by unsigned keys. qsort spends most of its time calling the comparison. */
#ifndef FT_CORE_SORTING_H
#define FT_CORE_SORTING_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t key;
    uint32_t value;
} ft_keyed;

/* `spare` has room for `count` too. */
void ft_sort_keyed(ft_keyed *items, size_t count, ft_keyed *spare);

#endif
