/* The loops for one instruction set and one type of lane. An instruction set's file includes this twice, with WIDE as 0
 * and as 1, after it has defined what the compiler's vector extensions cannot say:
 *
 *   sqrt_floats, max_floats, min_floats, and the same for doubles; max and min give their second at a tie or a NaN
 *   from_float16, to_float16, round_to_float16, the same for bfloat16, and to_bytes
 *   in place of to_bfloat16, pair_to_bfloat16, if it is quicker to make one whole vector of two
 *   if it has instructions for them, rint_floats and trunc_floats, and the same for doubles
 *   STREAM, a store to an aligned place that passes the cache by, if there is one
 *   MOST_REGISTERS and FEWEST_REGISTERS, which the accumulator takes */
#if WIDE
#define LANE double
#define V doubles
#define BITS doubles_bits
#define NAMED(name) name##_doubles
#define SIGN INT64_MIN
#define INTEGRAL 0x1p52 /* from here on there are only integers */
#else
#define LANE float
#define V floats
#define BITS floats_bits
#define NAMED(name) name##_floats
#define SIGN INT32_MIN
#define INTEGRAL 0x1p23f
#endif

#define LANES (BYTES / sizeof(LANE))
#define ALL(x) ((LANE)(x) - (V){0}) /* a sum would lose the sign of a zero */
#define CHOOSE(mask, yes, no) ((V)(((BITS)(yes) & (mask)) | ((BITS)(no) & ~(mask))))
#define ABSOLUTE(x) ((V)((BITS)(x) & ~SIGN))
#define TRUTH(mask) ((V)((BITS)ALL(1) & (mask)))

INLINE bool NAMED(any)(BITS mask)
{
    bool found = false;
    for (size_t lane = 0; lane < LANES; lane++) {
        found |= mask[lane] != 0;
    }
    return found;
}

#ifndef rint_floats
/* A NaN stays, and so does the sign of a zero. */
INLINE V NAMED(rint)(V x)
{
    V size = ABSOLUTE(x);
    BITS small = (BITS)size < (BITS)ALL(INTEGRAL);
    V rounded = (CHOOSE(small, size, ALL(0)) + INTEGRAL) - INTEGRAL;
    return CHOOSE(small, (BITS)rounded | ((BITS)x & SIGN), x + 0); /* the sum reports a signalling NaN */
}

INLINE V NAMED(trunc)(V x)
{
    V size = ABSOLUTE(x), rounded = NAMED(rint)(size);
    return (V)((BITS)(rounded - TRUTH(rounded > size)) | ((BITS)x & SIGN));
}
#endif

/* Toward zero. What C makes of a value that is not from `least` to below `limit` depends on the processor. */
INLINE V NAMED(to_integer)(V x, V least, V limit, BITS *doubt)
{
    V whole = NAMED(trunc)(x) + 0; /* the sum makes -0 into 0 */
    BITS fits = (whole >= least) & (whole < limit);
    *doubt |= ~fits;
    return (V)((BITS)whole & fits);
}

#if WIDE
INLINE V round_to_float32(V x)
{
    narrowed rounded = __builtin_convertvector(x, narrowed);
    __asm__("" : "+m"(rounded)); /* or GCC 12 drops both conversions */
    return __builtin_convertvector(rounded, V);
}

/* Cuts the digits that a float lacks, and sets the last that it has if any were lost. A rounding to 16 bits then gives
 * what it would have from the double. That fails where floats lose digits. */
INLINE V round_to_odd_float32(V x, BITS *doubt)
{
    const int64_t lost = (1 << 29) - 1;
    BITS size = (BITS)ABSOLUTE(x);
    *doubt |= (size < (BITS)ALL(0x1p-126)) & (size > (BITS)ALL(0x1p-135));
    return round_to_float32((V)(((BITS)x | (((BITS)x & lost) + lost)) & ~lost));
}
#endif

/* Longer strips spend less on choosing each instruction, and shorter ones less on padding. */
#define CHAIN NAMED(long_chain)
#define REGISTERS MOST_REGISTERS
#include "kernel/chain.h"
#if FEWEST_REGISTERS < MOST_REGISTERS
#define CHAIN NAMED(short_chain)
#define REGISTERS FEWEST_REGISTERS
#include "kernel/chain.h"
#define SHORT_CHAIN NAMED(short_chain)
#else
#define SHORT_CHAIN NAMED(long_chain)
#endif

static TARGET void NAMED(fill)(char *strip, double value)
{
    for (size_t k = 0; k < MOST_REGISTERS; k++) {
        ((V *)strip)[k] = ALL(value);
    }
}

#include "kernel/rows.h"

static const ft_lane_loops NAMED(loops) = {
    {{MOST_REGISTERS * LANES, NAMED(long_chain)}, {FEWEST_REGISTERS * LANES, SHORT_CHAIN}},
    NAMED(fill),
    NAMED(spread),
    NAMED(sum_rows),
    NAMED(max_rows),
    NAMED(min_rows),
};

#undef LANE
#undef V
#undef BITS
#undef NAMED
#undef SIGN
#undef INTEGRAL
#undef WIDE
