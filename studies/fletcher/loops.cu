// Fletcher's step as one would write it in plain CUDA: a thread for each point, and the caches in place of shared
// memory. Arrays have a rim of R zeros. SIZE, the points along an axis, is defined ahead of this text.
#define R 4
#define Z 1
#define Y (SIZE + 2 * R)
#define X (Y * Y)
typedef const float* __restrict__ In;
typedef float* __restrict__ Out;

__device__ inline float first(In f, int axis) {
    return 4.f / 5 * (f[axis] - f[-axis]) - 1.f / 5 * (f[2 * axis] - f[-2 * axis]) +
           4.f / 105 * (f[3 * axis] - f[-3 * axis]) - 1.f / 280 * (f[4 * axis] - f[-4 * axis]);
}

__device__ inline float second(In f, int axis) {
    return -205.f / 72 * f[0] + 8.f / 5 * (f[axis] + f[-axis]) - 1.f / 5 * (f[2 * axis] + f[-2 * axis]) +
           8.f / 315 * (f[3 * axis] + f[-3 * axis]) - 1.f / 560 * (f[4 * axis] + f[-4 * axis]);
}

__device__ inline float cross(In f, int inner, int outer) {
    auto pair = [=](int k) { return first(f + k * outer, inner) - first(f - k * outer, inner); };
    return 4.f / 5 * pair(1) - 1.f / 5 * pair(2) + 4.f / 105 * pair(3) - 1.f / 280 * pair(4);
}

// This thread's place in the arrays, or 0 if it has no point.
__device__ inline long long place() {
    const unsigned n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n >= SIZE * SIZE * SIZE) return 0;
    return (long long)(n / (SIZE * SIZE) + R) * X + (n / SIZE % SIZE + R) * Y + n % SIZE + R;
}

struct Crosses { float xy, xz, yz; };
struct Operators { float h1, laplacian; };

__device__ inline Operators operators(In f, Crosses d, float a, float b, float c) {
    const float xx = second(f, X), yy = second(f, Y), zz = second(f, Z);
    return {a * a * xx + b * b * yy + c * c * zz + 2 * (a * b * d.xy + a * c * d.xz + b * c * d.yz), xx + yy + zz};
}

#define FIELDS Out p_older, In p, Out r_older, In r, In v2dt2, In across, In anellipticity, In nx, In ny, In nz
#define THE_FIELDS p_older, p, r_older, r, v2dt2, across, anellipticity, nx, ny, nz

__device__ inline void update(FIELDS, long long at, Crosses dp, Crosses dr) {
    const Operators of_p = operators(p + at, dp, nx[at], ny[at], nz[at]);
    const Operators of_r = operators(r + at, dr, nx[at], ny[at], nz[at]);
    const float h2_p = of_p.laplacian - of_p.h1, shear = fabsf(anellipticity[at]) * (2.f / 3);
    p_older[at] = 2 * p[at] - p_older[at] + v2dt2[at] * (across[at] * h2_p + of_p.h1 - (1 - shear) * of_r.h1);
    r_older[at] = 2 * r[at] - r_older[at] + v2dt2[at] * (anellipticity[at] * h2_p + shear * of_r.laplacian);
}

extern "C" __global__ void direct(FIELDS) {
    auto crosses = [](In f) { return Crosses{cross(f, X, Y), cross(f, X, Z), cross(f, Y, Z)}; };
    if (const long long at = place()) update(THE_FIELDS, at, crosses(p + at), crosses(r + at));
}

extern "C" __global__ void slopes(In f, Out fx, Out fy) {
    if (const long long at = place()) fx[at] = first(f + at, X), fy[at] = first(f + at, Y);
}

extern "C" __global__ void staged(FIELDS, In px, In py, In rx, In ry) {
    auto crosses = [](In fx, In fy) { return Crosses{first(fx, Y), first(fx, Z), first(fy, Z)}; };
    if (const long long at = place()) update(THE_FIELDS, at, crosses(px + at, py + at), crosses(rx + at, ry + at));
}
