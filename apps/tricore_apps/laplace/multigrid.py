"""Geometric multigrid: V-cycles that smooth only on the way up, from a grid that is solved exactly.

    finest   r                       u → r      Going down, each right-hand side is restricted as it is.
              ╲                     ╱           Going up, each level is one time tile: prolongation and all its
               rhs                 u            sweeps, and on the finest the next residual and its restriction.
                  ╲               ╱             So a cycle passes over memory about once, and converges as well as
    coarsest       rhs ─ exact ─ u              one with half of its sweeps on each side.

The sweeps are Jacobi's, with Chebyshev's weights. Unlike red-black sweeps, they use every lane of a vector.
"""

from collections.abc import Sequence
from math import prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tricore as tc
from tricore import Expression
from tricore_apps.laplace.method import Method
from tricore_apps.laplace.problem import Problem
from tricore_apps.laplace.stencil import Axis, Operator, relax, sum_squares

#: The sweeps on each level. They alternate between two fields, so the number must be even.
_SWEEPS = 10
#: The sweeps must damp the modes that the coarse grid cannot represent, and also the next smoother ones, which it
#: represents badly. So they reach down to this share of the least eigenvalue of the former.
_OVERLAP = 0.25
#: A grid of at most this many points is solved directly on every rank, which is quicker than further levels.
_COARSEST = 5000


@tc.kernel
def find_residual(r: Expression, u: Expression, rhs: Expression, *, A: Operator) -> None:
    r[...] = A.residual(u, rhs)


class Multigrid(Method):
    patience = 3

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._finest = Level(self.A, problem.u, problem.copy_of_u(), problem.rhs)
        self._pass_residual_down()

    def iterate(self) -> None:
        self._finest.correct(add=True)
        self._pass_residual_down()

    def iterate_and_check(self) -> float:
        self.iterate()
        return self.problem.relative(sum_squares(self._finest.spare, self.problem.scale, over=self.A.unknowns))

    def resume(self, numbers: Sequence[float]) -> None:
        self._pass_residual_down()

    def _pass_residual_down(self) -> None:
        finest = self._finest
        find_residual(finest.spare, finest.u, finest.rhs, A=self.A, over=self.A.unknowns)
        tc.restrict(finest.below.rhs, finest.spare)


class Level:
    """One level of the hierarchy, with its smoother. `below` is the next coarser one."""

    def __init__(self, A: Operator, u: tc.Field, spare: tc.Field, rhs: Any) -> None:
        self.A, self.u, self.spare, self.rhs = A, u, spare, rhs
        # Sweeps smooth only along the axes of the finest spacing, so only those are coarsened.
        grid = u.grid
        axes = [a for a, spacing in enumerate(grid.spacing) if spacing < sqrt(2) * min(grid.spacing)]
        self._weights = _chebyshev(_OVERLAP * min(2 * A.axes[a].coupling for a in axes) / A.diagonal)

        coarse = grid.coarsen(axes)
        below = Operator(tuple(Axis(n, axis.neumann) for n, axis in zip(coarse.shape, A.axes, strict=True)))
        is_last = prod(coarse.shape) <= _COARSEST and max(coarse.shape) ** 2 <= 4 * _COARSEST
        self.below = Coarsest(below, coarse) if is_last else Level(below, *coarse.fields("u", "new", "rhs"))

    def solve(self) -> None:
        """A cycle from u = 0, whose residual is the right-hand side."""
        tc.restrict(self.below.rhs, self.rhs)
        self.correct(add=False)

    def correct(self, add: bool) -> None:
        """Solve the level below, which already has the residual; prolong its solution to u, and smooth."""
        self.below.solve()
        tc.prolong(self.u, self.below.u, add=add)
        u, new = self.u, self.spare
        for weight in self._weights:
            relax(new, u, self.rhs, weight, A=self.A, over=self.A.unknowns)
            u, new = new, u


def _chebyshev(lowest: float) -> list[float]:
    """The weights that best damp all errors whose eigenvalues, over the diagonal, are from `lowest` to 2.

    The gentlest come last, so that none amplifies the rounding of those before it.
    """
    roots = 1 + lowest / 2 - (1 - lowest / 2) * np.cos(np.pi * (np.arange(_SWEEPS) + 0.5) / _SWEEPS)
    return [float(1 / root) for root in roots]


class Coarsest:
    """The coarsest level. It is solved exactly in A's eigenvectors, which are products of sines and cosines."""

    def __init__(self, A: Operator, grid: tc.Grid) -> None:
        self.u, self.rhs = grid.fields("u", "rhs")
        self._syntheses, self._analyses = zip(*map(_modes, A.axes), strict=True)
        eigenvalues = sum(np.ix_(*(axis.eigenvalues for axis in A.axes)), np.zeros(()))
        self._inverses = np.divide(1, eigenvalues, out=np.zeros_like(eigenvalues), where=eigenvalues > 0)

    def solve(self) -> None:
        values = self.rhs.gather()
        # Each product moves its axis to the end, so the last one restores their order. einsum avoids BLAS, whose
        # threads would compete with tricore's.
        for matrix in self._analyses:
            values = np.einsum("i...,ji->...j", values, matrix)
        values = values * self._inverses
        for matrix in self._syntheses:
            values = np.einsum("i...,ji->...j", values, matrix)
        self.u.set(values)


def _modes(axis: Axis) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The matrices from the amplitudes of modes to the values at points, and back."""
    points = np.arange(axis.points)
    modes = (np.cos if axis.neumann[0] else np.sin)(np.outer(points, axis.angles))
    modes[: axis.unknowns.start] = modes[axis.unknowns.stop :] = 0
    weighted = modes.T * np.where(points % (axis.points - 1), 1, 0.5)
    return modes, weighted / (weighted * modes.T).sum(axis=1, keepdims=True)
