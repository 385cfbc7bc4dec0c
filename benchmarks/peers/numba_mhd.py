"""Dellar's lattice Boltzmann MHD as one would write it in plain Numba: one fused, parallel loop that pulls."""

import numba
import numpy as np

CX, CY = (0, 1, -1, 0, 0, 1, -1, 1, -1), (0, 0, 0, 1, -1, 1, -1, -1, 1)
W9, W5 = (4 / 9, *[1 / 9] * 4, *[1 / 36] * 4), (1 / 3, *[1 / 6] * 4)


def build(storage_order):
    """A function step(new, old, rate_f, rate_g) on 19 populations with a rim of one point, which it refreshes."""
    planar = storage_order == "planar"
    inline = numba.njit(inline="always", fastmath=True)
    at = inline((lambda k, i, j: (k, i, j)) if planar else (lambda k, i, j: (i, j, k)))

    @inline
    def fluid(k, f, rho, ux, uy, bx, by, rate):
        cx, cy = CX[k], CY[k]
        cu, cb = cx * ux + cy * uy, cx * bx + cy * by
        flow = rho * (1 + 3 * cu + 4.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
        return f + rate * (W9[k] * (flow + 4.5 * (0.5 * (cx * cx + cy * cy) * (bx * bx + by * by) - cb * cb)) - f)

    @inline
    def magnetic(k, g, b, u, ux, uy, bx, by, rate):
        cx, cy = CX[k], CY[k]
        return g + rate * (W5[k] * (b + 3 * ((cx * ux + cy * uy) * b - (cx * bx + cy * by) * u)) - g)

    @numba.njit(fastmath=True, error_model="numpy")
    def row(new, old, i, n, rate_f, rate_g):
        for j in range(1, n + 1):
            rho = ux = uy = bx = by = 0.0
            for k in range(9):
                f = old[at(k, i - CX[k], j - CY[k])]
                rho, ux, uy = rho + f, ux + CX[k] * f, uy + CY[k] * f
            for k in range(5):
                bx += old[at(9 + 2 * k, i - CX[k], j - CY[k])]
                by += old[at(10 + 2 * k, i - CX[k], j - CY[k])]
            ux, uy = ux / rho, uy / rho
            for k in range(9):
                new[at(k, i, j)] = fluid(k, old[at(k, i - CX[k], j - CY[k])], rho, ux, uy, bx, by, rate_f)
            for k in range(5):
                gx, gy = old[at(9 + 2 * k, i - CX[k], j - CY[k])], old[at(10 + 2 * k, i - CX[k], j - CY[k])]
                new[at(9 + 2 * k, i, j)] = magnetic(k, gx, bx, ux, ux, uy, bx, by, rate_g)
                new[at(10 + 2 * k, i, j)] = magnetic(k, gy, by, uy, ux, uy, bx, by, rate_g)

    @numba.njit(parallel=True)
    def step(new, old, rate_f, rate_g):
        n = old.shape[1] - 2
        for i in numba.prange(1, n + 1):
            row(new, old, i, n, rate_f, rate_g)
            for k in range(19):
                new[at(k, i, 0)], new[at(k, i, n + 1)] = new[at(k, i, n)], new[at(k, i, 1)]
        for k in range(19):
            for j in range(n + 2):
                new[at(k, 0, j)], new[at(k, n + 1, j)] = new[at(k, n, j)], new[at(k, 1, j)]

    return step


class Lattice:
    def __init__(self, populations, rates, storage_order):
        """`populations` is (19, n, n)."""
        self._order = (0, 1, 2) if storage_order == "planar" else (1, 2, 0)
        self._now = np.pad(populations, ((0, 0), (1, 1), (1, 1)), "wrap").transpose(self._order).copy()
        self._next, self._rates, self._step = self._now.copy(), rates, build(storage_order)

    def advance(self, steps):
        for _ in range(steps):
            self._step(self._next, self._now, *self._rates)
            self._now, self._next = self._next, self._now

    def populations(self):
        return self._now.transpose(np.argsort(self._order))[:, 1:-1, 1:-1]
