"""The costs that are measured for one part of a program: micro-operations, CPU time and reuse distances."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tricore_instrumentation.profile.stored import CLASSES

#: Bin 0 holds the reuse distance 0, and bin k those from 2^(k − 1) up to 2^k. The last holds the first uses.
BINS = 32
_ACCESSES = [CLASSES.index("MemOps"), CLASSES.index("MemSIMD")]

Path = tuple[str, ...]


@dataclass
class Cost:
    counted: NDArray[np.float64] = field(default_factory=lambda: np.zeros(len(CLASSES)))
    sampled: NDArray[np.float64] = field(default_factory=lambda: np.zeros(len(CLASSES)))
    """Micro-operations by class: those that were all counted, and those that are estimated from samples."""
    seconds: float = 0.0
    """The CPU time that its samples stand for."""
    reuse: NDArray[np.float64] = field(default_factory=lambda: np.zeros(BINS))
    lines: dict[int, list[NDArray[np.int64]]] = field(default_factory=lambda: defaultdict(list))
    """For each access window, the cache lines that this part touched in it."""

    @property
    def mix(self) -> NDArray[np.float64]:
        return self.counted + self.sampled

    @property
    def accesses(self) -> float:
        return float(self.mix[_ACCESSES].sum())

    def add(self, other: "Cost", share: float = 1.0, with_lines: bool = True) -> None:
        self.counted += share * other.counted
        self.sampled += share * other.sampled
        self.seconds += share * other.seconds
        self.reuse += share * other.reuse
        for window, lines in other.lines.items() if share and with_lines else ():
            self.lines[window] += lines


def distinct(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """The sorted distinct values. This is several times faster than `numpy.unique`."""
    values = np.sort(values)
    return np.compress(np.append(True, values[1:] != values[:-1])[: len(values)], values)
