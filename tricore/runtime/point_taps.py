"""Spread an off-grid point over eight grid points along each axis, or over two.

The weights interpolate a constant and a slope exactly, and waves of four or more points a wavelength with the least
mean square error. The taps are centred on the point, but near a boundary they stay inside the grid:

    inside       · · o o o o x o o o o · ·          x  the point
    at an end    | o o x o o o o o o · · ·          o  its taps

With two taps, the same conditions give linear interpolation. `point_walls.py` changes the weights beside a wall.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore.box import Box
from tricore.device.routine_tables import TAPS
from tricore.language.coordinates import AxisPoints
from tricore.schedule.actions import PointTaps
from tricore.schedule.decomposition import Axis

#: The weights are fitted to waves up to these fractions of the Nyquist wavenumber, with these emphases. They then err
#: less than the Kaiser-windowed sinc of Hicks (2002, Geophysics 67, 156-165) at every wavelength.
_BANDS = ((0.51, 1), (0.3, 2))
#: A point this close to a grid point, in cells, is on it.
ON_GRID = 1e-6
#: Steps towards a point's index on a stretched axis. Each gains a factor of about the widths' relative change.
_REFINEMENTS = 8


class Interpolation(NamedTuple):
    taps: int
    """How many grid points a point uses along an axis: 8, or 2 for linear interpolation."""
    mirror: int | None
    """The engine's axis about whose index 0 the fields are odd."""


def locate(line: AxisPoints, x: NDArray[np.float64], on_faces: bool, axis: Axis, taps: int) -> NDArray[np.float64]:
    """The fractional indices of some positions: those at which the interpolated coordinate is the position itself.

    So a linear function is interpolated exactly, even where the axis is stretched.
    """
    indices = line.locate(x, on_faces)
    if not line.widths or axis.length == 1:
        return indices
    cell = np.floor(indices) if axis.periodic else np.floor(indices).clip(0, axis.length - 2)
    below, above = (line.at(2 * (cell.astype(np.int64) + k) - on_faces) for k in range(2))
    indices = cell + (x - below) / (above - below)
    for _ in range(_REFINEMENTS if taps > 2 else 0):
        lo, _, anchors, weights = along_axis(indices, axis, taps, False)
        laps = np.rint((indices - anchors) / axis.length).astype(np.int64) * axis.length * axis.periodic
        found = sum(weights[:, k] * line.at(2 * (lo + laps + k) - on_faces) for k in range(taps))
        indices = (indices + (x - found) / (above - below)).clip(cell - 0.99, cell + 1.99)
    return indices


def taps_of(positions: NDArray[np.float64], axes: Sequence[Axis], how: Interpolation) -> PointTaps:
    """Compute the taps of points whose positions are given as fractional indices, as (point, axis)."""
    columns = [along_axis(positions[:, a], axis, how.taps, a == how.mirror) for a, axis in enumerate(axes)]
    return PointTaps(np.arange(len(positions)), *(np.stack(column, axis=1) for column in zip(*columns, strict=True)))


def along_axis(position: NDArray[np.float64], axis: Axis, taps: int, is_mirrored: bool) -> tuple[NDArray[Any], ...]:
    """Each point's first tap, the end of its taps, its anchor and its weights. On a grid point, it has one tap."""
    position = position % axis.length if axis.periodic else position
    lowest = 1 - axis.length if is_mirrored else 0
    count = taps if axis.periodic else min(taps, axis.length - lowest)
    cell = np.floor(position + ON_GRID).astype(np.int64) * (count > 1)
    is_between = (position - cell >= ON_GRID) & (count > 1)
    first = cell - (count - 1) // 2
    if not axis.periodic:
        first = first.clip(lowest, axis.length - count)
    weights = np.zeros((len(position), TAPS))
    weights[~is_between, 0] = 1
    if is_between.any():
        weights[is_between, :count] = weights_of((position - first)[is_between], count)

    # A point is recorded by the rank that has its middle tap, the anchor, so all its taps lie within the halo.
    middle = np.where(is_between, first + (count - 1) // 2, cell)
    wrap = middle // axis.length * axis.length if axis.periodic else 0
    lo = np.where(is_between, first, cell) - wrap
    hi = lo + np.where(is_between, count, 1)
    if is_mirrored:
        _fold(lo, weights)
    return lo, hi, np.maximum(middle - wrap, 0), weights


def anchored_at(taps: PointTaps, anchors: NDArray[np.int64], axes: Sequence[Axis]) -> PointTaps:
    """The same taps with other anchors nearby, which may lie across the end of a period."""
    periods = np.array([axis.length * axis.periodic for axis in axes])
    shift = np.rint((anchors - taps.anchors) / np.maximum(periods, 1)).astype(np.int64) * periods
    return PointTaps(taps.points, taps.lo + shift, taps.hi + shift, anchors, taps.weights)


def _correlation(distances: NDArray[Any]) -> Any:
    """The correlation of the fitted waves between points at these distances, in cells."""
    return sum(emphasis * np.sinc(band * distances) for band, emphasis in _BANDS)


@cache
def _fit(count: int) -> NDArray[Any]:
    """The inverse of the normal equations, with the constraints on a constant and a slope as their last two rows."""
    taps = np.arange(count)
    constraints = np.stack([np.ones(count), taps])
    products = _correlation(taps[:, None] - taps)
    return np.linalg.inv(np.block([[products, constraints.T], [constraints, np.zeros((2, 2))]]))[:count]


def weights_of(offsets: NDArray[np.float64], count: int) -> NDArray[Any]:
    """The weights as (point, tap), for points that lie `offsets` cells beyond the first of `count` taps."""
    sides = [*(_correlation(tap - offsets) for tap in range(count)), 1.0, offsets]
    # The product is written out, since the bits of BLAS's may depend on its threads.
    weights = np.column_stack([sum(c * side for c, side in zip(row, sides, strict=True)) for row in _fit(count)])
    weights /= weights.sum(axis=1, keepdims=True)  # This removes the rounding error of the fit.
    return weights


def _fold(lo: NDArray[np.int64], weights: NDArray[np.float64]) -> None:
    """Mirror the taps for a field that is odd about index 0: the weight at −k is subtracted from that at k."""
    for beyond in range(TAPS):
        rows = lo == -beyond
        folded = np.pad(weights[rows, beyond:], [(0, 0), (0, beyond)])
        folded[:, : beyond + 1] -= weights[rows, beyond::-1]
        weights[rows] = folded
    lo.clip(0, out=lo)


def select(taps: PointTaps, rows: Any) -> PointTaps:
    return PointTaps(taps.points[rows], taps.lo[rows], taps.hi[rows], taps.anchors[rows], taps.weights[rows])


def anchored_in(taps: PointTaps, block: Box) -> NDArray[np.int64]:
    """The numbers of the points that the rank with this block records."""
    return np.flatnonzero(((taps.anchors >= block.lo) & (taps.anchors < block.hi)).all(axis=1))


def cut_to(taps: PointTaps, block: Box, axes: Sequence[Axis]) -> PointTaps:
    """The taps that the rank with this block injects. Those beyond a periodic boundary wrap around."""
    for a, axis in enumerate(axes):
        wraps = -(-TAPS // axis.length) if axis.periodic else 0
        shifts = axis.length * np.arange(-wraps, wraps + 1)
        lo, hi = taps.lo[:, a, None] + shifts, taps.hi[:, a, None] + shifts
        first, end = np.maximum(lo, block.lo[a]), np.minimum(hi, block.hi[a])
        rows, images = np.nonzero(first < end)
        taps = select(taps, rows)
        taps.lo[:, a], taps.hi[:, a] = first[rows, images], end[rows, images]
        kept = (np.arange(TAPS) + (first - lo)[rows, images, None]) % TAPS
        taps.weights[:, a] = np.take_along_axis(taps.weights[:, a], kept, axis=1)
    return taps


def overhangs(taps: PointTaps, axes: Sequence[Axis]) -> list[tuple[int, ...]]:
    """The distinct offsets by which taps reach beyond the blocks of their anchors, on any rank."""
    below, above = np.empty_like(taps.lo), np.empty_like(taps.lo)
    for a, axis in enumerate(axes):
        starts = np.array([axis.start(part) for part in range(axis.parts + 1)])
        owners = np.searchsorted(starts, taps.anchors[:, a], side="right") - 1
        below[:, a] = np.minimum(0, taps.lo[:, a] - starts[owners])
        above[:, a] = np.maximum(0, taps.hi[:, a] - starts[owners + 1])
    distances = (TAPS,) * 6
    codes = np.unique(np.ravel_multi_index((*-below.T, *above.T), distances))
    kinds = (np.column_stack(np.unravel_index(codes, distances)) * [-1, -1, -1, 1, 1, 1]).tolist()
    return [corner for kind in kinds for corner in product(*zip(kind[:3], kind[3:], strict=True))]
