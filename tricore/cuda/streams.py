"""A GPU's streams, which all grids of a process share, and the timing of the work on them."""

import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import RLock
from time import perf_counter_ns
from typing import NamedTuple

from tricore.cuda.adapter import NULL_STREAM, Gpu
from tricore_instrumentation import record

MAIN = "main"
#: Event times are float32 milliseconds, so they are measured from an anchor that is at most this old.
_ANCHOR_LIFE = 1_000_000_000
#: The host runs at most this many timed launches and copies ahead of the GPU.
_MOST_PENDING = 512


class _Anchor:
    """An event, and the host's time at which it happened."""

    def __init__(self, gpu: Gpu, event: int, idle_stream: int) -> None:
        before = perf_counter_ns()
        gpu.record(event, idle_stream)
        gpu.finish(event)
        self.event, self.time = event, (before + perf_counter_ns()) // 2


class _Pending(NamedTuple):
    stream: str
    site: record.Site
    start: int
    end: int
    anchor: _Anchor
    charge: Callable[[int], None] | None


class Streams:
    """Bulk computing runs on the main stream. The others have high priority, and rejoin it when a round ends."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        #: Held by the Python thread that is giving work to the card.
        self.lock = RLock()
        self._handles = {MAIN: gpu.stream(urgent=False)}
        self._marks: dict[int, int] = {}
        self._pending: deque[_Pending] = deque()
        self._spare: list[int] = []
        self._anchor = self._new_anchor()
        record.streams.settlers.append(self.settle)

    def __getitem__(self, name: str) -> int:
        if name not in self._handles:
            self._handles[name] = self._gpu.stream(urgent=True)
        return self._handles[name]

    def mark(self, stream: int) -> int:
        """Record an event after all the work now on a stream. It is valid until that stream is marked again."""
        if stream not in self._marks:
            self._marks[stream] = self._gpu.event(self)
        self._gpu.record(self._marks[stream], stream)
        return self._marks[stream]

    def _users(self) -> set[int]:
        """The streams that the user's code may use: CuPy's current one, and the null stream, which Numba uses."""
        return {self._gpu.users_stream(), NULL_STREAM}

    def follow_user(self, stream: int) -> None:
        """Order a stream after the user's work."""
        for theirs in self._users():
            self._gpu.wait(stream, self.mark(theirs))

    @contextmanager
    def lent(self, stream: int) -> Iterator[None]:
        """Run the user's code on a stream, in order with their other work, whichever of their streams it uses."""
        self._join_user(stream)
        with self._gpu.lending(stream):
            yield
        self._join_user(stream)

    def _join_user(self, stream: int) -> None:
        self.follow_user(stream)
        for theirs in self._users():
            self._gpu.wait(theirs, self.mark(stream))

    def finish(self) -> None:
        self._gpu.finish(self.mark(self[MAIN]))

    @contextmanager
    def timed(
        self, stream: str, site: record.Site | str, charge: Callable[[int], None] | None = None, size: int = 0
    ) -> Iterator[int]:
        """Time what is put on a stream. The site, or else `charge`, gets the nanoseconds when they are known.

        A name in place of a site stands for a copy of `size` bytes, in the present region.
        """
        gpu, handle = self._gpu, self[stream]
        if isinstance(site, str):
            site = record.current().child("copy", site)
        if site.kind in ("copy", "packing"):
            site.count += 1
            site.bytes += size
        self._collect(keep=_MOST_PENDING)
        if perf_counter_ns() - self._anchor.time > _ANCHOR_LIFE:
            self._anchor = self._new_anchor()
        start, end = self._event(), self._event()
        gpu.push_range(site.name)
        try:
            gpu.record(start, handle)
            yield handle
            gpu.record(end, handle)
        finally:
            gpu.pop_range()
        self._pending.append(_Pending(stream, site, start, end, self._anchor, charge))

    def settle(self) -> None:
        """Wait for all timed work, and record its times."""
        self._collect(keep=0)

    def _event(self) -> int:
        return self._spare.pop() if self._spare else self._gpu.event(self, timed=True)

    def _new_anchor(self) -> _Anchor:
        anchor = _Anchor(self._gpu, self._event(), self["clock"])
        weakref.finalize(anchor, self._spare.append, anchor.event)
        return anchor

    def _collect(self, keep: int) -> None:
        gpu, pending = self._gpu, self._pending
        while pending and (len(pending) > keep or gpu.is_done(pending[0].end)):
            stream, site, start, end, anchor, charge = pending.popleft()
            gpu.finish(end)
            began = anchor.time + round(1e6 * gpu.milliseconds(anchor.event, start))
            nanoseconds = round(1e6 * gpu.milliseconds(start, end))
            record.streams.enter(stream, site.entering, began, began + nanoseconds)
            if charge:
                charge(nanoseconds)
            else:
                site.nanoseconds += nanoseconds
            self._spare += (start, end)


@cache
def streams_of(gpu: Gpu) -> Streams:
    return Streams(gpu)
