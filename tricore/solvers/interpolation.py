"""Classical coarsening of a matrix: choose coarse points among its rows, and interpolate the others from them.

The coarse points are a maximal independent set of the strong couplings. Interpolation reaches those that are two
couplings away.
"""

from typing import Any

import numpy as np

from tricore.compiler.llvm.builder import FunctionBuilder, Word
from tricore.solvers.array_routines import Real, RealVariable, array_routine, least, most, where
from tricore.solvers.csr import Csr, RowWriter, unmarked

#: A coupling is strong if it has this share of the largest in its row.
_STRONG = 0.25
#: Weights of interpolation under this share of the largest in their row are dropped, to keep coarse levels sparse.
_TRUNCATED = 0.3


def interpolation(matrix: Csr) -> Csr:
    """The prolongation from the coarse points, for a matrix whose diagonal is positive."""
    size = len(matrix)
    limits, dependents = np.empty(size), np.zeros(size, np.int32)
    _find_strong(limits, dependents, matrix)
    is_coarse, order = np.zeros(size, np.int8), np.argsort(-dependents.astype(np.int16), kind="stable")
    _choose(is_coarse, np.zeros(size, np.int8), order, matrix, limits)
    count, numbers = int(is_coarse.sum()), np.cumsum(is_coarse, dtype=np.int32) * is_coarse - 1
    direct = Csr.blank(size, count, len(matrix.entries))
    _find_direct(direct, matrix, limits, numbers)
    weights = Csr.blank(size, count, matrix.terms_with(direct))
    _interpolate(weights, unmarked(count), matrix, limits, numbers, direct)
    return weights.trimmed()


def _is_strong(row: Word, column: Word, entry: Real, limit: Real) -> Word:
    return (entry < limit) & (column != row)


@array_routine
def _find_strong(code: FunctionBuilder, limits: Any, dependents: Any, matrix: Any) -> None:
    """For each point: the limit below which an entry in its row is strong, and how many depend strongly on it."""
    with code.loop(0, limits.size) as i:
        lowest = RealVariable(code, 0.0)
        with matrix.row(i) as (j, entry):
            lowest.set(least(entry, lowest))
        limits[i] = limit = _STRONG * lowest
        with matrix.row(i) as (j, entry):
            dependents[j] += code.choose(_is_strong(i, j, entry, limit), 1, 0)


@array_routine
def _choose(code: FunctionBuilder, is_coarse: Any, must_wait: Any, order: Any, matrix: Any, limits: Any) -> None:
    """In turn, a point becomes coarse if it depends on others, but on none that is coarse.

    One that a coarse point depends on waits for a second pass. Otherwise a whole stream could be chosen, going up it.
    """
    with code.loop(0, 2) as passes, code.loop(0, order.size) as turn, code.when(must_wait[i := order[turn]] == passes):
        neighbours, coarse_ones = code.variable(0), code.variable(0)
        with matrix.row(i) as (j, entry), code.when(_is_strong(i, j, entry, limits[i])):
            neighbours.set(neighbours + 1)
            coarse_ones.set(coarse_ones + is_coarse[j])
        with code.when((neighbours > 0) & (coarse_ones == 0)):
            is_coarse[i] = 1
            with matrix.row(i) as (j, entry), code.when(_is_strong(i, j, entry, limits[i])):
                must_wait[j] = 1


@array_routine
def _find_direct(code: FunctionBuilder, direct: Any, matrix: Any, limits: Any, numbers: Any) -> None:
    """Each point as a mean of the coarse points that it depends on, or as itself if it is coarse."""
    writer = RowWriter(code, direct)
    with writer.rows() as i, code.builder.if_else((numbers[i] >= 0).value) as (if_coarse, otherwise):
        with if_coarse:
            writer.append(numbers[i], 1.0)
        with otherwise:
            total = RealVariable(code, 0.0)
            with matrix.row(i) as (j, entry), code.when(_is_strong(i, j, entry, limits[i]) & (numbers[j] >= 0)):
                writer.append(numbers[j], entry)
                total.set(total + entry)
            with code.loop(writer.start, writer.end) as k:
                direct.entries[k] /= total


@array_routine
def _interpolate(
    code: FunctionBuilder, weights: Any, marks: Any, matrix: Any, limits: Any, numbers: Any, direct: Any
) -> None:
    """Solve each fine point's equation, with its strong neighbours replaced by `direct`, and the others by itself."""
    writer = RowWriter(code, weights, marks)
    with writer.rows() as i, code.builder.if_else((numbers[i] >= 0).value) as (if_coarse, otherwise):
        with if_coarse:
            writer.append(numbers[i], 1.0)
        with otherwise:
            lumped = RealVariable(code, 0.0)
            with matrix.row(i) as (j, entry):
                is_reached = _is_strong(i, j, entry, limits[i]) & (direct.starts[j] < direct.starts[j + 1])
                lumped.set(lumped + where(is_reached, 0.0, entry))
                with code.when(is_reached), direct.row(j) as (column, share):
                    writer.add(column, -entry * share)
            _truncate(code, writer, weights, marks, where(lumped > 0, 1 / lumped, 0.0))


def _truncate(code: FunctionBuilder, writer: RowWriter, weights: Any, marks: Any, scale: Real) -> None:
    """Drop a row's small weights, and give the rest the sum that all had, times `scale`."""
    largest, whole, part = (RealVariable(code, 0.0) for _ in range(3))
    with code.loop(writer.start, writer.end) as k:
        largest.set(most(weights.entries[k], largest))
        whole.set(whole + weights.entries[k])
        marks[weights.columns[k]] = -1
    end = writer.end + 0
    writer.end.set(writer.start)
    with code.loop(writer.start, end) as k, code.when(weights.entries[k] >= _TRUNCATED * largest):
        part.set(part + weights.entries[k])
        writer.append(weights.columns[k], weights.entries[k])
    factor = scale * whole / part
    with code.loop(writer.start, writer.end) as k:
        weights.entries[k] *= factor
