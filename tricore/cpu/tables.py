"""Fill in the tables that the copy and points routines read."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tricore.axes import Vector, dot, only
from tricore.box import Box
from tricore.cpu.memory import words
from tricore.cpu.routines import CopyRow, PointsRow, StampRow
from tricore.schedule.actions import PointsAction
from tricore.schedule.halo import Piece

End = tuple[int, Vector, bool]
"""One end of a copy: an address, strides, and whether the address counts from the field's."""
Strides = tuple[int, Vector]


def copy_table(to: End, source: End) -> NDArray[np.int64]:
    table = words(CopyRow.SIZE)
    table[:] = [word for address, strides, in_field in (to, source) for word in (address, *strides, in_field)]
    return table


def halo_end(piece: Piece, strides: Strides) -> End:
    return piece.array.component * strides[0] + dot(piece.box.lo, strides[1]), strides[1], True


def source_end(piece: Piece, strides: Strides) -> End:
    moving = only(strides[1], [bool(stride) for stride in piece.stride])
    return piece.array.component * strides[0] + dot(piece.source, strides[1]), moving, True


def buffer_end(piece: Piece, address: int, itemsize: int) -> End:
    _, ny, nz = piece.box.shape
    return address, (ny * nz * itemsize, nz * itemsize, itemsize), False


def points_table(action: PointsAction, strides: Sequence[Strides], block: Box) -> NDArray[np.int64]:
    """The header, the stamps and the index of them by plane, in one array."""
    stamps, planes = action.stamps, block.shape[0]
    if action.footprint.writes:
        numbers = np.repeat(np.arange(len(stamps.points)), stamps.hi[:, 0] - stamps.lo[:, 0])
        plane = stamps.lo[numbers, 0] + np.arange(len(numbers)) - np.searchsorted(numbers, numbers)
    else:
        numbers, plane = np.arange(len(stamps.points)), stamps.anchors[:, 0]
    order = np.argsort(plane, kind="stable")

    sizes = [PointsRow.SIZE, planes + 1, len(numbers), len(stamps.points) * StampRow.SIZE]
    table = words(sum(sizes))
    header, first, members, rows = np.split(table, np.cumsum(sizes[:-1]))
    weights = stamps.weights.reshape(len(stamps.points), StampRow.SIZE - StampRow.WEIGHTS).view(np.int64)
    rows[:] = np.column_stack([stamps.points, stamps.lo, stamps.hi, stamps.anchors, weights]).ravel()
    members[:] = rows.ctypes.data + 8 * StampRow.SIZE * numbers[order]
    first[:] = np.searchsorted(plane[order], block.lo[0] + np.arange(planes + 1))
    field, scale = strides[0], strides[-1]
    header[:] = (
        *(first.ctypes.data - 8 * block.lo[0], members.ctypes.data),
        *(action.component * field[0], *field[1]),
        *(0, *scale[1], action.scaled),
    )
    return table
