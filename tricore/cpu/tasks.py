"""Turn each task of a plan into a sweep, and compile the routines that it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from time import perf_counter_ns
from typing import cast

import numpy as np
from numpy.typing import NDArray

from tricore.axes import ZERO
from tricore.box import Box
from tricore.compiler.llvm import emitter
from tricore.compiler.llvm.jit import Library
from tricore.compiler.llvm.target import host
from tricore.cpu import point_routines, routines
from tricore.cpu.contiguous_halos import halo_bytes, is_contiguous, without_copies
from tricore.cpu.fused_copies import margin, with_fused_copies
from tricore.cpu.memory import Workspace, words
from tricore.cpu.sweep import Entry, Sweep, thread_table
from tricore.cpu.task_table import Message, TaskTable, Work
from tricore.device.calls import Bound, Call, Frame, call_function
from tricore.device.device import Device
from tricore.device.layout import Storage
from tricore.device.routine_tables import (
    exchange_tables,
    message_bytes,
    points_table,
    resampling_table,
    rows_copy_table,
)
from tricore.machine import first_cache_size, last_cache_size
from tricore.schedule.actions import Action, FunctionAction, KernelAction, PointsAction
from tricore.schedule.plan import Task
from tricore.schedule.resampling import ResampleAction
from tricore.schedule.tiles import Tiling, skews, tile_axis

COPY_TILING = Tiling(steps=1, width=1 << 16, depth=64)
_NO_OPERANDS = words(1)


@dataclass(frozen=True, eq=False)
class Compiled:
    library: Library
    table: NDArray[np.int64] | None = None
    scratch: int = 0


def _compile(device: Device, action: Action, in_strips: bool, past_caches: bool) -> Compiled:
    layout = device.layout
    if isinstance(action, PointsAction):
        routine = point_routines.inject if action.footprint.writes else point_routines.record
        return Compiled(routines.compiled(routine, layout.itemsize), points_table(action, layout, device.block))
    if isinstance(action, ResampleAction):
        return Compiled(routines.resampling(action, layout), resampling_table(action, layout))
    assert isinstance(action, KernelAction)
    stencil = replace(device.stencil(action), strip_cache=first_cache_size() if in_strips else 0)
    if past_caches:
        unread = action.written - {array.slot for array in action.footprint.reaches}
        stencil = replace(stencil, streamed=stencil.streamed | {len(action.addressed) + slot for slot in unread})
    if (compiled := device.stencil_code.get(stencil)) is None:
        text, scratch = emitter.emitted(stencil, host())
        compiled = device.stencil_code[stencil] = Compiled(Library(text), scratch=scratch)
    return cast(Compiled, compiled)


def copy_sweep(
    to: tuple[int, int], source: tuple[int, int], shape: tuple[int, int], itemsize: int, workspace: Workspace
) -> Sweep:
    """A sweep that copies (rows, columns) values. Each end is an address and the bytes between its rows."""
    table, box = rows_copy_table(to, source, itemsize), Box(ZERO, (shape[0], 1, shape[1]))
    entry = Entry(routines.compiled(routines.copy, itemsize), _NO_OPERANDS.ctypes.data, table, box)
    return Sweep([entry], COPY_TILING, 2, workspace.scratch(0))


class FunctionSweep:
    """Calls the user's own function on the calling thread. With `in_slabs`, it can pause between slabs for MPI."""

    def __init__(self, boxes: Sequence[Box], threads: int, in_slabs: bool) -> None:
        self._boxes, self._threads = boxes, threads
        self._in_slabs, self._planes = in_slabs, 1
        self._left: list[Box] = []

    def run(self, call: Call, nanoseconds: int) -> bool:
        self._left = self._left or list(self._boxes)
        box = self._left.pop()
        axis = 0 if any(b.shape[0] > 1 for b in self._boxes) else 2
        if self._in_slabs and box.shape[axis] > self._planes:
            self._left.append(box.between(axis, box.lo[axis] + self._planes, box.hi[axis]))
            box = box.between(axis, box.lo[axis], box.lo[axis] + self._planes)
        start = perf_counter_ns()
        call_function(call, box, self._threads)
        self._planes = max(1, min(4 * self._planes, box.shape[axis] * nanoseconds // (perf_counter_ns() - start + 1)))
        return not self._left

    def abandon(self) -> None:
        self._left = []


class CpuTasks:
    def __init__(self, device: Device, workspace: Workspace, bound: Bound, frame: Frame, tiling: Tiling) -> None:
        self._device, self._workspace, self._round, self._tiling = device, workspace, bound.round, tiling
        self._actions, self._axis = [call.action for call in bound.calls], tile_axis(device.layout.block)
        self._frame = frame
        self._reductions = [op for action in self._actions[: len(bound.round.calls)] for op in action.reductions]
        self._first_totals = [0, *accumulate(len(action.reductions) for action in self._actions)]
        self._busy = thread_table(device.threads, len(bound.round.calls))

        plan = without_copies(bound.plan, partial(is_contiguous, device, bound.round.fields))
        if device.threads > 1 and all(isinstance(action, KernelAction | PointsAction) for action in self._actions):
            plan = with_fused_copies(plan, bound.round, device.block)
        pairs = zip(bound.calls, bound.slots, strict=True)
        storages = {slot: storage for call, slots in pairs for slot, storage in zip(slots, call.storages, strict=True)}
        works: dict[int, Work] = {number: self._message(plan.tasks[number], storages) for number in plan.messages}
        for number, task in enumerate(plan.tasks):
            if number not in works:
                works[number] = self.compute(task) if task.kind == "compute" else self.copy(task)
        in_order = [works[number] for number in range(len(works))]
        self.table = TaskTable(plan.tasks, in_order, device.communicator, self._busy, self._reductions)
        self.table.keep([self.buffer(task) for task in plan.tasks if task.peer >= 0 and not task.in_place])

    def _message(self, task: Task, storages: Mapping[int, Storage]) -> Message:
        if not task.in_place:
            buffer = self.buffer(task)
            return Message(buffer.ctypes.data, len(buffer))
        slot = task.pieces[0].array.slot
        halo = halo_bytes(task, storages[slot], self._device.layout.itemsize)
        return Message(halo.ctypes.data - storages[slot].address, len(halo), self._frame.fields[slot] // 8)

    def buffer(self, task: Task) -> NDArray[np.uint8]:
        size = message_bytes(task, self._round.fields, self._device.layout.itemsize)
        return self._workspace.buffer((task.peer, task.is_outgoing), size)

    def compute(self, task: Task) -> Sweep | FunctionSweep:
        device = self._device
        if isinstance(self._actions[0], FunctionAction):
            boxes = [portion.box for portion in task.portions]
            return FunctionSweep(boxes, device.threads, in_slabs=task.background)
        calls = sorted({portion.call for portion in task.portions})
        # Without masked stores, a kernel rewrites whole vectors at a row's ends, so tiles must not split a vector.
        unit = 1 if host().masks_well else host().vector_bytes // device.layout.itemsize
        lags = dict(zip(calls, skews([self._round.calls[call] for call in calls], unit), strict=True))
        past_caches = len(calls) == 1 and self._overflows_the_cache(task)
        code = {call: self._compiled(self._actions[call], past_caches) for call in calls}
        entries = []
        for call, box in task.portions:
            routine = code[call].library, self._frame.operands[call], code[call].table
            entries.append(Entry(*routine, box, call, lags[call], self._actions[call].name, self._first_totals[call]))
        scratch = self._workspace.scratch(max(compiled.scratch for compiled in code.values()))
        weight = max(self._actions[call].weight for call in calls)
        copies = [
            entry._replace(call=calls[0], skew=piece.box.lo, margin=margin(task, piece, self._round))
            for entry, piece in zip(self._copies(replace(task, kind="copy")), task.pieces, strict=True)
        ]
        return Sweep(entries, self._tiling, self._axis, scratch, self._busy, self._reductions, weight, copies)

    def _overflows_the_cache(self, task: Task) -> bool:
        """Whether what one call writes leaves the cache unread. Storing it past the cache saves fetching it first."""
        points, _, size = self._actions[task.portions[0].call].cost
        ranks, share = (
            self._device.communicator.ranks_on_node,
            sum(box.size for _, box in task.portions) / (points or 1),
        )
        return ranks * size * min(1, share) >= last_cache_size(ranks * self._device.threads)

    def _compiled(self, action: Action, past_caches: bool) -> Compiled:
        variants = self._device.compiled.setdefault(action, {})
        in_strips = self._tiling.strips and isinstance(action, KernelAction)
        if (choices := (in_strips, past_caches)) not in variants:
            variants[choices] = _compile(self._device, action, *choices)
        return cast(Compiled, variants[choices])

    def copy(self, task: Task) -> Sweep:
        return Sweep(self._copies(task), COPY_TILING, self._axis, self._workspace.scratch(0))

    def _copies(self, task: Task) -> list[Entry]:
        layout = self._device.layout
        library = routines.compiled(routines.copy, layout.itemsize)
        buffer = 0 if task.kind == "copy" else self.buffer(task).ctypes.data
        return [
            Entry(library, self._frame.fields[piece.array.slot], table, Box(ZERO, piece.box.shape))
            for piece, table in zip(task.pieces, exchange_tables(task, layout, self._round.fields, buffer), strict=True)
        ]
