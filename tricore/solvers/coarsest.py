"""The last level on the grid. One rank gathers it, and goes on with algebraic multigrid."""

from math import prod
from typing import Any

import numpy as np

from tricore.grid.field import Field
from tricore.solvers.algebraic import by_groups, classical
from tricore.solvers.links import Links
from tricore.solvers.one_rank import OnOneRank, array_at
from tricore.solvers.row_program import RowMachine
from tricore.solvers.split_groups import Network
from tricore.solvers.stencil_rows import StencilRows


class Coarsest:
    """With `axes`, it only corrects from groups of points along those, and leaves the level's sweeps to the grid."""

    def __init__(self, grid: Any, links: Links, axes: tuple[int, ...], largest_classical: int) -> None:
        self._shape, self._links, self.axes, self._is_singular = grid.shape, links, axes, False
        self._machine, self._dtype, self._largest_classical = RowMachine(grid.dtype), grid.dtype, largest_classical
        self._set_up = OnOneRank("multigrid_set_up", self._load)
        self._solve = OnOneRank("multigrid_coarsest", self._machine.run, self._machine.native)

    def refresh(self, stencil: Field, is_singular: bool) -> None:
        self._is_singular = is_singular
        self._set_up(stencil)

    def solve(self, u: Field, rhs: Field) -> None:
        self._solve(rhs, u)

    def _load(self, address: int, _: int) -> None:
        stencil = array_at(address, (1 + len(self._links.offsets), prod(self._shape)), self._dtype)
        rows = StencilRows.of(stencil, self._shape, self._links)
        with np.errstate(all="ignore"):
            if self.axes:
                network = Network(rows, stencil[0], self._shape, self._links.is_symmetric, np.s_[:])
                self._machine.load(*by_groups(network, self.axes, self._is_singular, self._largest_classical))
            else:
                self._machine.load(classical(rows.whole(), self._is_singular))
