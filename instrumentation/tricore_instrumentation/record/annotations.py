"""The user's own regions and counters."""

import sys
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from time import perf_counter_ns
from typing import ParamSpec, TypeVar

from tricore_instrumentation.record.sites import MOST_SITES, Source, Span, counters, here, spans

P = ParamSpec("P")
T = TypeVar("T")
#: Such functions enter a region for their caller, whose line is its source.
_ON_BEHALF = ("__enter__", "enter_context")


class Region(Span):
    __slots__ = ("_source", "key")

    def __init__(self, name: str, source: Source | None = None) -> None:
        self.key, self._source = name, source
        _load()

    def find(self) -> int:
        """The address of its site under the present one. Entering calls this where it has not been before."""
        parent, caller = here.thread.site, sys._getframe(1)
        while caller.f_code.co_name in _ON_BEHALF and caller.f_back:
            caller = caller.f_back
        site = parent.adopt(self.key, "region", self.key, self._source or (caller.f_code.co_filename, caller.f_lineno))
        if site.name == self.key:
            parent.regions[self.key] = site.address
        return site.address

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        code = getattr(function, "__code__", None)
        span = Region(self.key, code and (code.co_filename, code.co_firstlineno))

        @wraps(function)
        def within(*arguments: P.args, **named: P.kwargs) -> T:
            with span:
                return function(*arguments, **named)

        return within


@cache
def _load() -> None:
    spans().define(Region, "__enter__", "enter_region")
    spans().define(Region, "__exit__", "leave", is_static=True)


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
