/* The loops for what every processor of its kind has: SSE2 on x86-64, and NEON on Arm. */
#define BYTES 16
#define TARGET
#include "kernel/vectors.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#define sqrt_floats(x) ((floats)_mm_sqrt_ps(x))
#define sqrt_doubles(x) ((doubles)_mm_sqrt_pd(x))
#elif defined(__aarch64__)
#include <arm_neon.h>
#define sqrt_floats(x) ((floats)vsqrtq_f32((float32x4_t)(x)))
#define sqrt_doubles(x) ((doubles)vsqrtq_f64((float64x2_t)(x)))
#else
#include <math.h>
#define sqrt_floats(x) ((floats){sqrtf((x)[0]), sqrtf((x)[1]), sqrtf((x)[2]), sqrtf((x)[3])})
#define sqrt_doubles(x) ((doubles){sqrt((x)[0]), sqrt((x)[1])})
#endif

#define max_floats(a, b) CHOOSE((a) > (b), a, b)
#define min_floats(a, b) CHOOSE((a) < (b), a, b)
#define max_doubles max_floats
#define min_doubles min_floats
#define from_bfloat16(x) ((floats)(__builtin_convertvector(x, words) << 16))
#define to_bfloat16(x) __builtin_convertvector((words)(x) >> 16, halves)
#define round_to_bfloat16 rounded_to_bfloat16
#define to_bytes(x) __builtin_convertvector(__builtin_convertvector(x, floats_bits), bytes)

/* Of a float: its sign, its exponent, and the difference between its exponent's bias and a float16's. */
static const uint32_t MINUS = 0x80000000, EXPONENT = 0x7f800000, REBIAS = 112 << 23;
static const uint32_t LEAST_NORMAL = 0x38800000, TOO_LARGE = 0x47800000; /* 2**-14 and 2**16 */

INLINE words either(floats_bits mask, words yes, words no)
{
    return (yes & (words)mask) | (no & ~(words)mask);
}

INLINE floats from_float16(halves half)
{
    words bits = __builtin_convertvector(half, words), size = bits & 0x7fff;
    words normal = (size << 13) + REBIAS;
    floats subnormal = __builtin_convertvector((floats_bits)size, floats) * 0x1p-24f;
    words value = either(size < 0x400, (words)subnormal, either(size < 0x7c00, normal, normal | EXPONENT));
    return (floats)(value | (bits << 16 & MINUS));
}

/* For a value that a float16 holds exactly. */
INLINE halves to_float16(floats x)
{
    words size = (words)x & ~MINUS;
    floats tiny = (floats)(size & (words)(size < LEAST_NORMAL));
    words subnormal = (words) __builtin_convertvector(tiny * 0x1p24f, floats_bits);
    words special = 0x7c00 | ((words)(size > EXPONENT) & 0x200);
    words value = either(size < LEAST_NORMAL, subnormal, either(size < EXPONENT, (size - REBIAS) >> 13, special));
    return __builtin_convertvector(value | ((words)x & MINUS) >> 16, halves);
}

/* Adding a number 2**13 times as large leaves a float16's digits. The products then overflow where a float16 would. */
INLINE floats round_to_float16(floats x)
{
    words size = (words)x & ~MINUS;
    words exponent = either(size < LEAST_NORMAL, (words){0} + LEAST_NORMAL, size & EXPONENT);
    floats large = (floats)(either(size < TOO_LARGE, exponent, (words){0} + TOO_LARGE) + (13 << 23));
    floats rounded = (((floats)size + large) - large) * 0x1p112f * 0x1p-112f;
    return (floats)((words)rounded | ((words)x & MINUS));
}

#define STREAM(at, x) ((at) = (x))
#define MOST_REGISTERS 8
#define FEWEST_REGISTERS 8
#define WIDE 0
#include "kernel/lanes.h"
#define WIDE 1
#include "kernel/lanes.h"

const ft_instruction_set ft_baseline = {"baseline", {&loops_floats, &loops_doubles}};
