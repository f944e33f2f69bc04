/* Least squares with iterative refinement, one right-hand side per lane.
 * The solution x and the residual e together solve
 *
 *     e + A x = b,    A' e = 0.
 *
 * Each step finds by how much they miss, in twice float's precision, and
 * solves for a correction with the same reflectors. Here A has its columns
 * scaled near 1. b is never squared, so it is scaled higher, to leave more
 * range for its small entries. */

/* Add a b, including the product's own rounding error. */
INLINED void add_product(total *t, vec a, vec b)
{
    const vec product = a * b;
    t->lost += fused(a, b, -product);
    add_to(t, product);
}

/* f = b - e - A x, and g = -A' e. */
KERNEL void find_misses(const least_squares *p, int first, vec b_scale)
{
    const int m = p->h.m, n = p->h.n;
    const vec *x = (vec *)p->x, *e = (vec *)p->e;
    vec *f = (vec *)p->h.panel;
    total *g = (total *)p->g;
    memset(g, 0, (size_t)n * sizeof *g);
    for (int i = 0; i < m; i++) {
        const vec b = load_until(p->b + i * p->nrhs + first,
                                 p->b + m * p->nrhs);
        total miss = {b_scale * b, splat(0.0f)};
        add_to(&miss, -e[i]);
        for (int j = 0; j < n; j++) {
            const vec a = splat(-p->a[i * n + j] * p->scales[j]);
            add_product(&miss, a, x[j]);
            add_product(&g[j], a, e[i]);
        }
        f[i] = miss.sum + miss.lost;
    }
}

/* Solve de + A dx = f, A' de = g. Leave Q' de in f. */
KERNEL void find_correction(const least_squares *p)
{
    const int n = p->h.n;
    const total *g = (total *)p->g;
    vec *f = (vec *)p->h.panel, *dx = (vec *)p->dx;
    reflect(&p->h, 0, n - 1, p->h.m);
    for (int j = 0; j < n; j++) {
        const vec known = dots(p->r + j, n, p->dx, LANES, j);
        dx[j] = (g[j].sum + g[j].lost - known) / p->r[j * n + j];
    }
    for (int j = n - 1; j >= 0; j--) {
        const float *diagonal = p->r + j * n + j;
        const vec known =
            dots(diagonal + 1, 1, (float *)(dx + j + 1), LANES, n - 1 - j);
        const vec side = p->h.sign[j] * f[j] - dx[j];
        f[j] = p->h.sign[j] * dx[j];
        dx[j] = (side - known) / *diagonal;
    }
}

KERNEL void apply_correction(const least_squares *p)
{
    vec *x = (vec *)p->x, *e = (vec *)p->e;
    reflect(&p->h, p->h.n - 1, 0, p->h.m);
    for (int j = 0; j < p->h.n; j++)
        x[j] += load(p->dx + j * LANES);
    for (int i = 0; i < p->h.m; i++)
        e[i] += load(p->h.panel + i * LANES);
}

/* The sum of magnitudes down each lane. */
KERNEL vec sizes(const float *strip, int rows)
{
    vec sum = splat(0.0f);
    for (int i = 0; i < rows; i++)
        sum += magnitude(load(strip + i * LANES));
    return sum;
}

/* Record lane l of x + weight dx, unscaled, as the answer for `column`. */
KERNEL void record(const least_squares *p, int column, int l, float weight,
                   float b_scale)
{
    for (int j = 0; j < p->h.n; j++)
        p->answer[j * p->nrhs + column] =
            ldexpf(p->x[j * LANES + l] + weight * p->dx[j * LANES + l],
                   ilogbf(p->scales[j]) - ilogbf(b_scale));
}

/* Solve for `width` columns of b, and return the worst error estimate. An
 * iterate is trusted only if its correction is under half the one before,
 * so refinement that diverges leaves the plain QR solution in place. */
KERNEL float solve_panel(const least_squares *p, int first, int width)
{
    const int m = p->h.m, n = p->h.n;
    float b_scale[LANES], previous[LANES] = {0}, error[LANES] = {0};
    float worst = 0.0f;
    unsigned active = (1u << width) - 1u;
    const vec unit = load_panel(p->b, m, p->nrhs, first, p->h.panel);
    for (int l = 0; l < LANES; l++)
        b_scale[l] = lane(unit, l) < 0x1p50f ? 0x1p76f * lane(unit, l)
                                             : 0x1p126f;
    const vec b_size = load(b_scale) / unit;
    scale_panel(p->h.panel, m, load(b_scale));
    memset(p->x, 0, (size_t)n * sizeof(vec));
    memset(p->e, 0, (size_t)m * sizeof(vec));
    memset(p->g, 0, (size_t)n * sizeof(total));
    find_correction(p);

    for (int step = 0; step < 10 && active; step++) {
        apply_correction(p);
        find_misses(p, first, load(b_scale));
        find_correction(p);
        /* An x that is lost in b's rounding counts as that large. */
        const vec size = sizes(p->x, n) + FLT_EPSILON * b_size;
        const vec change = sizes(p->dx, n);
        for (int l = 0; l < width; l++) {
            if (!(active >> l & 1u))
                continue;
            const int better = step == 0 || lane(change, l) < previous[l] / 2;
            const int done = lane(change, l) <= 0x1p-18f * lane(size, l);
            if (better || done) {
                previous[l] = lane(change, l);
                error[l] = lane(change, l) / lane(size, l);
                record(p, first + l, l, done ? 1.0f : 0.0f, b_scale[l]);
            } else { /* slow steps add up to more than the last of them */
                const float rate = lane(change, l) / previous[l];
                error[l] /= larger_1(1.0f - rate, 0.01f);
            }
            if (!better || done)
                active &= ~(1u << l);
        }
    }
    for (int l = 0; l < width; l++)
        worst = larger_1(worst, error[l] < 1.0f ? error[l] : 1.0f);
    return worst;
}

ENTRY tiny_error_t lstsq(const least_squares *p, float *error)
{
    const int n = p->h.n;
    factor(&p->h, p->a, p->r, p->scales);
    for (int j = 0; j < n; j++) {
        const float norm = sqrtf(squared_norm(p->r + j, n, j + 1));
        if (p->r[j * n + j] <= 4.0f * FLT_EPSILON * norm)
            return TINY_ERR_DECOMP_SINGULAR;
    }
    for (int first = 0; first < p->nrhs; first += LANES) {
        const int width = smaller(LANES, p->nrhs - first);
        *error = larger_1(*error, solve_panel(p, first, width));
    }
    for (int i = 0; i < n * p->nrhs; i++)
        if (!is_finite(p->answer[i]))
            return TINY_ERR_DECOMP_OVERFLOW;
    return TINY_OK;
}
