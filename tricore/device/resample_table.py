"""The table of words that restriction and prolongation read, on any device."""

import numpy as np
from numpy.typing import NDArray

from tricore.box import Box
from tricore.device.layout import Layout
from tricore.schedule import resampling
from tricore.schedule.resampling import ResampleAction

#: Weights are read a vector at a time, so rows of them have this many more at each end.
_PADDING = 16


class ResampleRow:
    """TARGET and SOURCE are four strides each: between components, and along the axes. The rest are a word an axis.

    The weight of tap k for the target point t is the real at WEIGHTS + k × PITCH + t, in reals from the table's start.
    Its source point is t × HALVES // 2 + OFFSET + k.
    """

    COMPONENTS, TARGET, SOURCE = 0, 1, 5
    WEIGHTS, PITCH, HALVES, OFFSET, TAPS, TARGET_LENGTH, SOURCE_LENGTH, SIZE = range(9, 31, 3)


def strides(action: ResampleAction, layout: Layout) -> list[tuple[int, ...]]:
    """The target's and the source's, given the finer grid's layout."""
    own = [action.coarse_strides if k == action.coarse_slot else layout.strides(f) for k, f in enumerate(action.fields)]
    return [(between, *along) for between, along in own]


def resampling_table(action: ResampleAction, layout: Layout, block: Box) -> NDArray[np.int64]:
    """The header, and the weights for the finer grid's `block`."""
    columns, reals = [], []
    place = 8 * ResampleRow.SIZE // layout.itemsize
    for target, source, lo, hi in zip(action.target_axes, action.source_axes, *action.targets(block), strict=True):
        pace, offset, count = resampling.taps(target, source)
        rows = np.pad(resampling.weights(target, source, np.arange(lo, hi)), [(0, 0), (_PADDING, _PADDING)])
        columns.append(
            (place + _PADDING - lo, rows.shape[1], int(2 * pace), offset, count, target.length, source.length)
        )
        reals.append(rows.ravel())
        place += rows.size
    header = np.concatenate([[action.fields[0].components or 1], *strides(action, layout), *np.transpose(columns)])
    weights = np.concatenate([*reals, np.zeros(place % 2)]).astype(f"f{layout.itemsize}")
    return np.concatenate([header, np.frombuffer(weights, np.int64)])
