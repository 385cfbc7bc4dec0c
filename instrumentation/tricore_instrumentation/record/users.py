"""The user's own regions and counters."""

import sys
from collections.abc import Callable
from functools import lru_cache, wraps
from time import perf_counter_ns
from typing import ParamSpec, TypeVar

from tricore_instrumentation.record import timeline
from tricore_instrumentation.record.sites import MOST_SITES, Source, Span, counters, here

P = ParamSpec("P")
T = TypeVar("T")


class Region(Span):
    __slots__ = ("_name", "_source")

    def __init__(self, name: str, source: Source | None = None) -> None:
        self._name, self._source = name, source

    def __enter__(self, depth: int = 1) -> None:
        # This repeats Site.__enter__, since a call would add a fifth to a region's cost.
        thread = here.thread
        parent = thread.site
        try:
            site = parent.children[self._name]
        except KeyError:
            caller = sys._getframe(depth)
            source = self._source or (caller.f_code.co_filename, caller.f_lineno)
            site = parent.adopt(self._name, "region", self._name, source)
        now = perf_counter_ns()
        thread.stack.append((parent, now))
        thread.site = site
        if timeline.is_on:
            thread.spans += (site.entering, now)

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        code = getattr(function, "__code__", None)
        span = Region(self._name, code and (code.co_filename, code.co_firstlineno))

        @wraps(function)
        def within(*arguments: P.args, **named: P.kwargs) -> T:
            with span:
                return function(*arguments, **named)

        return within


@lru_cache(maxsize=4096)
def region(name: str) -> Region:
    """A named span of the user's program, as a context manager or a decorator. Regions nest."""
    if not isinstance(name, str):
        raise TypeError('A region needs a name, as in region("solve").')
    return Region(name)


def counter(name: str, value: float) -> None:
    """Note the present value of one of the user's own quantities."""
    if not isinstance(name, str):
        raise TypeError('A counter needs a name, as in counter("residual", value).')
    value, thread = float(value), here.thread
    if name in counters or len(counters) < MOST_SITES:
        counters[name] = value
    thread.track.sample(f"counter/{name}", perf_counter_ns(), value, thread.site.number)
