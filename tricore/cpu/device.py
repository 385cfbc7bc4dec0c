"""The CPU as a grid's device: it allocates the fields, chooses tilings and builds programs."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.box import Box
from tricore.compiler.llvm.target import host
from tricore.compiler.llvm.transformations import may_gain_from_strips
from tricore.cpu import tilings
from tricore.cpu.memory import PAGE, HostMemory, Workspace, memory_in_use, words
from tricore.cpu.planned_tasks import BandedRows, PlannedCpuTasks
from tricore.cpu.program import CpuProgram
from tricore.cpu.tasks import CpuTasks, copy_sweep
from tricore.device.calls import Bound, Frame
from tricore.device.device import Device
from tricore.device.layout import Memory, Storage
from tricore.device.planned import Csr, PlannedAction
from tricore.device.script import Machine, Script
from tricore.machine import cache_sizes, first_cache_size
from tricore.schedule.actions import Action, KernelAction
from tricore.schedule.tiles import Tiling, TilingSearch, tile_axis

#: An allocation below two huge pages stays in the caches, so its NUMA placement does not matter.
_SMALLEST_SPREAD = 4 << 20
#: A round with fewer points per thread than this is too short to time, and is not tuned.
_SMALLEST_TRIAL = 1 << 24
#: A round with fewer is cheap, and its time is noisy, so its trials are made longer.
_SMALLEST_STEADY_TRIAL = 1 << 27


class CpuDevice(Device):
    name, tiles_in_time, _line = "cpu", True, 64

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.workspace = Workspace(self.threads)

    def memory(self, size: int) -> HostMemory:
        """Allocate zeros. The team touches them first, so that each page lies near the core that will use it."""
        memory = HostMemory(size)
        if self.threads > 1 and size >= _SMALLEST_SPREAD:
            itemsize, blank = self.layout.itemsize, words(PAGE // 8)
            pages, shape = (memory.address, PAGE), (size // PAGE, PAGE // itemsize)
            copy_sweep(pages, (blank.ctypes.data, 0), shape, itemsize, self.workspace).run()
        elif self.communicator.size > 1:
            # All ranks do this at once. In a round, each would wait for its neighbours' page faults besides its own.
            memory.bytes[::PAGE] = 0
        return memory

    def check_room(self, what: str, needed: int, held: int) -> None:
        self.host.check(what, needed, max(0, memory_in_use() - held))

    def fetch(self, memory: Memory) -> NDArray[np.uint8]:
        assert isinstance(memory, HostMemory)
        return memory.bytes

    def write(self, storage: Storage, box: Box, values: NDArray[Any]) -> None:
        storage.array(box)[...] = values

    def read(self, storage: Storage, box: Box | None = None) -> NDArray[Any]:
        return np.array(storage.array(box or storage.block), order="C")

    def move(self, old: Storage, new: Storage) -> None:
        if old.block.size:
            self.write(new, old.block, old.array(old.block))

    @contextmanager
    def lend(self, storage: Storage) -> Iterator[NDArray[Any]]:
        block = storage.array(storage.block)
        try:
            yield block
        finally:
            block.flags.writeable = False

    def for_script(self, values: NDArray[Any]) -> tuple[int, object]:
        return values.ctypes.data, values

    def machine(self, script: Script, stops: Mapping[int, Any], on_host: Callable[[Script], Machine]) -> Machine:
        return on_host(script)

    def sparse_rows(self, matrix: Csr, places: NDArray[Any] | None = None) -> BandedRows:
        return BandedRows(self, matrix, places)

    def tiling(self, action: Action) -> Tiling:
        return tilings.first_guess(self, [action], batched=False)._replace(**tilings.fixed(self.knobs))

    def tiling_search(self, actions: Collection[Action], strategy: str) -> TilingSearch:
        fixed, block = tilings.fixed(self.knobs), self.layout.block
        guess = tilings.first_guess(self, actions, batched=True)._replace(**fixed)
        key = repr((host(), first_cache_size(), cache_sizes(), self.threads, self._case(actions, strategy), fixed))
        stencils = [self.stencil(action) for action in actions if isinstance(action, KernelAction)]
        suits_strips = cache(lambda: any(map(may_gain_from_strips, stencils)))  # Only a search needs it.

        def neighbours(best: Tiling) -> list[Tiling]:
            others = tilings.neighbours(best, block[tile_axis(block)], suits_strips())
            return [other for other in others if other._replace(**fixed) == other]

        points = guess.steps * prod(block) // self.threads
        return TilingSearch(key, guess, neighbours, points >= _SMALLEST_TRIAL, 1 + (points < _SMALLEST_STEADY_TRIAL))

    def _program(self, bound: Bound, tiling: Tiling) -> CpuProgram:
        frame, action = Frame(bound.calls, bound.slots), bound.calls[0].action
        if isinstance(action, PlannedAction):
            return CpuProgram(PlannedCpuTasks(self, self.workspace, bound, action).table, frame, bound)
        return CpuProgram(CpuTasks(self, self.workspace, bound, frame, tiling).table, frame, bound)

    def wait(self) -> None:
        """There is nothing to wait for, since work on the CPU is finished when its call returns."""
