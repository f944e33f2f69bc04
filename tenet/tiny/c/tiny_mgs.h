/* Modified Gram-Schmidt, in place on a matrix with at least LANES columns.
 * A strip that would cross the right edge is moved left, and the lanes that
 * then repeat get a weight of zero. */

/* The dot products of column j with those columns in [from, to) that one
 * strip holds. The strip begins at column *start. */
KERNEL vec overlaps(const float *a, int m, int k, int j, int from, int to,
                    int *start)
{
    *start = smaller(from, k - LANES);
    return keep(dots(a + j, k, a + *start, k, m), from - *start,
                smaller(to - *start, LANES));
}

/* The first pass: remove unit column j from every later column. */
KERNEL void project_forward(float *a, int m, int k, int j, float *r_row)
{
    for (int from = j + 1, start; from < k; from += LANES) {
        const vec w = overlaps(a, m, k, j, from, k, &start);
        add_outer(a + j, k, -w, a + start, k, m);
        store(r_row + start, load(r_row + start) + w);
    }
}

/* A later pass: remove every earlier column from column j, leaving the
 * amounts in s[0..j). Return their sum of squares. */
KERNEL float project_back(float *a, int m, int k, int j, float *s)
{
    vec last = splat(0.0f), removed = last;
    int start = 0, whole = 0;
    memset(s, 0, (size_t)k * sizeof *s);
    for (int from = 0; from < j; from += LANES) {
        last = overlaps(a, m, k, j, from, j, &start);
        store(s + start, load(s + start) + last);
        removed = mad(last, last, removed);
        whole = from;
    }
    for (int i = 0; i < m; i++, a += k) {
        vec sum = last * load(a + start);
        for (int c = 0; c < whole; c += LANES)
            sum = mad(load(s + c), load(a + c), sum);
        a[j] -= sum_lanes(sum);
    }
    return sum_lanes(removed);
}

/* The same, a column at a time. That is slower, but unlike project_back it
 * shortens column j even if the earlier ones are far from orthogonal. */
KERNEL float project_back_in_turn(float *a, int m, int k, int j, float *s)
{
    for (int i = 0; i < j; i++) {
        s[i] = dots_1(a + i, k, a + j, k, m);
        add_outer_1(a + i, k, -s[i], a + j, k, m);
    }
    return squared_norm(s, 1, j);
}

/* Repeat a pass until it removes little. Add the amounts, times
 * `weight`, to column j of r; row j is still free, and serves as scratch.
 * Return the squared norm that is left, or 0 if it is only rounding. */
KERNEL float purify(float *a, int m, int k, int j, float *r, float weight,
                    int twice)
{
    float *s = r + j * k;
    for (int pass = 0; pass < 3; pass++) {
        const float removed = twice ? project_back(a, m, k, j, s)
                                    : project_back_in_turn(a, m, k, j, s);
        const float kept = squared_norm(a + j, k, m);
        for (int i = 0; i < j; i++) {
            r[i * k + j] += weight * s[i];
            s[i] = 0.0f;
        }
        if (kept > 4.0f * removed && kept > 0x1p-100f)
            return kept;
    }
    return 0.0f;
}

/* Set column j to the axis that the earlier columns cover least. At least
 * 1 / m of its squared norm lies outside their span. */
KERNEL void choose_axis(float *a, int m, int k, int j)
{
    float least = FLT_MAX;
    int best = 0;
    for (int i = 0; i < m; i++) {
        const float covered = squared_norm(a + i * k, 1, j);
        if (covered < least)
            least = covered, best = i;
        a[i * k + j] = 0.0f;
    }
    a[best * k + j] = 1.0f;
}

/* Whether the first pass cancelled 16 of column j's 24 bits. */
KERNEL int cancelled(const float *r, int k, int j, float scale, float kept)
{
    float removed = 0.0f;
    for (int i = 0; i < j; i++)
        removed += (scale * r[i * k + j]) * (scale * r[i * k + j]);
    return removed >= 0x1p32f * kept;
}

ENTRY void mgs(float *a, int m, int k, float *r, int twice)
{
    memset(r, 0, (size_t)k * (size_t)k * sizeof *r);
    for (int j = 0; j < k; j++) {
        float kept = squared_norm(a + j, k, m), scale = 1.0f;
        if (!well_scaled(kept)) {
            scale = rescale_column(a + j, k, m);
            kept = squared_norm(a + j, k, m);
        }
        if (j > 0 && kept > 0.0f && (twice || cancelled(r, k, j, scale, kept)))
            kept = purify(a, m, k, j, r, 1.0f / scale, twice);
        const float diagonal = sqrtf(kept) / scale;
        if (kept == 0.0f) {
            choose_axis(a, m, k, j);
            purify(a, m, k, j, r, 0.0f, twice);
            kept = larger_1(squared_norm(a + j, k, m), FLT_MIN);
        }
        scale_column(a + j, k, m, 1.0f / sqrtf(kept));
        project_forward(a, m, k, j, r + j * k);
        r[j * k + j] = diagonal;
    }
}

/* The Frobenius norm of Q'Q - I, from the upper triangle. */
ENTRY float orthogonality(const float *q, int m, int k)
{
    float squares = 0.0f;
    for (int j = 0; j < k; j++) {
        const float diagonal = squared_norm(q + j, k, m) - 1.0f;
        vec row = splat(0.0f);
        for (int from = j + 1, start; from < k; from += LANES) {
            const vec w = overlaps(q, m, k, j, from, k, &start);
            row = mad(w, w, row);
        }
        squares += diagonal * diagonal + 2.0f * sum_lanes(row);
    }
    return sqrtf(squares);
}
