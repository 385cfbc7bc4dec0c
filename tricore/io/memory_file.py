"""A sparse file in memory, in which HDF5 lays out its metadata before that is copied to disk.

HDF5 cannot close a file after a failed write, and then crashes at exit. So it is never allowed to write to the disk.
"""

import io
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_PAGE = 4096


class MemoryFile(io.RawIOBase):
    """The file may be of any size, since only the pages that are touched take memory."""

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
        for page, in_page, in_buffer in self._advance(len(content)):
            page[in_page] = content[in_buffer]
        self._size = max(self._size, self._position)
        return len(content)

    def readinto(self, buffer: Any, /) -> int:
        view = memoryview(buffer).cast("B")
        for page, in_page, in_buffer in self._advance(len(view)):
            view[in_buffer] = page[in_page]
        return len(view)

    def _advance(self, count: int) -> Iterator[tuple[bytearray, slice, slice]]:
        """Move `count` bytes on. Yields each page on the way, with the matching slices of the page and the buffer."""
        done = 0
        while done < count:
            number, start = divmod(self._position, _PAGE)
            length = min(count - done, _PAGE - start)
            yield self._pages[number], slice(start, start + length), slice(done, done + length)
            done, self._position = done + length, self._position + length

    def copy_to(self, path: Path, keep: bool) -> None:
        """Repeat the writes on a real file. With `keep`, its other bytes stay as they are."""
        with path.open("r+b" if keep and path.exists() else "wb") as file:
            for position, content in self._written:
                file.seek(position)
                file.write(content)
            file.truncate(self._size)
