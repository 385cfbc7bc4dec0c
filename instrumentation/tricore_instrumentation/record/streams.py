"""Record the work on a GPU's streams. It is timed on the GPU, so its times arrive some time after it was issued."""

from collections import Counter
from collections.abc import Callable

from tricore_instrumentation.record import timeline

#: Nanoseconds of work on each stream.
busy: Counter[str] = Counter()
#: Functions that wait for a GPU's outstanding work and record it. They are called before totals are read.
settlers: list[Callable[[], None]] = []


def enter(stream: str, code: int, start: int, end: int) -> None:
    """Record a span on a stream. `code` is its site's `entering`, and times are on the host's `perf_counter_ns`."""
    busy[stream] += end - start
    timeline.track("stream", stream).span(code, start, end)
