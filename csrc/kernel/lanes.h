/* The loops for one instruction set and one type of lane. An instruction set's file includes this twice, with WIDE as 0
 * and as 1, after it has defined what the compiler's vector extensions cannot say:
 *
 *   sqrt_floats, max_floats, min_floats, and the same for doubles; max and min give their second at a tie or a NaN
 *   from_float16, to_float16, from_bfloat16, to_bfloat16 and round_to_float16 */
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
#define STRIP (8 * LANES)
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

#include "kernel/chain.h"
#include "kernel/rows.h"

static const ft_lane_loops NAMED(loops) = {
    STRIP, NAMED(chain), NAMED(fill), NAMED(spread), NAMED(sum_rows), NAMED(max_rows), NAMED(min_rows),
};

#undef LANE
#undef V
#undef BITS
#undef NAMED
#undef SIGN
#undef INTEGRAL
#undef WIDE
