"""The recurrence of conjugate gradients (Hestenes and Stiefel, 1952), and what it shows of a matrix."""

from collections.abc import Iterator
from math import frexp, isfinite, sqrt
from typing import Any

import numpy as np

import tricore as tc
from tricore.errors import NumericalError, TricoreError
from tricore.grid.field import Field
from tricore.grid.kernel import kernel
from tricore.linalg.sparse import SparseMatrix

#: A direction's curvature, relative to the diagonal, is taken for zero below this many roundings.
_ROUNDINGS = 8


class SingularError(TricoreError):
    """A matrix that is singular, at least in the precision at hand."""


@kernel
def cg_jacobi(weight: Any, d: Any) -> None:
    weight[...] = 1 / abs(d)


@kernel
def cg_difference(r: Any, b: Any, q: Any) -> Any:
    r[...] = b - q
    return tc.max(abs(r))


@kernel
def cg_significant_difference(r: Any, b: Any, q: Any, rounding: Any) -> Any:
    r[...] = tc.where(abs(b - q) <= rounding * abs(b), 0, b - q)
    return tc.max(abs(r))


@kernel
def cg_largest_ratio(v: Any, d: Any) -> Any:
    return tc.max(abs(v / d))


@kernel
def cg_squared_ratios(v: Any, d: Any, largest: Any) -> Any:
    return tc.sum((v / d / largest) ** 2)


def scaled_norm(v: Field, d: Field | float) -> float:
    """‖v / d‖₂, whatever the size of the numbers."""
    largest: float = cg_largest_ratio(v, d)
    return largest and largest * sqrt(cg_squared_ratios(v, d, largest))


@kernel
def cg_start(p: Any, r: Any, weight: Any, scale: Any) -> Any:
    r[...] = scale * r
    p[...] = weight * r
    return tc.sum(r * r), tc.sum(r * p)


@kernel
def cg_residual(r: Any, q: Any, weight: Any, alpha: Any) -> Any:
    r[...] = r - alpha * q
    return tc.sum(r * r), tc.sum(r * (weight * r))


@kernel
def cg_direction(x: Any, p: Any, r: Any, weight: Any, step: Any, beta: Any) -> None:
    x[...] = x + step * p
    p[...] = weight * r + beta * p


class Recurrence:
    """CG for a positive or negative definite matrix. r and p are scaled to about 1, so their squares stay in range."""

    def __init__(self, matrix: SparseMatrix, jacobi: bool) -> None:
        self._matrix, self._name, self._limits = matrix, matrix._name, np.finfo(matrix.dtype)
        lowest, highest = self._check_entries()
        self._sign = 1 if lowest > 0 else -1
        #: The least and the most that the preconditioned diagonal holds.
        self._diagonal = [1.0, 1.0] if jacobi else sorted([abs(lowest), abs(highest)])
        self._r, self._p, self._q = matrix.grid.fields("r", "p", "q")
        self._weight: Field | float = matrix.grid.field("weight") if jacobi else 1.0
        if jacobi:
            cg_jacobi(self._weight, matrix.diagonal)

    def start(self, b: Field, x: Field | None, drop_rounding: bool = False) -> float:
        """Begin afresh at x, by default zero. Returns the true ‖b − A x‖.

        With `drop_rounding`, rows that hold to the last digits of b count as exact. In a row with a huge penalty,
        those digits alone would drown all other rows.
        """
        if x is not None:
            self._matrix.multiply(x, self._q)
        if drop_rounding:
            largest = cg_significant_difference(self._r, b, self._q, _ROUNDINGS * float(self._limits.eps))
        else:
            largest = cg_difference(self._r, b, 0 if x is None else self._q)
        self._scale = 2.0 ** -min(max(frexp(largest)[1], self._limits.minexp), self._limits.maxexp - 3)
        rr, self._rz = cg_start(self._p, self._r, self._weight, self._scale)
        return sqrt(rr) / self._scale

    def scaled_residual(self) -> float:
        """‖D⁻¹ r‖ for the diagonal D, which no scaling of the rows changes. After `start`, it is the true one."""
        return scaled_norm(self._r, self._matrix.diagonal) / self._scale

    def iterate(self, x: Field) -> Iterator[tuple[float, float]]:
        """Improve x. Yields the recurrence's ‖r‖, and the share of the preconditioned residual that is left.

        It ends when that has fallen so far below rounding that it would soon underflow.
        """
        matrix, r, p, q, weight = self._matrix, self._r, self._p, self._q, self._weight
        first = rz = length = self._rz  # `length` is p·Mp, for the preconditioner M.
        while True:
            curvature = matrix.multiply_and_dot(p, q)
            if rz:
                self._check_curvature(self._sign * curvature / length)
            alpha = rz and rz / curvature
            before, (rr, rz) = rz, cg_residual(r, q, weight, alpha)
            beta = before and rz / before
            cg_direction(x, p, r, weight, alpha / self._scale, beta)
            length = rz + beta * beta * length
            yield sqrt(rr) / self._scale, first and sqrt(rz / first)
            if rz <= first * sqrt(self._limits.tiny):
                return

    def rehearse(self, b: Field, x: Field, iterations: int) -> None:
        """Issue the sweeps and messages of a solve without using their results, for `tricore overlap`."""
        self.start(b, None)
        for _ in range(iterations):
            self._matrix.multiply_and_dot(self._p, self._q)
            cg_residual(self._r, self._q, self._weight, 0.0)
            cg_direction(x, self._p, self._r, self._weight, 0.0, 0.0)
        self.start(b, x)

    def _check_entries(self) -> tuple[float, float]:
        """Refuse a matrix whose entries rule out CG. Returns the lowest and highest entries of the diagonal."""
        traits, name = self._matrix._traits, self._name
        if found := traits.asymmetry:
            i, j = found.row + 1, found.column + 1
            raise TricoreError(
                f"{name} is unsymmetric: counting from 1, entry ({i}, {j}) is {found.value:.10g}, but ({j}, {i}) is "
                f"{found.mirrored:.10g}. CG needs a symmetric matrix; use a method such as GMRES."
            )
        if (row := traits.empty_row) is not None:
            raise SingularError(f"{name} is singular: row {row + 1}, counting from 1, is all zeros. Remove or fill it.")
        if (row := traits.zero_on_diagonal) is not None:
            raise self._indefinite(f"row {row + 1}, counting from 1, has a zero on the diagonal")
        lowest, highest = traits.diagonal
        if lowest < 0 < highest:
            raise self._indefinite(f"its diagonal holds both {lowest:.6g} and {highest:.6g}")
        return lowest, highest

    def _check_curvature(self, curvature: float) -> None:
        least, most = (_ROUNDINGS * float(self._limits.eps) * bound for bound in self._diagonal)
        dtype = self._matrix.dtype
        advice = " Use float64." if dtype == np.float32 else ""
        if not isfinite(curvature):
            raise NumericalError(f"CG diverged: its vectors have left the range of {dtype}.{advice}")
        if curvature < -most:
            raise self._indefinite("x·Ax is positive for some x, and negative for others")
        if curvature < least:
            raise SingularError(
                f"{self._name} is singular, at least in {dtype}: x·Ax is zero, to rounding, for an x that is not zero."
                + (advice or " Check for a missing boundary condition, or for rows that repeat each other.")
            )

    def _indefinite(self, evidence: str) -> TricoreError:
        return TricoreError(
            f"{self._name} is indefinite: {evidence}. CG needs a definite matrix; use a method such as MINRES."
        )
