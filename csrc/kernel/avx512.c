/* The loops for AVX-512. */
#include "kernel/loops.h"

#if FT_HAS_AVX
#include <immintrin.h>

#define BYTES 64
#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,f16c")))
#include "kernel/vectors.h"

#define sqrt_floats(x) ((floats)_mm512_sqrt_ps(x))
#define max_floats(a, b) ((floats)_mm512_max_ps(a, b))
#define min_floats(a, b) ((floats)_mm512_min_ps(a, b))
#define sqrt_doubles(x) ((doubles)_mm512_sqrt_pd(x))
#define max_doubles(a, b) ((doubles)_mm512_max_pd(a, b))
#define min_doubles(a, b) ((doubles)_mm512_min_pd(a, b))
#define from_float16(x) ((floats)_mm512_cvtph_ps((__m256i)(x)))
#define to_float16(x) ((halves)_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT))
#define round_to_float16(x) from_float16(to_float16(x))
#define from_bfloat16(x) ((floats)((words)_mm512_cvtepu16_epi32((__m256i)(x)) << 16))
#define to_bfloat16(x) ((halves)_mm512_cvtepi32_epi16((__m512i)((words)(x) >> 16)))
#define to_bytes(x) ((bytes)_mm512_cvtepi32_epi8(_mm512_cvttps_epi32(x)))
#define rint_floats(x) ((floats)_mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT))
#define trunc_floats(x) ((floats)_mm512_roundscale_ps(x, _MM_FROUND_TO_ZERO))
#define rint_doubles(x) ((doubles)_mm512_roundscale_pd(x, _MM_FROUND_TO_NEAREST_INT))
#define trunc_doubles(x) ((doubles)_mm512_roundscale_pd(x, _MM_FROUND_TO_ZERO))

/* As rounded_to_bfloat16, in fewer instructions. */
INLINE floats round_to_bfloat16(floats x)
{
    __m512i bits = (__m512i)x, high = _mm512_set1_epi32(-0x10000);
    __mmask16 is_odd = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x10000));
    __m512i sum = _mm512_mask_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), is_odd, bits,
                                        _mm512_set1_epi32(0x8000));
    return (floats)_mm512_mask_and_epi32(high, _mm512_cmp_ps_mask(x, x, _CMP_ORD_Q), sum, high);
}

#define STREAM(at, x) __asm__("vmovntps %1, %0" : "=m"(at) : "v"(x))
#define MOST_REGISTERS 16
#define FEWEST_REGISTERS (WIDE ? 8 : 4)
#define WIDE 0
#include "kernel/lanes.h"
#define WIDE 1
#include "kernel/lanes.h"

const ft_instruction_set ft_avx512 = {"avx512", {&loops_floats, &loops_doubles}};
#endif
