"""`Window`, the part of a run that is analysed, and the arithmetic of the time intervals that it consists of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.int64]


def ragged(firsts: Integers, stops: Integers) -> tuple[Integers, Integers]:
    """Concatenate the ranges from `firsts` to `stops`. Returns the index of each number's range, and the numbers."""
    counts = np.maximum(stops - firsts, 0)
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (firsts - np.cumsum(counts) + counts)[owners]


class Intervals(NamedTuple):
    """Sorted, disjoint intervals. `union` makes them from any others."""

    lo: Integers
    hi: Integers

    @property
    def length(self) -> int:
        return int((self.hi - self.lo).sum())

    def covered(self, points: ArrayLike, growth: Callable[[Any], Any] = np.asarray) -> NDArray[Any]:
        """The intervals' length up to each point or, with `growth`, how much that function rose inside them."""
        if not len(self.lo):
            return np.zeros(np.shape(points), np.int64)
        rows = np.searchsorted(self.lo[1:], points, "right") if len(self.lo) > 1 else 0
        at_starts = growth(self.lo)
        offsets = np.append(0, np.cumsum(growth(self.hi) - at_starts)[:-1]) - at_starts
        return np.asarray(offsets[rows] + growth(np.clip(points, self.lo[rows], self.hi[rows])))

    def overlaps(self, lo: Integers, hi: Integers) -> Integers:
        """How much of each of some other intervals lies inside these."""
        return np.asarray(self.covered(hi) - self.covered(lo))

    def holds(self, points: Integers) -> NDArray[np.bool_]:
        return np.asarray(np.searchsorted(self.lo, points, "right") > np.searchsorted(self.hi, points, "right"))

    def cut(self, lo: Integers, hi: Integers) -> tuple[Integers, Integers, Integers]:
        """Intersect other intervals with these. Returns each piece's index among the others, its start and its end."""
        owners, rows = ragged(np.searchsorted(self.hi, lo, "right"), np.searchsorted(self.lo, hi))
        return owners, np.maximum(lo[owners], self.lo[rows]), np.minimum(hi[owners], self.hi[rows])

    def __and__(self, other: "Intervals") -> "Intervals":
        return Intervals(*self.cut(*other)[1:])

    def __invert__(self) -> "Intervals":
        return Intervals(np.append(-1, self.hi), np.append(self.lo, np.iinfo(np.int64).max))


def union(starts: ArrayLike, ends: ArrayLike) -> Intervals:
    order = np.argsort(starts, kind="stable")
    lo, hi = np.asarray(starts, np.int64)[order], np.maximum.accumulate(np.asarray(ends, np.int64)[order])
    is_first = np.append(True, lo[1:] > hi[:-1])[: len(lo)]
    return Intervals(lo[is_first], hi[np.roll(is_first, -1)])


@dataclass(frozen=True)
class Window:
    """The part of a run that is analysed. `start` and `end` are in seconds on the record's clock."""

    name: str
    """Such as "the main loop", or "the region 'solve'"."""
    start: float
    end: float
    seconds: float
    """Its length, to which all percentages refer. It is less than `end - start` if the window has gaps."""
    intervals: Mapping[int, Intervals] = field(repr=False)
    """Each rank's intervals, in nanoseconds."""

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, "start": self.start, "end": self.end, "seconds": self.seconds}

    @classmethod
    def of(cls, name: str, intervals: Mapping[int, Intervals], nanoseconds: int | None = None) -> "Window":
        """Make a window from each rank's intervals. By default its length is the time for which any rank is in it."""
        anyone = union(*map(np.concatenate, zip(*intervals.values(), strict=True)))
        start, end = (int(anyone.lo[0]), int(anyone.hi[-1])) if len(anyone.lo) else (0, 0)
        length = anyone.length if nanoseconds is None else nanoseconds
        return cls(name, start / 1e9, end / 1e9, length / 1e9, intervals)
