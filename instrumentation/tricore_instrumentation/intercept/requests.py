"""Follow an operation from its request to the call that completes it."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from mpi4py import MPI

from tricore_instrumentation.intercept import polls
from tricore_instrumentation.intercept.patches import Call

Ending = Callable[[Call, Any], None]
"""Marks an operation's end, given the call that ended it and its status."""


class Attachments:
    """Values attached to MPI objects while those live. It goes by `id`: requests are unhashable and share handles."""

    def __init__(self) -> None:
        self._values: dict[int, tuple[object, Any]] = {}

    def put(self, owner: object, value: Any) -> None:
        key = id(owner)
        self._values[key] = weakref.ref(owner, lambda _: self._values.pop(key, None)), value

    def get(self, owner: object) -> Any:
        return self._values.get(id(owner), (None, ()))[1]

    def take(self, owner: object) -> Any:
        return self._values.pop(id(owner), (None, ()))[1]


_endings, starters = Attachments(), Attachments()


def end_or_defer(call: Call, result: Any, endings: Sequence[Ending], status: Any = None) -> Any:
    """End a call's operations now or, if it returned a request, when that completes."""
    if isinstance(result, MPI.Request):
        _endings.put(result, endings)
    else:
        for ending in endings:
            ending(call, status)
    return result


def _listed(call: Call) -> Sequence[Any]:
    return call["requests"] if "requests" in call else [call["self"]]


def start(call: Call) -> None:
    call.run()
    for request in _listed(call):
        if starter := starters.get(request):
            _endings.put(request, starter(call))


def complete(call: Call) -> Any:
    """Watch any Wait or Test method. The lower-case forms also return the objects that were received."""
    name = call.name.lower()
    statuses = call.ensure("statuses", list) if "statuses" in call else [call.ensure("status", MPI.Status)]
    result, requests = call.run(), _listed(call)
    outcome = result[0] if isinstance(result, tuple) and call.name != "wait" else result
    if name.endswith("some"):
        done = outcome or ()
    elif name.endswith("any"):
        done = () if outcome == MPI.UNDEFINED else (outcome,)
    else:
        done = range(len(requests)) if name.startswith("wait") or outcome else ()
    for index, status in zip(done, statuses, strict=False):
        for ending in _endings.take(requests[index]):
            ending(call, status)
    if name.startswith("test"):
        polls.note(call, bool(done))
    return result
