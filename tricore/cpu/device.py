"""A grid's share of the CPU: its threads, its fields' memory and its compiled routines."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.axes import ZERO
from tricore.box import Box
from tricore.compiler.llvm import emitter
from tricore.compiler.llvm.jit import Library
from tricore.compiler.llvm.target import host
from tricore.cpu import resample_routine, routines, tilings
from tricore.cpu.memory import HostMemory, words, zeros
from tricore.cpu.program import Program
from tricore.cpu.sweep import Entry, Sweep
from tricore.cpu.tasks import COPY_TILING, Compiled
from tricore.device import routine_tables
from tricore.device.calls import Bound
from tricore.device.device import Device
from tricore.device.layout import Memory, Storage
from tricore.device.resample_table import resampling_table
from tricore.machine import cache_sizes, resident_memory
from tricore.schedule.actions import Action, KernelAction, PointsAction
from tricore.schedule.resampling import ResampleAction
from tricore.schedule.tiles import Tiling, TilingSearch, tile_axis

_PAGE = 4096
#: Fewer bytes than two huge pages live in the caches, wherever their pages lie.
_SMALLEST_SPREAD = 4 << 20
#: A round of fewer points, per thread, is not tuned.
_SMALLEST_TRIAL = 1 << 24


class CpuDevice(Device):
    name, tiles_in_time, _line = "cpu", True, 64

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._spaces: dict[object, NDArray[np.uint8]] = {}

    def memory(self, size: int) -> HostMemory:
        """It is first touched by the team, so that its pages lie near the cores that will use them."""
        memory = HostMemory(size)
        if self.threads > 1 and size >= _SMALLEST_SPREAD:
            pages, itemsize, blank = size // _PAGE, self.layout.itemsize, words(_PAGE // 8)
            ends = (memory.address, (_PAGE, 0, itemsize), False), (blank.ctypes.data, (0, 0, itemsize), False)
            library, everything = routines.compiled(routines.copy, itemsize), Box(ZERO, (pages, 1, _PAGE // itemsize))
            entry = Entry(library, blank.ctypes.data, routine_tables.copy_table(*ends), everything)
            Sweep([entry], COPY_TILING, 2, self.scratch(0)).run(2**62)
        return memory

    def check_room(self, what: str, needed: int, held: int) -> None:
        self.host.check(what, needed, max(0, resident_memory() - held))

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
        block = storage.array(self.block)
        try:
            yield block
        finally:
            block.flags.writeable = False

    def tiling(self, action: Action) -> Tiling:
        return tilings.first_guess(self, [action], batched=False)._replace(**tilings.fixed(self.knobs))

    def tiling_search(self, actions: Collection[Action], strategy: str) -> TilingSearch:
        fixed, block = tilings.fixed(self.knobs), self.layout.block
        guess = tilings.first_guess(self, actions, batched=True)._replace(**fixed)
        key = repr((host(), cache_sizes(), self.threads, self._case(actions, strategy), fixed))

        def neighbours(best: Tiling) -> list[Tiling]:
            return [
                other for other in tilings.neighbours(best, block[tile_axis(block)]) if other._replace(**fixed) == other
            ]

        long_enough = guess.steps * prod(block) >= _SMALLEST_TRIAL * self.threads
        return TilingSearch(key, guess, neighbours, long_enough)

    def program(self, bound: Bound, tiling: Tiling) -> Program:
        return Program(self, bound, tiling)

    def wait(self) -> None:
        """Work is done when its call returns."""

    def space(self, purpose: object, size: int) -> NDArray[np.uint8]:
        """Memory that all of the grid's programs share for one purpose, since only one runs at a time."""
        if purpose not in self._spaces or len(self._spaces[purpose]) < size:
            self._spaces[purpose] = zeros(size)
        return self._spaces[purpose][:size]

    def scratch(self, size: int) -> NDArray[np.uint8]:
        """A row for each thread."""
        row = (size // _PAGE + 1) * _PAGE
        return self.space("scratch", self.threads * row).reshape(self.threads, row)

    def compiled(self, action: Action) -> Compiled:
        if action not in self._compiled:
            self._compiled[action] = self._compile(action)
        found: Compiled = self._compiled[action]
        return found

    def _compile(self, action: Action) -> Compiled:
        if isinstance(action, PointsAction):
            routine = routines.inject if action.footprint.writes else routines.record
            table = routine_tables.points_table(action, [*map(self.layout.strides, action.fields)], self.block)
            return Compiled(routines.compiled(routine, self.layout.itemsize), table)
        if isinstance(action, ResampleAction):
            return Compiled(
                resample_routine.library(action, self.layout), resampling_table(action, self.layout, self.block)
            )
        assert isinstance(action, KernelAction)
        text, scratch = emitter.emitted(self.stencil(action), host())
        return Compiled(Library(text), scratch=scratch)
