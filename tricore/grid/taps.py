"""Spread an off-grid point over the grid with a Kaiser-windowed sinc (Hicks 2002, Geophysics 67, 156-165)."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.box import Box
from tricore.device.tables import TAPS
from tricore.schedule.actions import Stamps
from tricore.schedule.decomposition import Axis

#: The window for a half-width of four points that is best down to four points a wavelength.
_KAISER = 6.31
#: A point this close to a grid point, in cells, is on it.
ON_GRID = 1e-6


def stamps(positions: NDArray[np.float64], axes: Sequence[Axis]) -> Stamps:
    """The taps of points given as (point, axis) in cells. On an axis where it is on the grid, a point has one."""
    cells = np.floor(positions + ON_GRID)
    fractions = positions - cells
    on_grid = fractions < ON_GRID
    distances = np.arange(TAPS) - (TAPS // 2 - 1) - fractions[..., None].clip(0)
    window = np.i0(_KAISER * np.sqrt(1 - (2 * distances / TAPS) ** 2)) / np.i0(_KAISER)
    weights = np.where(on_grid[..., None], np.arange(TAPS) == 0, np.sinc(distances) * window)
    anchors: NDArray[Any] = cells.astype(np.int64) % [axis.length for axis in axes]
    lo = anchors - np.where(on_grid, 0, TAPS // 2 - 1)
    return Stamps(np.arange(len(positions)), lo, lo + np.where(on_grid, 1, TAPS), anchors, weights)


def fold(all: Stamps, axis: int) -> None:
    """For a field that is odd about index 0 on an axis: a tap at −k counts against the one at k."""
    for row in np.flatnonzero(all.lo[:, axis] <= 0):
        beyond, weights = -all.lo[row, axis], all.weights[row, axis]
        folded = np.pad(weights[beyond:], (0, beyond))
        folded[: beyond + 1] -= weights[beyond::-1]
        all.lo[row, axis], all.weights[row, axis] = 0, folded


def _chosen(all: Stamps, rows: Any) -> Stamps:
    return Stamps(all.points[rows], all.lo[rows], all.hi[rows], all.anchors[rows], all.weights[rows])


def anchored_in(all: Stamps, block: Box) -> Stamps:
    """The stamps that a rank records, whole."""
    return _chosen(all, ((all.anchors >= block.lo) & (all.anchors < block.hi)).all(axis=1))


def cut_to(all: Stamps, block: Box, axes: Sequence[Axis]) -> Stamps:
    """The taps that a rank injects. Those beyond a periodic rim come round, and those beyond any other are lost."""
    for a, axis in enumerate(axes):
        laps = -(-TAPS // axis.length) if axis.periodic else 0
        shifts = axis.length * np.arange(-laps, laps + 1)
        lo, hi = all.lo[:, a, None] + shifts, all.hi[:, a, None] + shifts
        first, end = np.maximum(lo, block.lo[a]), np.minimum(hi, block.hi[a])
        rows, images = np.nonzero(first < end)
        all = _chosen(all, rows)
        all.lo[:, a], all.hi[:, a] = first[rows, images], end[rows, images]
        taps = (np.arange(TAPS) + (first - lo)[rows, images, None]) % TAPS
        all.weights[:, a] = np.take_along_axis(all.weights[:, a], taps, axis=1)
    return all


def overhangs(all: Stamps, axes: Sequence[Axis]) -> list[tuple[int, ...]]:
    """The distinct offsets by which stamps reach beyond the blocks of their anchors, on any rank."""
    below, above = np.empty_like(all.lo), np.empty_like(all.lo)
    for a, axis in enumerate(axes):
        starts = np.array([axis.start(part) for part in range(axis.parts + 1)])
        owners = np.searchsorted(starts, all.anchors[:, a], side="right") - 1
        below[:, a] = np.minimum(0, all.lo[:, a] - starts[owners])
        above[:, a] = np.maximum(0, all.hi[:, a] - starts[owners + 1])
    kinds = set(map(tuple, np.hstack([below, above]).tolist()))
    return [corner for kind in kinds for corner in product(*zip(kind[:3], kind[3:], strict=True))]
