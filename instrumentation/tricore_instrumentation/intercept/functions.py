"""Record the Python functions whose names pass a filter."""

import inspect
import sys
import threading
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from types import CodeType, FrameType

from tricore_instrumentation.record.sites import per_thread

#: Generators are skipped since they suspend with regions open, and `__enter__` since it opens one for its caller.
_RESUMES = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_NEVER = ("tricore.*", "tricore_instrumentation.*", "contextlib.*", "*importlib.*", "*.__enter__", "*.__exit__", "*>")


def watch(patterns: Sequence[str]) -> None:
    """Record the functions whose `module.qualified_name` matches. With only exclusions, all others are recorded."""
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]
    unwanted = [*_NEVER, *(pattern[1:] for pattern in patterns if pattern.startswith("!"))]

    @lru_cache(maxsize=1 << 16)
    def label(code: CodeType, module: object) -> str:
        name = f"{module}.{code.co_qualname}"
        passes = any(fnmatchcase(name, p) for p in wanted) and not any(fnmatchcase(name, p) for p in unwanted)
        return name.removeprefix("__main__.") if passes and not code.co_flags & _RESUMES else ""

    class Frames(threading.local):
        def __init__(self) -> None:
            self.open: list[FrameType] = []

    frames = Frames()

    def profile(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            thread, code = per_thread.thread, frame.f_code
            is_the_programs = thread.site.kind in ("region", "function") and not thread.is_unrecorded
            if is_the_programs and (name := label(code, frame.f_globals.get("__name__"))):
                frames.open.append(frame)
                thread.site.child("function", name, (code.co_filename, code.co_firstlineno)).__enter__()
        elif event == "return" and frames.open and frames.open[-1] is frame:
            frames.open.pop()
            per_thread.thread.site.__exit__()

    threading.setprofile(profile)
    sys.setprofile(profile)


def stop() -> None:
    if getattr(sys.getprofile(), "__module__", None) == __name__:
        threading.setprofile(None)
        sys.setprofile(None)
