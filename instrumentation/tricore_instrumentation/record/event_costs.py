"""Measure the overhead of an event, by recording some trial events and then discarding them."""

import sys
from collections.abc import Callable
from time import thread_time_ns

from tricore_instrumentation.record import sites
from tricore_instrumentation.record.annotations import counter, region

_REPEATS, _TRIES = 100, 3


def _nanoseconds(action: Callable[[], None]) -> float:
    times = []
    for _ in range(_TRIES):
        start = thread_time_ns()
        for _ in range(_REPEATS):
            action()
        times.append(thread_time_ns() - start)
    return min(times) / _REPEATS


def _region() -> None:
    with region("trial"):
        pass


def _message() -> None:
    """Send a message to this rank. That records six entries and exits of spans, and four marks."""
    mpi = sys.modules["mpi4py.MPI"]
    mpi.Request.Waitall([mpi.COMM_SELF.Irecv(bytearray(8), 0), mpi.COMM_SELF.Isend(bytes(8), 0)])


def measure(has_mpi: bool) -> dict[str, float]:
    """The nanoseconds that a span's entry or exit costs, and that a mark costs. Call it before the first flush."""
    thread, site_count, counters = sites.per_thread.thread, len(sites.all_sites), sites.counters.copy()
    with thread.site.child("region", "costs"):
        span = _nanoseconds(_region) / 2
        if has_mpi:
            with sites.unrecorded():
                bare = _nanoseconds(_message)
            mark = max(0, _nanoseconds(_message) - bare - 6 * span) / 4
        else:
            mark = _nanoseconds(lambda: counter("trial", 0))
    thread.site.children.popitem()
    del sites.all_sites[site_count:], thread.track.spans[:], thread.track.marks[:]
    sites.counters.clear()
    sites.counters.update(counters)
    return {"spans": span, "marks": mark}
