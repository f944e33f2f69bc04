/* The inner loops. A strip is LANES neighbouring columns, so each of its
 * rows is one vec, and a loop down the rows serves all its columns at once.
 * Every pointer is followed by the distance between its rows. */

/* A sum together with what rounding has taken from it. */
typedef struct {
    vec sum, lost;
} total;

/* Knuth's two-sum. */
INLINED void add_to(total *t, vec x)
{
    const vec sum = t->sum + x, part = sum - t->sum;
    t->lost += (t->sum - (sum - part)) + (x - part);
    t->sum = sum;
}

/* The dot product of x with each column of strip a. Plain sums cover only
 * RUN rows, so that the error does not grow with the height. */
KERNEL vec dots(const float *x, ptrdiff_t dx, const float *a, ptrdiff_t da,
                int rows)
{
    total t = {splat(0.0f), splat(0.0f)};
    ptrdiff_t i = 0, j = 0;
    for (int left = rows; left > 0; left -= RUN) {
        const int run = smaller(left, RUN);
        vec s0 = splat(0.0f), s1 = s0, s2 = s0, s3 = s0;
        for (int fours = run / 4; fours > 0; fours--) {
            s0 = mad(splat(x[i]), load(a + j), s0), i += dx, j += da;
            s1 = mad(splat(x[i]), load(a + j), s1), i += dx, j += da;
            s2 = mad(splat(x[i]), load(a + j), s2), i += dx, j += da;
            s3 = mad(splat(x[i]), load(a + j), s3), i += dx, j += da;
        }
        for (int ones = run % 4; ones > 0; ones--)
            s3 = mad(splat(x[i]), load(a + j), s3), i += dx, j += da;
        if (rows <= RUN)
            return (s0 + s1) + (s2 + s3);
        add_to(&t, (s0 + s1) + (s2 + s3));
    }
    return t.sum + t.lost;
}

/* Add w[l] x to column l of strip a, in one row; return that row. */
KERNEL vec add_row(float x, vec w, float *a)
{
    const vec row = mad(splat(x), w, load(a));
    store(a, row);
    return row;
}

/* The same in every row. */
KERNEL void add_outer(const float *x, ptrdiff_t dx, vec w, float *a,
                      ptrdiff_t da, int rows)
{
    UNROLLED
    for (ptrdiff_t i = 0; i < rows; i++)
        add_row(x[i * dx], w, a + i * da);
}

/* add_outer with x, then dots with y, in one trip through a packed strip. */
KERNEL vec add_outer_dots(const float *x, vec w, const float *y, float *a,
                          int rows)
{
    total t = {splat(0.0f), splat(0.0f)};
    for (int left = rows; left > 0; left -= RUN) {
        const int run = smaller(left, RUN);
        vec s0 = splat(0.0f), s1 = s0, s2 = s0, s3 = s0;
        for (int fours = run / 4; fours > 0; fours--) {
            s0 = mad(splat(y[0]), add_row(x[0], w, a), s0);
            s1 = mad(splat(y[1]), add_row(x[1], w, a + LANES), s1);
            s2 = mad(splat(y[2]), add_row(x[2], w, a + 2 * LANES), s2);
            s3 = mad(splat(y[3]), add_row(x[3], w, a + 3 * LANES), s3);
            x += 4, y += 4, a += 4 * LANES;
        }
        for (int ones = run % 4; ones > 0; ones--, a += LANES)
            s3 = mad(splat(*y++), add_row(*x++, w, a), s3);
        if (rows <= RUN)
            return (s0 + s1) + (s2 + s3);
        add_to(&t, (s0 + s1) + (s2 + s3));
    }
    return t.sum + t.lost;
}

/* Whether every entry is below 2^112, so that no column's norm can
 * overflow. Integer arithmetic catches NaN too, whatever the compiler
 * assumes about floats. */
KERNEL int all_moderate(const float *a, ptrdiff_t count)
{
    const uint32_t headroom = UINT32_C(17) << 23;
    vec_bits carry = to_bits(splat(0.0f));
    ptrdiff_t i = 0;
    UNROLLED
    for (; i <= count - LANES; i += LANES)
        carry |= to_bits(magnitude(load(a + i))) + headroom;
    if (i < count)
        carry |= to_bits(magnitude(load_until(a + i, a + count))) + headroom;
    return sum_lanes(from_bits((carry & SIGN_BIT) >> 1)) == 0.0f;
}
