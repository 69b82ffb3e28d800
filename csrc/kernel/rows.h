/* Reducing each row of a tile to one value, and spreading such values over their rows; a part of lanes.h. */

static TARGET void NAMED(spread)(const char *from, char *to, size_t rows, size_t length)
{
    typedef VECTOR(LANE, 16) Short; /* a longer store would mostly straddle two cache lines */
    const LANE *values = (const LANE *)from;
    if (length == 1) {
        memcpy(to, from, rows * sizeof(LANE));
    } else if (length <= 16 / sizeof(LANE)) {
        for (size_t row = 0; row < rows; row++) {
            *(Short *)((LANE *)to + row * length) = values[row] - (Short){0};
        }
    } else {
        for (size_t row = 0; row < rows; row++) {
            for (size_t i = 0; i < length; i += LANES) {
                *(V *)((LANE *)to + row * length + i) = ALL(values[row]);
            }
        }
    }
}

/* NumPy's order of additions, which decides the last bits. */
INLINE LANE NAMED(sum_block)(const LANE *x, size_t count)
{
    LANE sum = x[0];
    size_t i = 1;
    if (count >= 8) {
        enum { WIDTH = LANES < 8 ? LANES : 8, PARTS = 8 / WIDTH };
        typedef VECTOR(LANE, WIDTH * sizeof(LANE)) Part;
        Part sums[PARTS];
        _Pragma("GCC unroll 4") for (size_t part = 0; part < PARTS; part++)
        {
            sums[part] = ((const Part *)x)[part];
        }
        for (i = 8; i + 8 <= count; i += 8) {
            _Pragma("GCC unroll 4") for (size_t part = 0; part < PARTS; part++)
            {
                sums[part] += ((const Part *)(x + i))[part];
            }
        }
#define S(n) sums[n / WIDTH][n % WIDTH]
        sum = ((S(0) + S(1)) + (S(2) + S(3))) + ((S(4) + S(5)) + (S(6) + S(7)));
#undef S
    }
    for (; i < count; i++) {
        sum += x[i];
    }
    return sum;
}

static TARGET LANE NAMED(sum)(const LANE *x, size_t count)
{
    if (count <= 128) {
        return NAMED(sum_block)(x, count);
    }
    size_t half = ft_first_half(count);
    if (count - half <= 128) {
        return NAMED(sum_block)(x, half) + NAMED(sum_block)(x + half, count - half);
    }
    return NAMED(sum)(x, half) + NAMED(sum)(x + half, count - half);
}

/* NumPy starts from 0, so a sum is never -0. */
static TARGET void NAMED(sum_rows)(const char *from, char *to, size_t rows, size_t length)
{
    for (size_t row = 0; row < rows; row++) {
        const LANE *x = (const LANE *)from + row * length;
        ((LANE *)to)[row] = 0 + (length <= 128 ? NAMED(sum_block)(x, length) : NAMED(sum)(x, length));
    }
}

#define BETTER(a, b) (largest ? NAMED(max)(a, b) : NAMED(min)(a, b))

INLINE LANE NAMED(extreme)(const LANE *x, size_t count, bool largest)
{
    LANE best = x[0];
    size_t i = 1;
    LANE lanes[LANES];
    if (count >= LANES) {
        V even = *(const V *)x, odd = *(const V *)(x + count - LANES);
        for (i = LANES; i + 2 * LANES <= count; i += 2 * LANES) {
            even = BETTER(even, *(const V *)(x + i));
            odd = BETTER(odd, *(const V *)(x + i + LANES));
        }
        even = i + LANES <= count ? BETTER(even, *(const V *)(x + i)) : even;
        *(V *)lanes = BETTER(even, odd);
        _Pragma("GCC unroll 4") for (size_t half = LANES / 2; half; half /= 2)
        {
            _Pragma("GCC unroll 8") for (size_t j = 0; j < half; j++)
            {
                lanes[j] =
                    (largest ? lanes[j + half] > lanes[j] : lanes[j + half] < lanes[j]) ? lanes[j + half] : lanes[j];
            }
        }
        return lanes[0];
    }
    for (; i < count; i++) {
        best = (largest ? x[i] > best : x[i] < best) ? x[i] : best;
    }
    return best;
}

/* Whether there is a NaN, and whether there is a -0. */
INLINE void NAMED(survey)(const LANE *x, size_t count, bool *has_nan, bool *has_minus_zero)
{
    BITS nan = {0}, minus_zero = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        V values = *(const V *)(x + i);
        nan |= values != values;
        minus_zero |= (BITS)values == SIGN;
    }
    *has_nan = NAMED(any)(nan), *has_minus_zero = NAMED(any)(minus_zero);
    for (; i < count; i++) {
        *has_nan |= x[i] != x[i];
        *has_minus_zero |= x[i] == 0 && __builtin_signbit(x[i]);
    }
}

/* NaNs are left to the library. So is a zero where there is a -0, since which sign wins depends on the library's loop.
 */
INLINE bool NAMED(extremes)(const LANE *x, LANE *to, size_t rows, size_t length, bool largest)
{
    bool has_nan, has_minus_zero, has_zero = false;
    if (length == 1) {
        memcpy(to, x, rows * sizeof(LANE));
        return false;
    }
    NAMED(survey)(x, rows * length, &has_nan, &has_minus_zero);
    size_t row = 0;
    /* For short rows, each lane takes the window that starts at it, and those that start a row are picked out. */
    for (size_t step = (LANES - 1) / length + 1; length < LANES && (row + 1) * length + LANES <= rows * length;
         row += step) {
        V best = *(const V *)(x + row * length);
        for (size_t i = 1; i < length; i++) {
            best = BETTER(best, *(const V *)(x + row * length + i));
        }
        for (size_t i = 0; i < step; i++) {
            to[row + i] = best[i * length];
        }
    }
    for (; row < rows; row++) {
        to[row] = NAMED(extreme)(x + row * length, length, largest);
    }
    for (row = 0; has_minus_zero && row < rows; row++) {
        has_zero |= to[row] == 0;
    }
    return has_nan || has_zero;
}

static TARGET bool NAMED(max_rows)(const char *from, char *to, size_t rows, size_t length)
{
    return NAMED(extremes)((const LANE *)from, (LANE *)to, rows, length, true);
}

static TARGET bool NAMED(min_rows)(const char *from, char *to, size_t rows, size_t length)
{
    return NAMED(extremes)((const LANE *)from, (LANE *)to, rows, length, false);
}
