"""Strong and weak scaling, by planning the run again for each number of ranks."""

from dataclasses import dataclass
from math import prod

from tricore_instrumentation.prediction.convolution import Model
from tricore_instrumentation.prediction.recorded_run import Layout


@dataclass(frozen=True)
class Point:
    ranks: int
    shape: tuple[int, ...]
    seconds: float
    compute: float
    messages: float
    speedup: float
    """The rate of work, relative to the curve's first point."""
    efficiency: float


def curve(model: Model, layout: Layout, most: int, is_weak: bool, strategy: str | None) -> list[Point]:
    """A scaling curve. In weak scaling each rank keeps its points. It ends before ranks outnumber the points."""
    points, first = list[Point](), 0.0
    for ranks in sorted({1, most, *(count for k in range(16) if (count := 2 << 2 * k) < most / 2)}):
        growth = (ranks / layout.ranks) ** (1 / max(1, len(layout.shape))) if is_weak else 1
        shape = tuple(max(1, round(length * growth)) for length in layout.shape)
        scaled = model.run.moved(layout.machine, ranks, layout.threads, shape, strategy)
        if ranks > prod(shape):
            break
        time = model.time(scaled)
        rate = (time.flops or prod(shape)) / time.seconds
        first = first or rate
        speedup = rate / first
        points.append(Point(ranks, shape, time.seconds, time.compute, time.messages, speedup, speedup / ranks))
    return points
