"""How much of a run a page can hold, and what it says when that is not all."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tricore_instrumentation.reader.model import Integers

Flags = NDArray[np.bool_]
#: Rows in a page. With more, it would outgrow 20 MB, or a zoom would take longer than a frame or two.
ROOM = {
    "pieces": 1_500_000,
    "messages": 200_000,
    "waits": 100_000,
    "stretches": 50_000,
    "samples": 400_000,
    "stacks": 100_000,
}


@dataclass
class Detail:
    """One run's part of the page."""

    share: float
    nanoseconds: int
    focus: tuple[int, int] | None = None
    """A stretch that is given most of the room."""
    notes: list[str] = field(default_factory=list)

    def room(self, what: str) -> int:
        return max(1, int(ROOM[what] * self.share))

    def portions(self, what: str, starts: Integers, ends: Integers) -> list[tuple[Integers, int]]:
        """The rows in focus and those outside it, each with the number that they must be thinned to."""
        room = self.room(what)
        if self.focus is None or len(starts) <= room:
            return [(np.arange(len(starts)), room)]
        is_inside = (ends >= self.focus[0]) & (starts <= self.focus[1])
        inside = min(int(is_inside.sum()), room * 3 // 4)
        return [(np.flatnonzero(is_inside), inside), (np.flatnonzero(~is_inside), room - inside)]

    def grain(self, count_at: Callable[[int], int], room: int, finest: int) -> int:
        """The length of the bins of time at which few enough rows are left. At worst, one bin holds the run."""
        grain = max(finest, 1)
        while grain <= self.nanoseconds and (count := count_at(grain)) > room:
            grain *= 2 if count < 4 * room else 4
        return grain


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


def distinct(numbers: Integers) -> int:
    return int(np.count_nonzero(np.diff(np.sort(numbers)))) + bool(len(numbers))
