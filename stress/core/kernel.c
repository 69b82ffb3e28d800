/* Threads run one kernel over their own ranges of shared arrays, on each instruction set. The arrays are allocated to
 * the byte, so that AddressSanitizer sees any strip that goes too far. */
#include "driver.h"
#include "kernel/run.h"

enum { NONE, X, Y, SUMS, HALF, OLD, VALUES, ROW_SUMS, SPREAD, FACTOR };

static const ft_place places[] = {
    [NONE] = {FT_PLACE_STRIP, FT_float32, FT_ONCE, 0},      [X] = {FT_PLACE_ARRAY, FT_float32, FT_ELEMENTS, 0},
    [Y] = {FT_PLACE_ARRAY, FT_int8, FT_ELEMENTS, 1},        [SUMS] = {FT_PLACE_ARRAY, FT_float64, FT_ROWS, 2},
    [HALF] = {FT_PLACE_ARRAY, FT_float16, FT_ELEMENTS, 3},  [OLD] = {FT_PLACE_TILE, FT_float32, FT_ELEMENTS, 0},
    [VALUES] = {FT_PLACE_TILE, FT_float32, FT_ELEMENTS, 1}, [ROW_SUMS] = {FT_PLACE_TILE, FT_float32, FT_ROWS, 2},
    [SPREAD] = {FT_PLACE_TILE, FT_float32, FT_ELEMENTS, 3}, [FACTOR] = {FT_PLACE_CONSTANT, FT_float32, FT_ONCE, 0},
};

#define LOAD(type, place) {FT_OP_LOAD + FT_##type, place, NONE}
#define STORE(type, place) {FT_OP_STORE + FT_##type, place, NONE}

/* half = 4 / y; sums = half.sum(-1); x += sums[:, None] */
static const ft_instruction instructions[] = {
    LOAD(int8, Y),
    {FT_OP_divide_into, FACTOR, NONE},
    {FT_OP_to_float16, NONE, NONE},
    STORE(float16, HALF),
    STORE(float32, VALUES),
    {0, VALUES, NONE},
    STORE(float32, ROW_SUMS),
    LOAD(float32, ROW_SUMS),
    STORE(float64, SUMS),
    {0, ROW_SUMS, NONE},
    STORE(float32, SPREAD),
    LOAD(float32, X),
    {FT_OP_add, SPREAD, NONE},
    {FT_OP_save, X, OLD},
    STORE(float32, X),
};
static const ft_step steps[] = {
    {FT_STEP_chain, FT_ELEMENTS, 0, 0, 5, 0},  {FT_STEP_sum, FT_ROWS, 0, 5, 2, 0},
    {FT_STEP_chain, FT_ROWS, 1, 7, 2, 0},      {FT_STEP_spread, FT_ELEMENTS, 0, 9, 2, 0},
    {FT_STEP_chain, FT_ELEMENTS, 0, 11, 4, 0},
};

/* (x * x).sum(), x.max() */
static const ft_place total_places[] = {
    {FT_PLACE_STRIP, FT_float32, FT_ONCE, 0},    {FT_PLACE_ARRAY, FT_float32, FT_ELEMENTS, 0},
    {FT_PLACE_TILE, FT_float32, FT_ELEMENTS, 0}, {FT_PLACE_TOTAL, FT_float32, FT_ONCE, 0},
    {FT_PLACE_TOTAL, FT_float32, FT_ONCE, 1},
};
static const ft_instruction total_instructions[] = {
    LOAD(float32, 1), {FT_OP_square, NONE, NONE}, STORE(float32, 2), {0, 2, NONE}, STORE(float32, 3),
    {0, 1, NONE},     STORE(float32, 4),
};
static const ft_step total_steps[] = {
    {FT_STEP_chain, FT_ELEMENTS, 0, 0, 3, 0}, {FT_STEP_sum, FT_ONCE, 0, 3, 2, 0}, {FT_STEP_max, FT_ONCE, 0, 5, 2, 0}};

#define COUNT(array) (sizeof(array) / sizeof *(array))
static const ft_kernel by_rows = {places,        instructions,        steps,        NULL,
                                  COUNT(places), COUNT(instructions), COUNT(steps), 0};
static const ft_kernel totalling = {total_places,        total_instructions,        total_steps,        NULL,
                                    COUNT(total_places), COUNT(total_instructions), COUNT(total_steps), 0};

typedef struct {
    const ft_instruction_set *set;
    size_t rows, row; /* for each thread */
    char *arrays[4];
} Shared;

/* The last thread's last divisor is 0, so it must stop before that tile with its argument as it was. */
static void update(unsigned thread, void *argument)
{
    Shared *shared = argument;
    size_t share = shared->rows * shared->row, start = thread * share;
    ft_range range = {shared->arrays, (const double[]){4}, NULL, THREADS * share, shared->row, start, start + share};
    ft_runner *runner = ft_runner_new(&by_rows, shared->set, range.size, range.row, thread % 2);
    CHECK(runner && ft_run(runner, &range, FT_DIVIDE) == (thread == THREADS - 1 ? FT_DIVIDE : 0));
    CHECK(thread < THREADS - 1 || range.start < range.stop);
    for (size_t i = start; i < start + share; i++) {
        CHECK(((float *)shared->arrays[0])[i] == (i < range.start ? 1 + 2.0f * shared->row : 1));
        CHECK(i >= range.start || ((double *)shared->arrays[2])[i / shared->row] == 2.0 * shared->row);
    }
    ft_runner_free(runner);
}

static void total(unsigned thread, void *argument)
{
    Shared *shared = argument;
    size_t share = shared->rows * shared->row;
    double totals[2];
    ft_range range = {shared->arrays, NULL, totals, THREADS * share, 0, thread * share, (thread + 1) * share};
    ft_runner *runner = ft_runner_new(&totalling, shared->set, range.size, 0, false);
    CHECK(runner && ft_run(runner, &range, FT_INVALID) == 0 && totals[0] == share && totals[1] == 1);
    ft_runner_free(runner);
}

void drive_kernel(void)
{
    CHECK(ft_kernel_is_valid(&by_rows) && ft_kernel_is_valid(&totalling));
    static const size_t shapes[][2] = {{1, 1}, {3, 1}, {1000, 3}, {2, 127}, {40, 129}, {3, 2048}, {2, 4099}};
    for (size_t set = 0; ft_usable_instruction_set(set); set++) {
        for (size_t i = 0; i < COUNT(shapes); i++) {
            size_t rows = THREADS * shapes[i][0], size = rows * shapes[i][1];
            Shared shared = {ft_usable_instruction_set(set),
                             shapes[i][0],
                             shapes[i][1],
                             {malloc(4 * size), malloc(size), malloc(8 * rows), malloc(2 * size)}};
            for (size_t j = 0; j < size; j++) {
                ((float *)shared.arrays[0])[j] = 1;
                shared.arrays[1][j] = j + 1 < size ? 2 : 0;
            }
            race(total, &shared);
            race(update, &shared);
            for (size_t j = 0; j < COUNT(shared.arrays); j++) {
                free(shared.arrays[j]);
            }
        }
    }
    fail_after(0);
    CHECK(!ft_runner_new(&by_rows, &ft_baseline, 1, 1, false) && failure_came());
}
