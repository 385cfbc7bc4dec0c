"""A gathered level's links, read as the rows of a matrix without being copied into one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.compiler.llvm.builder import FunctionBuilder, Word
from tricore.solvers.array_routines import Real, RealVariable, array_routine
from tricore.solvers.csr import Csr, RowWriter
from tricore.solvers.links import Links


@dataclass(frozen=True, eq=False)
class StencilRows:
    """The entries off the diagonal. All axes wrap round, and links through a wall are zero.

    A point's *kind* says at which ends of the axes it lies. Points of one kind find their neighbours, and the links to
    them, at the same distances. The tables of those have a row of `count` for each kind.
    """

    stencil: NDArray[Any]
    kinds: NDArray[np.int8]
    to_neighbours: NDArray[np.int64]
    to_links: NDArray[np.int64]
    count: int

    @classmethod
    def of(cls, stencil: NDArray[Any], shape: tuple[int, ...], links: Links) -> "StencilRows":
        kinds, stored = np.zeros((), np.int8), len(links.offsets)
        for length in shape:
            line = np.ones(length, np.int8)
            line[0], line[-1] = 0, 2
            kinds = np.add.outer(3 * kinds, line)
        points = np.array(list(product(*((0, n // 2, n - 1) for n in shape))))[:, np.newaxis]
        offsets = np.array(links.all_offsets, np.int64).reshape(-1, len(shape))
        strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        to_neighbours, numbers = (((points + offsets) % shape - points) * strides).sum(axis=2), np.arange(len(offsets))
        to_links = prod(shape) * (1 + numbers % max(stored, 1)) + to_neighbours * (numbers >= stored)
        return cls(stencil, kinds.ravel(), to_neighbours, to_links, len(offsets))

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def most_entries(self) -> int:
        return len(self) * (1 + self.count)

    @contextmanager
    def row(self: Any, i: Word) -> Iterator[tuple[Word, Real]]:
        """As for `Csr`."""
        first = self.kinds[i] * self.count
        with i.code.loop(first, first + self.count) as k:
            j, link = i + self.to_neighbours[k], self.stencil[i + self.to_links[k]]
            with i.code.when((link != 0) & (j != i)):
                yield j, -link

    def whole(self) -> Csr:
        """The matrix, with its diagonal."""
        matrix = Csr.blank(len(self), len(self), self.most_entries)
        _assemble(matrix, self)
        return matrix.trimmed()


@array_routine
def _assemble(code: FunctionBuilder, matrix: Any, rows: Any) -> None:
    writer = RowWriter(code, matrix)
    with writer.rows() as i:
        diagonal = RealVariable(code, rows.stencil[i])
        with rows.row(i) as (j, entry):
            writer.append(j, entry)
            diagonal.set(diagonal - entry)
        writer.append(i, diagonal)
