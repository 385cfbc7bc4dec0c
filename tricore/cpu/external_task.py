"""A task of the user's own function, which runs on the calling thread and may start threads of its own."""

from collections.abc import Callable, Sequence
from time import perf_counter_ns

from tricore.box import Box
from tricore.device.calls import Call
from tricore.device.external_calls import apply


class FunctionSweep:
    def __init__(self, call: Callable[[], Call], boxes: Sequence[Box], threads: int, in_slabs: bool) -> None:
        self._call, self._boxes, self._threads = call, boxes, threads
        self._in_slabs, self._planes = in_slabs, 1
        self._left: list[Box] = []

    def run(self, nanoseconds: int) -> bool:
        self._left = self._left or list(self._boxes)
        box = self._left.pop()
        axis = 0 if any(b.shape[0] > 1 for b in self._boxes) else 2
        if self._in_slabs and box.shape[axis] > self._planes:
            self._left.append(box.between(axis, box.lo[axis] + self._planes, box.hi[axis]))
            box = box.between(axis, box.lo[axis], box.lo[axis] + self._planes)
        start = perf_counter_ns()
        apply(self._call(), box, self._threads)
        self._planes = max(1, min(4 * self._planes, box.shape[axis] * nanoseconds // (perf_counter_ns() - start + 1)))
        return not self._left
