"""Conjugate gradients (Hestenes and Stiefel 1952), with no matrix and no preconditioner."""

from collections.abc import Sequence
from math import prod, sqrt
from typing import Any

import tricore as tc
from tricore import Expression
from tricore_apps.laplace.method import Method
from tricore_apps.laplace.problem import Problem
from tricore_apps.laplace.stencil import Operator

#: The iteration stands still below this r·r, where squares would underflow in float32. u has long stopped changing.
_NEGLIGIBLE = 1e-30


def _sums(r: Expression, A: Operator) -> Any:
    return tc.sum(A.weighted(r * r)), tc.sum(r * r), tc.sum(A.weighted(r))


@tc.kernel
def begin(r: Expression, u: Expression, rhs: Expression, scale: Expression, *, A: Operator) -> Any:
    r[...] = scale * A.residual(u, rhs)
    return _sums(r, A)


@tc.kernel
def turn(p: Expression, r: Expression, beta: Expression) -> None:
    p[...] = r + beta * p


@tc.kernel
def curvature(p: Expression, *, A: Operator) -> Any:
    return tc.sum(A.weighted(-p * A.laplacian(p)))


@tc.kernel
def descend(
    u: Expression, r: Expression, p: Expression, alpha: Expression, scale: Expression, mean: Expression, *, A: Operator
) -> Any:
    u[...] += alpha / scale * p
    r[...] += alpha * A.laplacian(p) - mean
    return _sums(r, A)


class ConjugateGradients(Method):
    """The residual r and the direction p are stored times `problem.scale`. A·p is cheaper to recompute than store."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._r, self._p = problem.grid.fields("r", "p")
        self.patience = 10 / sqrt(self.A.gap)
        # If A is singular, rounding gives r a mean that CG cannot reduce, so each iteration subtracts it.
        self._mean_per_total = self.A.is_singular / prod(points - 1 for points in problem.grid.shape)
        self.restart()

    def restart(self) -> None:
        problem, A = self.problem, self.A
        sums = begin(self._r, problem.u, problem.rhs, problem.scale, A=A, over=A.unknowns)
        self._rho, self._squares, self._total = sums
        self._beta = 0.0

    def iterate(self) -> None:
        problem, A, r, p = self.problem, self.A, self._r, self._p
        rho, mean = self._rho, self._total * self._mean_per_total
        turn(p, r, self._beta, over=A.unknowns)
        pAp = curvature(p, A=A, over=A.unknowns)
        alpha = rho / pAp if pAp > 0 and rho > _NEGLIGIBLE else 0.0
        sums = descend(problem.u, r, p, alpha, problem.scale, mean, A=A, over=A.unknowns)
        self._rho, self._squares, self._total = sums
        self._beta = self._rho / rho if alpha else 0.0

    def iterate_and_check(self) -> float:
        self.iterate()
        return self.problem.relative(self._squares)

    @property
    def fields(self) -> dict[str, tc.Field]:
        return {"u": self.problem.u, "r": self._r, "p": self._p}

    @property
    def numbers(self) -> Sequence[float]:
        return self._rho, self._squares, self._total, self._beta

    def resume(self, numbers: Sequence[float]) -> None:
        self._rho, self._squares, self._total, self._beta = numbers
