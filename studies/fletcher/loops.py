"""Fletcher's step as one would write it in plain Numba. Arrays have a rim of R zeros."""

import numba
import numpy as np

R = 4
FIRST = tuple(np.float32([4 / 5, -1 / 5, 4 / 105, -1 / 280]))
SECOND = tuple(np.float32([8 / 5, -1 / 5, 8 / 315, -1 / 560]))
CENTRE, ZERO, ONE, TWO, SHEAR = np.float32([-205 / 72, 0, 1, 2, 2 / 3])
X, Y, Z = (1, 0, 0), (0, 1, 0), (0, 0, 1)
part = numba.njit(fastmath=True, forceinline=True)
sweep = numba.njit(fastmath=True, parallel=True, cache=True)


@part
def moved(at, axis, by):
    """Unsigned indices spare the check for negative ones, which would keep rows from being vectorised."""
    return np.uint64(at[0] + by * axis[0]), np.uint64(at[1] + by * axis[1]), np.uint64(at[2] + by * axis[2])


@part
def first(f, at, axis):
    total = ZERO
    for k in range(R):
        total += FIRST[k] * (f[moved(at, axis, k + 1)] - f[moved(at, axis, -k - 1)])
    return total


@part
def second(f, at, axis):
    total = CENTRE * f[moved(at, axis, 0)]
    for k in range(R):
        total += SECOND[k] * (f[moved(at, axis, k + 1)] + f[moved(at, axis, -k - 1)])
    return total


@numba.njit(fastmath=True)
def cross(f, i, j, inner, outer, row):
    """Each from 64 points. With all of them in one pass along the row, LLVM would not vectorise it."""
    row[:] = ZERO
    for m in range(R):
        weight, (x, y, z) = FIRST[m], (outer[0] * (m + 1), outer[1] * (m + 1), outer[2] * (m + 1))
        for k in range(len(row)):
            row[k] += weight * (first(f, (i + x, j + y, k + R + z), inner) - first(f, (i - x, j - y, k + R - z), inner))


@part
def operators(f, at, xy, xz, yz, a, b, c):
    """H1 f and ∇² f."""
    xx, yy, zz = second(f, at, X), second(f, at, Y), second(f, at, Z)
    return a * a * xx + b * b * yy + c * c * zz + TWO * (a * b * xy + a * c * xz + b * c * yz), xx + yy + zz


@part
def changes(of_p, of_r, across, anellipticity):
    h2_p, shear = of_p[1] - of_p[0], abs(anellipticity) * SHEAR
    return across * h2_p + of_p[0] - (ONE - shear) * of_r[0], anellipticity * h2_p + shear * of_r[1]


@sweep
def direct(p_older, p, r_older, r, v2dt2, across, anellipticity, nx, ny, nz):
    size = len(p) - 2 * R
    for i in numba.prange(size):
        rows = np.empty((6, size), np.float32)
        for j in range(size):
            for n, (inner, outer) in enumerate(((X, Y), (X, Z), (Y, Z))):
                cross(p, np.int64(i) + R, j + R, inner, outer, rows[n])
                cross(r, np.int64(i) + R, j + R, inner, outer, rows[n + 3])
            for k in range(size):
                at = np.int64(i) + R, j + R, k + R
                here = moved(at, X, 0)
                a, b, c = nx[here], ny[here], nz[here]
                of_p = operators(p, at, rows[0, k], rows[1, k], rows[2, k], a, b, c)
                of_r = operators(r, at, rows[3, k], rows[4, k], rows[5, k], a, b, c)
                dp, dr = changes(of_p, of_r, across[here], anellipticity[here])
                p_older[here] = TWO * p[here] - p_older[here] + v2dt2[here] * dp
                r_older[here] = TWO * r[here] - r_older[here] + v2dt2[here] * dr


@sweep
def slopes(f, fx, fy):
    size = len(f) - 2 * R
    for i in numba.prange(size):
        for j in range(size):
            for k in range(size):
                at = np.int64(i) + R, j + R, k + R
                fx[moved(at, X, 0)], fy[moved(at, X, 0)] = first(f, at, X), first(f, at, Y)


@sweep
def staged(p_older, p, r_older, r, v2dt2, across, anellipticity, nx, ny, nz, px, py, rx, ry):
    size = len(p) - 2 * R
    for i in numba.prange(size):
        for j in range(size):
            for k in range(size):
                at = np.int64(i) + R, j + R, k + R
                here = moved(at, X, 0)
                a, b, c = nx[here], ny[here], nz[here]
                of_p = operators(p, at, first(px, at, Y), first(px, at, Z), first(py, at, Z), a, b, c)
                of_r = operators(r, at, first(rx, at, Y), first(rx, at, Z), first(ry, at, Z), a, b, c)
                dp, dr = changes(of_p, of_r, across[here], anellipticity[here])
                p_older[here] = TWO * p[here] - p_older[here] + v2dt2[here] * dp
                r_older[here] = TWO * r[here] - r_older[here] + v2dt2[here] * dr
