/* The engine's own loops, which are compiled once for each instruction set. */
#ifndef FT_KERNEL_LOOPS_H
#define FT_KERNEL_LOOPS_H

#include "kernel/kernel.h"

/* Where a place's values are for this tile, and the bytes from one to the next: 0 if each strip finds the same. */
typedef struct {
    char *at;
    uint32_t size;
    bool streams; /* stores pass the cache by, and so need not first read what they overwrite */
} ft_cursor;

/* For floats, or for doubles. Those that return a bool say whether they are in doubt. */
typedef struct {
    struct {
        size_t strip; /* a power of two, of which `count` is a multiple */
        bool (*run)(const ft_instruction *first, const ft_instruction *end, const ft_cursor *cursors, size_t done,
                    size_t count);
    } chains[2]; /* for most of a tile, and for its end */
    void (*fill)(char *strip, double value);
    /* Repeats each row's value. It may write up to a strip past the end. */
    void (*spread)(const char *from, char *to, size_t rows, size_t length);
    void (*sum)(const char *from, char *to, size_t rows, size_t length);
    bool (*max)(const char *from, char *to, size_t rows, size_t length);
    bool (*min)(const char *from, char *to, size_t rows, size_t length);
} ft_lane_loops;

typedef struct {
    const char *name;
    const ft_lane_loops *lanes[2]; /* by a step's `wide` */
} ft_instruction_set;

/* The vector registers need an aligned stack, which GCC for Windows does not keep unless the assembler is told to use
 * only unaligned moves. A build that does so defines FT_UNALIGNED_MOVES. */
#if defined(__x86_64__) && (!defined(_WIN32) || defined(__clang__) || defined(FT_UNALIGNED_MOVES))
#define FT_HAS_AVX 1
extern const ft_instruction_set ft_avx512, ft_avx2;
#else
#define FT_HAS_AVX 0
#endif
extern const ft_instruction_set ft_baseline;

/* Where NumPy's pairwise summation divides more than 128 values. */
static inline size_t ft_first_half(size_t count)
{
    return count / 2 - count / 2 % 8;
}

#endif
