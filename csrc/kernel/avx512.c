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

#define WIDE 0
#include "kernel/lanes.h"
#define WIDE 1
#include "kernel/lanes.h"

const ft_instruction_set ft_avx512 = {"avx512", {&loops_floats, &loops_doubles}};
#endif
