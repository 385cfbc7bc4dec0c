"""The limits on how much of a run a page holds, and helpers for thinning data to fit them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tricore_instrumentation.reader.model import Integers

#: The most rows of each kind in a page. With more, it would outgrow 20 MB, or a zoom would take over two frames.
MAX_ROWS = {
    "pieces": 1_500_000,
    "messages": 200_000,
    "waits": 100_000,
    "stretches": 50_000,
    "samples": 400_000,
    "stacks": 100_000,
}


@dataclass
class SizeBudget:
    """One run's `share` of MAX_ROWS. `notes` collects a sentence for the reader about each reduction."""

    share: float
    nanoseconds: int
    focus: tuple[int, int] | None = None
    """An interval of time that gets up to three quarters of the rows."""
    notes: list[str] = field(default_factory=list)

    def limit(self, what: str) -> int:
        return max(1, int(MAX_ROWS[what] * self.share))

    def portions(self, what: str, starts: Integers, ends: Integers) -> list[tuple[Integers, int]]:
        """The rows in focus and those outside it, each with the number that they must be thinned to."""
        limit = self.limit(what)
        if self.focus is None or len(starts) <= limit:
            return [(np.arange(len(starts)), limit)]
        is_inside = (ends >= self.focus[0]) & (starts <= self.focus[1])
        inside = min(int(is_inside.sum()), limit * 3 // 4)
        return [(np.flatnonzero(is_inside), inside), (np.flatnonzero(~is_inside), limit - inside)]

    def bin_width(self, count_at: Callable[[int], int], limit: int, finest: int) -> int:
        """Widen the time bins from `finest` until `count_at(width)` is within the limit, or one bin holds the run."""
        width = max(finest, 1)
        while width <= self.nanoseconds and (count := count_at(width)) > limit:
            width *= 2 if count < 4 * limit else 4
        return width


def numbered(*keys: NDArray[np.integer]) -> Integers:
    """A number for each row, which rows share if they agree in all keys."""
    numbers, count = np.zeros(len(keys[0]), np.int64), 1
    for key in keys:
        values = key.astype(np.int64) - key.min(initial=0)
        size = int(values.max(initial=0)) + 1
        if count * size >= 1 << 62:
            numbers, count = np.unique(numbers, return_inverse=True)[1], len(numbers)
        numbers, count = numbers * size + values, count * size
    return numbers


def count_distinct(numbers: Integers) -> int:
    return int(np.count_nonzero(np.diff(np.sort(numbers)))) + bool(len(numbers))
