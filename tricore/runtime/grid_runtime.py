"""The state behind a grid and its fields. Users hold `Grid` and `Field`; the engine works with these classes."""

import gc
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import count, repeat
from numbers import Integral
from typing import Any
from weakref import WeakSet, ref
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tricore.axes import USED, Vector, lift, widest
from tricore.box import Box
from tricore.cluster.communicator import Communicator
from tricore.cluster.disagreement import Label
from tricore.cluster.interrupts import HeldInterrupts
from tricore.device.layout import Layout, Storage
from tricore.errors import TricoreError
from tricore.knobs import Knobs
from tricore.language.coordinates import AxisPoints
from tricore.language.field_type import FieldType
from tricore.runtime import run_description
from tricore.runtime.call_queue import CallQueue, GridHierarchy
from tricore.runtime.device_choice import open_device
from tricore.runtime.field_memory import totals
from tricore.schedule.decomposition import Axis, Decomposition
from tricore_instrumentation.record import current

#: Functions to call whenever a field gets new memory. `tricore tune` adds one, to compare the results of its trials.
observers: list[Callable[["FieldState", Storage], None]] = []


@dataclass(frozen=True)
class Geometry:
    """The definition of a grid, along the user's one to three axes. It must be the same on all ranks."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    periodic: tuple[bool, ...]
    dtype: np.dtype[Any]
    topology: tuple[int, ...]
    cells: bool = False
    widths: tuple[tuple[float, ...], ...] = ()
    """For each axis, the width of each interval if it is stretched, and else nothing. `spacing` is then their mean."""

    @property
    def points(self) -> tuple[AxisPoints, ...]:
        """Where the points lie along each of the engine's three axes."""
        columns = self.shape, self.periodic, [self.cells] * len(self.shape), self.origin, self.spacing
        return lift(list(map(AxisPoints, *columns, self.widths or repeat(()))), AxisPoints())

    @property
    def stretching(self) -> str:
        """A checksum of the widths, or "" if no axis is stretched."""
        return f"{crc32(repr(self.widths).encode()):08x}" if any(self.widths) else ""


class GridRuntime:
    """What a grid, its fields and its operations share: this rank's block, device and queue. Making one is collective.

    `axes` are the engine's three axes. `finer` is given for a grid that `Grid.coarsen` makes.
    """

    def __init__(
        self,
        geometry: Geometry,
        axes: tuple[Axis, ...],
        ranks: Communicator,
        knobs: Knobs,
        device: str | None,
        threads: int | None,
        strategy: str,
        finer: "GridRuntime | None" = None,
    ) -> None:
        self.geometry, self.communicator, self.knobs, self.finer = geometry, ranks, knobs, finer
        self.ndim, self.decomposition = len(geometry.shape), Decomposition(axes, ranks.rank)
        self.points = geometry.points
        parent = {"the number of the grid that it coarsens": finer.number} if finer else {}
        ranks.agree("a new grid", vars(geometry) | {"widths": geometry.stretching} | parent)
        ranks.grids += 1
        #: Grids, fields and points are numbered as they are made, so that ranks can check that they mean the same ones.
        self.number: int = ranks.grids
        self.field_numbers, self.points_numbers = count(1), count(1)
        self.device = open_device(device, threads, ranks, self.decomposition, self.ndim, geometry.dtype.itemsize, knobs)
        on_one_node = ranks.ranks_on_node == ranks.size
        if strategy == "auto":
            # Within a node the CPUs copy the messages themselves, so overlap has little to hide. A sparse product's
            # overlap costs nothing, though, and spares its ranks a wait for each other.
            hides_little = on_one_node and self.device.name == "cpu" and not axes[2].cuts
            strategy = "plain" if ranks.size == 1 or hides_little else "streams"
        self.strategy = strategy
        facts = run_description.GridFacts(geometry.shape, geometry.dtype.name, geometry.topology, strategy, on_one_node)
        run_description.note_grid(facts)
        hierarchy = finer.queue.hierarchy if finer else GridHierarchy(self.device.new_lock())
        self.queue: CallQueue = CallQueue(self.device, self.decomposition, strategy, hierarchy)
        self.fields: WeakSet[FieldState] = WeakSet()
        self.type_keys: dict[tuple[object, ...], object] = {}
        #: The fields that hold fixed values, by the values' checksum.
        self.fixed_fields: dict[str, FieldState] = {}
        #: The actions of this grid's operations, cached by the signature of the call.
        self.actions: dict[tuple[object, ...], Any] = {}

    def widen_halos(self, reach: Vector) -> None:
        """Make all fields' halos at least `reach` deep. Fields are copied one at a time, to need little memory."""
        with self.queue.lock:
            halo = widest([self.device.layout.halo, reach])
            if halo == self.device.layout.halo:
                return
            if self.queue.editing:
                raise TricoreError("This call must widen the halos, which moves the fields. Make it outside of edit().")
            self.check_memory(replace(self.device.layout, halo=halo))
            self.queue.drain()
            with HeldInterrupts(), current().child("setup"):
                self.queue.programs.clear()
                self.device.widen(halo)
                for field in self.fields:
                    self._move_to_new_layout(field)

    def _move_to_new_layout(self, field: "FieldState") -> None:
        if not field.is_allocated:
            self.count_memory(field)
            return
        # The Storage is updated in place, since another thread may be holding it.
        storage, old = field.storage, copy(field.storage)
        vars(storage).update(vars(self.device.allocate(field.type)))
        self._attach(field, storage)
        self.device.move(old, storage)

    def allocate(self, field: "FieldState") -> None:
        with self.queue.lock:
            if not field.is_allocated:
                self.count_memory(field)
                self.check_memory(self.device.layout)
                with current().child("setup", "allocate"):
                    self._attach(field, self.device.allocate(field.type))

    def _attach(self, field: "FieldState", storage: Storage) -> None:
        storage.label, storage.owner = field.label, ref(field)
        vars(field).update(storage=storage, is_allocated=True)
        self.count_memory(field)
        field.start_memory()
        for observe in observers:
            observe(field, storage)

    def count_memory(self, field: "FieldState") -> None:
        held = field.storage.memory.size if field.is_allocated else 0
        totals.enter(field, self.device.name, self.device.layout.size(field.type), held)

    def check_memory(self, layout: Layout, more: float = 0) -> None:
        """Raise unless the process's fields, and `more` scalar ones, fit when this grid has the given layout."""
        try:
            self._check_memory(layout, more)
        except TricoreError:
            gc.collect()  # Fields that the program has dropped may still be held by reference cycles.
            try:
                self._check_memory(layout, more)
            except TricoreError:
                totals.forget_unallocated()  # The refused fields must not count against a smaller, later grid.
                raise

    def _check_memory(self, layout: Layout, more: float) -> None:
        totals.forget_freed()
        device, shape = self.device, "×".join(map(str, self.geometry.shape))
        needed = totals.needed[device.name] + more * layout.size(FieldType(axes=lift([True] * self.ndim, False)))
        if layout != device.layout:
            needed += sum(layout.size(field.type) - device.layout.size(field.type) for field in self.fields)
        others = ", with those of other grids," * (totals.fields[device.name] > len(self.fields))
        what = f"{round(more) + len(self.fields)} field(s) of this {shape} grid{others}"
        device.check_room(what, int(needed), totals.held[device.name])


class _AllocatedAtFirstUse:
    """Allocates a field as late as possible, when its halos' depth is likely known. The storage then shadows this."""

    def __get__(self, field: "FieldState", owner: type) -> Storage:
        if field is None:
            return self
        field.runtime.allocate(field)
        return field.storage


class FieldState:
    """The type and the storage of a field. `Field` adds the methods that users call."""

    storage = _AllocatedAtFirstUse()
    label: Label

    def __init__(
        self, runtime: GridRuntime, name: str, type: FieldType, wall_fields: Sequence["FieldState"] = ()
    ) -> None:
        self.runtime, self.name, self.type, self.components = runtime, name, type, type.components
        self.axes = tuple(axis for axis, engine_axis in enumerate(USED[runtime.ndim]) if type.axes[engine_axis])
        self.dtype = np.dtype(type.dtype or runtime.geometry.dtype)
        self.storage_order = "interleaved" if type.interleaved else "planar"
        #: The fields that its walls' values are read from.
        self.wall_fields = tuple(wall_fields)
        #: The user's axes across which it lies on faces.
        self.faces = tuple(axis for axis, engine_axis in enumerate(USED[runtime.ndim]) if type.faces[engine_axis])
        self.decomposition = runtime.decomposition.on_faces(type.faces)
        leading = () if type.components is None else (type.components,)
        self.shape = (*leading, *(self.decomposition.axes[a].length for a in range(3) if type.axes[a]))
        self.is_allocated = False
        with runtime.queue.lock:
            #: Stands for the grid, the type and the walls in cache keys, and is quicker to hash.
            self.type_key = runtime.type_keys.setdefault((type, *(g.label for g in wall_fields)), object())
            for g in wall_fields:  # A cached call must know if one of its arguments is also another's g.
                g.type_key = runtime.type_keys.setdefault((g.label,), object())
            number = next(runtime.field_numbers)
            self.label = Label.of(runtime.number, number, f"'{name}' (field {number} of grid {runtime.number})")
            runtime.fields.add(self)
            runtime.count_memory(self)

    def coordinates(self, axis: int, indices: ArrayLike | None = None) -> NDArray[np.float64]:
        """Return the positions of the field's points along an axis of its grid: all, or those at some `indices`.

        >>> plt.pcolormesh(u.coordinates(1), u.coordinates(0), u)
        """
        engine_axis = engine_axis_of(axis, self.runtime.ndim)
        points, faces = self.runtime.points[engine_axis], self.type.faces[engine_axis]
        return points.positions(faces) if indices is None else points.at(2 * np.asarray(indices) - faces)

    def start_memory(self) -> None:
        """Called when the field gets new memory, which is all zeros."""


def engine_axis_of(axis: int, ndim: int) -> int:
    if not isinstance(axis, Integral) or not -ndim <= axis < ndim:
        raise TricoreError(f"axis is {axis!r}, but must be from 0 to {ndim - 1}.")
    return USED[ndim][axis]


def slices(field: FieldState, box: Box) -> tuple[slice, ...]:
    """A box of the engine's three axes, as slices along the axes that the field varies along."""
    return tuple(part for part, varies in zip(box.slices, field.type.axes, strict=True) if varies)


def owned_slabs(field: FieldState) -> Iterator[Box]:
    """This rank's share of a field, slab by slab. Of the ranks that replicate part of a profile, the first owns it."""
    block = field.storage.block
    if block.size and all(varies or lo == 0 for varies, lo in zip(field.type.axes, block.lo, strict=True)):
        yield from field.storage.slabs(block)


def identity(field: FieldState) -> dict[str, object]:
    """What ranks compare in a collective call on a field."""
    axes, box = field.axes, field.type.box
    return {"the field": field.label, "its shape": field.shape, "the tuple of its axes": axes, "its box": box}


def refuse_boxed(field: FieldState, use: str) -> None:
    if field.type.box:
        raise TricoreError(f"'{field.name}' is stored only over a box, so it cannot be used {use}.")
