"""Work on a device's streams. It is timed there, and becomes known some time after it was issued."""

from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

_KEPT_SPANS = 4096


class Span(NamedTuple):
    """Times are those of the host's `perf_counter_ns`."""

    stream: str
    name: str
    start: int
    end: int


#: The latest spans.
spans: deque[Span] = deque(maxlen=_KEPT_SPANS)
#: Nanoseconds of work on each stream.
busy: Counter[str] = Counter()
#: Each waits for a device's outstanding work, and enters it. They are called before totals are read.
settlers: list[Callable[[], None]] = []


def enter(span: Span) -> None:
    spans.append(span)
    busy[span.stream] += span.end - span.start
