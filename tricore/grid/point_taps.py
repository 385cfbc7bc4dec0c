"""Spread an off-grid point over eight grid points along each axis.

The weights interpolate a constant and a slope exactly, and waves of four or more points a wavelength with the least
mean square error. The taps are centred on the point, but near a rim they stay inside the grid:

    inside       · · o o o o x o o o o · ·          x  the point
    near a rim   | o o x o o o o o o · · ·          o  its taps
"""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.box import Box
from tricore.device.routine_tables import TAPS
from tricore.schedule.actions import PointTaps
from tricore.schedule.decomposition import Axis

#: The weights are fitted to the waves up to these shares of the Nyquist wavenumber, with these emphases. They then err
#: less than the Kaiser-windowed sinc of Hicks (2002, Geophysics 67, 156-165) at every wavelength.
_BANDS = ((0.51, 1), (0.3, 2))
#: A point this close to a grid point, in cells, is on it.
ON_GRID = 1e-6


def stamps(positions: NDArray[np.float64], axes: Sequence[Axis], mirror: int | None) -> PointTaps:
    """The taps of points given as (point, axis) in cells. On an axis where it is on the grid, a point has one.

    Fields are odd about index 0 of the axis `mirror`.
    """
    lo, hi, anchors = (np.empty(positions.shape, np.int64) for _ in range(3))
    weights = np.zeros((*positions.shape, TAPS))
    for a, axis in enumerate(axes):
        position = positions[:, a] % axis.length if axis.periodic else positions[:, a]
        cell = np.floor(position + ON_GRID).astype(np.int64)
        is_between = position - cell >= ON_GRID
        lowest = 1 - axis.length if a == mirror else 0
        count = TAPS if axis.periodic else min(TAPS, axis.length - lowest)
        first = cell - (count - 1) // 2
        if not axis.periodic:
            first = first.clip(lowest, axis.length - count)
        weights[~is_between, a, 0] = 1
        if is_between.any():
            weights[is_between, a, :count] = _weights((position - first)[is_between], count)

        # The middle tap is the anchor, so that no tap is further from the recording rank's block than a halo is deep.
        middle = np.where(is_between, first + (count - 1) // 2, cell)
        lap = middle // axis.length * axis.length if axis.periodic else 0
        anchors[:, a] = np.maximum(middle - lap, 0)
        lo[:, a] = np.where(is_between, first, cell) - lap
        hi[:, a] = lo[:, a] + np.where(is_between, count, 1)
        if a == mirror:
            _fold(lo[:, a], weights[:, a])
    return PointTaps(np.arange(len(positions)), lo, hi, anchors, weights)


def _correlation(distances: NDArray[Any]) -> Any:
    """That of the waves to be fitted, between points so many cells apart."""
    return sum(emphasis * np.sinc(band * distances) for band, emphasis in _BANDS)


@cache
def _fit(count: int) -> NDArray[Any]:
    """The inverse of the normal equations, with the constraints on a constant and a slope as their last two rows."""
    taps = np.arange(count)
    constraints = np.stack([np.ones(count), taps])
    products = _correlation(taps[:, None] - taps)
    return np.linalg.inv(np.block([[products, constraints.T], [constraints, np.zeros((2, 2))]]))[:count]


def _weights(offsets: NDArray[np.float64], count: int) -> NDArray[Any]:
    """As (point, tap), for points that lie `offsets` cells beyond the first of `count` taps."""
    sides = [*(_correlation(tap - offsets) for tap in range(count)), 1.0, offsets]
    # The product is written out, since the bits of BLAS's may depend on its threads.
    weights = np.column_stack([sum(c * side for c, side in zip(row, sides, strict=True)) for row in _fit(count)])
    weights /= weights.sum(axis=1, keepdims=True)  # This removes the rounding error of the fit.
    return weights


def _fold(lo: NDArray[np.int64], weights: NDArray[np.float64]) -> None:
    """For a field that is odd about index 0: a tap at −k counts against the one at k."""
    for beyond in range(TAPS):
        rows = lo == -beyond
        folded = np.pad(weights[rows, beyond:], [(0, 0), (0, beyond)])
        folded[:, : beyond + 1] -= weights[rows, beyond::-1]
        weights[rows] = folded
    lo.clip(0, out=lo)


def _chosen(all: PointTaps, rows: Any) -> PointTaps:
    return PointTaps(all.points[rows], all.lo[rows], all.hi[rows], all.anchors[rows], all.weights[rows])


def anchored_in(all: PointTaps, block: Box) -> PointTaps:
    """The stamps that a rank records, whole."""
    rows = ((all.anchors >= block.lo) & (all.anchors < block.hi)).all(axis=1)
    return all if rows.all() else _chosen(all, rows)


def cut_to(all: PointTaps, block: Box, axes: Sequence[Axis]) -> PointTaps:
    """The taps that a rank injects. Those beyond a periodic rim come round."""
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


def overhangs(all: PointTaps, axes: Sequence[Axis]) -> list[tuple[int, ...]]:
    """The distinct offsets by which stamps reach beyond the blocks of their anchors, on any rank."""
    below, above = np.empty_like(all.lo), np.empty_like(all.lo)
    for a, axis in enumerate(axes):
        starts = np.array([axis.start(part) for part in range(axis.parts + 1)])
        owners = np.searchsorted(starts, all.anchors[:, a], side="right") - 1
        below[:, a] = np.minimum(0, all.lo[:, a] - starts[owners])
        above[:, a] = np.maximum(0, all.hi[:, a] - starts[owners + 1])
    distances = (TAPS,) * 6
    codes = np.unique(np.ravel_multi_index((*-below.T, *above.T), distances))
    kinds = (np.column_stack(np.unravel_index(codes, distances)) * [-1, -1, -1, 1, 1, 1]).tolist()
    return [corner for kind in kinds for corner in product(*zip(kind[:3], kind[3:], strict=True))]
