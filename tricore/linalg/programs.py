"""Run a matrix's plan, on threads or on streams. Every task is timed and recorded here."""

from collections.abc import Sequence
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tricore.cluster.communicator import Communicator
from tricore.cuda.message_loop import Relay
from tricore.device.task_queue import SLICE, TaskQueue
from tricore.linalg.plans import MatrixTask
from tricore.linalg.processor import Step
from tricore_instrumentation.record import current, draw_sweeps, timeline

if TYPE_CHECKING:
    from tricore.cuda.device import CudaDevice

_MESSAGES = ("send", "receive")


def _messages(tasks: Sequence[MatrixTask], steps: Sequence[Step], ranks: Communicator) -> dict[int, Any]:
    buffers = {n: step.buffer for n, step in enumerate(steps) if step.buffer and tasks[n].kind in _MESSAGES}
    return {
        n: ranks.device_buffer(memory.address, size) if host is None else host[:size]
        for n, (memory, size, host) in buffers.items()
    }


def _count(steps: Sequence[Step]) -> None:
    for step in steps:
        if step.name:
            current().child("compute", step.name).count_call(*step.cost)


class HostProgram:
    def __init__(
        self, ranks: Communicator, tasks: Sequence[MatrixTask], steps: Sequence[Step], busy: NDArray[np.int64]
    ) -> None:
        """The team's threads add the nanoseconds that they work to `busy`. BLAS's threads do not."""
        self._begun: set[Any] = set()
        self._tasks, self._steps, self._messages, self._busy = tasks, steps, _messages(tasks, steps, ranks), busy[:, :1]
        self._agenda = TaskQueue(tasks, ranks, urgent=lambda task: not task.background)

    def run(self) -> None:
        _count(self._steps)
        try:
            self._agenda.run([current()], self._messages, self._work)
        finally:
            # After Ctrl-C, BLAS must not outlive the memory that it writes to, nor the next run resume a sweep.
            while self._begun:
                work = self._begun.pop()
                while not work.run(SLICE):
                    pass

    def _work(self, number: int, nanoseconds: int) -> bool:
        step = self._steps[number]
        if step.work is None:
            return True
        if timeline.is_on:
            self._busy.fill(0)
        start = perf_counter_ns()
        self._begun.add(step.work)
        finished: bool = step.work.run(nanoseconds)
        if finished:
            self._begun.remove(step.work)
        if self._tasks[number].kind == "pack":
            current().charge("packing", start, "pack")
            return finished
        end, site = perf_counter_ns(), current().child("compute", step.name)
        site.nanoseconds += end - start
        if timeline.is_on:
            draw_sweeps([(start, end)], [site], self._busy.tolist())
        return finished


class CardProgram:
    def __init__(self, device: "CudaDevice", tasks: Sequence[MatrixTask], steps: Sequence[Step]) -> None:
        self._gpu, self._streams, self._tasks, self._steps = device.gpu, device.streams, tasks, steps
        agenda = TaskQueue(tasks, device.communicator, urgent=lambda task: task.kind == "compute")
        self._relay = relay = Relay(device.gpu, tasks, agenda, is_edge=lambda task: task.peer >= 0)
        buffers = _messages(tasks, steps, device.communicator)
        self._messages = {n: (buffer, [relay.start, *relay.waits[n]]) for n, buffer in buffers.items()}

    def run(self) -> None:
        _count(self._steps)
        self._gpu.use()
        self._relay.run([current()], self._issue, self._messages)

    def _issue(self, number: int, stream: str) -> None:
        step, kind = self._steps[number], self._tasks[number].kind
        if step.work is not None:
            site = current().child("compute", step.name) if kind == "compute" else current().child("packing", kind)
            with self._streams.timed(stream, site) as handle:
                step.work(handle)
        if step.buffer and step.buffer.host is not None:
            ends, size = (step.buffer.host.ctypes.data, step.buffer.memory.address), step.buffer.size
            to, source = ends if kind == "pack" else ends[::-1]
            with self._streams.timed(stream, "copy down" if kind == "pack" else "copy up", size=size) as handle:
                self._gpu.copy(to, source, size, handle)
