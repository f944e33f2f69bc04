/* The public functions: check the arguments, divide up the workspace, and
 * call the kernels of the widest vectors that this processor has. */
#include "tiny_decomp.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* Vectors need GCC or Clang. -DTINY_MAX_LANES=1 selects plain C99, as on a
 * microcontroller, and 4 leaves out AVX2. */
#ifndef TINY_MAX_LANES
#define TINY_MAX_LANES 8
#endif
#if TINY_MAX_LANES >= 8 && defined(__GNUC__) && defined(__x86_64__)
#define WIDEST 8
#include <immintrin.h>
#elif TINY_MAX_LANES >= 4 && defined(__GNUC__) && \
    (defined(__SSE2__) || defined(__aarch64__))
#define WIDEST 4
#else
#define WIDEST 1
#endif

#if WIDEST > 1 && __GNUC__ >= 8
#define UNROLLED _Pragma("GCC unroll 4")
#else
#define UNROLLED
#endif

/* An entry point inlines all that it calls: going from AVX code to a helper
 * compiled for SSE stalls the processor. */
#if WIDEST == 8
#define ENTRY KERNEL __attribute__((flatten))
#else
#define ENTRY KERNEL
#endif

/* A call in a loop would put the loop's registers on the stack. */
#ifdef __GNUC__
#define INLINED KERNEL __attribute__((always_inline))
#else
#define INLINED KERNEL
#endif

#define SIGN_BIT UINT32_C(0x80000000)
#define EXPONENT_BITS UINT32_C(0x7f800000)
#define RUN 64 /* rows in one uncompensated sum */
#define ALIGNMENT (WIDEST * sizeof(float))

/* A strip, below, has WIDEST floats in each row. */
typedef struct {
    int m, n;
    float *panel;      /* a strip of m rows */
    float *v;          /* n x m */
    float *tau, *sign; /* n each */
} reflectors;

typedef struct {
    reflectors h;
    const float *a, *b;
    int nrhs;
    float *e, *x, *dx, *g; /* strips of m, n, n and 2 n rows */
    float *r, *scales;     /* n x n, and n */
    float *answer;         /* n x nrhs, held back until all is well */
} least_squares;

static int smaller(int a, int b) { return a < b ? a : b; }

#define LANES 1
#define KERNEL static inline
#include "tiny_kernels.h"

#if WIDEST >= 4
#define LANES 4
#define KERNEL static inline
#include "tiny_kernels.h"
#endif

#if WIDEST == 8
#define LANES 8
#define KERNEL static inline __attribute__((target("avx2,fma")))
#include "tiny_kernels.h"
#endif

/* The widest version of a kernel that has at most `most` lanes. */
#if WIDEST == 8
#define BEST(kernel, most)                                                  \
    ((most) >= 8 && __builtin_cpu_supports("avx2") &&                       \
             __builtin_cpu_supports("fma")                                  \
         ? kernel##_8                                                       \
         : (most) >= 4 ? kernel##_4 : kernel##_1)
#elif WIDEST == 4
#define BEST(kernel, most) ((most) >= 4 ? kernel##_4 : kernel##_1)
#else
#define BEST(kernel, most) kernel##_1
#endif

/* Whether so many floats can be indexed by an int, and their bytes counted
 * by a ptrdiff_t. */
static int addressable(uint64_t floats)
{
    return floats <= INT_MAX && floats < PTRDIFF_MAX / sizeof(float) - WIDEST;
}

static uint64_t area(int rows, int columns)
{
    return (uint64_t)rows * (uint64_t)columns;
}

static int tall(int m, int n)
{
    return n >= 1 && m >= n && addressable(area(m, n));
}

static tiny_error_t check_entries(const float *a, int m, int n)
{
    if (BEST(all_moderate, WIDEST)(a, m * n))
        return TINY_OK;
    for (int i = 0; i < m * n; i++)
        if (!is_finite(a[i]))
            return TINY_ERR_MATH_INVALID_PARAM;
    for (int j = 0; j < n; j++)
        if (!norm_fits(a + j, n, m))
            return TINY_ERR_DECOMP_OVERFLOW;
    return TINY_OK;
}

static size_t workspace_bytes(uint64_t floats)
{
    return addressable(floats) ? (size_t)floats * sizeof(float) + ALIGNMENT - 1
                               : 0;
}

static float *aligned(void *ws)
{
    return (void *)((char *)ws + (0 - (uintptr_t)ws) % ALIGNMENT);
}

static float *take(float **next, int floats)
{
    *next += floats;
    return *next - floats;
}

static uint64_t reflector_floats(int m, int n)
{
    return area(m, WIDEST) + area(n, m) + area(n, 2);
}

static void take_reflectors(reflectors *h, float **next, int m, int n)
{
    h->m = m;
    h->n = n;
    h->panel = take(next, m * WIDEST);
    h->v = take(next, n * m);
    h->tau = take(next, n);
    h->sign = take(next, n);
}

size_t tiny_mgs_f32_workspace_size(int m, int k)
{
    (void)m, (void)k;
    return 0;
}

tiny_error_t tiny_mgs_f32(float *A, int m, int k, float *R,
                          int reorthogonalize, void *ws, size_t ws_size)
{
    (void)ws, (void)ws_size;
    if (!A || !R)
        return TINY_ERR_MATH_NULL_POINTER;
    if (!tall(m, k))
        return TINY_ERR_MATH_INVALID_LENGTH;
    const tiny_error_t status = check_entries(A, m, k);
    if (status == TINY_OK)
        BEST(mgs, k)(A, m, k, R, reorthogonalize);
    return status;
}

float tiny_mgs_check_orthogonality_f32(const float *Q, int m, int k)
{
    if (!Q || !tall(m, k))
        return INFINITY;
    const float loss = BEST(orthogonality, k)(Q, m, k);
    return is_finite(loss) ? loss : INFINITY;
}

size_t tiny_hqr_thin_f32_workspace_size(int m, int n)
{
    return tall(m, n) ? workspace_bytes(reflector_floats(m, n)) : 0;
}

size_t tiny_hqr_f32_workspace_size(int m, int n)
{
    return tall(m, m) ? tiny_hqr_thin_f32_workspace_size(m, n) : 0;
}

/* Q is m x columns, and R is columns x n. */
static tiny_error_t householder(const float *A, int m, int n, float *Q,
                                float *R, int columns, void *ws,
                                size_t ws_size)
{
    const size_t needed = tiny_hqr_thin_f32_workspace_size(m, n);
    if (!A || !Q || !R || !ws)
        return TINY_ERR_MATH_NULL_POINTER;
    if (!needed || ws_size < needed || !tall(m, columns))
        return TINY_ERR_MATH_INVALID_LENGTH;
    const tiny_error_t status = check_entries(A, m, n);
    if (status != TINY_OK)
        return status;

    if (columns == 1) { /* only a column to normalise */
        mgs_1(memcpy(Q, A, (size_t)m * sizeof *Q), m, 1, R, 0);
        return TINY_OK;
    }
    float *next = aligned(ws);
    reflectors h;
    take_reflectors(&h, &next, m, n);
    BEST(hqr, WIDEST)(&h, A, Q, R, columns);
    if (columns > n)
        memset(R + n * n, 0, (size_t)((columns - n) * n) * sizeof *R);
    return TINY_OK;
}

tiny_error_t tiny_hqr_f32(const float *A, int m, int n, float *Q, float *R,
                          void *ws, size_t ws_size)
{
    return householder(A, m, n, Q, R, m, ws, ws_size);
}

tiny_error_t tiny_hqr_thin_f32(const float *A, int m, int n, float *Q,
                               float *R, void *ws, size_t ws_size)
{
    return householder(A, m, n, Q, R, n, ws, ws_size);
}

size_t tiny_lstsq_f32_workspace_size(int m, int n, int nrhs)
{
    if (!tall(m, n) || nrhs < 1 || !addressable(area(m, nrhs)))
        return 0;
    return workspace_bytes(reflector_floats(m, n) + area(m, WIDEST) +
                           area(n, 4 * WIDEST) + area(n, n + 1) +
                           area(n, nrhs));
}

tiny_error_t tiny_lstsq_f32(const float *A, int m, int n, const float *B,
                            int nrhs, float *X, float *error, void *ws,
                            size_t ws_size)
{
    const size_t needed = tiny_lstsq_f32_workspace_size(m, n, nrhs);
    if (!A || !B || !X || !ws)
        return TINY_ERR_MATH_NULL_POINTER;
    if (!needed || ws_size < needed)
        return TINY_ERR_MATH_INVALID_LENGTH;
    tiny_error_t status = check_entries(A, m, n);
    if (status == TINY_OK)
        status = check_entries(B, m, nrhs);
    if (status != TINY_OK)
        return status;

    /* Strips come first, to stay aligned. */
    float *next = aligned(ws), estimate = 0.0f;
    least_squares p;
    p.a = A;
    p.b = B;
    p.nrhs = nrhs;
    p.e = take(&next, m * WIDEST);
    p.x = take(&next, n * WIDEST);
    p.dx = take(&next, n * WIDEST);
    p.g = take(&next, 2 * n * WIDEST);
    take_reflectors(&p.h, &next, m, n);
    p.r = take(&next, n * n);
    p.scales = take(&next, n);
    p.answer = take(&next, n * nrhs);
    status = BEST(lstsq, WIDEST)(&p, &estimate);
    if (status != TINY_OK)
        return status;
    memcpy(X, p.answer, (size_t)(n * nrhs) * sizeof *X);
    if (error)
        *error = estimate;
    return TINY_OK;
}
