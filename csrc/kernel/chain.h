/* The accumulator machine, with REGISTERS registers and the name CHAIN; a part of lanes.h.
 *
 * It calls no function, since a call would take the accumulator out of its registers. A product and a sum are always
 * two instructions, so no compiler can contract them into one rounding. */

/* In these, `a` is a register of the accumulator, and `k` its number. B and C are the vectors that go with it, at the
 * instruction's place and at its other place. */
#define ON(number, statement)                                                                                          \
    if (number < REGISTERS) {                                                                                          \
        enum { k = number };                                                                                           \
        V a = a##number;                                                                                               \
        statement;                                                                                                     \
        a##number = a;                                                                                                 \
    }
#define FOUR(s, b, c, d, e) ON(b, s) ON(c, s) ON(d, s) ON(e, s)
#define EACH(s) FOUR(s, 0, 1, 2, 3) FOUR(s, 4, 5, 6, 7) FOUR(s, 8, 9, 10, 11) FOUR(s, 12, 13, 14, 15)
#define STRIP (REGISTERS * LANES)
#define B (((const V *)at)[k])
#define C (((const V *)other)[k])
#define OTHER (cursors[instruction->other].at + done * cursors[instruction->other].size)
#define STREAMS (cursors[instruction->place].streams && (uintptr_t)at % 64 == 0)
#define PUT(type, value)                                                                                               \
    if (STREAMS) {                                                                                                     \
        EACH(STREAM(((type *)at)[k], value))                                                                           \
    } else {                                                                                                           \
        EACH(((type *)at)[k] = value)                                                                                  \
    }                                                                                                                  \
    break;
#define PUT_PAIRS(type, join)                                                                                          \
    if (STREAMS) {                                                                                                     \
        V even;                                                                                                        \
        EACH(if (k % 2) STREAM(((type *)at)[k / 2], join(even, a)); else even = a)                                     \
    } else {                                                                                                           \
        V even;                                                                                                        \
        EACH(if (k % 2)((type *)at)[k / 2] = join(even, a); else even = a)                                             \
    }                                                                                                                  \
    break;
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

_Static_assert(STRIP % BYTES == 0, "`save` copies whole vectors, even from a strip of single bytes");

static TARGET bool CHAIN(const ft_instruction *first, const ft_instruction *end, const ft_cursor *cursors, size_t done,
                         size_t count)
{
    V a0 = {0}, a1 = {0}, a2 = {0}, a3 = {0}, a4 = {0}, a5 = {0}, a6 = {0}, a7 = {0};
    V a8 = {0}, a9 = {0}, a10 = {0}, a11 = {0}, a12 = {0}, a13 = {0}, a14 = {0}, a15 = {0};
    BITS doubt = {0};
    _Alignas(BYTES) LANE lanes[16 * LANES];
    for (; done < count; done += STRIP) {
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
            case FT_OP_prefetch:
                if (!STREAMS) {
                    prefetch(at, cursors[instruction->place].size, STRIP);
                }
                break;
            case FT_OP_save:
                other = OTHER;
                for (size_t i = 0; i < STRIP * cursors[instruction->other].size / BYTES; i++) {
                    ((volatile BITS *)other)[i] = ((const BITS *)at)[i]; /* volatile, or this becomes a call */
                }
                break;

                LOAD_AS(bool, uint8_t, item != 0) break;
                LOAD_AS(int8, int8_t, item) break;
                LOAD_AS(uint8, uint8_t, item) break;
                CONVERT(int16, int16_t)
                CONVERT(uint16, uint16_t)
                CONVERT(int32, int32_t)
                CONVERT(uint32, uint32_t)
                STORE_AS(int64, int64_t)
                STORE_AS(uint64, uint64_t)
#if WIDE
                LOAD_AS(int64, int64_t, item) EACH(doubt |= ABSOLUTE(a) >= 0x1p53) break;
                LOAD_AS(uint64, uint64_t, item) EACH(doubt |= a >= 0x1p53) break;
                STORE_AS(bool, uint8_t)
                STORE_AS(int8, int8_t)
                STORE_AS(uint8, uint8_t)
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
            case FT_OP_STORE + FT_bool:
            case FT_OP_STORE + FT_int8:
            case FT_OP_STORE + FT_uint8:
                EACH(((bytes *)at)[k] = to_bytes(a)) break;
            case FT_OP_STORE + FT_float16:
                PUT(halves, to_float16(a))
            case FT_OP_STORE + FT_bfloat16:
#ifdef pair_to_bfloat16
                PUT_PAIRS(words, pair_to_bfloat16)
#else
                PUT(halves, to_bfloat16(a))
#endif
            case FT_OP_STORE + FT_float32:
#endif
                PUT(V, a)
            default: /* not for this type of lane */
                return true;
            }
        }
    }
    return NAMED(any)(doubt);
}

#undef CHAIN
#undef REGISTERS
