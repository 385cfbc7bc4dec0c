"""Make each task of a plan into launches and copies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from tricore.box import Box
from tricore.cuda import kernels
from tricore.cuda.adapter import Launch
from tricore.device.calls import Bound, Call, Frame
from tricore.device.layout import Memory
from tricore.device.routine_tables import exchange_tables
from tricore.schedule.actions import FunctionAction, PointsAction
from tricore.schedule.plan import Task
from tricore.schedule.resampling import ResampleAction
from tricore.schedule.tiles import Tiling

if TYPE_CHECKING:
    from tricore.cuda.device import CudaDevice


@dataclass(frozen=True, eq=False)
class Step:
    """One thing to put on a stream."""

    name: str
    call: int
    """The call that it is charged to."""
    computes: bool
    issue: Callable[[int, Sequence[Call]], None]
    size: int = 0
    """The bytes of a copy between the host and the card."""


class Steps:
    def __init__(self, device: "CudaDevice", bound: Bound, tiling: Tiling) -> None:
        self._device, self._gpu, self._tiling, self._round = device, device.gpu, tiling, bound.round
        self._actions, self._tasks = [call.action for call in bound.calls], bound.plan.tasks
        tasks = self._tasks

        # Kernels find their numbers and fields in the frame, so that a launch, or a graph, serves every run.
        # After it lie the values of the injections.
        self._frame = Frame(bound.calls, bound.slots)
        injections = [n for n, a in enumerate(self._actions) if isinstance(a, PointsAction) and a.footprint.writes]
        *starts, end = accumulate((bound.calls[n].values.nbytes for n in injections), initial=self._frame.size)
        self._values, self._on_card = dict(zip(injections, starts, strict=True)), device.memory(end)
        device.transfers.small.reserve(end)

        reductions = len(self._actions[0].reductions)
        boxes = [(box, task.background) for task in tasks for _, box in task.portions] if reductions else []
        blocks = [device.kernel(self._actions[0], tiling).blocks(*box) for box in boxes]
        *starts, end = accumulate((8 * reductions * count for count in blocks), initial=0)
        #: A row of doubles for each thread block, if the call reduces.
        self.totals = device.memory(end) if reductions else None
        self._totals = dict(zip(boxes, starts, strict=True))

        halves = bound.plan.messages + [n for n, task in enumerate(tasks) if task.kind in ("pack", "unpack")]
        self.channels = {n: device.channel(tasks[n]) for n in halves}
        self._kept: list[object] = []
        self.of_task = [self._steps(number, task) for number, task in enumerate(tasks)]

    def upload_frame(self, calls: Sequence[Call]) -> None:
        calls = list(calls)
        with self._device.transfers.small.upload(self._on_card.address, self._on_card.size) as buffer:
            for number, start in self._values.items():
                values = calls[number].values.view(np.uint8)
                buffer[start : start + len(values)] = values
                calls[number] = replace(calls[number], numbers=(self._on_card.address + start,))
            self._frame.fill(buffer.data, calls)

    def message(self, number: int) -> Any:
        """The buffer of a send or a receive."""
        channel, size = self.channels[number], self._tasks[number].size * self._device.layout.itemsize
        if channel.pinned is None:
            return self._device.communicator.device_buffer(channel.memory.address, size)
        return channel.pinned[:size]

    def _steps(self, number: int, task: Task) -> list[Step]:
        if task.kind in ("send", "receive"):
            return []
        if task.kind == "compute":
            steps = (self._compute(call, box, task.background) for call, box in task.portions)
            return [step for step in steps if step]

        gpu, layout, channel = self._gpu, self._device.layout, self.channels.get(number)
        rows = exchange_tables(task, layout, self._round.fields, channel.memory.address if channel else 0)
        shapes = [piece.box.shape for piece in task.pieces]
        fields = [self._frame.fields[piece.array.slot] // 8 for piece in task.pieces]
        table: Memory = self._device.transfers.table(kernels.pieces_table(rows, fields, shapes))
        self._kept.append(table)
        launch = kernels.copy_launch(gpu, layout.itemsize, self._on_card.address, table.address, shapes)
        kernel = Step(task.kind, task.cause, False, self._launching(launch))
        if channel is None or channel.pinned is None:
            return [kernel]
        card, host, size = channel.memory.address, channel.pinned.ctypes.data, task.size * layout.itemsize
        if task.kind == "pack":
            return [kernel, Step("copy down", task.cause, False, lambda on, _: gpu.copy(host, card, size, on), size)]
        return [Step("copy up", task.cause, False, lambda on, _: gpu.copy(card, host, size, on), size), kernel]

    def _compute(self, call: int, box: Box, yields: bool) -> Step | None:
        action, device = self._actions[call], self._device
        if isinstance(action, FunctionAction):
            return Step(action.name, call, True, lambda on, calls: device.call_function(calls[0], box, on))
        kernel = device.kernel(action, self._tiling)
        self._kept.append(kernel)
        operands = self._on_card.address + self._frame.operands[call]
        if isinstance(action, PointsAction | ResampleAction):
            launch = kernel.launch(operands, box)
        else:
            totals = self.totals.address + self._totals[box, yields] if self.totals else 0
            launch = kernel.launch(operands, totals, box, yields)
        return Step(action.name, call, True, self._launching(launch)) if launch.blocks else None

    def _launching(self, launch: Launch) -> Callable[[int, Sequence[Call]], None]:
        gpu = self._gpu
        return lambda stream, _: gpu.launch(launch, stream)
