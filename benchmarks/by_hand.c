/* The arithmetic formulas as a C programmer would write them: one loop each, on two threads, into arrays that exist.
 * benchmarks/peers_of_fusion.py compiles this for the machine that it runs on, once for each dtype. */
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if BFLOAT16
typedef uint16_t item;

static inline float get(item x)
{
    uint32_t bits = (uint32_t)x << 16;
    float value;
    memcpy(&value, &bits, 4);
    return value;
}

static inline item put(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, 4);
    return (item)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
#else
typedef float item;
#define get(x) (x)
#define put(x) (x)
#endif

typedef float formula(item *const *arrays, size_t count);

float interpolate(item *const *arrays, size_t count)
{
    const item *restrict a = arrays[0], *restrict b = arrays[1];
    item *restrict out = arrays[2];
    for (size_t i = 0; i < count; i++) {
        out[i] = put(get(a[i]) + 0.1f * (get(b[i]) - get(a[i])));
    }
    return 0;
}

static inline void adam_into(item *const *arrays, item *new_p, item *new_m, item *new_v, size_t count)
{
    const item *p = arrays[0], *g = arrays[1], *m = arrays[2], *v = arrays[3];
#pragma GCC ivdep
    for (size_t i = 0; i < count; i++) {
        float mean = 0.9f * get(m[i]) + 0.1f * get(g[i]),
              variance = 0.999f * get(v[i]) + 0.001f * get(g[i]) * get(g[i]);
        new_p[i] = put(get(p[i]) - 0.003f * mean / (__builtin_sqrtf(variance) + 1e-8f));
        new_m[i] = put(mean);
        new_v[i] = put(variance);
    }
}

float adam(item *const *arrays, size_t count)
{
    adam_into(arrays, arrays[4], arrays[5], arrays[6], count);
    return 0;
}

float adam_in_place(item *const *arrays, size_t count)
{
    adam_into(arrays, arrays[0], arrays[2], arrays[3], count);
    return 0;
}

float sum_of_squares(item *const *arrays, size_t count)
{
    const item *x = arrays[0];
    float sums[64] = {0}, sum = 0;
    size_t i = 0;
    for (; i + 64 <= count; i += 64) {
        for (size_t lane = 0; lane < 64; lane++) {
            sums[lane] += get(x[i + lane]) * get(x[i + lane]);
        }
    }
    for (; i < count; i++) {
        sum += get(x[i]) * get(x[i]);
    }
    for (size_t lane = 0; lane < 64; lane++) {
        sum += sums[lane];
    }
    return sum;
}

typedef struct {
    formula *function;
    item *const *arrays; /* `width` for each chunk */
    const size_t *counts;
    float *results;
    size_t chunks, width;
    atomic_size_t next;
} Work;

static void *work(void *argument)
{
    Work *self = argument;
    for (size_t chunk; (chunk = atomic_fetch_add(&self->next, 1)) < self->chunks;) {
        self->results[chunk] = self->function(self->arrays + chunk * self->width, self->counts[chunk]);
    }
    return NULL;
}

void on_two_threads(formula *function, item *const *arrays, const size_t *counts, float *results, size_t chunks,
                    size_t width)
{
    Work shared = {function, arrays, counts, results, chunks, width, 0};
    pthread_t other;
    int failed = pthread_create(&other, NULL, work, &shared);
    work(&shared);
    if (!failed) {
        pthread_join(other, NULL);
    }
}
