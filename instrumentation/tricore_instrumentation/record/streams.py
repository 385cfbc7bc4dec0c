"""Work on a device's streams. It is timed there, and becomes known some time after it was issued."""

from collections import Counter
from collections.abc import Callable

from tricore_instrumentation.record import timeline

#: Nanoseconds of work on each stream.
busy: Counter[str] = Counter()
#: Each waits for a device's outstanding work, and enters it. They are called before totals are read.
settlers: list[Callable[[], None]] = []


def enter(stream: str, code: int, start: int, end: int) -> None:
    """`code` is a site's `entering`. Times are those of the host's `perf_counter_ns`."""
    busy[stream] += end - start
    timeline.track("stream", stream).span(code, start, end)
