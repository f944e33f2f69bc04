/* The contenders that tiny.py times from C. Each takes a matrix that it
 * must leave alone, so those that work in place begin with a copy. */
#include <math.h>
#include <string.h>

#include "tiny_decomp.h"

typedef struct {
    int m, n, lwork;
    const float *by_rows, *by_columns;
    float *q, *r, *tau, *work;
    void (*sgeqrf)(int *, int *, float *, int *, float *, float *, int *,
                   int *);
    void (*sorgqr)(int *, int *, int *, float *, int *, float *, float *,
                   int *, int *);
} problem;

static size_t bytes(int rows, int columns)
{
    return sizeof(float) * (size_t)rows * (size_t)columns;
}

int thin_householder(problem *p)
{
    return tiny_hqr_thin_f32(p->by_rows, p->m, p->n, p->q, p->r, p->work,
                             bytes(p->lwork, 1));
}

/* LAPACK gets its own layout, and is not charged for transposing. */
int lapack(problem *p)
{
    const int m = p->m, n = p->n;
    int info;
    memcpy(p->q, p->by_columns, bytes(m, n));
    p->sgeqrf(&p->m, &p->n, p->q, &p->m, p->tau, p->work, &p->lwork, &info);
    for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++)
            p->r[j * n + i] = i <= j ? p->q[j * m + i] : 0.0f;
    p->sorgqr(&p->m, &p->n, &p->n, p->q, &p->m, p->tau, p->work, &p->lwork,
              &info);
    return info;
}

int mgs(problem *p)
{
    memcpy(p->q, p->by_rows, bytes(p->m, p->n));
    return tiny_mgs_f32(p->q, p->m, p->n, p->r, 1, NULL, 0);
}

/* Two passes, a column at a time, with no scaling and no checks. */
int textbook_mgs(problem *p)
{
    const int m = p->m, n = p->n;
    float *q = memcpy(p->q, p->by_rows, bytes(m, n));
    float *r = memset(p->r, 0, bytes(n, n));
    for (int j = 0; j < n; j++) {
        float squares = 0.0f;
        for (int pass = 0; pass < 2; pass++)
            for (int c = 0; c < j; c++) {
                float dot = 0.0f;
                for (int i = 0; i < m; i++)
                    dot += q[i * n + c] * q[i * n + j];
                for (int i = 0; i < m; i++)
                    q[i * n + j] -= dot * q[i * n + c];
                r[c * n + j] += dot;
            }
        for (int i = 0; i < m; i++)
            squares += q[i * n + j] * q[i * n + j];
        r[j * n + j] = sqrtf(squares);
        const float inverse = 1.0f / r[j * n + j];
        for (int i = 0; i < m; i++)
            q[i * n + j] *= inverse;
    }
    return 0;
}

int repeat(int (*contender)(problem *), problem *p, int times)
{
    int status = 0;
    while (times--)
        status |= contender(p);
    return status;
}
