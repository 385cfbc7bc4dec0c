"""Turn each task of a plan into a sweep, and compile the routines that it needs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from time import perf_counter_ns
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from tricore.axes import ZERO
from tricore.box import Box
from tricore.compiler.llvm import emitter
from tricore.compiler.llvm.jit import Library
from tricore.compiler.llvm.target import host
from tricore.cpu import routines
from tricore.cpu.driver import LINE
from tricore.cpu.memory import Workspace, words
from tricore.cpu.sweep import Entry, Sweep
from tricore.device.calls import Bound, Call, Frame, call_function
from tricore.device.device import Device
from tricore.device.routine_tables import exchange_tables, points_table, resampling_table, rows_copy_table
from tricore.machine import first_cache_size
from tricore.schedule.actions import Action, FunctionAction, KernelAction, PointsAction
from tricore.schedule.plan import Task
from tricore.schedule.resampling import ResampleAction
from tricore.schedule.tiles import Tiling, skews, tile_axis

_COPY_TILING = Tiling(steps=1, width=1 << 16, depth=64)
_NO_OPERANDS = words(1)


class Compiled(NamedTuple):
    library: Library
    table: NDArray[np.int64] | None = None
    scratch: int = 0


def _compile(device: Device, action: Action, in_strips: bool) -> Compiled:
    layout = device.layout
    if isinstance(action, PointsAction):
        routine = routines.inject if action.footprint.writes else routines.record
        return Compiled(routines.compiled(routine, layout.itemsize), points_table(action, layout, device.block))
    if isinstance(action, ResampleAction):
        return Compiled(routines.resampling(action, layout), resampling_table(action, layout, device.block))
    assert isinstance(action, KernelAction)
    stencil = replace(device.stencil(action), strip_cache=first_cache_size() if in_strips else 0)
    text, scratch = emitter.emitted(stencil, host())
    return Compiled(Library(text), scratch=scratch)


def copy_sweep(
    to: tuple[int, int], source: tuple[int, int], shape: tuple[int, int], itemsize: int, workspace: Workspace
) -> Sweep:
    """A sweep that copies (rows, columns) values. Each end is an address and the bytes between its rows."""
    table, box = rows_copy_table(to, source, itemsize), Box(ZERO, (shape[0], 1, shape[1]))
    entry = Entry(routines.compiled(routines.copy, itemsize), _NO_OPERANDS.ctypes.data, table, box)
    return Sweep([entry], _COPY_TILING, 2, workspace.scratch(0))


class FunctionSweep:
    """Calls the user's own function on the calling thread. With `in_slabs`, it can pause between slabs for MPI."""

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
        call_function(self._call(), box, self._threads)
        self._planes = max(1, min(4 * self._planes, box.shape[axis] * nanoseconds // (perf_counter_ns() - start + 1)))
        return not self._left


class CpuTasks:
    def __init__(self, device: Device, workspace: Workspace, bound: Bound, tiling: Tiling) -> None:
        self._device, self._workspace, self._round, self._tiling = device, workspace, bound.round, tiling
        self._actions, self._axis = [call.action for call in bound.calls], tile_axis(device.layout.block)
        self.frame = Frame(bound.calls, bound.slots)
        self.operands = words(self.frame.size // 8)
        #: The calls being run.
        self.calls: Sequence[Call] = ()
        #: For each thread, the nanoseconds that it has spent in each call.
        self.busy = words(device.threads, -(-len(bound.round.calls) // LINE) * LINE)

    def buffer(self, task: Task) -> NDArray[np.uint8]:
        return self._workspace.buffer((task.peer, task.is_outgoing), task.size * self._device.layout.itemsize)

    def compute(self, task: Task) -> Sweep | FunctionSweep:
        device, start = self._device, self.operands.ctypes.data
        if isinstance(self._actions[0], FunctionAction):
            boxes = [portion.box for portion in task.portions]
            return FunctionSweep(lambda: self.calls[0], boxes, device.threads, in_slabs=task.background)
        calls = sorted({portion.call for portion in task.portions})
        # Without masked stores, a kernel rewrites whole vectors at a row's ends, so tiles must not split a vector.
        unit = 1 if host().masks_well else host().vector_bytes // device.layout.itemsize
        lags = dict(zip(calls, skews([self._round.calls[call] for call in calls], unit), strict=True))
        code = {call: self._compiled(self._actions[call]) for call in calls}
        entries = []
        for call, box in task.portions:
            (library, table, _), operands = code[call], start + self.frame.operands[call]
            entries.append(Entry(library, operands, table, box, call, lags[call], self._actions[call].name))
        scratch = self._workspace.scratch(max(compiled.scratch for compiled in code.values()))
        weight = max(self._actions[call].weight for call in calls)
        return Sweep(entries, self._tiling, self._axis, scratch, self.busy, len(self._actions[0].reductions), weight)

    def _compiled(self, action: Action) -> Compiled:
        variants = self._device.compiled.setdefault(action, {})
        in_strips = self._tiling.strips and isinstance(action, KernelAction)
        if in_strips not in variants:
            variants[in_strips] = _compile(self._device, action, in_strips)
        return cast(Compiled, variants[in_strips])

    def copy(self, task: Task) -> Sweep:
        layout, start = self._device.layout, self.operands.ctypes.data
        library = routines.compiled(routines.copy, layout.itemsize)
        buffer = 0 if task.kind == "copy" else self.buffer(task).ctypes.data
        entries = [
            Entry(library, start + self.frame.fields[piece.array.slot], table, Box(ZERO, piece.box.shape))
            for piece, table in zip(task.pieces, exchange_tables(task, layout, self._round.fields, buffer), strict=True)
        ]
        return Sweep(entries, _COPY_TILING, self._axis, self._workspace.scratch(0))
