#include <stdio.h>

#include "tiny_decomp.h"

int main(void)
{
    static char ws[512];
    const float A[3 * 2] = {3, 1, 4, 3, 0, 0};
    float Q[3 * 2], R[2 * 2];

    /* tiny_hqr_thin_f32_workspace_size(3, 2) says how much is enough. */
    if (tiny_hqr_thin_f32(A, 3, 2, Q, R, ws, sizeof ws) != TINY_OK)
        return 1;
    printf("%.3f %.3f %.3f\n", R[0], R[1], R[3]); /* 5.000 3.000 1.000 */
    return 0;
}
