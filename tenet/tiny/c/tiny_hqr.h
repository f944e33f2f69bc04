/* Householder QR, a panel at a time. A panel is a strip copied into the
 * workspace, where it is packed and stays in cache while the reflectors
 * pass over it. Reflector j is I + tau[j] v v', with v in row j of `v`.
 *
 * The ragged panel comes first, where it meets the fewest reflectors. Its
 * spare lanes read and write entries that belong to the next panel, which
 * then writes them properly. */

KERNEL int first_width(int columns) { return (columns - 1) % LANES + 1; }

/* Copy the columns from `first` into a panel. Return, for each, the power
 * of two that would bring it near 1. */
KERNEL vec load_panel(const float *a, int m, int n, int first, float *panel)
{
    vec size = splat(FLT_MIN);
    UNROLLED
    for (ptrdiff_t i = 0; i < m; i++) {
        const vec row = load_until(a + i * n + first, a + m * n);
        size = larger(size, magnitude(row));
        store(panel + i * LANES, row);
    }
    return unit_scale(size);
}

KERNEL void scale_panel(float *panel, int m, vec scale)
{
    UNROLLED
    for (ptrdiff_t i = 0; i < m; i++)
        store(panel + i * LANES, scale * load(panel + i * LANES));
}

/* Apply reflectors j to `last` in that order, which may be downwards, to a
 * panel that starts out zero from row `filled` on. */
KERNEL void reflect(const reflectors *h, int j, int last, int filled)
{
    float *panel = h->panel;
    const int m = h->m, step = last > j ? 1 : -1;
    const float *v = h->v + j * m;
    vec w = h->tau[j] * dots(v + j, 1, panel + j * LANES, LANES, filled - j);
    for (; j != last; j += step, v += step * m) {
        const int top = smaller(j, j + step);
        w = h->tau[j + step] * add_outer_dots(v + top, w, v + step * m + top,
                                              panel + top * LANES, m - top);
    }
    add_outer(v + j, 1, w, panel + j * LANES, LANES, m - j);
}

/* Make reflector j from lane l, and apply it to the later lanes, if there
 * are `more`. Row j of the panel is then a row of R, up to sign[j]. */
KERNEL void eliminate(const reflectors *h, int j, int l, int more)
{
    const int rows = h->m - j;
    float *v = h->v + j * h->m + j, *top = h->panel + j * LANES;
    vec overlap = dots(top + l, LANES, top, LANES, rows);
    float squares = lane(overlap, l), scale = 1.0f;
    UNROLLED
    for (ptrdiff_t i = 0; i < rows; i++)
        v[i] = top[i * LANES + l];
    if (j > 0)
        v[-1] = 0.0f; /* reflect() pairs it with a longer neighbour */
    if (!well_scaled(squares)) {
        scale = rescale_column(v, 1, rows);
        overlap = dots(v, 1, top, LANES, rows);
        squares = squared_norm(v, 1, rows);
    }
    if (squares == v[0] * v[0] && is_zero(v + 1, rows - 1)) {
        h->sign[j] = v[0] < 0.0f ? -1.0f : 1.0f; /* nothing to reflect */
        h->tau[j] = 0.0f;
        store(top, keep(load(top), l, LANES));
        return;
    }
    /* Reflect away from the column, so that v[0] suffers no cancellation. */
    const float beta = copysignf(sqrtf(squares), -v[0]);
    h->sign[j] = copysignf(1.0f, beta);
    h->tau[j] = 1.0f / (beta * v[0] - squares);
    v[0] -= beta;
    const vec w = h->tau[j] * mad(splat(-beta), load(top), overlap);
    const vec row = mad(splat(v[0]), w, load(top));
    if (more)
        add_outer(v + 1, 1, w, top + LANES, LANES, rows - 1);
    store(top, keep(splat(beta / scale), l, l + 1) + keep(row, l + 1, LANES));
}

/* Find the reflectors and the n x n matrix R. If `scales` is not NULL, it
 * receives the columns' scales, and R is that of the scaled matrix. */
KERNEL void factor(const reflectors *h, const float *a, float *r,
                   float *scales)
{
    const int n = h->n;
    float *panel = h->panel;
    for (int first = 0, end = first_width(n); first < n;
         first = end, end += LANES) {
        const vec scale = load_panel(a, h->m, n, first, panel);
        vec undo = splat(1.0f);
        if (scales) {
            scale_panel(panel, h->m, scale);
            store_until(scales + first, scale, scales + n);
        } else if (sum_lanes(keep(scale + 1.0f / scale, 0, end - first)) >
                   0x1p20f) { /* far from 1, either way */
            scale_panel(panel, h->m, scale);
            undo = 1.0f / scale;
        }
        if (first > 0)
            reflect(h, 0, first - 1, h->m);
        for (int j = first; j < end; j++)
            eliminate(h, j, j - first, j + 1 < end);
        for (int i = 0; i < n; i++) {
            vec row = splat(0.0f); /* adding to +0 avoids writing -0 */
            if (i < end)
                row += h->sign[i] * undo * load(panel + i * LANES);
            store_until(r + i * n + first, row, r + n * n);
        }
    }
}

/* Form Q's leading columns by reflecting those of the identity. Column c
 * is untouched by the reflectors after c. */
KERNEL void form_q(const reflectors *h, float *q, int columns)
{
    const int m = h->m, n = h->n;
    float *panel = h->panel;
    for (int first = 0, end = first_width(columns); first < columns;
         first = end, end += LANES) {
        memset(panel, 0, (size_t)m * sizeof(vec));
        for (int c = first; c < end; c++) {
            const vec sign = splat(c < n ? h->sign[c] : 1.0f);
            store(panel + c * LANES, keep(sign, c - first, c - first + 1));
        }
        reflect(h, smaller(end, n) - 1, 0, end);
        UNROLLED
        for (ptrdiff_t i = 0; i < m; i++)
            store_until(q + i * columns + first, load(panel + i * LANES),
                        q + m * columns);
    }
}

ENTRY void hqr(const reflectors *h, const float *a, float *q, float *r,
                int columns)
{
    factor(h, a, r, NULL);
    form_q(h, q, columns);
}
