/* The accumulator machine; a part of lanes.h.
 *
 * It calls no function, since a call would take the accumulator out of its registers. A product and a sum are always
 * two instructions, so no compiler can contract them into one rounding. */

/* A NaN stays, and so does the sign of a zero. */
INLINE V NAMED(rint)(V x)
{
    V size = ABSOLUTE(x);
    BITS small = (BITS)size < (BITS)ALL(INTEGRAL);
    V rounded = (CHOOSE(small, size, ALL(0)) + INTEGRAL) - INTEGRAL;
    return CHOOSE(small, (BITS)rounded | ((BITS)x & SIGN), x + 0); /* the sum reports a signalling NaN */
}

/* Toward zero. What C makes of a value that is not from `least` to below `limit` depends on the processor. */
INLINE V NAMED(to_integer)(V x, V least, V limit, BITS *doubt)
{
    V size = ABSOLUTE(x), rounded = NAMED(rint)(size);
    V whole = (V)((BITS)(rounded - TRUTH(rounded > size)) | ((BITS)x & SIGN)) + 0; /* the sum makes -0 into 0 */
    BITS fits = (whole >= least) & (whole < limit);
    *doubt |= ~fits;
    return (V)((BITS)whole & fits);
}

#if WIDE
INLINE V round_to_float32(V x)
{
    narrowed rounded = __builtin_convertvector(x, narrowed);
    __asm__("" : "+m"(rounded)); /* or GCC 12 drops both conversions */
    return __builtin_convertvector(rounded, V);
}

/* Cuts the digits that a float lacks, and sets the last that it has if any were lost. A rounding to 16 bits then gives
 * what it would have from the double. That fails where floats lose digits. */
INLINE V round_to_odd_float32(V x, BITS *doubt)
{
    const int64_t lost = (1 << 29) - 1;
    BITS size = (BITS)ABSOLUTE(x);
    *doubt |= (size < (BITS)ALL(0x1p-126)) & (size > (BITS)ALL(0x1p-135));
    return round_to_float32((V)(((BITS)x | (((BITS)x & lost) + lost)) & ~lost));
}
#endif

/* In these, `a` is a register of the accumulator, and `k` its number. */
#define ON(number, statement)                                                                                          \
    {                                                                                                                  \
        enum { k = number };                                                                                           \
        V a = a##number;                                                                                               \
        statement;                                                                                                     \
        a##number = a;                                                                                                 \
    }
#define EACH(s) ON(0, s) ON(1, s) ON(2, s) ON(3, s) ON(4, s) ON(5, s) ON(6, s) ON(7, s)
#define B (((const V *)at)[k])
#define C (((const V *)other)[k])
#define OTHER (cursors[instruction->other].at + done * cursors[instruction->other].size)
#define COMPUTE(name, value)                                                                                           \
    case FT_OP_##name:                                                                                                 \
        EACH(a = (value)) break;

/* Plain loops of a fixed length, which compilers vectorise. */
#define LOAD_AS(name, type, value)                                                                                     \
    case FT_OP_LOAD + FT_##name:                                                                                       \
        for (size_t i = 0; i < STRIP; i++) {                                                                           \
            type item = ((const type *)at)[i];                                                                         \
            lanes[i] = (LANE)(value);                                                                                  \
        }                                                                                                              \
        EACH(a = ((const V *)lanes)[k])
#define STORE_AS(name, type)                                                                                           \
    case FT_OP_STORE + FT_##name:                                                                                      \
        EACH(((V *)lanes)[k] = a) for (size_t i = 0; i < STRIP; i++)                                                   \
        {                                                                                                              \
            ((type *)at)[i] = (type)lanes[i];                                                                          \
        }                                                                                                              \
        break;
#define CONVERT(name, type)                                                                                            \
    LOAD_AS(name, type, item) break;                                                                                   \
    STORE_AS(name, type)

static TARGET bool NAMED(chain)(const ft_instruction *first, const ft_instruction *end, const ft_cursor *cursors,
                                size_t count)
{
    V a0 = {0}, a1 = {0}, a2 = {0}, a3 = {0}, a4 = {0}, a5 = {0}, a6 = {0}, a7 = {0};
    BITS doubt = {0};
    _Alignas(BYTES) LANE lanes[STRIP];
    for (size_t done = 0; done < count; done += STRIP) {
        for (const ft_instruction *instruction = first; instruction < end; instruction++) {
            char *at = cursors[instruction->place].at + done * cursors[instruction->place].size, *other;
            switch (instruction->operation) {
                COMPUTE(add, a + B)
                COMPUTE(subtract, a - B)
                COMPUTE(subtract_from, B - a)
                COMPUTE(multiply, a * B)
                COMPUTE(divide, a / B)
                COMPUTE(divide_into, B / a)
                /* All bits set is a NaN. */
                COMPUTE(max_or_first, (V)((BITS)NAMED(max)(B, a) | (B != B)))
                COMPUTE(max_or_second, (V)((BITS)NAMED(max)(a, B) | (a != a)))
                COMPUTE(min_or_first, (V)((BITS)NAMED(min)(B, a) | (B != B)))
                COMPUTE(min_or_second, (V)((BITS)NAMED(min)(a, B) | (a != a)))
                COMPUTE(less, TRUTH(a < B))
                COMPUTE(less_equal, TRUTH(a <= B))
                COMPUTE(greater, TRUTH(a > B))
                COMPUTE(greater_equal, TRUTH(a >= B))
                COMPUTE(equal, TRUTH(a == B))
                COMPUTE(not_equal, TRUTH(a != B))
                COMPUTE(negative, -a)
                COMPUTE(absolute, ABSOLUTE(a))
                COMPUTE(square, a * a)
                COMPUTE(sqrt, NAMED(sqrt)(a))
                COMPUTE(rint, NAMED(rint)(a))
            case FT_OP_where:
                other = OTHER;
                EACH(a = CHOOSE(a != 0, B, C)) break;
            case FT_OP_to_integer:
                other = OTHER;
                EACH(a = NAMED(to_integer)(a, B, C, &doubt)) break;
            case FT_OP_save:
                other = OTHER;
                for (size_t i = 0; i < STRIP * cursors[instruction->other].size / BYTES; i++) {
                    ((volatile BITS *)other)[i] = ((const BITS *)at)[i]; /* volatile, or this becomes a call */
                }
                break;

                LOAD_AS(bool, uint8_t, item != 0) break;
                STORE_AS(bool, uint8_t)
                CONVERT(int8, int8_t)
                CONVERT(uint8, uint8_t)
                CONVERT(int16, int16_t)
                CONVERT(uint16, uint16_t)
                CONVERT(int32, int32_t)
                CONVERT(uint32, uint32_t)
                STORE_AS(int64, int64_t)
                STORE_AS(uint64, uint64_t)
#if WIDE
                LOAD_AS(int64, int64_t, item) EACH(doubt |= ABSOLUTE(a) >= 0x1p53) break;
                LOAD_AS(uint64, uint64_t, item) EACH(doubt |= a >= 0x1p53) break;
                CONVERT(float32, float)
                COMPUTE(to_float32, round_to_float32(a))
                COMPUTE(to_odd_float32, round_to_odd_float32(a, &doubt))
                COMPUTE(LOAD + FT_float64, B)
            case FT_OP_STORE + FT_float64:
#else
                STORE_AS(float64, double)
                COMPUTE(to_float16, round_to_float16(a))
                COMPUTE(to_bfloat16, round_to_bfloat16(a))
                COMPUTE(LOAD + FT_float16, from_float16(((const halves *)at)[k]))
                COMPUTE(LOAD + FT_bfloat16, from_bfloat16(((const halves *)at)[k]))
                COMPUTE(LOAD + FT_float32, B)
            case FT_OP_STORE + FT_float16:
                EACH(((halves *)at)[k] = to_float16(a)) break;
            case FT_OP_STORE + FT_bfloat16:
                EACH(((halves *)at)[k] = to_bfloat16(a)) break;
            case FT_OP_STORE + FT_float32:
#endif
                EACH(((V *)at)[k] = a) break;
            default: /* not for this type of lane */
                return true;
            }
        }
    }
    return NAMED(any)(doubt);
}

static TARGET void NAMED(fill)(char *strip, double value)
{
    for (size_t k = 0; k < 8; k++) {
        ((V *)strip)[k] = ALL(value);
    }
}
