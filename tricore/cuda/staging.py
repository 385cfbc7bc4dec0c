"""Copies between the host and the card, on the main stream, through pinned buffers that take turns."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from tricore.cuda.adapter import Gpu
from tricore.cuda.streams import MAIN, streams_of


class Staging:
    """The host fills one buffer while the card copies the others."""

    def __init__(self, gpu: Gpu, buffers: int) -> None:
        self._gpu, self._streams, self._most = gpu, streams_of(gpu), buffers
        self._buffers: deque[tuple[NDArray[np.uint8], int]] = deque()

    def _take(self, size: int) -> tuple[NDArray[np.uint8], int]:
        """The buffer that has rested longest, and the event that guards it."""
        if len(self._buffers) < self._most:
            buffer, event = np.empty(0, np.uint8), self._gpu.event(self)
        else:
            buffer, event = self._buffers.popleft()
            self._gpu.finish(event)
        if len(buffer) < size:  # With room to grow, since replacing a pinned buffer waits for the whole card.
            buffer = self._gpu.pinned(max(4096, 1 << (size - 1).bit_length()))
        self._buffers.append((buffer, event))
        return buffer[:size], event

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
        with self._streams.timed(MAIN, name) as stream:
            self._gpu.copy(to, source, size, stream)
        self._gpu.record(event, stream)
