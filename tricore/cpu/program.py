"""Run a plan on the CPU: each task starts when it is ready, and MPI is polled in between. Tasks are timed here."""

from collections.abc import Sequence
from functools import partial
from time import perf_counter_ns
from typing import Any

from tricore.compiler.stencil import IDENTITIES
from tricore.cpu.contiguous_halos import halo_bytes, is_contiguous, without_copies
from tricore.cpu.memory import Workspace
from tricore.cpu.tasks import CpuTasks
from tricore.device.calls import Bound, Call, count, fold
from tricore.device.device import Device
from tricore.device.task_queue import TaskQueue
from tricore.schedule.tiles import Tiling
from tricore_instrumentation.record import draw_sweeps, timeline

#: A time slice with no end. With no message to poll, a sweep never pauses, so Ctrl-C cannot leave it half done.
_TO_THE_END = 1 << 62


class CpuProgram:
    def __init__(self, device: Device, workspace: Workspace, bound: Bound, tiling: Tiling) -> None:
        plan = without_copies(bound.plan, partial(is_contiguous, device, bound.round.fields))
        self._tasks = tasks = plan.tasks
        self._count, self._reductions = len(bound.round.calls), bound.calls[0].action.reductions
        self._maker = maker = CpuTasks(device, workspace, bound, tiling)
        self._operands = maker.operands.data
        self._buffers = {n: maker.buffer(tasks[n]) for n in plan.messages if not tasks[n].in_place}
        holders = {slot: (call, k) for call, slots in enumerate(bound.slots) for k, slot in enumerate(slots)}
        #: For each in-place message: a call that takes its field, and the field's position among that call's.
        self._in_place = {n: holders[task.pieces[0].array.slot] for n, task in enumerate(tasks) if task.in_place}
        self._itemsize = device.layout.itemsize
        self._sweeps: dict[int, Any] = {
            n: maker.compute(task) if task.kind == "compute" else maker.copy(task)
            for n, task in enumerate(tasks)
            if task.kind not in ("send", "receive")
        }
        self._totals = [self._sweeps[n].totals for n in self._sweeps if tasks[n].portions and self._reductions]
        self._queue = TaskQueue(tasks, device.communicator, urgent=lambda task: not task.background)
        self._busy = maker.busy[:, : self._count]

    def run(self, calls: Sequence[Call]) -> list[float]:
        self._maker.calls = calls
        self._maker.frame.fill(self._operands, calls)
        for totals in self._totals:
            totals[:] = [IDENTITIES[op] for op in self._reductions]
        self._slices: list[tuple[int, int]] = []
        if self._buffers or self._in_place:
            in_fields = {
                n: halo_bytes(self._tasks[n], calls[call].storages[k], self._itemsize)
                for n, (call, k) in self._in_place.items()
            }
            self._queue.run([call.region for call in calls], self._buffers | in_fields, self._sweep)
        else:
            for number in self._sweeps:
                while not self._sweep(number, _TO_THE_END):
                    pass
        self._charge(calls)
        self._maker.calls = ()  # A cached program must not keep fields alive.
        return fold(self._reductions, self._totals) if self._reductions else []

    def _sweep(self, number: int, nanoseconds: int) -> bool:
        task, start = self._tasks[number], perf_counter_ns()
        finished: bool = self._sweeps[number].run(nanoseconds)
        if task.kind == "compute":
            self._slices.append((start, perf_counter_ns()))
        else:
            self._maker.calls[task.cause].region.charge("packing", start, task.kind)
        return finished

    def _charge(self, calls: Sequence[Call]) -> None:
        """Divide the time spent computing among the calls, in proportion to the threads' time in each."""
        sites, computing = list(map(count, calls[: self._count])), sum([end - start for start, end in self._slices])
        if self._count == 1 and not timeline.is_on:
            sites[0].nanoseconds += computing
            return
        busy = self._busy.tolist()
        self._busy.fill(0)
        shares = list(map(sum, zip(*busy, strict=True)))
        shares[0] += not any(shares)
        scale = computing / sum(shares)
        for site, share in zip(sites, shares, strict=True):
            site.nanoseconds += round(scale * share)
        if timeline.is_on:
            draw_sweeps(self._slices, sites, busy)
