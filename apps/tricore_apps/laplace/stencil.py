"""The five- or seven-point operator A = −∇² on one grid, and the kernels that all methods share.

Points of a Dirichlet side hold their values and are never written. Those of a Neumann side are unknowns, whose
missing neighbour is the mirror image of the inner one. That is second order, and leaves the diagonal constant.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tricore as tc
from tricore import Expression


class Axis(NamedTuple):
    points: int
    neumann: tuple[bool, bool]
    """Whether the low end is a Neumann side, and whether the high end is."""

    @property
    def coupling(self) -> int:
        """1/h²."""
        return (self.points - 1) ** 2

    @property
    def unknowns(self) -> range:
        return range(1 - self.neumann[0], self.points - 1 + self.neumann[1])

    @property
    def angles(self) -> NDArray[np.float64]:
        """The phase by which each mode advances from point to point, the smoothest first."""
        return np.pi * (np.arange(len(self.unknowns)) + self.neumann.count(False) / 2) / (self.points - 1)

    @property
    def eigenvalues(self) -> NDArray[np.float64]:
        return np.asarray(4 * self.coupling * np.sin(self.angles / 2) ** 2)


class Side(NamedTuple):
    axis: int
    position: int
    inward: int


@dataclass(frozen=True, eq=False)
class Operator:
    axes: tuple[Axis, ...]

    @cached_property
    def unknowns(self) -> tuple[slice, ...]:
        return tuple(slice(axis.unknowns.start, axis.unknowns.stop) for axis in self.axes)

    @property
    def size(self) -> int:
        return prod(len(axis.unknowns) for axis in self.axes)

    @property
    def diagonal(self) -> int:
        return 2 * sum(axis.coupling for axis in self.axes)

    @property
    def is_singular(self) -> bool:
        """With no Dirichlet side, any constant may be added to a solution."""
        return all(all(axis.neumann) for axis in self.axes)

    @property
    def gap(self) -> float:
        """The least nonzero eigenvalue, over the diagonal. A Jacobi sweep takes this share off the slowest error."""
        if self.is_singular:
            return float(min(axis.eigenvalues[1] for axis in self.axes) / self.diagonal)
        return float(sum(axis.eigenvalues[0] for axis in self.axes) / self.diagonal)

    def neumann_sides(self) -> Iterator[Side]:
        for a, (points, (low, high)) in enumerate(self.axes):
            yield from [Side(a, 0, 1)] * low + [Side(a, points - 1, -1)] * high

    # The methods below build expressions, and so are called inside kernels.

    def balanced(self, u: Expression, rhs: Expression) -> Expression:
        """The value that would satisfy the point's equation, given its neighbours."""
        alike: dict[int, list[Expression]] = {}
        for a, axis in enumerate(self.axes):
            alike.setdefault(axis.coupling, []).append(self._neighbours(u, a))
        terms = [coupling / self.diagonal * reduce(add, pairs) for coupling, pairs in alike.items()]
        return sum(terms, rhs * (1 / self.diagonal))

    def residual(self, u: Expression, rhs: Expression) -> Expression:
        return rhs + self.laplacian(u)

    def laplacian(self, u: Expression) -> Expression:
        """−A u. Neighbours are subtracted before anything is summed, since those differences are nearly exact."""
        return reduce(add, [axis.coupling * self.second_difference(u, a) for a, axis in enumerate(self.axes)])

    def second_difference(self, u: Expression, a: int) -> Expression:
        return self._neighbours(u, a, less=u)

    def weighted(self, term: Expression) -> Expression:
        """`term` times the share of the point's cell that lies in the domain. With these weights, A is symmetric."""
        halves = [tc.where(tc.index(side.axis) == side.position, 0.5, 1.0) for side in self.neumann_sides()]
        return reduce(mul, halves, term)

    def _neighbours(self, u: Expression, a: int, less: Expression | None = None) -> Expression:
        """The sum of the two neighbours along axis `a`, each minus `less` if that is given."""
        below, above = (u[tuple(step * (b == a) for b in range(len(self.axes)))] for step in (-1, 1))
        points, (low, high) = self.axes[a]
        if low:
            below = tc.where(tc.index(a) == 0, above, below)
        if high:
            above = tc.where(tc.index(a) == points - 1, below, above)
        return below + above if less is None else (below - less) + (above - less)


@tc.kernel
def copy(new: Expression, u: Expression) -> None:
    new[...] = u


@tc.kernel
def sum_squares(r: Expression, scale: Expression) -> Any:
    return tc.sum((scale * r) ** 2)


@tc.kernel
def relax(new: Expression, u: Expression, rhs: Expression, weight: Expression, *, A: Operator) -> None:
    """A weighted Jacobi sweep or, in place on points of one colour, half a sweep of SOR."""
    new[...] = u + weight * (A.balanced(u, rhs) - u)
