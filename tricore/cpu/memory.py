"""Aligned host memory, for fields, tables and message buffers."""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.cluster.memory_budget import amount
from tricore.device.layout import Memory
from tricore.errors import TricoreError
from tricore.machine import lazily_freed_memory, resident_memory

PAGE, _HUGE_PAGE = 4096, 2 << 20


def zeros(size: int) -> NDArray[np.uint8]:
    """Page-aligned bytes, on huge pages where the system grants them. None is resident until it is touched."""
    return np.frombuffer(_new_pages(size), np.uint8, max(size, 1))


def _new_pages(size: int) -> mmap.mmap:
    """Large sizes are rounded up to whole huge pages. They are ten times as quick to touch for the first time."""
    if is_large := size >= _HUGE_PAGE // 2:
        size += -size % _HUGE_PAGE
    try:
        pages = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError as error:
        raise TricoreError(
            f"The system refused {amount(size)} more memory ({error.strerror}). Use a smaller grid or more nodes."
        ) from None
    if is_large and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


def words(*shape: int) -> NDArray[np.int64]:
    """A table of 64-bit zeros that starts on a cache line."""
    size = prod(shape)
    padded = np.zeros(size + 16, np.int64)
    return padded[-padded.ctypes.data % 128 // 8 :][:size].reshape(shape)


class HostMemory:
    def __init__(self, size: int) -> None:
        self._pages = _new_pages(size)
        self.bytes, self.size = np.frombuffer(self._pages, np.uint8)[:size], size
        self.address: int = self.bytes.ctypes.data

    def view(self, offset: int, shape: Sequence[int], strides: Sequence[int], dtype: str) -> NDArray[Any]:
        return np.ndarray(shape, dtype, self.bytes, offset, strides)

    def give_up(self) -> None:
        """Let the system take the pages back if it runs short. Until then they can be written again at no cost."""
        if hasattr(mmap, "MADV_FREE"):
            with suppress(OSError):
                self._pages.madvise(mmap.MADV_FREE)


#: Memory that has been given up, for later grids too. The system takes longer to clear new pages than to fill them.
spare: list[Memory] = []


def memory_in_use() -> int:
    """The process's resident bytes, without those of `spare` that the system may take back."""
    return resident_memory() - (lazily_freed_memory() if spare else 0)


class Workspace:
    """The message buffers and scratch memory of a grid's programs. They can share it, since only one runs at a time."""

    def __init__(self, threads: int) -> None:
        self._threads, self._buffers = threads, dict[object, NDArray[np.uint8]]()

    def buffer(self, purpose: object, size: int) -> NDArray[np.uint8]:
        if purpose not in self._buffers or len(self._buffers[purpose]) < size:
            self._buffers[purpose] = zeros(size)
        return self._buffers[purpose][:size]

    def scratch(self, size: int) -> NDArray[np.uint8]:
        """An array with a row of at least `size` bytes for each thread."""
        row = (size // PAGE + 1) * PAGE
        return self.buffer("scratch", self._threads * row).reshape(self._threads, row)
