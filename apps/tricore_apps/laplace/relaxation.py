"""Jacobi's method, and red-black successive over-relaxation."""

from itertools import product
from math import sqrt
from typing import Any

import tricore as tc
from tricore import Expression
from tricore_apps.laplace.method import Method
from tricore_apps.laplace.problem import Problem
from tricore_apps.laplace.stencil import Operator, relax


@tc.kernel
def jacobi(new: Expression, u: Expression, rhs: Expression, *, A: Operator) -> None:
    balanced = A.balanced(u, rhs)
    # With only Neumann sides the sweep is damped, or a checkerboard error would flip its sign for ever.
    new[...] = 0.875 * balanced + 0.125 * u if A.is_singular else balanced


@tc.kernel
def jacobi_and_check(new: Expression, u: Expression, rhs: Expression, scale: Expression, *, A: Operator) -> Any:
    """The same sweep, which also measures the residual that it starts from."""
    jacobi(new, u, rhs, A=A)
    return tc.sum((scale * A.residual(u, rhs)) ** 2)


class Jacobi(Method):
    period = 256
    has_smooth_error = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._new, self.patience = problem.copy_of_u(), 3 / self.A.gap

    def iterate(self) -> None:
        jacobi(*self._swapped(), self.problem.rhs, A=self.A, over=self.A.unknowns)

    def iterate_and_check(self) -> float:
        problem, A = self.problem, self.A
        return problem.relative(jacobi_and_check(*self._swapped(), problem.rhs, problem.scale, A=A, over=A.unknowns))

    def _swapped(self) -> tuple[tc.Field, tc.Field]:
        """Swap the two fields, and return (the one to write, which is now `problem.u`; the one to read)."""
        self.problem.u, self._new = self._new, self.problem.u
        return self.problem.u, self._new


class Sor(Method):
    period = 16

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        gap = self.A.gap
        self._omega, self.patience = 2 / (1 + sqrt(gap * (2 - gap))), 10 / sqrt(gap)  # Young's optimum.
        # Each colour is two lattices in a square and four in a cube, by the parity of each index.
        parities = sorted(product((0, 1), repeat=len(self.A.axes)), key=lambda parity: sum(parity) % 2)
        self._lattices = [
            tuple(slice(part.start + p, part.stop, 2) for part, p in zip(self.A.unknowns, parity, strict=True))
            for parity in parities
        ]

    def iterate(self) -> None:
        u, rhs = self.problem.u, self.problem.rhs
        for lattice in self._lattices:
            relax(u, u, rhs, self._omega, A=self.A, over=lattice)

    def iterate_and_check(self) -> float:
        self.iterate()
        return self.problem.residual()
