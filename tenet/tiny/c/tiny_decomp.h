/* QR decompositions and least squares in float32.
 *
 * Copy this folder and compile tiny_decomp.c, which includes the rest. It
 * is C99 with no heap, no doubles, no recursion and no global state.
 *
 * Matrices are row-major without padding, and buffers must not overlap. A
 * workspace may have any alignment. A call that returns an error has
 * written to no output. Do not compile with -ffast-math, which deletes
 * the compensated sums.
 */
#ifndef TINY_DECOMP_H
#define TINY_DECOMP_H

#include <stddef.h>

/* Firmware with its own error codes names their header, as in
 * -DTINY_ERROR_HEADER='"errors.h"'. If they are macros, it is enough to
 * include them before this header. */
#if defined(TINY_ERROR_HEADER)
#include TINY_ERROR_HEADER
#else
#ifndef TINY_OK
typedef int tiny_error_t;
#define TINY_OK 0
#endif
/* A size below 1, m < n, over INT_MAX entries, or a short workspace. */
#ifndef TINY_ERR_MATH_INVALID_LENGTH
#define TINY_ERR_MATH_INVALID_LENGTH 0x70001
#endif
/* An entry is NaN or infinite. */
#ifndef TINY_ERR_MATH_INVALID_PARAM
#define TINY_ERR_MATH_INVALID_PARAM 0x70002
#endif
#ifndef TINY_ERR_MATH_NULL_POINTER
#define TINY_ERR_MATH_NULL_POINTER 0x70007
#endif
#endif

/* Least squares: a column depends on those before it. */
#ifndef TINY_ERR_DECOMP_SINGULAR
#define TINY_ERR_DECOMP_SINGULAR 0x70101
#endif
/* A column's norm, or the solution, is too large for a float. */
#ifndef TINY_ERR_DECOMP_OVERFLOW
#define TINY_ERR_DECOMP_OVERFLOW 0x70102
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* In every QR below, m >= n, and R is upper triangular with a diagonal
 * >= 0. Zero and dependent columns still give an orthonormal Q. Workspace
 * sizes are in bytes, and are 0 for sizes that the call would refuse. */

/* Modified Gram-Schmidt in place: A (m x k) becomes Q, and R is k x k.
 * With reorthogonalize = 0, Q loses orthogonality as A's condition number
 * grows. No workspace is needed: ws may be NULL. */
size_t tiny_mgs_f32_workspace_size(int m, int k);
tiny_error_t tiny_mgs_f32(float *A, int m, int k, float *R,
                          int reorthogonalize, void *ws, size_t ws_size);

/* The Frobenius norm of Q'Q - I, for Q of m x k. Infinite on bad
 * arguments or overflow, so that no tolerance accepts them. */
float tiny_mgs_check_orthogonality_f32(const float *Q, int m, int k);

/* Householder QR: Q is m x m and R is m x n. */
size_t tiny_hqr_f32_workspace_size(int m, int n);
tiny_error_t tiny_hqr_f32(const float *A, int m, int n, float *Q, float *R,
                          void *ws, size_t ws_size);

/* Thin Householder QR: Q is m x n and R is n x n. */
size_t tiny_hqr_thin_f32_workspace_size(int m, int n);
tiny_error_t tiny_hqr_thin_f32(const float *A, int m, int n, float *Q,
                               float *R, void *ws, size_t ws_size);

/* X (n x nrhs) minimises the norm of each column of A X - B, for A of
 * m x n and B of m x nrhs. Q is never formed, and X is refined.
 * Unless it is NULL, *error receives an estimate of X's relative error,
 * with each unknown weighted by the size of its column of A. It is near 1
 * when A is too ill-conditioned for float32. */
size_t tiny_lstsq_f32_workspace_size(int m, int n, int nrhs);
tiny_error_t tiny_lstsq_f32(const float *A, int m, int n, const float *B,
                            int nrhs, float *X, float *error, void *ws,
                            size_t ws_size);

#ifdef __cplusplus
}
#endif

#endif
