"""A stream that refuses too long a line or too many lines, since a small compressed file can expand to either."""

import io
from collections.abc import Callable
from typing import Any

from tricore.io.text import LONGEST_LINE


class BoundedStream(io.RawIOBase):
    def __init__(self, stream: Any, most_lines: int, refuse: Callable[[str], Exception]) -> None:
        self._stream, self._most_lines, self._refuse = stream, most_lines, refuse
        self._feeds = self._returns = self._line_length = self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._stream.read(min(len(buffer), LONGEST_LINE))
        self._feeds, self._returns = self._feeds + piece.count(b"\n"), self._returns + piece.count(b"\r")
        end = max(piece.rfind(b"\n"), piece.rfind(b"\r"))
        self._line_length, self._size = len(piece) - end - 1 + self._line_length * (end < 0), self._size + len(piece)
        if self._line_length > LONGEST_LINE:
            raise self._refuse(f"it has a line of more than {LONGEST_LINE:,} bytes.")
        if max(self._feeds, self._returns, self._size >> 7) > self._most_lines:
            raise self._refuse("it goes on far beyond the entries that its header promises.")
        buffer[: len(piece)] = piece
        return len(piece)
