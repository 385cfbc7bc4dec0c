"""Sparse matrices in the host's memory, with the few operations that algebraic multigrid needs.

SciPy has them too, but importing it takes as long as a solve on a million points.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.compiler.llvm.builder import FunctionBuilder, Word
from tricore.solvers.array_routines import Real, array_routine

Values = NDArray[np.float64]
Indices = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Csr:
    """Row i has the entries from `starts[i]` up to `starts[i + 1]`, in any order. Those in one column add up."""

    starts: NDArray[np.int64]
    columns: Indices
    entries: Values
    width: int

    @classmethod
    def of_table(cls, entries: Values, columns: NDArray[Any], width: int) -> "Csr":
        """From a table with a row for each row. Zeros are left out."""
        is_kept = entries != 0
        places = np.broadcast_to(columns, entries.shape)[is_kept].astype(np.int32)
        return cls(np.append(0, np.cumsum(is_kept.sum(axis=1))), places, entries[is_kept], width)

    @classmethod
    def of_dense(cls, matrix: Values) -> "Csr":
        return cls.of_table(matrix, np.arange(matrix.shape[1]), matrix.shape[1])

    @classmethod
    def blank(cls, size: int, width: int, room: int) -> "Csr":
        """Rows with no entries, and room for some. The room takes no memory until it is written."""
        return cls(np.zeros(size + 1, np.int64), np.empty(room, np.int32), np.empty(room), width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def most_entries(self) -> int:
        return len(self.entries)

    @contextmanager
    def row(self: Any, i: Word) -> Iterator[tuple[Word, Real]]:
        """In an `array_routine`, a loop over the columns and the entries of a row."""
        with i.code.loop(self.starts[i], self.starts[i + 1]) as k:
            yield self.columns[k], self.entries[k]

    def trimmed(self) -> "Csr":
        """Without the room that is left."""
        return Csr(self.starts, self.columns[: self.starts[-1]], self.entries[: self.starts[-1]], self.width)

    def dense(self) -> Values:
        places = np.repeat(np.arange(len(self)), np.diff(self.starts)) * self.width + self.columns
        sums = np.bincount(places, self.entries, len(self) * self.width)
        return sums.reshape(len(self), self.width).astype(np.float64)

    def transposed(self) -> "Csr":
        result = Csr.blank(self.width, len(self), len(self.entries))
        np.cumsum(np.bincount(self.columns, minlength=self.width), out=result.starts[1:])
        _transpose(result, self, result.starts.copy())
        return result

    def terms_with(self, other: "Csr") -> int:
        """The multiplications in its product with another, and so the most entries that the product can have."""
        _count_terms(count := np.zeros(1, np.int64), self, other)
        return int(count[0])

    def __matmul__(self, other: "Csr") -> "Csr":
        result = Csr.blank(len(self), other.width, self.terms_with(other))
        _multiply(result, unmarked(other.width), self, other)
        return result.trimmed()


def unmarked(width: int) -> NDArray[np.int64]:
    """The `marks` of a `RowWriter`."""
    return np.full(width, -1)


class RowWriter:
    """In an `array_routine`, it fills a blank matrix. `marks` has the place at which each column was last put."""

    def __init__(self, code: FunctionBuilder, matrix: Any, marks: Any = None) -> None:
        self._code, self._matrix, self._marks = code, matrix, marks
        #: The places of the row that is being written.
        self.start, self.end = code.variable(0), code.variable(0)

    @contextmanager
    def rows(self) -> Iterator[Word]:
        """A loop over the rows."""
        with self._code.loop(0, self._matrix.starts.size - 1) as row:
            self.start.set(self.end)
            yield row
            self._matrix.starts[row + 1] = self.end

    def append(self, column: Word, entry: Real | float) -> None:
        self._matrix.columns[self.end], self._matrix.entries[self.end] = column, entry
        self.end.set(self.end + 1)

    def add(self, column: Word, term: Real) -> None:
        """Add to the row's entry in a column, which is made if it is new."""
        place = self._marks[column]
        with self._code.builder.if_else((place < self.start).value) as (if_new, otherwise):
            with if_new:
                self._marks[column] = self.end
                self.append(column, term)
            with otherwise:
                self._matrix.entries[place] += term


@array_routine
def _transpose(code: FunctionBuilder, result: Any, matrix: Any, ends: Any) -> None:
    with code.loop(0, result.width) as i, matrix.row(i) as (j, entry):
        place = ends[j]
        result.columns[place], result.entries[place], ends[j] = i, entry, place + 1


@array_routine
def _count_terms(code: FunctionBuilder, count: Any, a: Any, b: Any) -> None:
    total = code.variable(0)
    with code.loop(0, a.columns.size) as k:
        total.set(total + b.starts[a.columns[k] + 1] - b.starts[a.columns[k]])
    count[0] = total


@array_routine
def _multiply(code: FunctionBuilder, result: Any, marks: Any, a: Any, b: Any) -> None:
    """Gustavson's product."""
    writer = RowWriter(code, result, marks)
    with writer.rows() as i, a.row(i) as (j, factor), b.row(j) as (column, entry):
        writer.add(column, factor * entry)
