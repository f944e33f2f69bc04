/* Work on one column, which is a strip of one lane. */

static float squared_norm(const float *x, ptrdiff_t dx, int rows)
{
    return dots_1(x, dx, x, dx, rows);
}

static void scale_column(float *x, ptrdiff_t dx, int rows, float factor)
{
    UNROLLED
    for (ptrdiff_t i = 0; i < rows; i++)
        x[i * dx] *= factor;
}

/* Whether a sum of squares is far from both underflow and overflow. */
static int well_scaled(float squares)
{
    return squares > 0x1p-48f && squares < 0x1p48f;
}

/* Bring the largest entry near 1 by a power of two, and return it. */
static float rescale_column(float *x, ptrdiff_t dx, int rows)
{
    float size = FLT_MIN;
    for (ptrdiff_t i = 0; i < rows; i++)
        size = larger_1(size, magnitude_1(x[i * dx]));
    scale_column(x, dx, rows, unit_scale_1(size));
    return unit_scale_1(size);
}

static int is_zero(const float *x, int count)
{
    while (count > 0 && x[count - 1] == 0.0f)
        count--;
    return count == 0;
}

static int is_finite(float x)
{
    return (to_bits_1(x) & EXPONENT_BITS) != EXPONENT_BITS;
}

/* Whether the norm stays 0.01% below FLT_MAX, leaving room for rounding. */
static int norm_fits(const float *x, ptrdiff_t dx, int rows)
{
    const float shrink = 0x1p-96f, limit = 0.9999f * shrink * FLT_MAX;
    total_1 squares = {0.0f, 0.0f};
    for (ptrdiff_t i = 0; i < rows; i++)
        add_to_1(&squares, (shrink * x[i * dx]) * (shrink * x[i * dx]));
    return squares.sum + squares.lost <= limit * limit;
}
