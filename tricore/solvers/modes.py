"""Solve a uniform operator exactly on a small grid, in its eigenvectors, which are products of sines and cosines."""

from math import prod
from typing import Any

import numpy as np

from tricore.axes import USED
from tricore.grid.field import Field
from tricore.language.coordinates import AxisPoints
from tricore.language.walls import wall_at
from tricore.solvers.csr import Csr, Values
from tricore.solvers.fixed_kernel import FixedKernel
from tricore.solvers.one_rank import OnOneRank, array_at
from tricore.solvers.row_program import RowMachine, RowProgram, product


@FixedKernel
def multigrid_numbers(field: Any, *numbers: Any) -> None:
    """Numbers that may be traced reach the first rank's Python as a field."""
    field[...] = numbers


class Modes:
    """`like` has the grid and the walls."""

    def __init__(self, like: Field) -> None:
        grid, self._machine = like.grid, RowMachine(like.dtype)
        self._numbers = grid.field("couplings", 1 + grid.ndim, storage_order="planar")
        self._set_up = OnOneRank("multigrid_set_up", self._invert)
        self._solve = OnOneRank("multigrid_coarsest", self._machine.run, self._machine.native)

        lines = []
        for axis in USED[grid.ndim]:
            walls = [wall_at(like.type, 0, axis, side) for side in (0, 1)]
            lines.append(_modes(grid.runtime.points[axis], [bool(wall and wall.a) for wall in walls]))
        syntheses, analyses, self._eigenvalues = zip(*lines, strict=True)
        # Each product moves its axis to the end, so the last one restores their order.
        stages, (values, spare, self._inverses) = [], np.zeros((3, size := prod(grid.shape)))
        for number, matrix in enumerate((*analyses, *syntheses)):
            if number == grid.ndim:
                stages.append(product(values, Csr.blank(size, size, 0), values, values, self._inverses))
            lanes = size // len(matrix)
            rows = Csr.of_table(matrix, lanes * np.arange(len(matrix)), size)
            stages.append(product(spare[: len(matrix)], rows, values)._replace(repeats=lanes))
            values, spare = spare, values
        self._machine.load(RowProgram(values, values, stages))

    def refresh(self, total: Any, *couplings: Any) -> None:
        multigrid_numbers(self._numbers, total, *couplings)
        self._set_up(self._numbers)

    def solve(self, u: Field, rhs: Field) -> None:
        self._solve(rhs, u)

    def _invert(self, address: int, _: int) -> None:
        total, *couplings = array_at(address, (len(self._eigenvalues) + 1, len(self._inverses)), self._numbers.dtype)[
            :, 0
        ]
        along_axes = np.ix_(*(c * line for c, line in zip(couplings, self._eigenvalues, strict=True)))
        eigenvalues = sum(along_axes, np.float64(total)).ravel()
        self._inverses[:] = np.divide(1, eigenvalues, out=np.zeros(len(eigenvalues)), where=eigenvalues != 0)


def _modes(points: AxisPoints, are_dirichlet: list[bool]) -> tuple[Values, Values, Values]:
    """The matrices from the amplitudes of modes to the values at points, and back; and the second difference of each.

    Where walls hold points, there are fewer modes than points, and the last ones are zero.
    """
    count, weights = points.length, np.ones(points.length)
    if points.periodic:
        angles = 2 * np.pi * np.arange(count) / count
        modes = np.sin(np.outer(np.arange(count), angles) + np.pi / 4)
    else:
        angles = np.pi * (np.arange(count) + sum(are_dirichlet) / 2) / points.intervals
        modes = (np.sin if are_dirichlet[0] else np.cos)(np.outer(np.arange(count) + points.cells / 2, angles))
    if not (points.periodic or points.cells):
        weights[[0, -1]] = np.where(are_dirichlet, 0, 0.5)
        modes[weights == 0] = modes[:, count - sum(are_dirichlet) :] = 0
    norms = (weights * modes.T**2).sum(axis=1, keepdims=True)
    return modes, weights * modes.T / np.where(norms > 0, norms, 1), 4 * np.sin(angles / 2) ** 2
