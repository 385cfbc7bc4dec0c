"""A grid's share of the CPU: its threads, its fields' memory and its compiled routines."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from tricore.axes import ZERO, Vector, lift
from tricore.box import Box
from tricore.cluster.communicator import Communicator
from tricore.compiler import stencil
from tricore.compiler.jit import Library
from tricore.compiler.target import host
from tricore.cpu import routines, tables
from tricore.cpu.memory import Layout, Storage, words, zeros
from tricore.cpu.placement import settle
from tricore.cpu.sweep import Entry, Sweep
from tricore.cpu.team import team
from tricore.language.trace import FieldType
from tricore.schedule.actions import Action, KernelAction, PointsAction
from tricore.schedule.decomposition import Decomposition
from tricore.schedule.tiles import Tiling, tile_axis

#: Halos start deep enough for order 8 and for receivers, so that most programs never widen them.
_FIRST_HALO = 4
_PAGE = 4096
COPY_TILING = Tiling(steps=1, width=1 << 16, depth=64)


class Compiled(NamedTuple):
    library: Library
    table: NDArray[np.int64] | None = None
    scratch: int = 0


class Device:
    def __init__(
        self,
        communicator: Communicator,
        decomposition: Decomposition,
        ndim: int,
        itemsize: int,
        threads: int | None,
    ) -> None:
        self.communicator, self.block = communicator, decomposition.block
        placement = settle(communicator, threads)
        self.threads = placement.threads
        team().grow(placement.threads, placement.cores)
        self.layout = Layout(decomposition.largest_block.shape, lift([_FIRST_HALO] * ndim, 0), itemsize)
        self.tile_axis = tile_axis(self.layout.block)
        self.has_halos = tuple(axis.parts > 1 or axis.periodic for axis in decomposition.axes)
        self._compiled: WeakKeyDictionary[Action, Compiled] = WeakKeyDictionary()
        self._spaces: dict[object, NDArray[np.uint8]] = {}

    def widen(self, halo: Vector) -> None:
        """Change the layout. The caller moves the fields and drops its programs."""
        self.layout = Layout(self.layout.block, halo, self.layout.itemsize)
        self._compiled.clear()

    def allocate(self, field: FieldType) -> Storage:
        """Zeros, first touched by the team, so that their pages lie near the cores that will use them."""
        storage = Storage(self.layout, field, self.block)
        if self.threads > 1 and (pages := len(storage.bytes) // _PAGE):
            itemsize, blank = self.layout.itemsize, words(_PAGE // 8)
            table = tables.copy_table(
                (storage.bytes.ctypes.data, (_PAGE, 0, itemsize), False),
                (blank.ctypes.data, (0, 0, itemsize), False),
            )
            everything = Box(ZERO, (pages, 1, _PAGE // itemsize))
            entry = Entry(routines.compiled(routines.copy, itemsize), blank.ctypes.data, table, everything)
            Sweep([entry], COPY_TILING, 2, self.scratch(0)).run(2**62)
        return storage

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
        return self._compiled[action]

    def _compile(self, action: Action) -> Compiled:
        strides, itemsize = tuple(map(self.layout.strides, action.fields)), self.layout.itemsize
        if isinstance(action, PointsAction):
            routine = routines.inject if action.footprint.writes else routines.record
            return Compiled(routines.compiled(routine, itemsize), tables.points_table(action, strides, self.block))
        assert isinstance(action, KernelAction)
        baked = stencil.Stencil(
            action.trace, action.numbers, itemsize, strides, action.lattice, self.layout.block, action.stage
        )
        text, scratch = stencil.emit(baked, host())
        return Compiled(Library(text), scratch=scratch)
