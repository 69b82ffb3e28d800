/* A kernel is one pass of a fused function over its arrays. `_fusion/compiler.py` makes them.
 *
 * The arrays are cut into tiles, which stay in the cache while each of the kernel's steps runs over them. Most steps
 * are chains: instructions for a machine with one accumulator, which is several vector registers wide. A chain takes a
 * tile through the accumulator a strip at a time, so a value goes to memory only if it is needed again later.
 *
 * Every value in a chain is a float, or else every value is a double, whatever its dtype. A bool is 0 or 1, and an
 * operation on 16-bit floats is one on floats and then a rounding. Where that cannot give the library's answer, as for
 * an integer above 2**53, the kernel stops in doubt, and its caller asks the library. */
#ifndef FT_KERNEL_KERNEL_H
#define FT_KERNEL_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FT_TYPES(X)                                                                                                    \
    X(bool, 1)                                                                                                         \
    X(int8, 1)                                                                                                         \
    X(uint8, 1)                                                                                                        \
    X(int16, 2)                                                                                                        \
    X(uint16, 2)                                                                                                       \
    X(int32, 4)                                                                                                        \
    X(uint32, 4)                                                                                                       \
    X(int64, 8)                                                                                                        \
    X(uint64, 8)                                                                                                       \
    X(float16, 2)                                                                                                      \
    X(bfloat16, 2)                                                                                                     \
    X(float32, 4)                                                                                                      \
    X(float64, 8)

/* `_fusion/operations.py` says what each computes. The last two compute nothing: `save` copies a strip from its
 * place to its other place, and `prefetch` asks for the memory that an array's place will come to soon. */
#define FT_OPERATIONS(X)                                                                                               \
    X(add)                                                                                                             \
    X(subtract)                                                                                                        \
    X(subtract_from)                                                                                                   \
    X(multiply)                                                                                                        \
    X(divide)                                                                                                          \
    X(divide_into)                                                                                                     \
    X(max_or_first)                                                                                                    \
    X(max_or_second)                                                                                                   \
    X(min_or_first)                                                                                                    \
    X(min_or_second)                                                                                                   \
    X(less)                                                                                                            \
    X(less_equal)                                                                                                      \
    X(greater)                                                                                                         \
    X(greater_equal)                                                                                                   \
    X(equal)                                                                                                           \
    X(not_equal)                                                                                                       \
    X(negative)                                                                                                        \
    X(absolute)                                                                                                        \
    X(square)                                                                                                          \
    X(sqrt)                                                                                                            \
    X(rint)                                                                                                            \
    X(where)                                                                                                           \
    X(to_integer)                                                                                                      \
    X(to_float16)                                                                                                      \
    X(to_bfloat16)                                                                                                     \
    X(to_float32)                                                                                                      \
    X(to_odd_float32)                                                                                                  \
    X(save)                                                                                                            \
    X(prefetch)

#define FT_STEP_KINDS(X) X(chain) X(call) X(spread) X(sum) X(max) X(min)

typedef enum {
#define X(name, size) FT_##name,
    FT_TYPES(X)
#undef X
        FT_TYPE_COUNT
} ft_type;

typedef enum {
#define X(name) FT_OP_##name,
    FT_OPERATIONS(X)
#undef X
        FT_OP_LOAD, /* plus the place's type, as is the next */
    FT_OP_STORE = FT_OP_LOAD + FT_TYPE_COUNT,
    FT_OP_COUNT = FT_OP_STORE + FT_TYPE_COUNT
} ft_operation;

typedef enum {
#define X(name) FT_STEP_##name,
    FT_STEP_KINDS(X)
#undef X
        FT_STEP_KIND_COUNT
} ft_step_kind;

/* How many values something has: one for each element, one for each row, or one for the whole leaf. */
typedef enum { FT_ELEMENTS, FT_ROWS, FT_ONCE } ft_extent;

typedef enum {
    FT_PLACE_ARRAY,    /* a part of an argument or a result */
    FT_PLACE_TILE,     /* passes values from one step to another */
    FT_PLACE_STRIP,    /* holds a value within a chain */
    FT_PLACE_CONSTANT, /* a strip of one number */
    FT_PLACE_TOTAL,    /* the result of a reduction of the whole leaf */
} ft_role;

enum {
    FT_MOST_PLACES = 1024,
    FT_MOST_ARRAYS = 64,
    FT_MOST_TOTALS = 16,
    FT_LONGEST_STRIP = 256,
    FT_LONGEST_ROW = 1 << 16,
};

/* `index` counts among the places of one role. Tiles of different types may have the same, and then share memory. */
typedef struct {
    uint16_t role, type, extent, index;
} ft_place;

/* Both places exist, whether or not the operation reads them. */
typedef struct {
    uint16_t operation, place, other;
} ft_instruction;

/* A chain runs `count` instructions from `first`. Any other step takes the places of those instructions as its
 * operands, with the result last, and a call goes to the library's loop number `loop`. */
typedef struct {
    uint16_t kind, extent, wide, first, count, loop;
} ft_step;

/* A loop of NumPy's, with the layout of its `ufunc_call_info`. */
typedef struct {
    int (*function)(void *context, char *const *data, const ptrdiff_t *count, const ptrdiff_t *strides, void *extra);
    void *context, *extra;
} ft_library_loop;

/* A kernel is immutable, so any number of threads may run one. */
typedef struct {
    const ft_place *places;
    const ft_instruction *instructions;
    const ft_step *steps;
    const ft_library_loop *loops;
    size_t place_count, instruction_count, step_count, loop_count;
} ft_kernel;

/* Why a run stopped. The first four are NumPy's numbers for the floating-point errors. */
enum { FT_DIVIDE = 1, FT_OVERFLOW = 2, FT_UNDERFLOW = 4, FT_INVALID = 8, FT_DOUBT = 16 };

static inline size_t ft_type_size(unsigned type)
{
#define X(name, size) size,
    static const uint8_t sizes[] = {FT_TYPES(X)};
#undef X
    return sizes[type];
}

#endif
