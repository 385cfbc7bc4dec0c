"""Run a plan: each task as soon as it is ready, with MPI polled in between. Every task is timed here."""

from collections.abc import Sequence
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from tricore.compiler.stencil import IDENTITIES
from tricore.cpu.steps import Steps
from tricore.device.agenda import Agenda
from tricore.device.calls import Bound, Call, count
from tricore.device.reductions import fold
from tricore.schedule.tiles import Tiling

if TYPE_CHECKING:
    from tricore.cpu.device import CpuDevice

#: MPI moves large messages only while it is being called, so a sweep stops this often for it. In nanoseconds.
_POLL = 1_000_000
#: With no message under way it stops this often, so that Python can take a signal.
_SLICE = 100_000_000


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

    def run(self, calls: Sequence[Call]) -> list[float]:
        self._steps.calls = calls
        self._steps.frame.fill(self._operands, calls)
        for totals in self._totals:
            totals[:] = [IDENTITIES[op] for op in self._reductions]
        self._computing = 0
        if self._buffers:
            self._run_with_messages(calls)
        else:
            for number in self._sweeps:
                while not self._sweep(number, calls, _SLICE):
                    pass
        self._charge(calls)
        self._steps.calls = ()  # A cached program must not keep fields alive.
        return fold(self._reductions, self._totals) if self._reductions else []

    def _sweep(self, number: int, calls: Sequence[Call], nanoseconds: int) -> bool:
        task, start = self._tasks[number], perf_counter_ns()
        finished: bool = self._sweeps[number].run(nanoseconds)
        if task.kind == "compute":
            self._computing += perf_counter_ns() - start
        else:
            calls[task.cause].region.charge("packing", start)
        return finished

    def _run_with_messages(self, calls: Sequence[Call]) -> None:
        agenda = self._agenda
        agenda.begin()
        while agenda.ready or agenda.flying:
            if agenda.ready:
                number = agenda.take()
                if number in self._buffers:
                    agenda.post(number, self._buffers[number])
                    continue
                if self._sweep(number, calls, _POLL if agenda.flying else _SLICE):
                    agenda.finish(number)
                else:
                    agenda.offer(number)
            if agenda.flying:
                agenda.poll(calls, wait=not agenda.ready)

    def _charge(self, calls: Sequence[Call]) -> None:
        """Share the time spent computing among the calls, by how long the threads were in each."""
        shares = [1.0]
        if self._count > 1:
            busy = self._steps.busy.sum(axis=0)[: self._count]
            shares = (busy / max(busy.sum(), 1)).tolist()
            self._steps.busy[:] = 0
        for call, share in zip(calls, shares, strict=False):
            count(call).nanoseconds += share * self._computing
