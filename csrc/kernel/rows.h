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

/* NumPy's order of additions, which decides the last bits: a block of up to 128 values goes into eight sums, those are
 * added in pairs, and what is left over comes last. */
typedef VECTOR(LANE, 8 * sizeof(LANE)) NAMED(Eight);
#define EIGHT(x) (*(const NAMED(Eight) *)(x))

/* `sums` has the first `done` values. */
INLINE LANE NAMED(finish_block)(const NAMED(Eight) * sums, const LANE *x, size_t done, size_t count)
{
    NAMED(Eight) s = *sums;
    for (; done + 8 <= count; done += 8) {
        s += EIGHT(x + done);
    }
    s += (NAMED(Eight)){s[1], s[0], s[3], s[2], s[5], s[4], s[7], s[6]};
    s += (NAMED(Eight)){s[2], s[3], s[0], s[1], s[6], s[7], s[4], s[5]};
    LANE sum = s[0] + s[4];
    for (; done < count; done++) {
        sum += x[done];
    }
    return sum;
}

INLINE LANE NAMED(sum_block)(const LANE *x, size_t count)
{
    if (count >= 8) {
        return NAMED(finish_block)(&EIGHT(x), x, 8, count);
    }
    LANE sum = x[0];
    for (size_t i = 1; i < count; i++) {
        sum += x[i];
    }
    return sum;
}

/* Each addition waits for the one before, so four blocks go side by side where they can. They start at 0, b, c and d,
 * and the first is the shortest. */
static TARGET LANE NAMED(sum)(const LANE *x, size_t count)
{
    if (count <= 128) {
        return NAMED(sum_block)(x, count);
    }
    size_t c = ft_first_half(count), b = ft_first_half(c), d = c + ft_first_half(count - c), i = 8;
    if (c <= 128 || c - b > 128 || count - d > 128) {
        return NAMED(sum)(x, c) + NAMED(sum)(x + c, count - c);
    }
    NAMED(Eight) first = EIGHT(x), second = EIGHT(x + b), third = EIGHT(x + c), fourth = EIGHT(x + d);
    for (; i < b; i += 8) {
        first += EIGHT(x + i), second += EIGHT(x + b + i), third += EIGHT(x + c + i), fourth += EIGHT(x + d + i);
    }
    return (NAMED(finish_block)(&first, x, i, b) + NAMED(finish_block)(&second, x + b, i, c - b)) +
           (NAMED(finish_block)(&third, x + c, i, d - c) + NAMED(finish_block)(&fourth, x + d, i, count - d));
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

/* Returns whether it is in doubt. NaNs are left to the library. So is a result of zero where there is a -0, since
 * which sign wins depends on the library's loop. */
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
