"""Time an app's solve."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

import tricore
from tricore import settings
from tricore.cluster import instruments
from tricore_instrumentation.record import totals
from tricore_instrumentation.record.summary import SOLVE
from tricore_instrumentation.sensors.meter import Reading

#: What this rank's meter has counted, within all stopwatches.
used = Reading(0, {})


class Stopwatch:
    """`with watch:` around each part of a solve adds to `watch.seconds`. It is collective over `comm`.

    Tracing, compiling and planning are left out. The span is also the region "solve", whose energy the app reports.
    """

    def __init__(self, comm: object = None) -> None:
        self.seconds, self._is_running = 0.0, False
        self._comm, self._region = comm, tricore.region(SOLVE)

    @property
    def is_partial(self) -> bool:
        """Whether `tricore overlap` is running only messages or only computation. Values then mean nothing."""
        return (settings.part() or ("both",))[0] != "both"

    def __enter__(self) -> "Stopwatch":
        self._setup, self._is_running = self._setup_so_far(), True
        self._reading, self._start = instruments.meter and instruments.meter.read(), perf_counter()
        self._region.__enter__()
        return self

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Inside `with watch:`, leave out something that is no part of the solve. Run a batch's queue before it."""
        self.__exit__(None)
        yield
        self.__enter__()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        global used
        if not self._is_running:
            return
        self._is_running = False
        setup = self._setup if kind else self._setup_so_far()  # After an error, the other ranks may not come.
        self._region.__exit__()
        self.seconds += perf_counter() - self._start - (setup - self._setup)
        if instruments.meter and self._reading:
            used = used.plus(instruments.meter.read().since(self._reading))

    def _setup_so_far(self) -> float:
        """The mean over the ranks. It also waits for the slowest of them, and for a GPU."""
        from tricore.cluster.communicator import communicator

        ranks, own = communicator(self._comm), sum(site.nanoseconds for site in totals().sites if site.kind == "setup")
        return ranks.reduce(["add"], [own])[0] / ranks.size / 1e9
