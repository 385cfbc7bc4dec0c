"""Wrap a library's method in a watcher.

mpi4py's classes are changed in place, though they are meant to be immutable. Subclasses would miss communicators
and requests that MPI itself returns, and would change what `type` and `isinstance` tell the program.
"""

import ctypes
import gc
import inspect
import sys
from collections import Counter
from collections.abc import Callable
from functools import wraps
from itertools import count
from time import perf_counter_ns
from typing import Any

from tricore_instrumentation.record.sites import Kind, per_thread
from tricore_instrumentation.record.timeline import Mark

_originals: list[tuple[type, str, object]] = []
_numbers = count(1)
#: By method, the number of calls whose watcher failed, and whose messages or transfers are therefore missing.
failures: Counter[str] = Counter()


class Call:
    """An intercepted call, whose arguments can be read by name. A watcher runs it, and marks what it did."""

    __slots__ = ("_args", "_function", "_kwargs", "_parameters", "has_site", "name", "result", "site", "start", "track")

    def __init__(
        self, name: str, function: Any, parameters: dict[str, tuple[int, Any]], arguments: Any, named: dict[str, Any]
    ) -> None:
        self.name, self._function, self._parameters = name, function, parameters
        self._args, self._kwargs = arguments, named
        thread = per_thread.thread
        self.site, self.track, self.start = thread.site, thread.track, perf_counter_ns()
        #: Whether the call has a site of its own. One made inside a task or another call is timed as part of that.
        self.has_site = False

    def __contains__(self, name: str) -> bool:
        return name in self._parameters

    def __getitem__(self, name: str) -> Any:
        position, default = self._parameters[name]
        return self._args[position] if position < len(self._args) else self._kwargs.get(name, default)

    def ensure(self, name: str, make: Callable[[], object]) -> Any:
        """Return an optional argument, first setting it to `make()` if the program gave none."""
        if (value := self[name]) is None:
            value, position = make(), self._parameters[name][0]
            if position < len(self._args):
                self._args = (*self._args[:position], value, *self._args[position + 1 :])
            else:
                self._kwargs[name] = value
        return value

    def run(self) -> Any:
        self.result = self._function(*self._args, **self._kwargs)
        return self.result

    def watched_by(self, watcher: "Watcher") -> Any:
        """Run the watcher. If it fails after the call itself has succeeded, the program still gets the result."""
        try:
            return watcher(self)
        except Exception:
            if not hasattr(self, "result"):
                raise
            failures[self.name] += 1
            return self.result

    def begin(self, what: Mark, *values: int, size: int = 0) -> int:
        """Mark an operation of `size` bytes as starting with the call. Returns its number."""
        self.track.mark(what, self.start, self.site.number, number := next(_numbers), *values)
        self.site.bytes += size * self.has_site
        return number

    def end(self, number: int, what: Mark = Mark.DONE, *values: int, size: int = 0) -> None:
        self.track.mark(what, perf_counter_ns(), self.site.number, number, *values)
        self.site.bytes += size * self.has_site


Watcher = Callable[[Call], Any]


def replace(owner: type, name: str, value: object) -> None:
    _originals.append((owner, name, vars(owner)[name]))
    overwrite(owner, name, value)


def overwrite(owner: type, name: str, value: object) -> None:
    [attributes] = gc.get_referents(vars(owner))
    attributes[name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def undo() -> None:
    while _originals:
        overwrite(*_originals.pop())


def _watched(function: Any, kind: Kind, label: str, watcher: Watcher) -> Callable[..., Any]:
    parameters = {p.name: (k, p.default) for k, p in enumerate(inspect.signature(function).parameters.values())}

    @wraps(function)
    def watched(*arguments: Any, **named: Any) -> Any:
        thread = per_thread.thread
        if thread.is_unrecorded:
            return function(*arguments, **named)
        if thread.site.kind not in ("region", "function"):  # Its time is already being counted.
            return Call(label, function, parameters, arguments, named).watched_by(watcher)
        caller = sys._getframe().f_back or sys._getframe()
        if caller.f_back and caller.f_globals.get("__package__") == __package__:
            caller = caller.f_back
        with thread.site.child(kind, label, (caller.f_code.co_filename, caller.f_lineno)):
            call = Call(label, function, parameters, arguments, named)
            call.has_site = True
            return call.watched_by(watcher)

    return watched


def watch(owner: type, name: str, kind: Kind, watcher: Watcher = Call.run, label: str = "") -> None:
    """Time a method, if this version of the library has it."""
    if original := vars(owner).get(name):
        watched = _watched(getattr(original, "__func__", original), kind, label or name, watcher)
        replace(owner, name, classmethod(watched) if isinstance(original, classmethod) else watched)
