"""A task of the user's own function, which runs on the calling thread and may start threads of its own."""

import sys
from collections.abc import Sequence
from time import perf_counter_ns

from tricore.box import Box
from tricore.cpu.frame import Frame
from tricore.schedule.actions import FunctionAction


class FunctionSweep:
    def __init__(self, frame: Frame, boxes: Sequence[Box], threads: int, in_slabs: bool) -> None:
        self._frame, self._boxes, self._threads = frame, boxes, threads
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
        self._call(box)
        self._planes = max(1, min(4 * self._planes, box.shape[axis] * nanoseconds // (perf_counter_ns() - start + 1)))
        return not self._left

    def _call(self, box: Box) -> None:
        action, storages, numbers, *_ = self._frame.calls[0]
        assert isinstance(action, FunctionAction)
        arrays = [
            storage.array(box if slot in action.written else box.grown(action.reach))
            for slot, storage in enumerate(storages)
        ]
        for slot, array in enumerate(arrays):
            array.flags.writeable = slot in action.written
        function = action.function
        if getattr(function, "targetoptions", {}).get("parallel"):
            numba = sys.modules["numba"]
            numba.set_num_threads(min(self._threads, numba.config.NUMBA_NUM_THREADS))
        given = iter(numbers)
        function(*(next(given) if slot is None else arrays[slot] for slot in action.slots))
