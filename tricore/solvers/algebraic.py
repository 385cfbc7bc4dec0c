"""Algebraic multigrid on one rank, for a level whose strong couplings no longer follow the grid.

Large levels are coarsened by groups (`split_groups.py`), which is cheap, but costs a few more iterations for each
level. Small ones are coarsened classically (`interpolation.py`). A cycle has a sweep of Gauss–Seidel on either side.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tricore.compiler.llvm.builder import FunctionBuilder
from tricore.solvers.array_routines import RealVariable, array_routine, where
from tricore.solvers.csr import Csr, Indices, RowWriter
from tricore.solvers.dense import LARGEST_DENSE, inverted
from tricore.solvers.interpolation import interpolation
from tricore.solvers.row_program import RowProgram, Stage, product
from tricore.solvers.split_groups import Network

#: Groups are used only if there are this many times fewer of them than of points.
_LEAST_REDUCTION = 3.5
#: Some classical levels have two cycles, which saves a sixth of the iterations. Each has this many times fewer points
#: than the last such level, so that the work stays bounded.
_BETWEEN_REPEATS = 5


def by_groups(
    network: Network, axes: tuple[int, ...], is_singular: bool, largest_classical: int
) -> tuple[RowProgram, Indices]:
    """A correction for a level that the grid sweeps, and the unknown in it that stands for each point, or -1.

    The grid's sweeps are cheap, and shared among all cores. So they serve for the first level of groups too.
    """

    def if_worthwhile(fine: Network, is_swept: bool = True) -> tuple[Indices, Network] | None:
        if (size := len(fine.matrix)) <= largest_classical:
            return None
        groups, coarse = fine.coarser(axes, is_swept)
        return (groups, coarse) if 0 < _LEAST_REDUCTION * len(coarse.matrix) <= size else None

    def cycle(level: Network, below: tuple[Indices, Network] | None) -> RowProgram:
        assert isinstance(level.matrix, Csr)
        if below is None:
            return classical(level.matrix, is_singular)
        column, coarse = below[0][:, np.newaxis], below[1]
        prolongation = Csr.of_table(np.where(column >= 0, 1.0, 0.0), column, len(coarse.matrix))
        return _cycle(level.matrix, prolongation, lambda _: cycle(coarse, if_worthwhile(coarse)))

    groups, network = network.coarser(axes)
    if (second := if_worthwhile(network, is_swept=False)) is None:
        return cycle(network, None), groups
    groups, network = np.append(second[0], np.int32(-1))[groups], second[1]
    return cycle(network, if_worthwhile(network)), groups


def classical(matrix: Csr, is_singular: bool, largest_repeated: int | None = None) -> RowProgram:
    """A cycle for a matrix whose diagonal is positive. `is_singular` says that its rows sum to zero."""
    if (size := len(matrix)) <= LARGEST_DENSE:
        return inverted(matrix.dense(), is_singular)
    largest_repeated = size // 2 if largest_repeated is None else largest_repeated
    prolongation, is_repeated = interpolation(matrix), size <= largest_repeated

    def coarse_cycle(restriction: Csr) -> RowProgram:
        largest = size // _BETWEEN_REPEATS if is_repeated else largest_repeated
        return classical(restriction @ (matrix @ prolongation), is_singular, largest)

    cycle = _cycle(matrix, prolongation, coarse_cycle)
    return _twice(cycle, matrix) if is_repeated else cycle


def _twice(cycle: RowProgram, matrix: Csr) -> RowProgram:
    """A cycle, and another on its residual."""
    (rhs, solution, stages), first = cycle, np.zeros(size := len(matrix))
    identity = Csr.of_table(np.ones((size, 1)), np.arange(size)[:, np.newaxis], size)
    residual = product(rhs, replace(matrix, entries=-matrix.entries), first, rhs)
    kept, added = product(first, identity, solution), product(solution, identity, first, solution)
    return RowProgram(rhs, solution, [*stages, kept, residual, *stages, added])


def _cycle(matrix: Csr, prolongation: Csr, coarse_cycle: Callable[[Csr], RowProgram]) -> RowProgram:
    """`coarse_cycle` is given the restriction."""
    size = len(matrix)
    couplings, middles = Csr.blank(size, size, len(matrix.entries)), np.empty(size, np.int64)
    diagonal, inverse, rhs, solution, remainder = np.zeros((5, size))
    _split(couplings, middles, diagonal, inverse, matrix)
    sweep = product(solution, couplings, solution, rhs, inverse)
    stages: list[Stage] = [sweep._replace(ends=middles)]
    if prolongation.width:
        below = coarse_cycle(restriction := prolongation.transposed())
        restriction.entries[:] *= diagonal[restriction.columns]
        stages += [
            # After a forward sweep from zero, the couplings to later points give the residual over the diagonal.
            product(remainder, couplings, solution)._replace(starts=middles),
            product(below.rhs, restriction, remainder),
            *below.stages,
            product(solution, prolongation, below.solution, solution),
        ]
    return RowProgram(rhs, solution, [*stages, sweep._replace(is_backward=True)])


@array_routine
def _split(code: FunctionBuilder, couplings: Any, middles: Any, diagonal: Any, inverse: Any, matrix: Any) -> None:
    """The entries over minus the diagonal. Those of earlier points come first in a row, and end at its middle."""
    writer = RowWriter(code, couplings)
    with writer.rows() as i:
        own = RealVariable(code, 0.0)
        with matrix.row(i) as (j, entry):
            own.set(own + where(j == i, entry, 0.0))
        factor = where(own > 0, 1 / own, 0.0)
        diagonal[i], inverse[i] = own, factor
        with matrix.row(i) as (j, entry), code.when(j < i):
            writer.append(j, -factor * entry)
        middles[i] = writer.end
        with matrix.row(i) as (j, entry), code.when(j > i):
            writer.append(j, -factor * entry)
