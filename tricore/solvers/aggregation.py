"""Multigrid for coefficients that vary: a V-cycle on groups of neighbouring points, as a preconditioner.

Each level joins pairs of points along the axes whose links are strong, and stays a stencil. Where its groups would
join points that are hardly linked, one rank takes over with algebraic multigrid, which can split a group.
"""

from math import prod
from typing import Any

from tricore.grid.field import Field
from tricore.grid.level_transfers import resample
from tricore.runtime.loop_trace import is_tracing_loop
from tricore.solvers import links as kernels
from tricore.solvers.coarsening import chebyshev
from tricore.solvers.coarsest import Coarsest
from tricore.solvers.dense import LARGEST_DENSE
from tricore.solvers.kernel_system import KernelSystem
from tricore.solvers.links import Groups, Links
from tricore.solvers.preconditioners import Preconditioner
from tricore_instrumentation.record import region

#: Sweeps before the coarse correction, and as many after it; and the least eigenvalue, over the diagonal, that they
#: damp. A level that one rank corrects has the second pair, since its groups may be four points wide.
_SWEEPS, _SWEEPS_OF_THE_LAST = (3, 0.35), (6, 0.1)
#: An unsymmetric operator's eigenvalues may be complex, so its sweeps all have this weight.
_DAMPING = 0.8
#: An axis is coarsened if its links have this share of the strongest axis's strength.
_STRONG = 0.35
#: Each poorly connected group costs a few iterations. So many are allowed on a level that would be slow on one rank,
#: since it is more than so many times too large for classical coarsening.
_MOST_POOR, _TOO_LARGE = 2, 4
#: A level with more points than this is not given to one rank, however poor its groups are.
_LARGEST_ALGEBRAIC = 1 << 24
#: Classical coarsening saves iterations, but is dear. It starts at this share of the finest points, or at so many.
_CLASSICAL_SHARE, _FEWEST_CLASSICAL = 1 / 48, 2000


def can_coarsen(system: KernelSystem) -> bool:
    """Whether it is one real equation on cells or points, which reads no further than the nearest neighbours."""
    pattern = system.pattern
    is_compact = all(abs(step) <= 1 for entry in pattern.entries for step in entry.offset)
    is_plain = pattern.is_real_scalar and not (pattern.type.components or any(pattern.type.faces))
    return is_plain and is_compact and not system.properties.indefiniteness


class Aggregation(Preconditioner):
    name = "multigrid"

    def __init__(self, system: KernelSystem) -> None:
        self._system = system
        self._finest: Level | None = None
        self.refresh()

    @property
    def levels(self) -> list[tuple[int, ...]]:
        level, shapes = self._finest, []
        while level:
            shapes.append(level.stencil.grid.shape)
            level = level.below
        return shapes

    def refresh(self) -> bool:
        system, properties = self._system, self._system.properties
        assert system.table
        links = Links.at((entry.offset for entry in system.pattern.entries), not properties.asymmetry)
        if is_new := self._finest is None or self._finest.links != links:
            largest_classical = max(int(_CLASSICAL_SHARE * prod(system.grid.shape)), _FEWEST_CLASSICAL)
            self._finest = Level(0, links, system.vector("spare"), largest_classical)
        assert self._finest
        constants = {"pattern": system.pattern, "links": links, "sign": properties.sign}
        kernels.multigrid_links(self._finest.stencil, *system.table, **constants)
        system.table = None  # Its memory is free before the levels take theirs.
        return self._finest.refresh(properties.is_singular) or is_new

    def apply(self, z: Field, r: Field) -> None:
        assert self._finest
        self._finest.solve(z, r)


class Level:
    """It has either a level `below` it, or a `Coarsest` solver."""

    def __init__(self, number: int, links: Links, spare: Field, largest_classical: int) -> None:
        self._number, self.links, self._spare, self._largest_classical = number, links, spare, largest_classical
        self.stencil = _stencil(spare.grid, links)
        self.below: Level | None = None
        self._coarsest: Coarsest | None = None
        #: The axes along which points are grouped, and whether the groups form a grid. With no axes, it is not swept.
        self._coarsening: tuple[tuple[int, ...], bool] | None = None

    def refresh(self, is_singular: bool) -> bool:
        """Follow a new `stencil`. Inside a loop the levels stay as they are. Returns whether they have changed."""
        grid, before = self.stencil.grid, self._coarsening
        with region(f"level {self._number}"):
            axes, stays_on_grid = coarsening = before if before and is_tracing_loop() else self._chosen_coarsening()
            if has_changed := coarsening != before:
                self._prepare(axes, stays_on_grid)
                self._coarsening = coarsening
            if self.below is None:
                assert self._coarsest
                self._coarsest.refresh(self.stencil, is_singular)
                return has_changed
            shares, groups = _stencil(grid, self.below.links), Groups.on(self.links, grid.shape, axes)
            kernels.multigrid_shares(shares, self.stencil, groups=groups, coarse=self.below.links)
            resample("restrict", shares, self.below.stencil)
            del shares
        return self.below.refresh(is_singular) or has_changed

    def _prepare(self, axes: tuple[int, ...], stays_on_grid: bool) -> None:
        grid, largest = self.stencil.grid, self._largest_classical
        if stays_on_grid:
            below, links = grid.coarsen(axes, pairs=True), self.links.coarser(grid.shape, axes)
            self._correction, self._residual, spare = below.fields("correction", "residual", "spare")
            self.below, self._coarsest = Level(self._number + 1, links, spare, largest), None
        else:
            self._correction = grid.field("correction")
            self.below, self._coarsest = None, Coarsest(grid, self.links, axes, largest)

    def _chosen_coarsening(self) -> tuple[tuple[int, ...], bool]:
        shape = self.stencil.grid.shape
        if prod(shape) <= LARGEST_DENSE:
            return (), False
        axes = self._strong_axes()
        if prod(shape) > _LARGEST_ALGEBRAIC:
            return axes, True
        allowed = _MOST_POOR if prod(shape) > _TOO_LARGE * self._largest_classical else 0
        if kernels.multigrid_poor(self.stencil, groups=Groups.on(self.links, shape, axes)) <= allowed:
            return axes, True
        return axes if prod(shape) > self._largest_classical else (), False

    def _strong_axes(self) -> tuple[int, ...]:
        """Jacobi's sweeps smooth only along these."""
        shape = self.stencil.grid.shape
        found = kernels.multigrid_strengths(self.stencil, links=self.links, ndim=len(shape))
        strengths = {axis: max(strength, 0) for axis, strength in enumerate(found) if shape[axis] > 1}
        return tuple(axis for axis, strength in strengths.items() if strength >= _STRONG * max(strengths.values()))

    def solve(self, u: Field, rhs: Field) -> None:
        """One cycle from u = 0."""
        name, links, stencil = f"level {self._number}", self.links, self.stencil
        if self._coarsest and not self._coarsest.axes:
            with region(name):
                self._coarsest.solve(u, rhs)
            return
        sweeps, lowest = _SWEEPS if self.below else _SWEEPS_OF_THE_LAST
        weights = chebyshev(lowest, sweeps) if links.is_symmetric else [_DAMPING] * sweeps
        now, spare = self._spare, u  # After an odd number of swaps, the last sweep writes to u.
        with region(name):
            kernels.multigrid_begin(now, rhs, stencil, weights[0], links=links)
            for weight in weights[1:]:
                kernels.multigrid_sweep(spare, now, rhs, stencil, weight, links=links)
                now, spare = spare, now
            kernels.multigrid_residual(spare, now, rhs, stencil, links=links)
        self._correct(now, spare)
        with region(name):
            for weight in weights:
                kernels.multigrid_sweep(spare, now, rhs, stencil, weight, links=links)
                now, spare = spare, now

    def _correct(self, u: Field, residual: Field) -> None:
        name = f"level {self._number}"
        if self.below is None:
            assert self._coarsest
            with region(name):
                self._coarsest.solve(self._correction, residual)
                kernels.multigrid_correct(u, self._correction)
            return
        with region(name):
            resample("restrict", residual, self._residual)
        self.below.solve(self._correction, self._residual)
        with region(name):
            resample("prolong", u, self._correction, adds=True)


def _stencil(grid: Any, links: Links) -> Field:
    field: Field = grid.field("stencil", 1 + len(links.offsets), storage_order="planar")
    return field
