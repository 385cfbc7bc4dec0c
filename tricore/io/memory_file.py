"""A file that is first written in memory.

HDF5 cannot close a file after a failed write, and crashes as the process ends. So it never meets the disk here.
"""

import io
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_PAGE = 4096


class Sketch(io.RawIOBase):
    """It may be of any size: only what is written takes memory."""

    def __init__(self) -> None:
        self._pages: defaultdict[int, bytearray] = defaultdict(lambda: bytearray(_PAGE))
        self._written: list[tuple[int, bytes]] = []
        self._position = self._size = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def truncate(self, size: int | None = None, /) -> int:
        self._size = self._position if size is None else size
        return self._size

    def write(self, buffer: Any, /) -> int:
        content = bytes(buffer)
        self._written.append((self._position, content))
        for page, there, here in self._pass(len(content)):
            page[there] = content[here]
        self._size = max(self._size, self._position)
        return len(content)

    def readinto(self, buffer: Any, /) -> int:
        view = memoryview(buffer).cast("B")
        for page, there, here in self._pass(len(view)):
            view[here] = page[there]
        return len(view)

    def _pass(self, count: int) -> Iterator[tuple[bytearray, slice, slice]]:
        """Move over so many bytes: each page, with the part of it and the part of them."""
        done = 0
        while done < count:
            number, start = divmod(self._position, _PAGE)
            length = min(count - done, _PAGE - start)
            yield self._pages[number], slice(start, start + length), slice(done, done + length)
            done, self._position = done + length, self._position + length

    def copy_to(self, path: Path, keep: bool) -> None:
        """With `keep`, the bytes that were not written stay as they are in the file."""
        with path.open("r+b" if keep and path.exists() else "wb") as file:
            for position, content in self._written:
                file.seek(position)
                file.write(content)
            file.truncate(self._size)
