"""This process's tree of sites. A site is a region or a kind of work, under one call path, with its totals."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter_ns
from typing import Literal, NamedTuple
from weakref import WeakSet

from tricore_instrumentation.record import streams, timeline
from tricore_instrumentation.record.timeline import FULL, Track

Kind = Literal["region", "function", "compute", "packing", "copy", "waiting", "setup", "mpi", "io", "in_flight"]
"""`in_flight` is the time during which any message was under way. It overlaps the others, and has no spans."""

Source = tuple[str, int]
NOWHERE = ("", 0)
#: Beyond this many sites, new names share one, so that a name made from a loop's index cannot fill the memory.
MOST_SITES, OTHERS = 20_000, "(others)"

everywhere: list["Site"] = []
counters: dict[str, float] = {}
_growing = threading.RLock()


class Span:
    """Leaving is the same for whatever was entered."""

    __slots__ = ()

    def __exit__(self, kind: object = None, error: object = None, traceback: object = None) -> None:
        now, thread = perf_counter_ns(), here.thread
        site = thread.site
        thread.site, start = thread.stack.pop()
        site.nanoseconds += now - start
        site.count += 1
        if timeline.is_on:
            spans = thread.spans
            spans += (site.leaving, now)
            if len(spans) > FULL:
                timeline.flush()


class Site(Span):
    """Time it with `with site:`, from anywhere: work is charged to where it was issued, and not to where it ran."""

    __slots__ = (
        *("bytes", "children", "count", "entering", "flops", "kind", "leaving"),
        *("name", "nanoseconds", "number", "parent", "points", "source"),
    )

    def __init__(self, parent: "Site | None", kind: Kind, name: str, source: Source) -> None:
        self.parent, self.kind, self.name, self.source = parent, kind, name, source
        self.children: dict[object, Site] = {}
        self.nanoseconds = self.count = self.points = self.flops = self.bytes = 0
        self.number = len(everywhere)
        self.entering, self.leaving = 2 * self.number, 2 * self.number + 1
        everywhere.append(self)

    def child(self, kind: Kind, name: str = "", source: Source = NOWHERE) -> "Site":
        key = kind, name, source
        return self.children.get(key) or self.adopt(key, kind, name, source)

    def adopt(self, key: object, kind: Kind, name: str, source: Source) -> "Site":
        with _growing:
            if len(everywhere) >= MOST_SITES:
                key, name, source = (kind,), OTHERS, NOWHERE
            if key not in self.children:
                self.children[key] = Site(self, kind, name, source)
            return self.children[key]

    def __enter__(self) -> None:
        thread, now = here.thread, perf_counter_ns()
        thread.stack.append((thread.site, now))
        thread.site = self
        if timeline.is_on:
            thread.spans += (self.entering, now)

    def charge(self, kind: Kind, start: int, name: str = "") -> int:
        """Give a child the time since `start`, a reading of `perf_counter_ns`. Returns the present reading."""
        now, site = perf_counter_ns(), self.child(kind, name)
        site.nanoseconds += now - start
        site.count += 1
        here.thread.track.span(site.entering, start, now)
        return now

    def ancestry(self) -> Iterator["Site"]:
        """Itself and all above it, but the root."""
        site = self
        while site.parent:
            yield site
            site = site.parent


ROOT = Site(None, "region", "", NOWHERE)
_threads: WeakSet["Thread"] = WeakSet()


class Thread:
    __slots__ = ("__weakref__", "is_unrecorded", "site", "spans", "stack", "track")

    def __init__(self) -> None:
        owner = threading.current_thread()
        # The main thread seems dead to exit handlers, which still use its track.
        self.site, self.track = ROOT, Track("thread", owner.name, None if owner is threading.main_thread() else owner)
        self.spans, self.is_unrecorded = self.track.spans, False
        #: For each site that it is in, the site that it was in before, and when it entered.
        self.stack: list[tuple[Site, int]] = []
        with _growing:
            _threads.add(self)
        if not timeline.is_on:
            timeline.tracks[:] = [track for track in timeline.tracks if not track.owner or track.owner.is_alive()]


class _Here(threading.local):
    def __init__(self) -> None:
        self.thread = Thread()


here = _Here()


def current() -> Site:
    return here.thread.site


@contextmanager
def unrecorded() -> Iterator[None]:
    """Hide this thread's calls of MPI and h5py from the record."""
    thread = here.thread
    before, thread.is_unrecorded = thread.is_unrecorded, True
    try:
        yield
    finally:
        thread.is_unrecorded = before


class Total(NamedTuple):
    """A site as data. The root is number 0, and its own parent."""

    number: int
    parent: int
    kind: Kind
    name: str
    file: str
    line: int
    nanoseconds: int
    calls: int
    points: int
    flops: int
    bytes: int


@dataclass(frozen=True)
class Totals:
    """One rank's sites by number, the last value of each counter, and the nanoseconds of each stream."""

    sites: list[Total]
    counters: dict[str, float]
    streams: dict[str, int]


def totals(settle: bool = True) -> Totals:
    """Sites that a thread is still in count until now. To settle is to wait for a device's work, and include it."""
    for wait in streams.settlers if settle else ():
        wait()
    with _growing:
        sites, threads = everywhere.copy(), list(_threads)
    so_far, now = dict.fromkeys(sites, 0), perf_counter_ns()
    for thread in threads:
        site = thread.site
        for outer, start in reversed(thread.stack.copy()):
            so_far[site] = so_far.get(site, 0) + now - start
            site = outer
    so_far[ROOT] = 0
    rows = [
        Total(
            *(s.number, (s.parent or s).number, s.kind, s.name, *s.source),
            *(s.nanoseconds + so_far[s], s.count, s.points, s.flops, s.bytes),
        )
        for s in sites
    ]
    return Totals(rows, counters.copy(), dict(streams.busy))
