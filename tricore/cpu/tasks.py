"""Make each task of a plan into something that can be run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore.axes import ZERO
from tricore.box import Box
from tricore.compiler.llvm.jit import Library
from tricore.compiler.llvm.target import host
from tricore.cpu import routines
from tricore.cpu.driver import LINE
from tricore.cpu.external_task import FunctionSweep
from tricore.cpu.memory import words
from tricore.cpu.sweep import Entry, Sweep
from tricore.device.calls import Bound, Call, Frame
from tricore.device.routine_tables import exchange_tables
from tricore.schedule.actions import FunctionAction
from tricore.schedule.plan import Task
from tricore.schedule.tiles import Tiling, skews, tile_axis

if TYPE_CHECKING:
    from tricore.cpu.device import CpuDevice

COPY_TILING = Tiling(steps=1, width=1 << 16, depth=64)


class Compiled(NamedTuple):
    library: Library
    table: NDArray[np.int64] | None = None
    scratch: int = 0


class Steps:
    def __init__(self, device: "CpuDevice", bound: Bound, tiling: Tiling) -> None:
        self._device, self._round, self._tiling = device, bound.round, tiling
        self._actions, self._axis = [call.action for call in bound.calls], tile_axis(device.layout.block)
        self.frame = Frame(bound.calls, bound.slots)
        self.operands = words(self.frame.size // 8)
        #: The calls being run.
        self.calls: Sequence[Call] = ()
        #: For each thread, the nanoseconds that it has spent in each call.
        self.busy = words(device.threads, -(-len(bound.round.calls) // LINE) * LINE)

    def buffer(self, task: Task) -> NDArray[np.uint8]:
        """The bytes of a task's message."""
        return self._device.space((task.peer, task.is_outgoing), task.size * self._device.layout.itemsize)

    def compute(self, task: Task) -> Sweep | FunctionSweep:
        device, start = self._device, self.operands.ctypes.data
        if isinstance(self._actions[0], FunctionAction):
            boxes = [portion.box for portion in task.portions]
            return FunctionSweep(lambda: self.calls[0], boxes, device.threads, in_slabs=task.background)
        calls = sorted({portion.call for portion in task.portions})
        # Where kernels blend the ends of rows, they rewrite whole vectors, so tiles must meet between vectors.
        unit = 1 if host().masks_well else host().vector_bytes // device.layout.itemsize
        lags = dict(zip(calls, skews([self._round.calls[call] for call in calls], unit), strict=True))
        code = {call: device.compiled(self._actions[call]) for call in calls}
        entries = []
        for call, box in task.portions:
            (library, table, _), operands = code[call], start + self.frame.operands[call]
            entries.append(Entry(library, operands, table, box, call, lags[call], self._actions[call].name))
        scratch = device.scratch(max(compiled.scratch for compiled in code.values()))
        weight = max(self._actions[call].weight for call in calls)
        return Sweep(entries, self._tiling, self._axis, scratch, self.busy, len(self._actions[0].reductions), weight)

    def copy(self, task: Task) -> Sweep:
        layout, start = self._device.layout, self.operands.ctypes.data
        library = routines.compiled(routines.copy, layout.itemsize)
        buffer = 0 if task.kind == "copy" else self.buffer(task).ctypes.data
        entries = [
            Entry(library, start + self.frame.fields[piece.array.slot], table, Box(ZERO, piece.box.shape))
            for piece, table in zip(task.pieces, exchange_tables(task, layout, self._round.fields, buffer), strict=True)
        ]
        return Sweep(entries, COPY_TILING, self._axis, self._device.scratch(0))
