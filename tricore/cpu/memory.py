"""How fields lie in memory."""

import mmap
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.axes import Vector, dot, minus, only
from tricore.box import Box
from tricore.language.trace import FieldType
from tricore.schedule.halo import Halo

_LINE = 64
_HUGE_PAGE = 2 << 20
#: Whole vectors are read on both sides of a row, so this much more is mapped at each end of a field.
_GUARD = 4 * _LINE
_arrivals = count()


def zeros(size: int) -> NDArray[np.uint8]:
    """Page-aligned bytes, on huge pages where the system grants them. None is resident until it is touched."""
    pages = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if size >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def words(*shape: int) -> NDArray[np.int64]:
    """A table of zeros that starts on a cache line."""
    size = int(np.prod(shape))
    padded = np.zeros(size + 16, np.int64)
    return padded[-padded.ctypes.data % 128 // 8 :][:size].reshape(shape)


def _odd_lines(size: int) -> int:
    """Round up to an odd number of cache lines, so that steps of this size visit all of a cache's sets."""
    return (-(-size // _LINE) | 1) * _LINE


@dataclass(frozen=True)
class Layout:
    """The strides of a grid's fields. They are those of the largest block, so all ranks share one machine code.

    Components lie one after another. A row's left halo fills the padding of the row before it.
    """

    block: Vector
    halo: Vector
    itemsize: int

    def strides(self, field: FieldType) -> tuple[int, Vector]:
        """Bytes between components, and along each axis: zero where a profile does not vary."""
        step, strides = self.itemsize, []
        for axis in (2, 1, 0):
            strides.append(step)
            if field.axes[axis]:
                step = _odd_lines(step * (self.block[axis] + 2 * self.halo[axis]))
        return step, only(tuple(reversed(strides)), field.axes)

    def size(self, field: FieldType) -> int:
        return self.strides(field)[0] * (field.components or 1)


class Storage:
    """One field's block and halo on this rank, addressed by global indices."""

    def __init__(self, layout: Layout, field: FieldType, block: Box) -> None:
        self._layout, self.type = layout, field
        #: The halos that are up to date, by component. All ranks agree on them.
        self.fresh: frozenset[tuple[int, Halo]] = frozenset()
        self._component, self._strides = layout.strides(field)
        # Fields start at different places within a page, or the same point of each would share a cache set.
        stagger = next(_arrivals) % 8 * 9 * _LINE
        self.bytes = zeros(layout.size(field) + stagger + 2 * _GUARD + _LINE)
        origin = _GUARD + stagger - dot(minus(block.lo, layout.halo), self._strides)
        self._origin = origin + -origin % _LINE
        #: Where the global point (0, 0, 0) would be. It is on a cache line, and so is every row's point 0.
        self.address = self.bytes.ctypes.data + self._origin

    def array(self, box: Box) -> NDArray[Any]:
        """A view of a box as users see it: components first, if any, then the axes that the field varies along."""
        axes = [axis for axis in range(3) if self.type.axes[axis]]
        shape, strides = [box.shape[a] for a in axes], [self._strides[a] for a in axes]
        if self.type.components is not None:
            shape, strides = [self.type.components, *shape], [self._component, *strides]
        start = self._origin + dot(box.lo, self._strides)
        return np.ndarray(shape, f"f{self._layout.itemsize}", self.bytes, start, strides)
