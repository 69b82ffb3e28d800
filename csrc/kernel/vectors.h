/* Vectors of BYTES bytes, for a file that also defines TARGET, the attribute that allows its instructions. */
#ifndef FT_KERNEL_VECTORS_H
#define FT_KERNEL_VECTORS_H

#include "kernel/loops.h"

#include <string.h>

#define VECTOR(type, bytes) type __attribute__((vector_size(bytes), aligned(1), may_alias))
#define INLINE static inline __attribute__((always_inline)) TARGET

/* How many elements ahead of its work a chain asks for memory. The processor's own prefetching falls far behind when
 * there are several arrays. */
enum { AHEAD = 1536 };

typedef VECTOR(float, BYTES) floats;
typedef VECTOR(double, BYTES) doubles;
typedef VECTOR(int32_t, BYTES) floats_bits;
typedef VECTOR(int64_t, BYTES) doubles_bits;
typedef VECTOR(uint32_t, BYTES) words;
typedef VECTOR(uint16_t, BYTES / 2) halves;
typedef VECTOR(uint8_t, BYTES / 4) bytes;
typedef VECTOR(float, BYTES / 2) narrowed; /* as many floats as there are doubles */

INLINE void prefetch_lines(const char *at, size_t size, size_t count)
{
    for (size_t i = 0; i < count * size; i += 64) {
        __builtin_prefetch((char *)((uintptr_t)at + AHEAD * size + i));
    }
}

/* The usual sizes are spelled out, so that their loops unroll. */
INLINE void prefetch(const char *at, size_t size, size_t count)
{
    if (size == 2) {
        prefetch_lines(at, 2, count);
    } else if (size == 4) {
        prefetch_lines(at, 4, count);
    } else {
        prefetch_lines(at, size, count);
    }
}

/* To the nearest, and to even at a tie. The sum could turn a NaN into a number, so a NaN gets all its bits set. */
INLINE floats rounded_to_bfloat16(floats x)
{
    words bits = (words)x, is_nan = (words)(x != x);
    words rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (floats)((rounded | is_nan) & 0xffff0000);
}

#endif
