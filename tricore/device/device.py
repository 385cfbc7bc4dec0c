"""The interface between a grid and the back end that holds its fields and runs its plans."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any, Protocol
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from tricore.axes import Vector, lift
from tricore.box import Box
from tricore.cluster.communicator import Communicator
from tricore.cluster.memory_budget import MemoryBudget
from tricore.cluster.thread_guard import Lock
from tricore.compiler.stencil import Stencil
from tricore.device.calls import Bound, Call, Follows, Launch
from tricore.device.layout import Layout, Memory, Storage
from tricore.device.planned import Csr, PlannedAction, SparseRows
from tricore.device.script import Machine, Script
from tricore.knobs import Knobs
from tricore.language.field_type import FieldType
from tricore.schedule.actions import Action, KernelAction
from tricore.schedule.decomposition import Decomposition
from tricore.schedule.partial_plans import is_partial, partial_tasks
from tricore.schedule.tiles import Tiling, TilingSearch

#: Halos start deep enough for order 8 and for receivers, so that most programs never have to widen them.
_FIRST_HALO = 4
#: Rows of at most this many points are short, and a box of so many points repays the compiling of code for them.
_LONGEST_SHORT_ROW, _SMALLEST_LAYER = 32, 1 << 13


class Program(Protocol):
    """A plan made ready to run. It serves any calls with the same actions and pattern of fields."""

    def bind(self, calls: Sequence[Call], follows: Follows | None = None) -> Launch:
        """Fix the calls' fields and regions. Each run of the launch adds `follows` to the rank's history."""


@dataclass(frozen=True, eq=False)
class _WholeOrPartial:
    """Under `tricore overlap`, the same calls run a partial plan in the timed region and the whole plan elsewhere."""

    whole: Program
    partial: Program

    def bind(self, calls: Sequence[Call], follows: Follows | None = None) -> Launch:
        return (self.partial if is_partial(calls[0].region) else self.whole).bind(calls, follows)


class Device(ABC):
    name: str
    tiles_in_time: bool
    _line: int

    def __init__(
        self,
        communicator: Communicator,
        decomposition: Decomposition,
        ndim: int,
        itemsize: int,
        threads: int,
        knobs: Knobs,
    ) -> None:
        self.knobs, self._decomposition = knobs, decomposition
        self.communicator, self.block, self.threads = communicator, decomposition.block, threads
        self.host = MemoryBudget(communicator)
        halo = lift([_FIRST_HALO] * ndim, 0)
        self.layout = Layout(decomposition.largest_block.shape, halo, itemsize, self._line)
        self.has_halos = tuple(axis.parts > 1 or axis.periodic for axis in decomposition.axes)
        #: The machine code of each action, in each of the variants that tilings have asked for.
        self.compiled: WeakKeyDictionary[Action, dict[object, Any]] = WeakKeyDictionary()
        #: The same for stencils, which actions share if they differ only in their points, as with a moving `over=`.
        self.stencil_code: WeakValueDictionary[object, Any] = WeakValueDictionary()

    def new_lock(self) -> Lock:
        """The lock that serializes Python threads on a grid and its coarser grids."""
        return self.communicator.lock if self.communicator.size > 1 else RLock()

    def widen(self, halo: Vector) -> None:
        """Deepen the halos. The caller must then move the fields and drop its programs."""
        self.layout = replace(self.layout, halo=halo)
        self.compiled.clear()

    def allocate(self, field: FieldType) -> Storage:
        return Storage(self.layout, field, self._decomposition.on_faces(field.faces).block, self.memory)

    def stencil(self, action: KernelAction) -> Stencil:
        layout, strides = self.layout, tuple(map(self.layout.strides, (*action.addressed, *action.fields)))
        loops = action.stage, action.unroll, action.jam
        shapes = layout.itemsize, strides, action.lattice, layout.block
        box = action.footprint.box
        is_short = box.shape[2] <= _LONGEST_SHORT_ROW and box.size >= _SMALLEST_LAYER
        kept = frozenset(range(len(action.addressed)))
        return Stencil(action.trace, action.numbers, *shapes, *loops, is_short, walls=action.walls, streamed=kept)

    def program(self, bound: Bound, tiling: Tiling) -> Program:
        if isinstance(action := bound.calls[0].action, PlannedAction):
            bound = bound._replace(plan=replace(bound.plan, tasks=action.tasks))
        whole = self._program(bound, tiling)
        if (kept := partial_tasks(bound.plan.tasks)) is None:
            return whole
        partial = replace(bound.plan, tasks=tuple(kept.values()), is_whole=False)
        return _WholeOrPartial(whole, self._program(bound._replace(plan=partial), tiling))

    def _case(self, actions: Collection[Action], strategy: str) -> str:
        """The part of a tuned tiling's cache key that describes the work, as opposed to the hardware."""
        kernels = sorted({(action.name, action.reach, len(action.fields)) for action in actions})
        arrays = sorted({field.group for action in actions for field in action.fields})
        return repr((self.layout, self.has_halos, self.communicator.ranks_on_node, strategy, kernels, arrays))

    # Memory

    @abstractmethod
    def memory(self, size: int) -> Memory: ...

    @abstractmethod
    def check_room(self, what: str, needed: int, held: int) -> None:
        """Refuse fields of `needed` bytes on each rank, of which `held` are allocated, if they cannot fit."""

    @abstractmethod
    def fetch(self, memory: Memory) -> NDArray[np.uint8]: ...

    @abstractmethod
    def write(self, storage: Storage, box: Box, values: NDArray[Any]) -> None:
        """Set a box from host values of its shape."""

    @abstractmethod
    def read(self, storage: Storage, box: Box | None = None) -> NDArray[Any]:
        """A box of the block, by default all of it, as a new host array."""

    @abstractmethod
    def move(self, old: Storage, new: Storage) -> None: ...

    @abstractmethod
    def lend(self, storage: Storage) -> AbstractContextManager[Any]:
        """A view of the block for the user's own code."""

    @abstractmethod
    def sparse_rows(self, matrix: Csr, places: NDArray[Any] | None = None) -> SparseRows:
        """Copy a matrix to the device, for a `RowsProduct`."""

    @abstractmethod
    def for_script(self, values: NDArray[Any]) -> tuple[int, object]:
        """The address at which a script finds a contiguous array, and what keeps that memory alive."""

    # Work

    @abstractmethod
    def machine(self, script: Script, stops: Mapping[int, Any], on_host: Callable[[Script], Machine]) -> Machine:
        """What runs a script. `stops` has the launch of each `run`, and `on_host` makes the host's own machine."""

    @abstractmethod
    def tiling(self, action: Action) -> Tiling:
        """The tiling for a call outside a batch."""

    @abstractmethod
    def tiling_search(self, actions: Collection[Action], strategy: str) -> TilingSearch: ...

    @abstractmethod
    def _program(self, bound: Bound, tiling: Tiling) -> Program: ...

    @abstractmethod
    def wait(self) -> None:
        """Return when all work given to the device, by tricore or by the user, is done."""
