"""Move boxes of fields between the host and the card, a slab at a time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.axes import ZERO, dot
from tricore.box import Box
from tricore.cuda import kernels
from tricore.cuda.adapter import Gpu
from tricore.cuda.staging import Staging
from tricore.cuda.streams import MAIN, streams_of
from tricore.device import routine_tables
from tricore.device.layout import Memory, Storage

#: Fewer values than this are not worth another thread.
_SMALLEST_SHARE = 1 << 16
_LARGEST_SMALL = 1 << 16


def _stored(storage: Storage, box: Box) -> Box:
    """The shape of what a field holds of a box: a profile has one point along its other axes."""
    return Box(ZERO, tuple(n if varies else 1 for n, varies in zip(box.shape, storage.type.axes, strict=True)))


def _in_field(storage: Storage, box: Box) -> list[routine_tables.End]:
    between, strides = storage.strides
    start = storage.address + dot(box.lo, strides)
    return [(start + k * between, strides, False) for k in range(storage.type.components or 1)]


class Transfers:
    """The rank's threads copy to and from pinned memory. On the way up, they fill a slab while the last travels."""

    def __init__(self, gpu: Gpu, itemsize: int, threads: int) -> None:
        self.gpu, self._itemsize, self._threads, self._streams = gpu, itemsize, threads, streams_of(gpu)
        self._slabs = Staging(gpu, buffers=2)
        #: For frames and small tables.
        self.small = Staging(gpu, buffers=32)
        self._spaces: dict[str, Memory] = {}
        self._pool = ThreadPoolExecutor(threads, "tricore-staging")

    def table(self, words: NDArray[np.int64], memory: Memory | None = None) -> Memory:
        """Put a table on the card."""
        memory = memory or self.gpu.zeros(words.nbytes, self._streams[MAIN])
        with (self.small if words.nbytes <= _LARGEST_SMALL else self._slabs).upload(
            memory.address, words.nbytes
        ) as buffer:
            buffer.view(np.int64)[:] = words.ravel()
        return memory

    def fetch(self, memory: Memory) -> NDArray[np.uint8]:
        return self._slabs.download(memory.address, memory.size).copy()

    def write(self, storage: Storage, box: Box, values: NDArray[Any]) -> None:
        size = values.size * self._itemsize
        packed = self._space("slab", size).address
        with self._slabs.upload(packed, size) as buffer:
            self._assign(buffer.view(storage.dtype).reshape(values.shape), values)
        self._copy(_in_field(storage, box), self._packed(storage, box, packed), _stored(storage, box))

    def read(self, storage: Storage, box: Box) -> NDArray[Any]:
        result, axis = np.empty(storage.shape(box), storage.dtype), storage.type.axes.index(True)
        for slab in storage.slabs(box):
            index: tuple[Any, ...] = (slice(None),) * (storage.type.components is not None)
            part = result[(*index, slab.relative_to(box.lo).slices[axis])]
            packed = self._space("slab", part.nbytes).address
            self._copy(self._packed(storage, slab, packed), _in_field(storage, slab), _stored(storage, slab))
            self._assign(part, self._slabs.download(packed, part.nbytes).view(storage.dtype).reshape(part.shape))
        return result

    def move(self, old: Storage, new: Storage, box: Box) -> None:
        if _stored(old, box).size:
            self._copy(_in_field(new, box), _in_field(old, box), _stored(old, box))

    def _packed(self, storage: Storage, box: Box, address: int) -> list[routine_tables.End]:
        shape = _stored(storage, box)
        starts = (address + k * shape.size * self._itemsize for k in range(storage.type.components or 1))
        return [routine_tables.packed_end(shape, start, self._itemsize) for start in starts]

    def _space(self, purpose: str, size: int) -> Memory:
        if purpose not in self._spaces or self._spaces[purpose].size < size:
            self._spaces[purpose] = self.gpu.zeros(size, self._streams[MAIN])
        return self._spaces[purpose]

    def _copy(self, to: Sequence[routine_tables.End], source: Sequence[routine_tables.End], box: Box) -> None:
        shapes = [box.shape] * len(to)
        rows = kernels.pieces_table(list(map(routine_tables.copy_table, to, source)), [0] * len(to), shapes)
        table = self.table(rows, self._space("table", rows.nbytes)).address
        with self._streams.timed(MAIN, "copy") as stream:  # No end is in a field, so the table can stand for a frame.
            self.gpu.launch(kernels.copy_launch(self.gpu, self._itemsize, table, table, shapes), stream)

    def _assign(self, target: NDArray[Any], values: NDArray[Any]) -> None:
        """Reading a mapped file happens here too, so threads overlap its I/O."""
        axis = int(np.argmax(target.shape))
        shares = max(1, min(self._threads, target.size // _SMALLEST_SHARE))
        pairs = list(zip(np.array_split(target, shares, axis), np.array_split(values, shares, axis), strict=True))
        others = [self._pool.submit(copy_context().run, partial(np.copyto, *pair)) for pair in pairs[1:]]
        np.copyto(*pairs[0])
        for other in others:
            other.result()
