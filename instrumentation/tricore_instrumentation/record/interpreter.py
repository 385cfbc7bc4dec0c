"""Sample where the main thread runs the program's own Python, with no native code doing the work.

The sampler can look only while it holds the GIL. Native code gives that up in the middle of an instruction. The
interpreter has to be made to, and obeys as a loop goes round or a function begins. So the instruction tells which.
"""

import dis
import sys
import threading
from collections import defaultdict
from time import monotonic
from types import FrameType

from tricore_instrumentation.record.sites import MOST_SITES, here

_TURNS = {code for name, code in dis.opmap.items() if "JUMP_BACKWARD" in name or name in ("RESUME", "FOR_ITER")}
#: Time in these is starting up or compiling, or else is measured as events.
_OTHERS = ("tricore.", "tricore_instrumentation.", "importlib.", "numba.")


def _own_line(frame: FrameType | None) -> tuple[str, int] | None:
    """The innermost one that is not a library's."""
    found = None
    while frame and not str(module := frame.f_globals.get("__name__")).startswith(_OTHERS):
        file = frame.f_code.co_filename
        if not found and "site-packages" not in file and str(module).partition(".")[0] not in sys.stdlib_module_names:
            found = file, frame.f_lineno or frame.f_code.co_firstlineno
        if module == "__main__":
            return found
        frame = frame.f_back
    return None


class Interpreter:
    """Make it on the main thread, and sample from another, straight after it wakes."""

    def __init__(self) -> None:
        self._thread, self._number, self._last = here.thread, threading.get_ident(), 0.0
        self._seconds: dict[tuple[tuple[str, ...], str, int], float] = defaultdict(float)

    def sample(self) -> None:
        frame, site, before = sys._current_frames().get(self._number), self._thread.site, self._last
        self._last = monotonic()
        is_python = frame and frame.f_code.co_code[max(frame.f_lasti, 0)] in _TURNS
        if is_python and before and len(self._seconds) < MOST_SITES and (line := _own_line(frame)):
            path = tuple(own.name or own.kind for own in site.ancestry())[::-1]
            self._seconds[path, *line] += self._last - before

    def facts(self) -> list[tuple[tuple[str, ...], str, int, float]]:
        """Each call path, file and line, with its seconds."""
        return [(*place, round(seconds, 3)) for place, seconds in self._seconds.copy().items()]
