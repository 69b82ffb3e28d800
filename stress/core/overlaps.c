/* Random strided spans, against a list of the bytes that each covers. */
#include "core/overlaps.h"

#include "driver.h"

enum { BYTES = 1024, CALLS = 80, USES = 2 * CALLS, ROUNDS = 300 };

typedef struct {
    ft_axis axes[FT_MOST_AXES];
    ft_span span;
    uint64_t covered[BYTES / 64];
    bool written;
} Use;

static unsigned below(unsigned limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(state >> 33) % limit;
}

/* `scale` is from 1 to 6. Small ones make spans that seldom meet. */
static void invent(Use *use, unsigned scale)
{
    static const int strides[] = {0, 1, 2, 3, 4, 8, 12, 24, 24, 24, 25, -1, -4, -24};
    unsigned address = 400 + below(200), size = 1 + below(scale), lengths[3];
    int steps[3];
    *use = (Use){.written = below(3)};
    use->span = ft_span_of_element(address, size, use->axes);
    for (int axis = 0; axis < 3; axis++) {
        lengths[axis] = 1 + below(scale);
        steps[axis] = strides[below(sizeof strides / sizeof *strides)];
        ft_span_repeat(&use->span, lengths[axis], steps[axis]);
    }
    for (unsigned n = 0; n < size * lengths[0] * lengths[1] * lengths[2]; n++) {
        unsigned byte = address + n % size, rest = n / size;
        for (int axis = 0; axis < 3; rest /= lengths[axis++]) {
            byte += rest % lengths[axis] * (unsigned)steps[axis];
        }
        use->covered[byte / 64] |= (uint64_t)1 << byte % 64;
    }
}

static bool conflict(const Use *uses, unsigned first, unsigned second)
{
    bool found = false;
    for (unsigned pair = 0; pair < 4; pair++) {
        const Use *a = &uses[2 * first + pair / 2], *b = &uses[2 * second + pair % 2];
        bool meet = false;
        for (int word = 0; word < BYTES / 64; word++) {
            meet |= (a->covered[word] & b->covered[word]) != 0;
        }
        int64_t work = 1 << 20;
        CHECK(ft_spans_meet(&a->span, &b->span, &work) == meet);
        found |= meet && (a->written || b->written);
    }
    return found;
}

/* Returns false when out of memory. */
static bool check_order(const Use *uses, unsigned calls)
{
    ft_overlaps *overlaps = ft_overlaps_new(calls);
    bool added = overlaps;
    for (unsigned i = 0; added && i < 2 * calls; i++) {
        added = ft_overlaps_add(overlaps, i / 2, &uses[i].span, uses[i].written);
    }
    const uint32_t *stages;
    const int32_t *awaited;
    int waits = added ? ft_overlaps_order(overlaps, &stages, &awaited) : -1;
    for (unsigned call = 0; waits >= 0 && call < calls; call++) {
        bool has_earlier = false, has_any = false;
        for (unsigned other = 0; other < calls; other++) {
            if (other != call && conflict(uses, other, call)) {
                CHECK(waits && (other < call) == (stages[other] < stages[call]) && stages[other] != stages[call]);
                has_earlier |= other < call;
                has_any = true;
            }
        }
        CHECK(!waits || ((awaited[call] >= 0) == has_earlier && (stages[call] != 0) == has_any));
        CHECK(!has_earlier ||
              (conflict(uses, (unsigned)awaited[call], call) && stages[awaited[call]] + 1 == stages[call]));
    }
    ft_overlaps_free(overlaps);
    return waits >= 0;
}

void drive_overlaps(void)
{
    static Use uses[USES];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < USES; i++) {
            invent(&uses[i], 1 + round % 6);
        }
        CHECK(check_order(uses, 2 + below(round % 5 ? 12 : CALLS - 1)));
    }
    for (int spared = 0;; spared++) {
        fail_after(spared);
        bool done = check_order(uses, 20);
        CHECK(done != failure_came());
        if (done) {
            break;
        }
    }
    ft_axis axes[FT_MOST_AXES];
    ft_span absurd = ft_span_of_element(8, 8, axes);
    ft_span_repeat(&absurd, UINT64_MAX, INT64_MIN);
    ft_span_repeat(&absurd, 3, 16);
    CHECK(ft_spans_meet(&absurd, &uses[0].span, &(int64_t){1}));
}
