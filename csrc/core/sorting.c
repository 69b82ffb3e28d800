#include "core/sorting.h"

#include <stdbool.h>
#include <string.h>

enum { FEW = 48, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

static void sort_by_insertion(ft_keyed *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        ft_keyed item = items[i];
        size_t place = i;
        for (; place && items[place - 1].key > item.key; place--) {
            items[place] = items[place - 1];
        }
        items[place] = item;
    }
}

/* A radix sort from the top, which starts at the highest bit in which the keys differ. Addresses come in a few
 * clumps, and within those are often in order already. */
void ft_sort_keyed(ft_keyed *items, size_t count, ft_keyed *spare)
{
    if (count <= FEW) {
        sort_by_insertion(items, count);
        return;
    }
    uint64_t differences = 0;
    bool sorted = true;
    for (size_t i = 1; i < count; i++) {
        differences |= items[i].key ^ items[0].key;
        sorted &= items[i - 1].key <= items[i].key;
    }
    if (sorted) {
        return;
    }
    int bits = 64 - __builtin_clzll(differences), shift = bits > DIGIT_BITS ? bits - DIGIT_BITS : 0;
    size_t ends[DIGITS] = {0}, total = 0;
    for (size_t i = 0; i < count; i++) {
        ends[items[i].key >> shift & (DIGITS - 1)]++;
    }
    for (int digit = 0; digit < DIGITS; digit++) {
        total += ends[digit];
        ends[digit] = total - ends[digit];
    }
    for (size_t i = 0; i < count; i++) {
        spare[ends[items[i].key >> shift & (DIGITS - 1)]++] = items[i];
    }
    memcpy(items, spare, count * sizeof *items);
    for (size_t digit = 0, start = 0; digit < DIGITS; start = ends[digit++]) {
        if (ends[digit] - start > 1) {
            ft_sort_keyed(items + start, ends[digit] - start, spare);
        }
    }
}
