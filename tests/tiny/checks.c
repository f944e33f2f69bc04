/* Tests of the C API, for the host and the microcontroller alike. Results
 * are judged in double precision, and every buffer is allocated at its exact
 * size, so that a sanitizer sees any access past its end. */
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tiny_decomp.h"

static int checks, failures;
static char context[80];

#define CHECK(claim) check(claim, #claim, __LINE__)

static void check(int holds, const char *claim, int line)
{
    checks++;
    if (!holds && failures++ < 20)
        printf("line %d, %s: %s\n", line, context, claim);
}

static float uniform(void)
{
    static uint32_t state = 1;
    state = state * 1664525u + 1013904223u;
    return (float)(state >> 8) * 0x1p-23f - 1.0f;
}

/* Filled with NaN, which spreads if anything reads it before writing. */
static void *poisoned(size_t bytes)
{
    return memset(malloc(bytes), 0xff, bytes);
}

static float *matrix(int m, int n)
{
    return poisoned(sizeof(float) * (size_t)(m * n));
}

enum kind {
    RANDOM, LARGE, SMALL, MIXED, GRADED, HILBERT, ONES, ZEROS, REPEATS,
    NEAR_LIMIT, KINDS
};

static float entry(enum kind kind, int i, int j, int m, const float *here)
{
    switch (kind) {
    case LARGE: return 1e30f * uniform();
    case SMALL: return 1e-30f * uniform();
    case MIXED: return (j % 2 ? 1e30f : 1e-30f) * uniform();
    case GRADED: return ldexpf(uniform(), -9 * i);
    case HILBERT: return 1.0f / (float)(i + j + 1);
    case ONES: return 1.0f;
    case ZEROS: return 0.0f;
    case REPEATS: return j % 3 == 0 ? 0 : j % 3 == 1 ? uniform() : here[-1];
    case NEAR_LIMIT: return copysignf(3.3e38f / sqrtf((float)m), uniform());
    default: return uniform();
    }
}

static float *sample(enum kind kind, int m, int n)
{
    float *a = matrix(m, n);
    for (int i = 0; i < m * n; i++)
        a[i] = entry(kind, i / n, i % n, m, a + i);
    return a;
}

/* The Frobenius norm of Q'Q - I, and its largest entry. */
static double loss(const float *q, int m, int k, double *largest)
{
    double squares = *largest = 0;
    for (int a = 0; a < k; a++)
        for (int b = 0; b <= a; b++) {
            double sum = -(a == b);
            for (int i = 0; i < m; i++)
                sum += (double)q[i * k + a] * q[i * k + b];
            squares += (a == b ? 1 : 2) * sum * sum;
            *largest = fmax(*largest, fabs(sum));
        }
    return sqrt(squares);
}

static void check_product(const float *a, const float *q, const float *r,
                          int m, int k, int n)
{
    for (int j = 0; j < n; j++) {
        double miss = 0, size = 0;
        int zeros_below = 1;
        for (int i = 0; i < m; i++) {
            double sum = -a[i * n + j];
            for (int c = 0; c <= j; c++)
                sum += (double)q[i * k + c] * r[c * n + j];
            miss += sum * sum;
            size += (double)a[i * n + j] * a[i * n + j];
        }
        for (int i = j + 1; i < k; i++)
            zeros_below &= r[i * n + j] == 0;
        CHECK(sqrt(miss) <= 2e-6 * sqrt(size));
        CHECK(zeros_below && r[j * n + j] >= 0);
    }
}

static void check_orthonormal(const float *q, int m, int k)
{
    double largest;
    const double norm = loss(q, m, k, &largest);
    CHECK(largest <= 2e-6);
    CHECK(fabs(tiny_mgs_check_orthogonality_f32(q, m, k) - norm) < 3e-6);
}

static void test_mgs(const float *a, int m, int n, int twice, int orthogonal)
{
    float *q = memcpy(matrix(m, n), a, sizeof *a * (size_t)(m * n));
    float *r = matrix(n, n);
    CHECK(tiny_mgs_f32(q, m, n, r, twice, NULL, 0) == TINY_OK);
    check_product(a, q, r, m, n, n);
    if (orthogonal)
        check_orthonormal(q, m, n);
    free(q), free(r);
}

static void test_hqr(const float *a, int m, int n, int thin)
{
    const int k = thin ? n : m, offset = checks % 32;
    const size_t size = thin ? tiny_hqr_thin_f32_workspace_size(m, n)
                             : tiny_hqr_f32_workspace_size(m, n);
    float *q = matrix(m, k), *r = matrix(k, n);
    char *ws = poisoned(size + (size_t)offset);
    CHECK((thin ? tiny_hqr_thin_f32 : tiny_hqr_f32)(a, m, n, q, r, ws + offset,
                                                    size) == TINY_OK);
    check_product(a, q, r, m, k, n);
    check_orthonormal(q, m, k);
    free(q), free(r), free(ws);
}

static void test_qr(enum kind kind, int m, int n)
{
    float *a = sample(kind, m, n);
    sprintf(context, "kind %d, %d x %d", kind, m, n);
    test_mgs(a, m, n, 1, 1);
    test_mgs(a, m, n, 0, kind == ONES || kind == ZEROS);
    test_hqr(a, m, n, 1);
    if (m <= 40)
        test_hqr(a, m, n, 0);
    free(a);
}

/* Rows come in equal pairs whose right-hand sides miss by opposite amounts.
 * The residual is then large, and the integer solution is exact. */
static void test_lstsq(int pairs, int n, int nrhs, float a_unit, float b_unit)
{
    const int m = 2 * pairs, offset = checks % 32;
    const size_t size = tiny_lstsq_f32_workspace_size(m, n, nrhs);
    float *a = matrix(m, n), *b = matrix(m, nrhs), *x = matrix(n, nrhs);
    char *ws = poisoned(size + (size_t)offset);
    float error = 1;
    sprintf(context, "lstsq, %d x %d x %d", m, n, nrhs);
    for (int i = 0; i < m; i += 2) {
        for (int j = 0; j < n; j++)
            a[i * n + j] = a[(i + 1) * n + j] =
                a_unit * (1000 + roundf(20 * uniform()));
        for (int c = 0; c < nrhs; c++) {
            float sum = 0, miss = roundf(1e4f * uniform());
            for (int j = 0; j < n; j++)
                sum += a[i * n + j] / a_unit * (float)(1 + j + c);
            b[i * nrhs + c] = b_unit * (sum + miss);
            b[(i + 1) * nrhs + c] = b_unit * (sum - miss);
        }
    }
    CHECK(tiny_lstsq_f32(a, m, n, b, nrhs, x, &error, ws + offset, size) ==
          TINY_OK);
    CHECK(error < 1e-5f);
    for (int i = 0; i < n * nrhs; i++) {
        const double truth = (1 + i / nrhs + i % nrhs) * (b_unit / a_unit);
        CHECK(fabs(x[i] / truth - 1) < 3e-7);
    }
    free(a), free(b), free(x), free(ws);
}

static struct {
    float a[6], b[3], q[9], r[6], error;
} io, before;

#define REFUSED(call, code)                                                 \
    do {                                                                    \
        before = io;                                                        \
        CHECK((call) == (code));                                            \
        CHECK(memcmp(&before, &io, sizeof io) == 0);                        \
    } while (0)

static char space[2048];

static void refused_by_all(float *a, int m, int n, tiny_error_t code)
{
    const size_t size = sizeof space;
    REFUSED(tiny_mgs_f32(a, m, n, io.r, 1, NULL, 0), code);
    REFUSED(tiny_hqr_f32(a, m, n, io.q, io.r, space, size), code);
    REFUSED(tiny_hqr_thin_f32(a, m, n, io.q, io.r, space, size), code);
    REFUSED(tiny_lstsq_f32(a, m, n, io.b, 1, io.r, &io.error, space, size),
            code);
    CHECK(tiny_mgs_check_orthogonality_f32(a, m, n) == INFINITY);
}

static void test_refusals(void)
{
    const int sizes[][2] = {
        {0, 0}, {3, 0}, {-3, 2}, {3, -2}, {-2, -3}, {2, 3}, {65536, 65536},
        {INT_MAX, 2}, {INT_MAX, INT_MAX}, {INT_MIN, INT_MIN}};
    const float bad[] = {NAN, INFINITY, -INFINITY};
    const size_t size = sizeof space;
    float *a = io.a, *b = io.b, *q = io.q, *r = io.r;
    strcpy(context, "refusals");
    memset(&io, 0x3f, sizeof io);
    a[0] = 2;

    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        refused_by_all(a, sizes[i][0], sizes[i][1], 0x70001);
        CHECK(tiny_hqr_f32_workspace_size(sizes[i][0], sizes[i][1]) == 0);
    }
    CHECK(tiny_mgs_f32_workspace_size(3, 2) == 0);
    CHECK(tiny_hqr_f32_workspace_size(50000, 1) == 0);
    REFUSED(tiny_hqr_f32(a, 50000, 1, q, r, space, SIZE_MAX), 0x70001);
    REFUSED(tiny_hqr_thin_f32(a, INT_MAX, 1, q, r, space, SIZE_MAX), 0x70001);
    REFUSED(tiny_lstsq_f32(a, 3, 2, b, 0, r, NULL, space, size), 0x70001);
    REFUSED(tiny_lstsq_f32(a, 3, 2, b, INT_MAX, r, NULL, space, SIZE_MAX),
            0x70001);
    REFUSED(tiny_hqr_f32(a, 3, 2, q, r, space,
                         tiny_hqr_f32_workspace_size(3, 2) - 1), 0x70001);
    REFUSED(tiny_lstsq_f32(a, 3, 2, b, 1, r, NULL, space,
                           tiny_lstsq_f32_workspace_size(3, 2, 1) - 1),
            0x70001);

    refused_by_all(NULL, 3, 2, 0x70007);
    REFUSED(tiny_mgs_f32(a, 3, 2, NULL, 1, NULL, 0), 0x70007);
    REFUSED(tiny_hqr_f32(a, 3, 2, NULL, r, space, size), 0x70007);
    REFUSED(tiny_hqr_f32(a, 3, 2, q, NULL, space, size), 0x70007);
    REFUSED(tiny_hqr_f32(a, 3, 2, q, r, NULL, size), 0x70007);
    REFUSED(tiny_lstsq_f32(a, 3, 2, NULL, 1, r, NULL, space, size), 0x70007);
    REFUSED(tiny_lstsq_f32(a, 3, 2, b, 1, NULL, NULL, space, size), 0x70007);
    REFUSED(tiny_lstsq_f32(a, 3, 2, b, 1, r, NULL, NULL, size), 0x70007);

    for (int i = 0; i < 18; i++) {
        const float good = a[i % 6];
        a[i % 6] = bad[i / 6];
        refused_by_all(a, 3, 2, 0x70002);
        a[i % 6] = good;
    }
    b[2] = NAN;
    REFUSED(tiny_lstsq_f32(a, 3, 2, b, 1, r, NULL, space, size), 0x70002);
    b[2] = 1e30f;
    a[1] = a[3] = 3e38f;
    refused_by_all(a, 3, 2, TINY_ERR_DECOMP_OVERFLOW);
    for (int i = 0; i < 6; i++)
        a[i] = 1e-30f;
    REFUSED(tiny_lstsq_f32(a, 3, 1, b, 1, r, &io.error, space, size),
            TINY_ERR_DECOMP_OVERFLOW);
    REFUSED(tiny_lstsq_f32(a, 3, 2, b, 1, r, &io.error, space, size),
            TINY_ERR_DECOMP_SINGULAR);
}

int main(void)
{
    const int widths[] = {1, 2, 3, 4, 5, 7, 8, 9, 16, 19};
    for (int w = 0; w < 10; w++) {
        const int n = widths[w];
        for (int kind = 0; kind < KINDS; kind++) {
            test_qr((enum kind)kind, n, n);
            test_qr((enum kind)kind, n + 1 + w, n);
            test_qr((enum kind)kind, 257 + w, n);
        }
        test_lstsq(2 * n + 3, n, widths[9 - w], 1, 1);
        test_lstsq(150, n, 1, 0x1p100f, 0x1p90f);
        test_lstsq(2 * n + 3, n, 3, 0x1p-110f, 0x1p-100f);
    }
    test_refusals();
    printf("%d checks, %d failed\n", checks, failures);
    return failures != 0;
}
