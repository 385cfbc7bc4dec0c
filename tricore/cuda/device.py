"""A grid's share of a GPU."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore.box import Box
from tricore.cluster.memory_budget import MemoryBudget
from tricore.cluster.thread_guard import Lock, OneThread
from tricore.cuda import kernels
from tricore.cuda.adapter import Gpu
from tricore.cuda.program import Program
from tricore.cuda.streams import MAIN, streams_of
from tricore.cuda.transfers import Transfers
from tricore.device import external_calls, routine_tables
from tricore.device.calls import Bound, Call
from tricore.device.device import Device
from tricore.device.layout import Memory, Storage
from tricore.device.resample_table import resampling_table
from tricore.errors import TricoreError
from tricore.machine import Limit
from tricore.schedule.actions import Action, FunctionAction, KernelAction, PointsAction
from tricore.schedule.plan import Task
from tricore.schedule.resampling import ResampleAction
from tricore.schedule.tiles import Tiling, TilingSearch, tile_axis

#: A kernel on fewer points takes about as long as its launch.
_SMALL = 1 << 22
_STEPS_IN_A_GRAPH, _STEPS_IN_A_ROUND = 32, 4
#: Thread blocks as (columns, rows), the usual best first: where planes have rows, and where they have one.
BLOCK_SHAPES = {1: [(64, 8), (32, 16), (128, 4), (32, 8), (64, 4)], 2: [(256, 1), (128, 1), (512, 1)]}


class Channel(NamedTuple):
    """The buffers for one neighbour and one direction. They are made once, and serve every program."""

    memory: Memory
    pinned: NDArray[np.uint8] | None
    """None where MPI takes device addresses."""
    settled: int
    """The event after which the card has done with them."""


class CudaDevice(Device):
    name, tiles_in_time, _line = "cuda", False, 128

    def __init__(self, gpu: Gpu, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.gpu, self.streams = gpu, streams_of(gpu)
        self.transfers = Transfers(gpu, self.layout.itemsize, self.threads)
        self._card = MemoryBudget(self.communicator, Limit(gpu.total_memory, f"the GPU {gpu.name} has", gpu.uuid))
        self.is_small = prod(self.layout.block) < _SMALL
        self._shapes = BLOCK_SHAPES[tile_axis(self.layout.block)]
        self._channels: dict[tuple[int, bool], Channel] = {}

    def new_lock(self) -> Lock:
        """All grids on a card share its streams."""
        ranks = self.communicator
        return OneThread(*ranks.lock.locks, self.streams.lock) if ranks.size > 1 else self.streams.lock

    def memory(self, size: int) -> Memory:
        self.gpu.use()
        return self.gpu.zeros(size, self.streams[MAIN])

    def check_room(self, what: str, needed: int, held: int) -> None:
        if needed > (room := self.gpu.free_memory() + held):
            raise TricoreError(
                f"{what} need {needed / 2**30:,.1f} GiB on the GPU {self.gpu.name}, which has {room / 2**30:,.1f} GiB "
                "for them. Use a smaller grid, float32, or more GPUs."
            )
        self._card.check(what, needed, remedy="Use a smaller grid, float32, or a GPU for each rank.")

    def fetch(self, memory: Memory) -> NDArray[np.uint8]:
        return self.transfers.fetch(memory)

    def write(self, storage: Storage, box: Box, values: NDArray[Any]) -> None:
        self.transfers.write(storage, box, values)

    def read(self, storage: Storage, box: Box | None = None) -> NDArray[Any]:
        return self.transfers.read(storage, box or storage.block)

    def move(self, old: Storage, new: Storage) -> None:
        self.transfers.move(old, new, old.block)

    @contextmanager
    def lend(self, storage: Storage) -> Iterator[Any]:
        self.gpu.use()
        self.streams.finish()
        self.gpu.release()
        try:
            yield storage.array(self.block)
        finally:
            self.streams.follow_user(self.streams[MAIN])

    def tiling(self, action: Action) -> Tiling:
        return Tiling(1, *self._shapes[0])

    def tiling_search(self, actions: Collection[Action], strategy: str) -> TilingSearch:
        """Between ranks a round is one step, since nothing is tiled in time."""
        steps = 1 if self.communicator.size > 1 else _STEPS_IN_A_GRAPH if self.is_small else _STEPS_IN_A_ROUND
        options = [Tiling(steps, *shape) for shape in self._shapes]
        key = repr((self.gpu.name, self.communicator.size > 1, self._case(actions, strategy)))
        return TilingSearch(key, options[0], lambda best: [o for o in options if o != best], not self.is_small)

    def program(self, bound: Bound, tiling: Tiling) -> Program:
        return Program(self, bound, tiling)

    def wait(self) -> None:
        self.streams.follow_user(self.streams[MAIN])
        self.streams.finish()

    def channel(self, task: Task) -> Channel:
        key, size = (task.peer, task.is_outgoing), task.size * self.layout.itemsize
        if key not in self._channels or self._channels[key].memory.size < size:
            memory = self.memory(size)
            pinned = None if self.communicator.is_cuda_aware else self.gpu.pinned(size)
            self._channels[key] = Channel(memory, pinned, self.gpu.event(memory))
            self.gpu.record(self._channels[key].settled, self.streams[MAIN])  # The memory is still being zeroed.
        return self._channels[key]

    def kernel(self, action: Action, tiling: Tiling) -> Any:
        by_shape = self._compiled.setdefault(action, {})
        shape = tiling[1:] if isinstance(action, KernelAction) else None
        if shape not in by_shape:
            by_shape[shape] = self._compile(action, tiling)
        return by_shape[shape]

    def _compile(self, action: Action, tiling: Tiling) -> object:
        if isinstance(action, KernelAction):
            return kernels.StencilKernel(self.gpu, self.stencil(action), tiling)
        if isinstance(action, ResampleAction):
            on_card = self.transfers.table(resampling_table(action, self.layout, self.block))
            return kernels.ResampleKernel(self.gpu, self.layout.itemsize, action, on_card)
        assert isinstance(action, PointsAction)
        records = not action.footprint.writes
        function = kernels.routine(self.gpu, "record" if records else "inject", self.layout.itemsize)
        table = routine_tables.points_table(action, [*map(self.layout.strides, action.fields)], self.block)
        return kernels.PointsKernel(function, records, table, self.transfers.table(table))

    def call_function(self, call: Call, box: Box, stream: int) -> None:
        """Run the user's own function on a portion, in its place on a stream."""
        action, main = call.action, self.streams[MAIN]
        assert isinstance(action, FunctionAction)
        if not action.needs_host:
            with self.streams.lent(stream):
                external_calls.apply(call, box, self.threads)
            return
        # Transfers are on the main stream, so it takes the other's turn.
        self.gpu.wait(main, self.streams.mark(stream))
        arrays = external_calls.apply(call, box, self.threads, self.transfers.read)
        for slot in action.written:
            self.transfers.write(call.storages[slot], box, arrays[slot])
        self.gpu.wait(stream, self.streams.mark(main))
