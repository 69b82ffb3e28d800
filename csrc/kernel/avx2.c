/* The loops for AVX2. */
#include "kernel/loops.h"

#if FT_HAS_AVX
#include <immintrin.h>

#define BYTES 32
#define TARGET __attribute__((target("avx2,f16c")))
#include "kernel/vectors.h"

#define sqrt_floats(x) ((floats)_mm256_sqrt_ps(x))
#define max_floats(a, b) ((floats)_mm256_max_ps(a, b))
#define min_floats(a, b) ((floats)_mm256_min_ps(a, b))
#define sqrt_doubles(x) ((doubles)_mm256_sqrt_pd(x))
#define max_doubles(a, b) ((doubles)_mm256_max_pd(a, b))
#define min_doubles(a, b) ((doubles)_mm256_min_pd(a, b))
#define from_float16(x) ((floats)_mm256_cvtph_ps((__m128i)(x)))
#define to_float16(x) ((halves)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT))
#define round_to_float16(x) from_float16(to_float16(x))
#define round_to_bfloat16 rounded_to_bfloat16
#define rint_floats(x) ((floats)_mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT))
#define trunc_floats(x) ((floats)_mm256_round_ps(x, _MM_FROUND_TO_ZERO))
#define rint_doubles(x) ((doubles)_mm256_round_pd(x, _MM_FROUND_TO_NEAREST_INT))
#define trunc_doubles(x) ((doubles)_mm256_round_pd(x, _MM_FROUND_TO_ZERO))

INLINE bytes to_bytes(floats x)
{
    __m256i low = _mm256_and_si256(_mm256_cvttps_epi32(x), _mm256_set1_epi32(0xff));
    __m128i pairs = _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    return (bytes)_mm_cvtsi128_si64(_mm_packus_epi16(pairs, pairs));
}

/* The load fills both halves of the register, so one shuffle is enough. Its index 0xff gives a zero byte. */
INLINE floats from_bfloat16(halves x)
{
    words order = 0x0100ffff + 0x02020000 * (words){0, 1, 2, 3, 4, 5, 6, 7};
    return (floats)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256((__m128i)x), (__m256i)order);
}

#define HIGH_HALVES(x) ((__m256i)((words)(x) >> 16))
#define pair_to_bfloat16(x, y)                                                                                         \
    ((words)_mm256_permute4x64_epi64(_mm256_packus_epi32(HIGH_HALVES(x), HIGH_HALVES(y)), _MM_SHUFFLE(3, 1, 2, 0)))

#define STREAM(at, x) __asm__("vmovntps %1, %0" : "=m"(at) : "v"(x))
#define MOST_REGISTERS 16 /* so a few are spilled, which costs less than choosing each instruction twice as often */
#define FEWEST_REGISTERS 8
#define WIDE 0
#include "kernel/lanes.h"
#define WIDE 1
#include "kernel/lanes.h"

const ft_instruction_set ft_avx2 = {"avx2", {&loops_floats, &loops_doubles}};
#endif
