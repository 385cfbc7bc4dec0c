"""Copies between the host and the card, on the main stream, through pinned buffers that take turns."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from tricore.cuda.adapter import Gpu
from tricore.cuda.streams import MAIN, streams_of


class Staging:
    """The host fills one buffer while the card copies the others."""

    def __init__(self, gpu: Gpu, buffers: int) -> None:
        self._gpu, self._streams = gpu, streams_of(gpu)
        self._events, self._turns = [gpu.event(self) for _ in range(buffers)], cycle(range(buffers))
        self._buffers: NDArray[np.uint8] = np.empty((buffers, 0), np.uint8)

    def reserve(self, size: int) -> None:
        """Pinning memory is slow, so a program asks for its size before it runs, and sizes at least double."""
        if size > self._buffers.shape[1]:
            rounded = max(4096, 1 << (size - 1).bit_length())
            self._buffers = self._gpu.pinned(len(self._events) * rounded).reshape(-1, rounded)

    def _take(self, size: int) -> tuple[NDArray[np.uint8], int]:
        """The buffer that has rested longest, and the event that guards it."""
        self._gpu.use()
        self.reserve(size)
        turn = next(self._turns)
        self._gpu.finish(self._events[turn])
        return self._buffers[turn, :size], self._events[turn]

    @contextmanager
    def upload(self, to: int, size: int) -> Iterator[NDArray[np.uint8]]:
        """Bytes to fill. The host goes on while they are copied."""
        buffer, event = self._take(size)
        yield buffer
        self._copy("copy up", to, buffer.ctypes.data, size, event)

    def download(self, source: int, size: int) -> NDArray[np.uint8]:
        """The bytes, after all earlier work. They are valid until this buffer's next turn."""
        buffer, event = self._take(size)
        if size:
            self._copy("copy down", buffer.ctypes.data, source, size, event)
            self._gpu.finish(event)
        return buffer

    def _copy(self, name: str, to: int, source: int, size: int, event: int) -> None:
        with self._streams.timed(MAIN, name, size=size) as stream:
            self._gpu.copy(to, source, size, stream)
        self._gpu.record(event, stream)
