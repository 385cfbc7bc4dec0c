"""This process's tree of sites. A site is a region or a kind of work, under one call path, with its totals."""

import ctypes
import sys
import threading
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from time import perf_counter_ns
from typing import TYPE_CHECKING, Literal, NamedTuple
from weakref import WeakValueDictionary

from tricore_instrumentation.record import streams, timeline
from tricore_instrumentation.record.native import Library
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
    """What a `with` block enters. Both methods are machine code, from spans.ll, which the first span loads."""

    __slots__ = ()

    if TYPE_CHECKING:

        def __enter__(self) -> None: ...
        def __exit__(self, kind: object = None, error: object = None, traceback: object = None) -> None: ...


class Site(Span):
    """Time it with `with site:`, from anywhere: work is charged to where it was issued, and not to where it ran."""

    __slots__ = (
        *("address", "bytes", "cells", "children", "count", "entering", "flops", "kind"),
        *("name", "nanoseconds", "number", "parent", "points", "regions", "source"),
    )

    def __init__(self, parent: "Site | None", kind: Kind, name: str, source: Source) -> None:
        self.parent, self.kind, self.name, self.source = parent, kind, name, source
        self.children: dict[object, Site] = {}
        #: The `address` of each of the user's regions among them, by name.
        self.regions: dict[str, int] = {}
        self.nanoseconds = self.count = self.points = self.flops = self.bytes = 0
        self.number, self.entering = len(everywhere), 2 * len(everywhere)
        #: The first two are the nanoseconds and the count of its `with` blocks, which add to those charged.
        self.cells = array("q", (0, 0, self.entering, id(self), id(self.regions)))
        self.address = self.cells.buffer_info()[0]
        everywhere.append(self)

    def child(self, kind: Kind, name: str = "", source: Source = NOWHERE) -> "Site":
        key = kind, name, source
        return self.children.get(key) or self.adopt(key, kind, name, source)

    def adopt(self, key: object, kind: Kind, name: str, source: Source) -> "Site":
        with _growing:
            spans()
            if len(everywhere) >= MOST_SITES:
                key, name, source = (kind,), OTHERS, NOWHERE
            if key not in self.children:
                self.children[key] = Site(self, kind, name, source)
            return self.children[key]

    def charge(self, kind: Kind, start: int, name: str = "") -> int:
        """Give a child the time since `start`, a reading of `perf_counter_ns`. Returns the present reading."""
        now, site = perf_counter_ns(), self.child(kind, name)
        site.nanoseconds += now - start
        site.count += 1
        here.thread.track.span(site.entering, start, now)
        return now

    def count_call(self, points: int, flops: int, size: int) -> None:
        """Enter one call's work. Its time is added as it is done."""
        self.count += 1
        self.points += points
        self.flops += flops
        self.bytes += size

    def ancestry(self) -> Iterator["Site"]:
        """Itself and all above it, but the root."""
        site = self
        while site.parent:
            yield site
            site = site.parent


ROOT = Site(None, "region", "", NOWHERE)
_threads: WeakValueDictionary[int, "Thread"] = WeakValueDictionary()
#: The bottom of a stack. It is thick, since a bytearray that shrinks by half is allocated again.
_FLOOR = bytes(array("q", (ROOT.address, 0))) * 16


class Thread(ctypes.Structure):
    """`stack` has two words for each site that it is in: the site's address, and when it entered."""

    _fields_ = (("site", ctypes.py_object), ("stack", ctypes.py_object), ("spans", ctypes.py_object))
    site: Site
    stack: bytearray

    def __init__(self) -> None:
        owner = threading.current_thread()
        # The main thread seems dead to exit handlers, which still use its track.
        self.track = Track("thread", owner.name, None if owner is threading.main_thread() else owner)
        self.is_unrecorded, self.address = False, ctypes.addressof(self)
        super().__init__(ROOT, bytearray(_FLOOR), self.track.spans)
        with _growing:
            _threads[self.track.number] = self
        if not timeline.is_on:
            timeline.tracks[:] = [track for track in timeline.tracks if not track.owner or track.owner.is_alive()]


class _Here(threading.local):
    def __init__(self) -> None:
        self.thread = Thread()


here = _Here()


@cache
def spans() -> Library:
    """Load the machine code. Reading a record, or `tricore --help`, never does."""
    names = {f"name_{name}": sys.intern(name) for name in ("address", "thread", "key", "find", "flush")}
    python = {"clock": perf_counter_ns, "none": None, "misuse": RuntimeError}
    own = {"here": here, "timeline": vars(timeline), "is_on": timeline.flag}
    library = Library("spans.ll", names | python | own | {"full": 8 * FULL, "floor": len(_FLOOR)})
    library.define(Site, "__enter__", "enter_site")
    library.define(Site, "__exit__", "leave", is_static=True)
    return library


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
        sites, threads = everywhere.copy(), list(_threads.values())
    stacks = [array("q", thread.stack[len(_FLOOR) :]) for thread in threads]
    so_far, now = Counter[int](), perf_counter_ns()
    for stack in stacks:
        for address, start in zip(stack[::2], stack[1::2], strict=True):
            so_far[address] += now - start
    rows = [
        Total(
            *(s.number, (s.parent or s).number, s.kind, s.name, *s.source),
            *(s.nanoseconds + s.cells[0] + so_far[s.address], s.count + s.cells[1], s.points, s.flops, s.bytes),
        )
        for s in sites
    ]
    return Totals(rows, counters.copy(), dict(streams.busy))
