"""Exact reuse distances: how many other cache lines were touched since a line's last use."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

LINE_BYTES = 64
#: The distance of a line's first use.
COLD = -1
_LEVELS, _BITS = 4, 6
_GROUP = (1 << _BITS) - 1


@numba.njit(nogil=True)
def _advance(lines: Any, start: int, end: int, table: Any, latest: Any, distances: Any) -> None:  # pragma: no cover
    """Find distances by a tree of sums: `latest[0, t]` is 1 while access t is the latest to its line.

    Each further row sums groups of the row before. `table` is a hash table of each line's latest access, plus one.
    """
    mask = len(table) - 1
    for now in range(start, end):
        line = lines[now]
        # A page's lines get neighbouring slots, since they are used together.
        slot = (((line >> _BITS) * 0x1E3779B97F4A7C15 >> 30 << _BITS) + (line & _GROUP)) & mask
        while table[slot] and lines[table[slot] - 1] != line:
            slot = (slot + _GROUP + 2) & mask
        before, table[slot], distance = table[slot] - 1, now + 1, COLD
        if before >= 0:
            distance, low, high = 0, before, now
            for level in range(_LEVELS):
                latest[level, before >> _BITS * level] -= 1
            for level in range(_LEVELS):
                last = high if level == _LEVELS - 1 else min(low | _GROUP, high)
                for k in range(low + 1, last + 1):
                    distance += latest[level, k]
                if last == high:
                    break
                low, high = low >> _BITS, high >> _BITS
        for level in range(_LEVELS):
            latest[level, now >> _BITS * level] += 1
        distances[now - start] = distance


class ReuseDistances:
    """Finds the distances in a stream of up to `capacity` accesses, which arrive a part at a time."""

    def __init__(self, capacity: int) -> None:
        self._lines, self._latest = np.zeros(capacity, np.int64), np.zeros((_LEVELS, capacity), np.int32)
        self._table = np.zeros(2 << capacity.bit_length(), np.int32)
        self.length = 0

    def distances(self, addresses: NDArray[np.int64]) -> NDArray[np.int32]:
        start, self.length = self.length, self.length + len(addresses)
        self._lines[start : self.length] = addresses // LINE_BYTES
        found = np.empty(len(addresses), np.int32)
        _advance(self._lines, start, self.length, self._table, self._latest, found)
        return found
