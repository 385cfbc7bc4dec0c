"""The tables of 64-bit words that drive the routines for copies, points and resampling, on any device."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tricore.axes import Vector, dot
from tricore.box import Box
from tricore.device.layout import Layout
from tricore.language.field_type import FieldType
from tricore.schedule.actions import PointsAction
from tricore.schedule.halo import Piece
from tricore.schedule.plan import Task
from tricore.schedule.resampling import ResampleAction

End = tuple[int, Vector, bool]
"""One end of a copy: an address, strides, and whether the address counts from the field's."""
Strides = tuple[int, Vector]

#: The most points that a source or receiver touches along one axis.
TAPS = 8
#: Weights are read a vector at a time, so rows of them have this many more at each end.
_PADDING = 16
COPIED_SIZES = (1, 4, 8)


class CopyRow:
    """TO and FROM are an address and three strides each. IN_FIELD is 1 if the address is relative to the field's.

    ITEMSIZE is the bytes of each value, one of `COPIED_SIZES`.
    """

    TO, TO_IN_FIELD, FROM, FROM_IN_FIELD, ITEMSIZE, SIZE = 0, 4, 5, 9, 10, 11


class PointsRow:
    """MEMBERS from FIRST[x] up to FIRST[x + 1] lists the stamps of plane x. A stamp is one point's box of taps.

    FIRST, MEMBERS and each member are places in the table, in words, so that it can be copied to a device.
    FIELD and SCALE are four words each: an offset to the component, and three strides.
    """

    FIRST, MEMBERS, FIELD, SCALE, SCALED, SIZE = 0, 1, 2, 6, 10, 11


class StampRow:
    """A box of taps. A tap's weight is the product of one double for each axis. ANCHOR is a point of it.

    A stamp that IS_ON_GRID has one tap, whose weight is 1. Recording it reads only the first eight words. Any other's
    sum starts from the double CONSTANT.
    """

    POINT, IS_ON_GRID, LO, ANCHOR, HI, CONSTANT, WEIGHTS = 0, 1, 2, 5, 8, 11, 12
    SIZE = WEIGHTS + 3 * TAPS


class ResampleRow:
    """TARGET and SOURCE are four strides each: between components, and along the axes. The rest are a word an axis.

    The weight of tap k for the target point t is the real at WEIGHTS + k × PITCH + t, in reals from the table's start.
    Its source point is t × HALVES // 2 + OFFSET + k.
    """

    COMPONENTS, TARGET, SOURCE = 0, 1, 5
    WEIGHTS, PITCH, HALVES, OFFSET, TAPS, TARGET_LENGTH, SOURCE_LENGTH, SIZE = range(9, 31, 3)


def copy_table(to: End, source: End, itemsize: int) -> NDArray[np.int64]:
    ends = [word for address, strides, in_field in (to, source) for word in (address, *strides, in_field)]
    return np.array([*ends, itemsize], np.int64)


def rows_copy_table(to: tuple[int, int], source: tuple[int, int], itemsize: int) -> NDArray[np.int64]:
    """The table for a copy between two 2-D blocks, each given by its address and the bytes between its rows."""
    first, second = ((address, (stride, 0, itemsize), False) for address, stride in (to, source))
    return copy_table(first, second, itemsize)


def _halo_end(piece: Piece, strides: Strides) -> End:
    return piece.array.component * strides[0] + dot(piece.box.lo, strides[1]), strides[1], True


def _source_end(piece: Piece, strides: Strides) -> End:
    return piece.array.component * strides[0] + dot(piece.source, strides[1]), strides[1], True


def packed_end(box: Box, address: int, itemsize: int) -> End:
    _, ny, nz = box.shape
    return address, (ny * nz * itemsize, nz * itemsize, itemsize), False


def _packed_bytes(piece: Piece, fields: Sequence[FieldType], real: int) -> int:
    """A piece's room in a message. It is a whole number of the grid's reals, so that the next piece is aligned."""
    return -(-piece.box.size * fields[piece.array.slot].itemsize(real) // real) * real


def message_bytes(task: Task, fields: Sequence[FieldType], real: int) -> int:
    """The size of a task's message, on a grid whose reals have `real` bytes. `fields` are the round's."""
    return sum(_packed_bytes(piece, fields, real) for piece in task.pieces)


def exchange_tables(task: Task, layout: Layout, fields: Sequence[FieldType], buffer: int) -> list[NDArray[np.int64]]:
    """A copy table for each piece of a pack, an unpack, or a copy from the block into its own halo."""
    found = []
    for piece in task.pieces:
        field = fields[piece.array.slot]
        strides, itemsize = layout.strides(field), field.itemsize(layout.itemsize)
        packed = packed_end(piece.box, buffer, itemsize)
        to = packed if task.kind == "pack" else _halo_end(piece, strides)
        found.append(copy_table(to, packed if task.kind == "unpack" else _source_end(piece, strides), itemsize))
        buffer += _packed_bytes(piece, fields, layout.itemsize)
    return found


def points_table(action: PointsAction, layout: Layout, block: Box) -> NDArray[np.int64]:
    """The header, the stamps and the index of them by plane, in one array."""
    stamps, planes = action.stamps, block.shape[0] + 1  # A field on faces may have one more.
    if action.footprint.writes:
        numbers = np.repeat(np.arange(len(stamps.points)), stamps.hi[:, 0] - stamps.lo[:, 0])
        plane = stamps.lo[numbers, 0] + np.arange(len(numbers)) - np.searchsorted(numbers, numbers)
    else:
        numbers, plane = np.arange(len(stamps.points)), stamps.anchors[:, 0]
    order = np.argsort(plane, kind="stable")

    sizes = [PointsRow.SIZE, planes + 1, len(numbers), len(stamps.points) * StampRow.SIZE]
    table = np.zeros(sum(sizes), np.int64)
    starts = np.cumsum(sizes[:-1])
    header, first, members, rows = np.split(table, starts)
    weights = stamps.weights.reshape(len(stamps.points), StampRow.SIZE - StampRow.WEIGHTS).view(np.int64)
    is_on_grid = ((stamps.hi - stamps.lo == 1) & (stamps.weights[:, :, 0] == 1)).all(axis=1, keepdims=True)
    constants = np.full(len(stamps.points), stamps.constants, np.float64).view(np.int64)[:, None]
    columns = [stamps.points[:, None], is_on_grid, stamps.lo, stamps.anchors, stamps.hi, constants, weights]
    np.concatenate(columns, axis=1, out=rows.reshape(-1, StampRow.SIZE))
    members[:] = starts[2] + StampRow.SIZE * numbers[order]
    first[:] = np.searchsorted(plane[order], block.lo[0] + np.arange(planes + 1))
    field, scale = layout.strides(action.fields[0]), layout.strides(action.fields[-1])
    places = starts[0] - block.lo[0], starts[1]
    header[:] = *places, action.component * field[0], *field[1], 0, *scale[1], action.scaled
    return table


def resampling_strides(action: ResampleAction, layout: Layout) -> list[tuple[int, ...]]:
    """The strides of the target and of the source, given the finer grid's layout."""
    both = [
        action.coarse_strides if k == action.coarse_slot else layout.strides(f) for k, f in enumerate(action.fields)
    ]
    return [(between, *along) for between, along in both]


def resampling_table(action: ResampleAction, layout: Layout) -> NDArray[np.int64]:
    """The header, and the weights for this rank's block."""
    columns, reals = [], []
    place = 8 * ResampleRow.SIZE // layout.itemsize
    for axis, (lo, hi) in enumerate(zip(*action.targets(action.block), strict=True)):
        target, source = action.target_axes[axis], action.source_axes[axis]
        pace, offset, count = action.patterns[axis]
        rows = np.pad(action.weights(axis, np.arange(lo, hi)), [(0, 0), (_PADDING, _PADDING)])
        start = place + _PADDING - lo
        columns.append((start, rows.shape[1], int(2 * pace), offset, count, target.length, source.length))
        reals.append(rows.ravel())
        place += rows.size
    header = np.concatenate([[action.fields[0].arrays], *resampling_strides(action, layout), *np.transpose(columns)])
    weights = np.concatenate([*reals, np.zeros(place % 2)]).astype(f"f{layout.itemsize}")
    return np.concatenate([header, np.frombuffer(weights, np.int64)])
