"""Restriction and prolongation: which points of the other grid each point reads, and with what weights.

A coarser axis spans the same length in half as many intervals, rounded up:

    fine     0   1   2   3   4   5   6        0   1   2   3   4   5
    coarse   0       1       2       3        0      1     2      3

Its points lie on fine ones only if the intervals were even, as on the left. But coarse point j is always within one
interval of fine point 2j, so the taps follow one pattern along the whole axis, and only their weights vary.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore.axes import Vector
from tricore.box import Box
from tricore.schedule.actions import Action
from tricore.schedule.decomposition import Axis


class Taps(NamedTuple):
    """On one axis, target point t reads a `number` of source points, from ⌊t × pace⌋ + offset on."""

    pace: Fraction
    offset: int
    number: int


def taps(target: Axis, source: Axis) -> Taps:
    if target.length == source.length:
        return Taps(Fraction(1), 0, 1)
    if target.length > source.length:
        return Taps(Fraction(1, 2), 0, 2)
    return Taps(Fraction(2), -1, 3) if source.intervals % 2 == 0 else Taps(Fraction(2), -2, 4)


def weights(target: Axis, source: Axis, points: NDArray[np.int64]) -> NDArray[np.float64]:
    """The weights of some target points, as (tap, point).

    Prolongation interpolates linearly. Restriction takes the mean over a coarse point's cell, which reaches half
    way to its neighbours and stops at the rim. So it keeps both constants and integrals, for any length.
    """
    pace, offset, count = taps(target, source)
    if pace == 1:
        return np.ones((1, len(points)))
    # Positions are whole numbers, in a unit that divides the half intervals of both axes.
    half_target, half_source = source.intervals, target.intervals
    here = 2 * half_target * points
    there = 2 * half_source * (points * pace.numerator // pace.denominator + offset + np.arange(count)[:, np.newaxis])
    if pace < 1:
        shares = 2 * half_source - np.abs(there - here)
    else:
        rim = (-np.inf, np.inf) if target.periodic else (0, 2 * half_target * half_source)
        lo, hi = np.clip(here - half_target, *rim), np.clip(here + half_target, *rim)
        shares = np.maximum(0, np.minimum(hi, there + half_source) - np.maximum(lo, there - half_source))
    return np.asarray(shares / shares.sum(axis=0))


@dataclass(frozen=True, eq=False)
class ResampleAction(Action):
    """A restriction or a prolongation, which computes its first field, the target, from its second, the source.

    Both count as calls on the finer grid, and their boxes are in that grid's indices. So they are queued, overlapped
    and tiled in time together with that grid's kernels.
    """

    target_axes: tuple[Axis, ...]
    source_axes: tuple[Axis, ...]
    coarse_slot: int
    coarse_strides: tuple[int, Vector]
    adds: bool

    @property
    def _operations(self) -> object:
        return self.adds

    def targets(self, box: Box) -> Box:
        """The points that are written when the call runs on a box."""
        if self.coarse_slot:
            return box
        axes = list(zip(self.target_axes, self.source_axes, strict=True))
        return Box(*(tuple(i if c == f else f.coarser_cut(i) for (c, f), i in zip(axes, e, strict=True)) for e in box))
