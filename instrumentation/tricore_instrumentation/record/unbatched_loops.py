"""Notice loops of kernel calls that a batch could have tiled in time."""

import sys
from types import FrameType
from typing import Any

from tricore_instrumentation.record.sites import MOST_SITES, NOWHERE, Source

#: A batch gains nothing unless more calls than this come in a row, with no read of their values between them.
_SHORT = 4
_in_a_row = 0
#: For each kernel's name, source and bytes per call: the line that calls it, and the number of calls.
_loops: dict[tuple[str, Source, int], list[Any]] = {}


def _caller() -> Source:
    frame: FrameType | None = sys._getframe(2)
    while frame and str(frame.f_globals.get("__name__")).startswith("tricore."):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else NOWHERE


def unbatched(name: str, source: Source, size: int) -> None:
    """Count a kernel call that moves `size` bytes and was made outside a batch."""
    global _in_a_row
    _in_a_row += 1
    if _in_a_row > _SHORT:
        if loop := _loops.get((name, source, size)):
            loop[1] += 1
        elif len(_loops) < MOST_SITES:
            _loops[name, source, size] = [_caller(), 1]


def interrupt() -> None:
    """End the run of calls, because the program reads values, at which a batch would have to run its queue."""
    global _in_a_row
    _in_a_row = 0


def facts() -> list[tuple[tuple[str, str, int], Source, int, int]]:
    return [((name, *source), at, calls, size) for (name, source, size), (at, calls) in _loops.copy().items()]
