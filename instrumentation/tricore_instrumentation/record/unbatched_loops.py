"""Notice loops of kernel calls that a batch could have tiled in time."""

import sys
from types import FrameType
from typing import Any

from tricore_instrumentation.record.sites import MOST_SITES, NOWHERE, Source

#: So many calls in a row, with nothing between them that needs their values, are too few to gain from a batch.
_SHORT = 4
_in_a_row = 0
#: By a kernel's name and source, and the bytes of a call: where it is called, and how often.
_loops: dict[tuple[str, Source, int], list[Any]] = {}


def _caller() -> Source:
    frame: FrameType | None = sys._getframe(2)
    while frame and str(frame.f_globals.get("__name__")).startswith("tricore."):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else NOWHERE


def unbatched(name: str, source: Source, size: int) -> None:
    """A call that moves `size` bytes has been made outside a batch."""
    global _in_a_row
    _in_a_row += 1
    if _in_a_row > _SHORT:
        if loop := _loops.get((name, source, size)):
            loop[1] += 1
        elif len(_loops) < MOST_SITES:
            _loops[name, source, size] = [_caller(), 1]


def interrupt() -> None:
    """The program needs values, for which a batch would have to run its queue."""
    global _in_a_row
    _in_a_row = 0


def facts() -> list[tuple[tuple[str, str, int], Source, int, int]]:
    return [((name, *source), at, calls, size) for (name, source, size), (at, calls) in _loops.copy().items()]
