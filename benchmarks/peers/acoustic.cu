// The acoustic step of order 8 as one would write it by hand: a 64 × 8 tile in shared memory, which marches along x
// with a queue of registers. The arrays are N + 8 points along x and y, and PITCH along z, with the points starting
// at (4, 4, 32). N and PITCH are defined ahead of this text, and 64 and CHUNK divide N.
#define R 4
#define ROW PITCH
#define PLANE ((long long)(N + 2 * R) * PITCH)

extern "C" __global__ void __launch_bounds__(512)
acoustic(float* __restrict__ older, const float* __restrict__ now, const float* __restrict__ v2dt2) {
    const float c[R + 1] = {-3 * 205.f / 72, 8.f / 5, -1.f / 5, 8.f / 315, -1.f / 560};
    __shared__ float tile[8 + 2 * R][64 + 2 * R];
    const int tz = threadIdx.x, ty = threadIdx.y;
    long long at = (blockIdx.z * CHUNK + R) * PLANE + (blockIdx.y * 8 + ty + R) * ROW + blockIdx.x * 64 + tz + 32;

    float column[2 * R + 1];
#pragma unroll
    for (int k = 1; k <= 2 * R; ++k) column[k] = now[at + (k - 1 - R) * PLANE];
#pragma unroll 8
    for (int x = 0; x < CHUNK; ++x, at += PLANE) {
#pragma unroll
        for (int k = 0; k < 2 * R; ++k) column[k] = column[k + 1];
        column[2 * R] = now[at + R * PLANE];
        const float before = older[at], speed = v2dt2[at];

        __syncthreads();
        tile[ty + R][tz + R] = column[R];
        tile[ty < R ? ty : ty + 8][tz + R] = now[at + (ty < R ? -R : R) * ROW];
        if (tz < 2 * R) tile[ty + R][tz < R ? tz : tz + 64] = now[at + (tz < R ? -R : 64 - R)];
        __syncthreads();

        float laplacian = c[0] * column[R];
#pragma unroll
        for (int k = 1; k <= R; ++k)
            laplacian += c[k] * (column[R - k] + column[R + k] + tile[ty + R - k][tz + R] + tile[ty + R + k][tz + R] +
                                 tile[ty + R][tz + R - k] + tile[ty + R][tz + R + k]);
        older[at] = 2 * column[R] - before + speed * laplacian;
    }
}
