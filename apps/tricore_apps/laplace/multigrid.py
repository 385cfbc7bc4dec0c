"""Geometric multigrid: V-cycles with a Chebyshev smoother, down to a grid that is solved exactly.

The smoother is Jacobi sweeps with weights that differ. Per sweep over memory that smooths as well as red-black
Gauss–Seidel, with whole vectors and one kernel, and each leg of a V is one time tile.
"""

from math import prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tricore as tc
from tricore import Expression
from tricore_apps.laplace.method import Method
from tricore_apps.laplace.problem import Problem
from tricore_apps.laplace.stencil import Axis, Operator, find_residual, relax

#: On the way down, and as many on the way up. An even number ends in the field that it began with.
_SWEEPS = 4
#: The smoother aims this far below the waves that the coarser grid cannot hold, since it holds the next ones badly.
_OVERLAP = 0.5
#: A grid of no more points is solved on each rank, which is quicker than more levels of calls and messages.
_COARSEST = 1200


@tc.kernel
def relax_from_zero(new: Expression, rhs: Expression, weight: Expression) -> None:
    new[...] = weight * rhs


class Level:
    """A grid that is smoothed, with all those below it."""

    def __init__(self, A: Operator, u: tc.Field, spare: tc.Field, rhs: Any) -> None:
        self.A, self.u, self.spare, self.rhs = A, u, spare, rhs
        # Sweeps smooth only along the axes of the finest spacing, so only those are coarsened.
        grid = u.grid
        axes = [a for a, spacing in enumerate(grid.spacing) if spacing < sqrt(2) * min(grid.spacing)]
        weights = _chebyshev(_OVERLAP * min(2 * A.axes[a].coupling for a in axes) / A.diagonal, 2 * _SWEEPS)
        self._down, self._up = weights[::2], weights[1::2]

        coarse = grid.coarsen(axes)
        below = Operator(tuple(Axis(n, axis.neumann) for n, axis in zip(coarse.shape, A.axes, strict=True)))
        is_last = prod(coarse.shape) <= _COARSEST
        self._below = Coarsest(below, coarse) if is_last else Level(below, *coarse.fields("u", "new", "rhs"))

    def cycle(self) -> None:
        self._smooth(self.u, self.spare, self._down)
        self._correct()

    def solve(self) -> None:
        """A cycle from u = 0."""
        first, *rest = self._down
        relax_from_zero(self.spare, self.rhs, first / self.A.diagonal, over=self.A.unknowns)
        self._smooth(self.spare, self.u, rest)
        self._correct()

    def _correct(self) -> None:
        find_residual(self.spare, self.u, self.rhs, A=self.A, over=self.A.unknowns)
        tc.restrict(self._below.rhs, self.spare)
        self._below.solve()
        tc.prolong(self.u, self._below.u, add=True)
        self._smooth(self.u, self.spare, self._up)

    def _smooth(self, u: tc.Field, new: tc.Field, weights: list[float]) -> None:
        for weight in weights:
            relax(new, u, self.rhs, weight, A=self.A, over=self.A.unknowns)
            u, new = new, u


def _chebyshev(lowest: float, count: int) -> list[float]:
    """The weights that best damp all errors whose eigenvalues, over the diagonal, are from `lowest` to 2.

    The gentlest come last, so that none amplifies the rounding of the others.
    """
    roots = 1 + lowest / 2 - (1 - lowest / 2) * np.cos(np.pi * (np.arange(count) + 0.5) / count)
    return [float(1 / root) for root in roots]


class Coarsest:
    """Solved in the operator's own modes, which are products of one sine or cosine for each axis."""

    def __init__(self, A: Operator, grid: tc.Grid) -> None:
        self.u, self.rhs = grid.fields("u", "rhs")
        self._syntheses, self._analyses = zip(*map(_modes, A.axes), strict=True)
        eigenvalues = sum(np.ix_(*(axis.eigenvalues for axis in A.axes)), np.zeros(()))
        self._inverses = np.divide(1, eigenvalues, out=np.zeros_like(eigenvalues), where=eigenvalues > 0)

    def solve(self) -> None:
        values = self.rhs.gather()
        for matrix in self._analyses:  # Each product moves its axis to the end, so they come full circle.
            values = np.tensordot(values, matrix, (0, 1))
        values = values * self._inverses
        for matrix in self._syntheses:
            values = np.tensordot(values, matrix, (0, 1))
        self.u.set(values)


def _modes(axis: Axis) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The matrices from the amplitudes of modes to the values at points, and back."""
    points = np.arange(axis.points)
    modes = (np.cos if axis.neumann[0] else np.sin)(np.outer(points, axis.angles))
    modes[~np.isin(points, axis.unknowns)] = 0
    weighted = modes.T * np.where(points % (axis.points - 1), 1, 0.5)
    return modes, weighted / (weighted * modes.T).sum(axis=1, keepdims=True)


class Multigrid(Method):
    patience = 3

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._finest = Level(self.A, problem.u, problem.twin(), problem.rhs)

    def advance(self, count: int) -> float:
        for _ in range(count):
            self._finest.cycle()
        return self.problem.residual()
