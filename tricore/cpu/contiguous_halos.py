"""Find the halos that are one stretch of a field's memory, and so need no packing."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tricore.axes import dot
from tricore.device.device import Device
from tricore.device.layout import Storage
from tricore.language.trace import FieldType
from tricore.schedule.halo import Piece
from tricore.schedule.plan import Task

#: The gaps between rows travel too. Beyond this share of the points, they would cost more than two copies do.
_MOST_GAPS = 1 / 8


def _length(piece: Piece, strides: tuple[int, ...], itemsize: int) -> int:
    return dot(tuple(n - 1 for n in piece.box.shape), strides) + itemsize


def is_one_stretch(device: Device, fields: Sequence[FieldType], piece: Piece) -> bool:
    """Whether it is whole planes, whose gaps hold zeros on every rank because no other axis has halos."""
    field, layout = fields[piece.array.slot], device.layout
    if any(device.has_halos[1:]) or field != FieldType(field.components, (True, field.axes[1], True)):
        return False
    length = _length(piece, layout.strides(field)[1], layout.itemsize)
    return length <= (1 + _MOST_GAPS) * piece.box.size * layout.itemsize


def stretch(task: Task, storage: Storage, itemsize: int) -> NDArray[np.uint8]:
    """The bytes of a message that travels in place."""
    [piece], (component, strides) = task.pieces, storage.strides
    first = dot(piece.source if task.is_outgoing else piece.box.lo, strides) + piece.array.component * component
    start = storage.address - storage.memory.address + first
    found: NDArray[np.uint8] = storage.memory.view(start, [_length(piece, strides, itemsize)], [1], "u1")
    return found
