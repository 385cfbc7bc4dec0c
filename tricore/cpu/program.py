"""Run a plan: each task as soon as it is ready, with MPI polled in between. Every task is timed here."""

from collections.abc import Sequence
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

import numpy as np

from tricore.compiler.stencil import IDENTITIES
from tricore.cpu.steps import Steps
from tricore.device.agenda import SLICE, Agenda
from tricore.device.calls import Bound, Call, count
from tricore.device.parts import left_out
from tricore.device.reductions import fold
from tricore.schedule.tiles import Tiling
from tricore_instrumentation.record import draw_sweep, timeline

if TYPE_CHECKING:
    from tricore.cpu.device import CpuDevice


class Program:
    def __init__(self, device: "CpuDevice", bound: Bound, tiling: Tiling) -> None:
        self._tasks = tasks = bound.plan.tasks
        self._count, self._reductions = len(bound.round.calls), bound.calls[0].action.reductions
        self._steps = steps = Steps(device, bound, tiling)
        self._operands = steps.operands.data
        self._buffers = {n: steps.buffer(tasks[n]) for n in bound.plan.messages}
        self._sweeps: dict[int, Any] = {
            n: steps.compute(task) if task.kind == "compute" else steps.copy(task)
            for n, task in enumerate(tasks)
            if n not in self._buffers
        }
        self._totals = [self._sweeps[n].totals for n in self._sweeps if tasks[n].portions and self._reductions]
        self._agenda = Agenda(tasks, device.communicator, urgent=lambda task: not task.background)
        #: Each thread's nanoseconds in each call, which only grow, and what they were when last charged and drawn.
        self._busy = steps.busy[:, : self._count]
        self._charged, self._drawn = np.zeros(self._count, np.int64), self._busy.copy()

    def run(self, calls: Sequence[Call]) -> list[float]:
        self._steps.calls = calls
        self._steps.frame.fill(self._operands, calls)
        for totals in self._totals:
            totals[:] = [IDENTITIES[op] for op in self._reductions]
        self._sites, self._computing = list(map(count, calls[: self._count])), 0
        if self._buffers or left_out(calls[0].region):
            self._agenda.run([call.region for call in calls], self._buffers, self._sweep)
        else:
            for number in self._sweeps:
                while not self._sweep(number, SLICE):
                    pass
        self._charge()
        self._steps.calls = ()  # A cached program must not keep fields alive.
        return fold(self._reductions, self._totals) if self._reductions else []

    def _sweep(self, number: int, nanoseconds: int) -> bool:
        task, start = self._tasks[number], perf_counter_ns()
        finished: bool = self._sweeps[number].run(nanoseconds)
        if task.kind != "compute":
            self._steps.calls[task.cause].region.charge("packing", start, task.kind)
            return finished
        end = perf_counter_ns()
        self._computing += end - start
        if timeline.is_on:
            spent, self._drawn = self._busy - self._drawn, self._busy.copy()
            draw_sweep(start, end, self._sites, spent.tolist())
        return finished

    def _charge(self) -> None:
        """Share the time spent computing among the calls, by how long the threads were in each."""
        if self._count == 1:
            self._sites[0].nanoseconds += self._computing
            return
        before, self._charged = self._charged, self._busy.sum(axis=0)
        busy = (self._charged - before).tolist()
        scale = self._computing / max(sum(busy), 1)
        for site, own in zip(self._sites, busy, strict=True):
            site.nanoseconds += round(scale * own)
