#include "kernel/run.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#if FT_HAS_AVX
#include <cpuid.h>
#endif

/* A sum's tiles come from halving, and so are from half of their limit up to it. */
enum { TILE = 2048, SUM_TILE = 2 * TILE, LINE = 64, STRIP_BYTES = FT_LONGEST_STRIP * sizeof(double) };
enum { ERRORS = FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID };

struct ft_runner {
    const ft_kernel *kernel;
    const ft_instruction_set *set;
    const double *constants; /* those that the strips hold now */
    size_t totals, arrays;
    uint16_t array_places[FT_MOST_ARRAYS];
    bool has_rows, stores;
    int errors;        /* of this tile, which a library's loop may have cleared since */
    char *pads;        /* a strip for each place */
    ft_cursor *padded; /* for the last strip of a tile */
    ft_cursor cursors[];
};

const ft_instruction_set *ft_usable_instruction_set(size_t number)
{
    const ft_instruction_set *sets[3];
    size_t count = 0;
#if FT_HAS_AVX
    unsigned a, b, c, d;
    if (__builtin_cpu_supports("avx2") && __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C) {
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
            sets[count++] = &ft_avx512;
        }
        sets[count++] = &ft_avx2;
    }
#endif
    sets[count++] = &ft_baseline;
    return number < count ? sets[number] : NULL;
}

bool ft_kernel_is_valid(const ft_kernel *kernel)
{
    bool valid = kernel->place_count <= FT_MOST_PLACES;
    for (const ft_place *place = kernel->places; place < kernel->places + kernel->place_count; place++) {
        size_t most = place->role == FT_PLACE_ARRAY   ? FT_MOST_ARRAYS
                      : place->role == FT_PLACE_TOTAL ? FT_MOST_TOTALS
                                                      : FT_MOST_PLACES;
        valid &= place->role <= FT_PLACE_TOTAL && place->type < FT_TYPE_COUNT && place->extent <= FT_ONCE &&
                 place->index < most;
    }
    for (size_t i = 0; i < kernel->instruction_count; i++) {
        ft_instruction instruction = kernel->instructions[i];
        valid &= instruction.operation < FT_OP_COUNT && instruction.place < kernel->place_count &&
                 instruction.other < kernel->place_count;
    }
    for (const ft_step *step = kernel->steps; step < kernel->steps + kernel->step_count; step++) {
        valid &= step->kind < FT_STEP_KIND_COUNT && step->extent <= FT_ONCE && step->wide <= 1 &&
                 (size_t)step->first + step->count <= kernel->instruction_count &&
                 (step->kind == FT_STEP_call ? step->loop < kernel->loop_count && step->count <= 4
                                             : step->kind == FT_STEP_chain || step->count == 2);
    }
    return valid;
}

static size_t round_up(size_t count, size_t multiple)
{
    return (count + multiple - 1) / multiple * multiple;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t most(size_t a, size_t b)
{
    return a > b ? a : b;
}

ft_runner *ft_runner_new(const ft_kernel *kernel, const ft_instruction_set *set, size_t longest, size_t row,
                         bool streams)
{
    size_t count = kernel->place_count, of_role[FT_PLACE_TOTAL + 1] = {0}, widest = 1;
    bool has_rows = false, stores = false;
    for (const ft_place *place = kernel->places; place < kernel->places + count; place++) {
        of_role[place->role] = most(of_role[place->role], place->index + 1u);
        widest = place->role == FT_PLACE_TILE ? most(widest, ft_type_size(place->type)) : widest;
        has_rows |= place->extent == FT_ROWS;
    }
    for (const ft_instruction *at = kernel->instructions; at < kernel->instructions + kernel->instruction_count; at++) {
        stores |= at->operation >= FT_OP_STORE && kernel->places[at->place].role == FT_PLACE_ARRAY;
    }
    /* The odd line keeps tiles from touching, which sends NumPy to other loops, and from lying alike in their pages. */
    size_t elements = round_up(least(longest, has_rows                  ? most(TILE, row)
                                              : of_role[FT_PLACE_TOTAL] ? SUM_TILE
                                                                        : TILE),
                               FT_LONGEST_STRIP) +
                      FT_LONGEST_STRIP;
    size_t tile = elements * widest + LINE, head = sizeof(ft_runner) + 2 * count * sizeof(ft_cursor);
    size_t strips = of_role[FT_PLACE_STRIP] + of_role[FT_PLACE_CONSTANT] + count;
    ft_runner *runner = malloc(head + LINE + strips * STRIP_BYTES + of_role[FT_PLACE_TILE] * tile);
    if (!runner) {
        return NULL;
    }
    char *spills = (char *)runner + head + LINE - ((uintptr_t)runner + head) % LINE;
    char *constants = spills + of_role[FT_PLACE_STRIP] * STRIP_BYTES, *tiles = spills + strips * STRIP_BYTES;
    *runner = (ft_runner){.kernel = kernel,
                          .set = set,
                          .totals = of_role[FT_PLACE_TOTAL],
                          .has_rows = has_rows,
                          .stores = stores,
                          .pads = tiles - count * STRIP_BYTES,
                          .padded = runner->cursors + count};
    for (size_t i = 0; i < count; i++) {
        ft_place place = kernel->places[i];
        uint32_t size = (uint32_t)ft_type_size(place.type);
        if (place.role == FT_PLACE_ARRAY && runner->arrays < FT_MOST_ARRAYS) {
            runner->array_places[runner->arrays++] = (uint16_t)i;
        }
        runner->cursors[i] = place.role == FT_PLACE_TILE    ? (ft_cursor){tiles + place.index * tile, size, false}
                             : place.role == FT_PLACE_STRIP ? (ft_cursor){spills + place.index * STRIP_BYTES, 0, false}
                             : place.role == FT_PLACE_CONSTANT
                                 ? (ft_cursor){constants + place.index * STRIP_BYTES, 0, false}
                                 : (ft_cursor){runner->pads + i * STRIP_BYTES, size, false};
    }
    for (size_t i = 0; streams && i < kernel->instruction_count; i++) {
        ft_instruction at = kernel->instructions[i];
        bool is_new = !i || kernel->instructions[i - 1].operation != FT_OP_save; /* or else it is an argument */
        runner->cursors[at.place].streams |=
            at.operation >= FT_OP_STORE + FT_float16 && is_new && kernel->places[at.place].role == FT_PLACE_ARRAY;
    }
    if (fetestexcept(ERRORS)) { /* those of whatever ran before */
        feclearexcept(ERRORS);
    }
    return runner;
}

void ft_runner_free(ft_runner *runner)
{
#if FT_HAS_AVX
    __builtin_ia32_sfence(); /* no lock or atomic operation orders the stores that passed the cache by */
#endif
    free(runner);
}

/* Points a place at a strip of its own, for the `left` values from `done` on. If it is to be read, the strip is filled
 * up with copies of those values, which can raise no error that they do not. */
static void pad(ft_runner *runner, size_t place, size_t done, size_t left, size_t strip, bool read)
{
    ft_cursor real = runner->cursors[place], *padded = &runner->padded[place];
    if (!real.size || padded->at != real.at) {
        return;
    }
    *padded = (ft_cursor){runner->pads + place * STRIP_BYTES, real.size, false};
    for (size_t filled = 0; read && filled < strip; filled += left) {
        if (filled) {
            left = least(filled, strip - filled);
        }
        memcpy(padded->at + filled * real.size, filled ? padded->at : real.at + done * real.size, left * real.size);
    }
}

static bool run_last_strip(ft_runner *runner, const ft_step *step, size_t done, size_t left)
{
    const ft_lane_loops *loops = runner->set->lanes[step->wide];
    const ft_instruction *first = runner->kernel->instructions + step->first, *end = first + step->count;
    size_t strip = loops->chains[1].strip;
    memcpy(runner->padded, runner->cursors, runner->kernel->place_count * sizeof(ft_cursor));
    for (const ft_instruction *at = first; at < end; at++) {
        if (at->operation == FT_OP_prefetch) {
            continue;
        }
        pad(runner, at->place, done, left, strip, at->operation < FT_OP_STORE);
        pad(runner, at->other, done, left, strip, at->operation != FT_OP_save);
    }
    bool doubt = loops->chains[1].run(first, end, runner->padded, 0, strip);
    for (const ft_instruction *at = first; at < end; at++) {
        if (at->operation >= FT_OP_STORE || at->operation == FT_OP_save) {
            size_t place = at->operation == FT_OP_save ? at->other : at->place;
            ft_cursor real = runner->cursors[place];
            memcpy(real.at + done * real.size, runner->padded[place].at, left * real.size);
        }
    }
    return doubt;
}

static bool run_chain(ft_runner *runner, const ft_step *step, size_t count)
{
    const ft_lane_loops *loops = runner->set->lanes[step->wide];
    const ft_instruction *first = runner->kernel->instructions + step->first;
    size_t done = 0;
    bool doubt = false;
    for (size_t i = 0; i < 2; i++) {
        size_t stop = count & -loops->chains[i].strip;
        doubt |= done < stop && loops->chains[i].run(first, first + step->count, runner->cursors, done, stop);
        done = stop;
    }
    return (done < count && run_last_strip(runner, step, done, count - done)) || doubt;
}

static bool run_call(ft_runner *runner, const ft_step *step, size_t count)
{
    const ft_kernel *kernel = runner->kernel;
    char *data[4];
    ptrdiff_t strides[4], length = (ptrdiff_t)count;
    for (size_t i = 0; i < step->count; i++) {
        size_t place = kernel->instructions[step->first + i].place;
        data[i] = runner->cursors[place].at;
        strides[i] = kernel->places[place].extent == FT_ONCE ? 0 : (ptrdiff_t)runner->cursors[place].size;
    }
    runner->errors |= fetestexcept(ERRORS);
    const ft_library_loop *loop = &kernel->loops[step->loop];
    bool failed = loop->function(loop->context, data, &length, strides, loop->extra) < 0;
    runner->errors |= fetestexcept(ERRORS);
    return failed;
}

/* Returns whether it is in doubt. A chain of elements runs over `reach` of them. */
static bool run_step(ft_runner *runner, const ft_step *step, const size_t counts[], size_t reach)
{
    if (step->kind == FT_STEP_chain) {
        return run_chain(runner, step, step->extent == FT_ELEMENTS ? reach : counts[step->extent]);
    }
    if (step->kind == FT_STEP_call) {
        return run_call(runner, step, step->extent == FT_ELEMENTS ? reach : counts[step->extent]);
    }
    const ft_lane_loops *loops = runner->set->lanes[step->wide];
    const ft_instruction *operands = runner->kernel->instructions + step->first;
    char *from = runner->cursors[operands[0].place].at, *to = runner->cursors[operands[1].place].at;
    size_t rows = step->extent == FT_ONCE ? 1 : counts[FT_ROWS], length = counts[FT_ELEMENTS] / rows;
    if (step->kind == FT_STEP_max || step->kind == FT_STEP_min) {
        return (step->kind == FT_STEP_max ? loops->max : loops->min)(from, to, rows, length);
    }
    (step->kind == FT_STEP_sum ? loops->sum : loops->spread)(from, to, rows, length);
    return false;
}

/* Puts back what this tile wrote to the arguments. A tile runs all its steps even in doubt, so each has been saved. */
static void undo(ft_runner *runner, const size_t counts[])
{
    const ft_kernel *kernel = runner->kernel;
    for (const ft_instruction *at = kernel->instructions; at < kernel->instructions + kernel->instruction_count; at++) {
        if (at->operation == FT_OP_save) {
            ft_cursor saved = runner->cursors[at->other];
            memcpy(runner->cursors[at->place].at, saved.at, counts[FT_ELEMENTS] * saved.size);
        }
    }
}

/* Returns the watched errors since the last time, by NumPy's numbers. Clearing is slow, so the others stay set. */
static int take_errors(ft_runner *runner, int watched)
{
    int raised = runner->errors | fetestexcept(ERRORS);
    int errors = (raised & FE_DIVBYZERO ? FT_DIVIDE : 0) | (raised & FE_OVERFLOW ? FT_OVERFLOW : 0) |
                 (raised & FE_UNDERFLOW ? FT_UNDERFLOW : 0) | (raised & FE_INVALID ? FT_INVALID : 0);
    runner->errors = 0;
    if (errors & watched) {
        feclearexcept(ERRORS);
    }
    return errors & watched;
}

static int run_tile(ft_runner *runner, const ft_range *range, size_t start, size_t count, int watched)
{
    const ft_kernel *kernel = runner->kernel;
    size_t firsts[] = {start, runner->has_rows ? start / range->row : 0};
    size_t counts[] = {count, runner->has_rows ? count / range->row : 1, 1};
    for (size_t i = 0; i < runner->arrays; i++) {
        ft_place place = kernel->places[runner->array_places[i]];
        ft_cursor *cursor = &runner->cursors[runner->array_places[i]];
        cursor->at = range->arrays[place.index] + firsts[place.extent == FT_ROWS] * cursor->size;
    }
    /* A sum's tiles are seldom whole strips. Computing a few of the next one's elements is quicker than padding. */
    size_t reach = round_up(count, runner->set->lanes[0]->chains[0].strip);
    reach = runner->stores || runner->has_rows || start + reach > range->size ? count : reach;
    bool doubt = false;
    for (size_t i = 0; i < kernel->step_count; i++) {
        doubt |= run_step(runner, &kernel->steps[i], counts, reach);
    }
    int failure = (runner->totals ? 0 : take_errors(runner, watched)) | (doubt ? FT_DOUBT : 0);
    if (failure) {
        undo(runner, counts);
    }
    return failure;
}

static double combine(const ft_step *step, double first, double second)
{
    if (step->kind == FT_STEP_sum) {
        return step->wide ? first + second : (float)first + (float)second;
    }
    return (step->kind == FT_STEP_max ? second > first : second < first) ? second : first;
}

/* Halves the range as NumPy's summation does, down to tiles. */
static int reduce(ft_runner *runner, const ft_range *range, size_t start, size_t count, int watched, double *totals)
{
    const ft_kernel *kernel = runner->kernel;
    double second[FT_MOST_TOTALS];
    size_t half = ft_first_half(count);
    int failure = count <= SUM_TILE ? run_tile(runner, range, start, count, watched)
                                    : reduce(runner, range, start, half, watched, totals);
    if (failure ||
        (count > SUM_TILE && (failure = reduce(runner, range, start + half, count - half, watched, second)))) {
        return failure;
    }
    for (const ft_step *step = kernel->steps; step < kernel->steps + kernel->step_count; step++) {
        if (step->kind >= FT_STEP_sum && step->extent == FT_ONCE) {
            size_t place = kernel->instructions[step->first + 1].place, index = kernel->places[place].index;
            const char *found = runner->cursors[place].at;
            if (count <= SUM_TILE) {
                totals[index] = step->wide ? *(const double *)found : *(const float *)found;
            } else {
                totals[index] = combine(step, totals[index], second[index]);
            }
        }
    }
    return 0;
}

int ft_run(ft_runner *runner, ft_range *range, int watched)
{
    const ft_kernel *kernel = runner->kernel;
    for (size_t i = 0; range->constants != runner->constants && i < kernel->place_count; i++) {
        ft_place place = kernel->places[i];
        if (place.role == FT_PLACE_CONSTANT) {
            runner->set->lanes[place.type == FT_float64]->fill(runner->cursors[i].at, range->constants[place.index]);
        }
    }
    runner->constants = range->constants;
    if (runner->totals) {
        int failure = reduce(runner, range, range->start, range->stop - range->start, watched, range->totals);
        return failure | take_errors(runner, watched);
    }
    size_t tile = runner->has_rows ? most(TILE / range->row, 1) * range->row : TILE;
    for (; range->start < range->stop; range->start += tile) {
        int failure = run_tile(runner, range, range->start, least(tile, range->stop - range->start), watched);
        if (failure) {
            return failure;
        }
    }
    return 0;
}
