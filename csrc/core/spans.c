#include "core/spans.h"

#include <string.h>

/* No real array is wider, and sums of a few such widths cannot overflow. */
static const uint64_t WIDEST = (uint64_t)1 << 60;

static uint64_t width_of(const ft_span *span)
{
    return span->bounds.high - span->bounds.low;
}

ft_span ft_span_of_element(uint64_t address, uint64_t size, ft_axis *axes)
{
    return (ft_span){{address, address + size - 1}, size, axes, 0};
}

/* Whether the sums of an offset from each are again evenly spaced. If so, `small` now offers them. */
static bool absorb(ft_axis *small, ft_axis large)
{
    if (large.stride > small->stride * (small->steps + 1) || large.stride % small->stride) {
        return false;
    }
    small->steps += large.stride / small->stride * large.steps;
    return true;
}

/* Adds an axis, but leaves the bounds as they are. */
static void insert(ft_span *span, ft_axis axis)
{
    unsigned place = span->count++, kept = 0;
    for (; place && span->axes[place - 1].stride > axis.stride; place--) {
        span->axes[place] = span->axes[place - 1];
    }
    span->axes[place] = axis;
    for (unsigned i = 0; i < span->count; i++) {
        axis = span->axes[i];
        if (!kept && axis.stride <= span->run) {
            span->run += axis.stride * axis.steps;
        } else if (!kept || !absorb(&span->axes[kept - 1], axis)) {
            span->axes[kept++] = axis;
        }
    }
    span->count = kept;
}

void ft_span_repeat(ft_span *span, uint64_t length, int64_t stride)
{
    ft_axis axis = {stride < 0 ? -(uint64_t)stride : (uint64_t)stride, length - 1};
    uint64_t reach;
    bool absurd = __builtin_mul_overflow(axis.stride, axis.steps, &reach) || reach >= WIDEST;
    if (absurd || width_of(span) >= WIDEST - reach || span->count == FT_MOST_AXES ||
        reach > (stride < 0 ? span->bounds.low : UINT64_MAX - span->bounds.high)) {
        *span = (ft_span){{0, UINT64_MAX}, UINT64_MAX, span->axes, 0};
    } else if (reach) {
        *(stride < 0 ? &span->bounds.low : &span->bounds.high) += stride < 0 ? -reach : reach;
        insert(span, axis);
    }
}

bool ft_spans_equal(const ft_span *a, const ft_span *b)
{
    return a->bounds.low == b->bounds.low && a->run == b->run && a->count == b->count &&
           (!a->count || !memcmp(a->axes, b->axes, a->count * sizeof(ft_axis)));
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

typedef struct {
    ft_span sum;
    uint64_t reach[2 * FT_MOST_AXES + 1]; /* the largest offset that the run and so many axes offer */
    uint64_t unit[2 * FT_MOST_AXES + 1];  /* what the strides of so many axes are all multiples of */
    int64_t *work;
} Search;

/* Whether the run and the first `count` axes offer `offset`, which is within their reach. */
static bool offers(const Search *search, unsigned count, uint64_t offset)
{
    if (!count || offset % search->unit[count] >= search->sum.run) {
        return !count;
    }
    ft_axis axis = search->sum.axes[count - 1];
    uint64_t rest = search->reach[count - 1];
    uint64_t step = offset > rest ? (offset - rest - 1) / axis.stride + 1 : 0;
    for (; step <= axis.steps && step * axis.stride <= offset; step++) {
        if (--*search->work < 0 || offers(search, count - 1, offset - step * axis.stride)) {
            return true;
        }
    }
    return false;
}

/* A span is symmetric, so a byte in both lies some offset of a's above its low end, and some offset of b's below its
 * high end. The distance between those ends must then be a sum of two such offsets. */
bool ft_spans_meet(const ft_span *a, const ft_span *b, int64_t *work)
{
    if (a->bounds.high < b->bounds.low || b->bounds.high < a->bounds.low) {
        return false;
    }
    if (!(a->count || b->count) || width_of(a) >= WIDEST || width_of(b) >= WIDEST || --*work < 0) {
        return true;
    }
    ft_axis axes[2 * FT_MOST_AXES];
    Search search;
    search.sum = (ft_span){.run = a->run + b->run - 1, .axes = axes};
    search.work = work;
    for (unsigned i = 0; i < a->count + b->count; i++) {
        insert(&search.sum, i < a->count ? a->axes[i] : b->axes[i - a->count]);
    }
    search.reach[0] = search.sum.run - 1;
    search.unit[0] = 0;
    for (unsigned i = 0; i < search.sum.count; i++) {
        search.reach[i + 1] = search.reach[i] + axes[i].stride * axes[i].steps;
        search.unit[i + 1] = common_divisor(axes[i].stride, search.unit[i]);
    }
    return offers(&search, search.sum.count, b->bounds.high - a->bounds.low);
}

ft_interval ft_span_residues(const ft_span *span, uint64_t origin, uint64_t period)
{
    uint64_t low = (span->bounds.low - origin) % period, width = span->run - 1;
    for (unsigned i = 0; i < span->count; i++) {
        width += span->axes[i].stride % period * span->axes[i].steps;
    }
    return width < period - low ? (ft_interval){low, low + width} : (ft_interval){0, period - 1};
}
