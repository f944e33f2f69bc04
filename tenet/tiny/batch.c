/* Loops over stacks of matrices, so that Python pays for one call however
 * many there are. Each loop stops at the first error. */
#include "c/tiny_decomp.h"

typedef struct {
    size_t count, ws_size;
    int m, n, option;
} batch;

/* option: whether to reorthogonalize. */
tiny_error_t tiny_batch_mgs(const batch *shape, float *A, float *R)
{
    const size_t m = (size_t)shape->m, n = (size_t)shape->n;
    tiny_error_t status = TINY_OK;
    for (size_t i = 0; i < shape->count && status == TINY_OK; i++)
        status = tiny_mgs_f32(A + i * m * n, shape->m, shape->n,
                              R + i * n * n, shape->option, NULL, 0);
    return status;
}

/* option: the number of columns of Q. */
tiny_error_t tiny_batch_hqr(const batch *shape, const float *A, float *Q,
                            float *R, void *ws)
{
    const size_t m = (size_t)shape->m, n = (size_t)shape->n;
    const size_t columns = (size_t)shape->option;
    tiny_error_t status = TINY_OK;
    for (size_t i = 0; i < shape->count && status == TINY_OK; i++)
        status = (columns == n ? tiny_hqr_thin_f32 : tiny_hqr_f32)(
            A + i * m * n, shape->m, shape->n, Q + i * m * columns,
            R + i * columns * n, ws, shape->ws_size);
    return status;
}

/* option: the number of right-hand sides. */
tiny_error_t tiny_batch_lstsq(const batch *shape, const float *A,
                              const float *B, float *X, float *errors,
                              void *ws)
{
    const size_t m = (size_t)shape->m, n = (size_t)shape->n;
    const size_t nrhs = (size_t)shape->option;
    tiny_error_t status = TINY_OK;
    for (size_t i = 0; i < shape->count && status == TINY_OK; i++)
        status = tiny_lstsq_f32(A + i * m * n, shape->m, shape->n,
                                B + i * m * nrhs, shape->option,
                                X + i * n * nrhs, errors + i, ws,
                                shape->ws_size);
    return status;
}

tiny_error_t tiny_batch_orthogonality(const batch *shape, const float *Q,
                                      float *losses)
{
    const size_t m = (size_t)shape->m, n = (size_t)shape->n;
    for (size_t i = 0; i < shape->count; i++)
        losses[i] = tiny_mgs_check_orthogonality_f32(Q + i * m * n, shape->m,
                                                     shape->n);
    return TINY_OK;
}
