"""The regions and counters with which users annotate their programs."""

import sys
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from time import perf_counter_ns
from typing import ParamSpec, TypeVar

from tricore_instrumentation.record.sites import MOST_SITES, Source, Span, counters, load_span_code, per_thread

P = ParamSpec("P")
T = TypeVar("T")
#: Functions with these names enter a region for their caller, so the region's source is the caller's line.
_ON_BEHALF = ("__enter__", "enter_context")


class Region(Span):
    __slots__ = ("_source", "key")

    def __init__(self, name: str, source: Source | None = None) -> None:
        self.key, self._source = name, source
        _load()

    def find(self) -> int:
        """The address of this region's site under the current one. spans.ll calls it on the first entry there."""
        parent, caller = per_thread.thread.site, sys._getframe(1)
        while caller.f_code.co_name in _ON_BEHALF and caller.f_back:
            caller = caller.f_back
        source = self._source or (caller.f_code.co_filename, caller.f_lineno)
        site = parent.add_child(self.key, "region", self.key, source)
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
    load_span_code().define(Region, "__enter__", "enter_region")
    load_span_code().define(Region, "__exit__", "leave", is_static=True)


@lru_cache(maxsize=4096)
def region(name: str) -> Region:
    """Time a part of the program under `name`. The result is a context manager and a decorator, and regions nest.

    It raises `TypeError` if `name` is not a string.

    >>> with region("solve"):  # doctest: +SKIP
    ...     solver.run()
    """
    if not isinstance(name, str):
        raise TypeError('A region needs a name, as in region("solve").')
    return Region(name)


def counter(name: str, value: float) -> None:
    """Record the current `value` of a quantity under `name`, as in `counter("residual", norm)`.

    The summary shows the last value, and a timeline all of them. It raises `TypeError` if `name` is not a string.
    """
    if not isinstance(name, str):
        raise TypeError('A counter needs a name, as in counter("residual", value).')
    value, thread = float(value), per_thread.thread
    if name in counters or len(counters) < MOST_SITES:
        counters[name] = value
    thread.track.sample(f"counter/{name}", perf_counter_ns(), value, thread.site.number)
