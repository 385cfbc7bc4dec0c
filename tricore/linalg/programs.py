"""Run a matrix's plan, on threads or on streams. Every task is timed and recorded here."""

from collections.abc import Sequence
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.cluster.communicator import Communicator
from tricore.cuda.adapter import Gpu
from tricore.cuda.message_loop import MessageLoop
from tricore.cuda.streams import streams_of
from tricore.device.task_queue import SLICE, TaskQueue
from tricore.linalg.plans import MatrixTask
from tricore.linalg.processor import TaskWork
from tricore_instrumentation.record import current, draw_sweeps, timeline

_MESSAGES = ("send", "receive")


def _messages(tasks: Sequence[MatrixTask], works: Sequence[TaskWork], ranks: Communicator) -> dict[int, Any]:
    buffers = {n: item.buffer for n, item in enumerate(works) if item.buffer and tasks[n].kind in _MESSAGES}
    return {
        n: ranks.device_buffer(memory.address, size) if host is None else host[:size]
        for n, (memory, size, host) in buffers.items()
    }


class CpuExecutor:
    def __init__(
        self, ranks: Communicator, tasks: Sequence[MatrixTask], works: Sequence[TaskWork], busy: NDArray[np.int64]
    ) -> None:
        """The team's threads add the nanoseconds that they work to `busy`. BLAS's threads do not."""
        self._begun: set[Any] = set()
        self._tasks, self._works, self._messages, self._busy = tasks, works, _messages(tasks, works, ranks), busy[:, :1]
        self._queue = TaskQueue(tasks, ranks, urgent=lambda task: not task.background)

    def run(self) -> None:
        try:
            self._queue.run([current()], self._messages, self._work)
        finally:
            # After Ctrl-C, BLAS must not outlive the memory that it writes to, nor the next run resume a sweep.
            while self._begun:
                work = self._begun.pop()
                while not work.run(SLICE):
                    pass

    def _work(self, number: int, nanoseconds: int) -> bool:
        item = self._works[number]
        if item.work is None:
            return True
        if timeline.is_on:
            self._busy.fill(0)
        start = perf_counter_ns()
        self._begun.add(item.work)
        finished: bool = item.work.run(nanoseconds)
        if finished:
            self._begun.remove(item.work)
        if self._tasks[number].kind == "pack":
            current().charge("packing", start, "pack")
            return finished
        end, site = perf_counter_ns(), current().child("compute", item.name)
        site.nanoseconds += end - start
        if timeline.is_on:
            draw_sweeps([(start, end)], [site], self._busy.tolist())
        return finished


class CudaExecutor:
    def __init__(self, gpu: Gpu, ranks: Communicator, tasks: Sequence[MatrixTask], works: Sequence[TaskWork]) -> None:
        self._gpu, self._streams, self._tasks, self._works = gpu, streams_of(gpu), tasks, works
        queue = TaskQueue(tasks, ranks, urgent=lambda task: task.kind == "compute")
        self._loop = loop = MessageLoop(gpu, tasks, queue, is_edge=lambda task: task.peer >= 0)
        buffers = _messages(tasks, works, ranks)
        self._messages = {n: (buffer, [loop.start, *loop.waits[n]]) for n, buffer in buffers.items()}

    def run(self) -> None:
        self._gpu.use()
        self._loop.run([current()], self._issue, self._messages)

    def _issue(self, number: int, stream: str) -> None:
        item, kind = self._works[number], self._tasks[number].kind
        if item.work is not None:
            site = current().child("compute", item.name) if kind == "compute" else current().child("packing", kind)
            with self._streams.timed(stream, site) as handle:
                item.work(handle)
        if item.buffer and item.buffer.host is not None:
            ends, size = (item.buffer.host.ctypes.data, item.buffer.memory.address), item.buffer.size
            to, source = ends if kind == "pack" else ends[::-1]
            with self._streams.timed(stream, "copy down" if kind == "pack" else "copy up", size=size) as handle:
                self._gpu.copy(to, source, size, handle)
