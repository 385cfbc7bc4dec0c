"""Make each task of a plan into something that can be run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.axes import ZERO
from tricore.box import Box
from tricore.cpu import routines, tables
from tricore.cpu.device import COPY_TILING, Device
from tricore.cpu.frame import Frame
from tricore.cpu.function_sweep import FunctionSweep
from tricore.cpu.sweep import Entry, Sweep
from tricore.schedule.actions import Action, FunctionAction
from tricore.schedule.plan import Round, Task
from tricore.schedule.tiles import Tiling, skews


@dataclass(frozen=True)
class Steps:
    device: Device
    round: Round
    actions: Sequence[Action]
    frame: Frame
    tiling: Tiling
    busy: NDArray[np.int64]

    def buffer(self, task: Task) -> NDArray[Any]:
        """The values of a task's message."""
        itemsize = self.device.layout.itemsize
        purpose = (task.peer, task.kind in ("pack", "send"))
        return self.device.space(purpose, task.size * itemsize).view(f"f{itemsize}")

    def compute(self, task: Task, totals: int) -> Sweep | FunctionSweep:
        device = self.device
        if isinstance(self.actions[0], FunctionAction):
            boxes = [portion.box for portion in task.portions]
            return FunctionSweep(self.frame, boxes, device.threads, in_slabs=task.background)
        calls = sorted({portion.call for portion in task.portions})
        lags = dict(zip(calls, skews([self.round.calls[call] for call in calls]), strict=True))
        code = {call: device.compiled(self.actions[call]) for call in calls}
        entries = [
            Entry(code[call].library, self.frame.operands[call], code[call].table, box, call, lags[call])
            for call, box in task.portions
        ]
        scratch = device.scratch(max(compiled.scratch for compiled in code.values()))
        return Sweep(entries, self.tiling, device.tile_axis, scratch, self.busy, totals)

    def copy(self, task: Task) -> Sweep:
        """A pack, an unpack, or a copy from the block to its own halo."""
        layout, entries = self.device.layout, []
        library = routines.compiled(routines.copy, layout.itemsize)
        address = 0 if task.kind == "copy" else self.buffer(task).ctypes.data
        for piece in task.pieces:
            strides = layout.strides(self.round.fields[piece.array.slot])
            packed = tables.buffer_end(piece, address, layout.itemsize)
            table = tables.copy_table(
                packed if task.kind == "pack" else tables.halo_end(piece, strides),
                packed if task.kind == "unpack" else tables.source_end(piece, strides),
            )
            entries.append(Entry(library, self.frame.fields[piece.array.slot], table, Box(ZERO, piece.box.shape)))
            address += piece.box.size * layout.itemsize
        return Sweep(entries, COPY_TILING, self.device.tile_axis, self.device.scratch(0))
