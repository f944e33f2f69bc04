/* Print each function's peak stack in bytes, on a Cortex-M. */
#include <stdint.h>
#include <stdio.h>

#include "tiny_decomp.h"

enum { M = 140, N = 6, DEPTH = 1024, PAINT = 0x5a5aa5a5 };

static float a[M * N], b[M], q[M * M], r[M * N], ws[4 * M * N];

/* Ordinary, huge and zero matrices take different paths. */
static void fill(float scale)
{
    for (int i = 0; i < M * N; i++)
        b[i / N] = a[i] = scale * (float)(i * i % 101 - 50);
}

#define MEASURE(name, call)                                                 \
    do {                                                                    \
        const float scales[] = {1, 1e34f, 0};                               \
        volatile uint32_t *top;                                             \
        int peak = 0;                                                       \
        __asm__ volatile("mov %0, sp" : "=r"(top));                         \
        for (int s = 0; s < 3; s++) {                                       \
            int words = DEPTH;                                              \
            fill(scales[s]);                                                \
            for (int i = 1; i <= DEPTH; i++)                                \
                top[-i] = PAINT;                                            \
            (void)(call);                                                   \
            while (words > 0 && top[-words] == PAINT)                       \
                words--;                                                    \
            peak = 4 * words > peak ? 4 * words : peak;                     \
        }                                                                   \
        printf("%s %d\n", name, peak);                                      \
    } while (0)

int main(void)
{
    MEASURE("tiny_mgs_f32", tiny_mgs_f32(a, M, N, r, 1, NULL, 0));
    MEASURE("tiny_mgs_check_orthogonality_f32",
            tiny_mgs_check_orthogonality_f32(a, M, N));
    MEASURE("tiny_hqr_f32", tiny_hqr_f32(a, M, N, q, r, ws, sizeof ws));
    MEASURE("tiny_hqr_thin_f32",
            tiny_hqr_thin_f32(a, M, N, q, r, ws, sizeof ws));
    MEASURE("tiny_lstsq_f32",
            tiny_lstsq_f32(a, M, N, b, 1, r, NULL, ws, sizeof ws));
    return 0;
}
