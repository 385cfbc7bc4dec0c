"""The grid: a shape, shared among ranks."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import count
from math import isfinite, prod
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NoReturn
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tricore.axes import USED, Vector, lift, lower, widest
from tricore.box import Box
from tricore.cluster import postponed_calls, termination
from tricore.cluster.communicator import communicator
from tricore.cluster.interrupts import HeldInterrupts
from tricore.errors import TricoreError
from tricore.grid.field import Field
from tricore.grid.points import Points
from tricore.language.trace import FieldType
from tricore.runtime import field_memory, grid_settings, run_description
from tricore.runtime.call_queue import GridHierarchy, Runner
from tricore.runtime.device_choice import open_device
from tricore.schedule.decomposition import Axis, Decomposition, best_topology
from tricore_instrumentation.record import current

_DEFINITION = ("shape", "spacing", "origin", "periodic", "dtype", "topology")


def _sequence(value: Any) -> tuple[Any, ...]:
    return tuple(value) if np.iterable(value) and not isinstance(value, str) else (value,)


def _counts(name: str, value: Any) -> tuple[int, ...]:
    counts = _sequence(value)
    if not 1 <= len(counts) <= 3 or not all(isinstance(n, Integral) and int(n) > 0 for n in counts):
        raise TricoreError(f"{name} is {value!r}, but must be one to three positive whole numbers.")
    return tuple(map(int, counts))


def _per_axis(name: str, value: Any, ndim: int) -> tuple[float, ...]:
    values = _sequence(value) if np.iterable(value) else (np.asarray(value)[()],) * ndim
    if len(values) != ndim or not all(isinstance(v, Real | np.bool_) and isfinite(v) for v in values):
        raise TricoreError(f"{name} is {value!r}, but must be one value, or one for each of the {ndim} axes.")
    return tuple(map(float, values))


def _real_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        if np.dtype(dtype) in (np.float32, np.float64):
            return np.dtype(dtype)
    except TypeError:
        pass
    raise TricoreError(f"dtype is {dtype!r}, but must be float32 or float64.")


class Grid:
    """A regular grid of one to three axes, of which each rank holds a block.

    Parameters
    ----------
    shape
        Global points along each axis. The last axis is contiguous.
    spacing, origin, periodic
        One value, or one for each axis. Point i lies at ``origin + i * spacing``.
    dtype
        "float32" or "float64", for all fields and all arithmetic.
    comm
        An mpi4py communicator; by default the whole job.
    topology
        Blocks along each axis; by default those with the cheapest cuts.
    device, threads, strategy
        By default from TRICORE_DEVICE, TRICORE_THREADS and TRICORE_STRATEGY, else tuned, else chosen.

    Examples
    --------
    >>> grid = Grid((64, 64), spacing=0.1, periodic=(True, False))
    >>> u, new = grid.fields("u", "new")
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        spacing: float | Sequence[float] = 1.0,
        origin: float | Sequence[float] = 0.0,
        periodic: bool | Sequence[bool] = False,
        dtype: DTypeLike = "float64",
        comm: Any = None,
        topology: Sequence[int] | None = None,
        device: str | None = None,
        threads: int | None = None,
        strategy: str | None = None,
        *,
        _cuts: tuple[int, ...] = (),  # Of the last axis, for the rows of a sparse matrix.
    ) -> None:
        termination.watch()
        self._communicator = ranks = communicator(comm)
        self.rank, self.ranks = ranks.rank, ranks.size
        self.shape = _counts("shape", shape)
        self.ndim = len(self.shape)
        self.spacing = _per_axis("spacing", spacing, self.ndim)
        if min(self.spacing) <= 0:
            raise TricoreError(f"spacing is {spacing!r}, but must be positive.")
        self.origin = _per_axis("origin", origin, self.ndim)
        self.periodic = tuple(map(bool, _per_axis("periodic", periodic, self.ndim)))
        self.dtype = _real_type(dtype)
        self._finer: Grid | None = None
        with ranks.lock:
            postponed_calls.run()
            self._knobs, strategy = grid_settings.agreed(ranks, strategy)
            self.topology = self._topology(grid_settings.topology(self._knobs, topology, self.ndim, self.ranks))
            axes = map(Axis, lift(self.shape, 1), lift(self.topology, 1), lift(self.periodic, False), ((), (), _cuts))
            self._open(tuple(axes), device, threads, strategy)

    def _open(self, axes: tuple[Axis, ...], device: str | None, threads: int | None, strategy: str) -> None:
        """Take up this rank's block, with no fields yet."""
        ranks, self._decomposition = self._communicator, Decomposition(axes, self.rank)
        finer = {"the number of the grid that it coarsens": self._finer._number} if self._finer else {}
        ranks.agree("a new grid", {name: getattr(self, name) for name in _DEFINITION} | finer)
        #: Its place among the grids of its ranks, and the numbers for its next field and points. Ranks compare them.
        self._number: int = ranks.grids + 1
        ranks.grids, self._field_numbers, self._points_numbers = self._number, count(1), count(1)
        #: This rank's part of the grid, as slices of global indices.
        self.block = lower(self._decomposition.block.slices, self.ndim)
        self._device = open_device(
            device, threads, ranks, self._decomposition, self.ndim, self.dtype.itemsize, self._knobs
        )
        self.device, self.threads = self._device.name, self._device.threads

        if strategy == "auto":
            # Within a node, CPUs do the copying themselves, so there is little to hide.
            is_local = ranks.ranks_on_node == ranks.size and self.device == "cpu"
            strategy = "plain" if is_local or ranks.size == 1 else "streams"
        self.strategy = strategy
        layout = {"topology": self.topology, "strategy": strategy, "on_one_node": ranks.ranks_on_node == ranks.size}
        run_description.note("grids", shape=self.shape, dtype=self.dtype.name, **layout)
        family: GridHierarchy = self._finer._runner.family if self._finer else GridHierarchy(self._device.new_lock())
        self._runner: Runner = Runner(self._device, self._decomposition, self.strategy, family)
        self._fields: WeakSet[Field] = WeakSet()
        self._kinds: dict[FieldType, object] = {}
        self._bound: dict[tuple[object, ...], Any] = {}

    def _topology(self, given: Sequence[int] | None) -> tuple[int, ...]:
        if given is None:
            usable = lift([True] * self.ndim, False)
            return lower(best_topology(lift(self.shape, 1), self.ranks, usable), self.ndim)
        parts = _counts("topology", given)
        if len(parts) != self.ndim or prod(parts) != self.ranks:
            raise TricoreError(
                f"topology is {given!r}, but must be {self.ndim} numbers whose product is the {self.ranks} rank(s)."
            )
        return parts

    def _own_axes(self, axes: Sequence[int] | None) -> list[int]:
        """The engine's axes for some of the user's, by default all."""
        given = range(self.ndim) if axes is None else _sequence(axes)
        valid = all(isinstance(axis, Integral) and -self.ndim <= int(axis) < self.ndim for axis in given)
        own = [USED[self.ndim][axis] for axis in given] if valid else []
        if not own or own != sorted(set(own)):
            raise TricoreError(f"axes is {axes!r}, but must be axes from 0 to {self.ndim - 1}, in rising order.")
        return own

    def __repr__(self) -> str:
        return f"Grid({self.shape}, dtype='{self.dtype}', topology={self.topology})"

    def __copy__(self) -> "Grid":
        """A grid never changes, so it is its own copy."""
        return self

    def __deepcopy__(self, memo: object) -> "Grid":
        return self

    def __reduce__(self) -> NoReturn:
        raise TricoreError(f"{self!r} belongs to the ranks of this job, and cannot be pickled. Make it anew.")

    def field(
        self,
        name: str,
        components: int | None = None,
        axes: Sequence[int] | None = None,
        outside: str = "zero",
        storage_order: str | None = None,
        over: Any = None,
    ) -> Field:
        """A field of zeros. The name is only a label.

        With `axes` it is a profile, which varies along those axes alone. Beyond a rim that is not
        periodic it reads as zero or, with ``outside="edge"``, as its nearest point.

        Components lie each in an array of its own or, with ``storage_order="interleaved"``, side by side at each
        point. Only the speed depends on it, and so by default it may be tuned.

        With `over`, a slice for each axis, it takes memory only on that box, where calls may use it at offset zero.
        """
        if not isinstance(name, str):
            raise TricoreError(f"A field's name must be a string, not {name!r}.")
        if components is not None and not (isinstance(components, Integral) and components > 0):
            raise TricoreError(f"components is {components!r}, but must be None or a positive whole number.")
        if outside not in ("zero", "edge"):
            raise TricoreError(f"outside is {outside!r}, but must be 'zero' or 'edge'.")
        if storage_order not in (None, "planar", "interleaved"):
            raise TricoreError(f"storage_order is {storage_order!r}, but must be 'planar' or 'interleaved'.")
        own = self._own_axes(axes)
        varies = tuple(axis in own for axis in range(3))
        if components is not None:
            storage_order = grid_settings.chosen(self._knobs, "storage_order", storage_order, name) or "planar"
            run_description.note("fields", name=name, components=int(components), storage_order=storage_order)
        interleaved, box = storage_order == "interleaved", self._box(over, len(own))
        return self._new_field(name, FieldType(components, varies, outside == "edge", interleaved, box))

    def _new_field(self, name: str, type: FieldType) -> Field:
        with self._runner.lock:
            field = Field(self, name, type)
            self._fields.add(field)
            field_memory.count(field)
        return field

    def _box(self, over: Any, axes: int) -> Box | None:
        if over is None:
            return None
        try:
            spans = [range(length)[part] for part, length in zip(np.index_exp[over], self.shape, strict=True)]
        except (TypeError, ValueError, IndexError):
            spans = []
        if not spans or axes < self.ndim or not all(isinstance(s, range) and s and s.step == 1 for s in spans):
            raise TricoreError(
                f"over is {over!r}, but must be a slice with points and no step for each axis, as in np.s_[:, :20], "
                "of a field that is not a profile."
            )
        return Box(lift([s.start for s in spans], 0), lift([s.stop for s in spans], 1))

    def fields(self, *names: str) -> tuple[Field, ...]:
        """A plain field for each name."""
        return tuple(self.field(name) for name in names)

    def check_memory(self, fields: float = 0) -> None:
        """Refuse now, and not when they are first used, if the fields made so far and so many more cannot fit."""
        if not (isinstance(fields, Real) and 0 <= fields < 2**63):
            raise TricoreError(f"fields is {fields!r}, but must be a number, zero or more.")
        with self._runner.lock:
            field_memory.check(self, self._device.layout, fields)

    def points(self, coordinates: ArrayLike, mirror: int | None = None) -> Points:
        """Off-grid points, one in each row of `coordinates`. Every rank passes all of them.

        `mirror` is an axis about whose first point the fields are odd, as pressure is about a free surface.
        """
        return Points(self, coordinates, mirror)

    def save(self, path: str | os.PathLike[str], fields: Mapping[str, Field | Points], /, **attrs: Any) -> None:
        """Write an HDF5 checkpoint, with a dataset for each key: a field, or the traces that points have recorded.

        It replaces an older file only when it is whole and on the disk. `attrs`, which are the first rank's, may be
        numbers, text, None, lists and dictionaries of them, and NumPy arrays.
        """
        from tricore.checkpoint import save_and_load

        save_and_load.save(self, Path(path), fields, attrs)

    def load(self, path: str | os.PathLike[str], fields: Mapping[str, Field | Points]) -> dict[str, Any]:
        """Fill fields and points from a checkpoint of this grid, saved on any ranks and device. Returns its attrs.

        A file that is damaged or does not fit is refused before anything changes.
        """
        from tricore.checkpoint import save_and_load

        return save_and_load.load(self, Path(path), fields)

    def coarsen(self, axes: Sequence[int] | None = None) -> "Grid":
        """A grid over the same extent with half as many intervals, rounded up, along `axes`, by default all.

        Its blocks lie under this grid's, so some may be empty. It has this grid's settings, and shares its batches.
        `tc.restrict` and `tc.prolong` move values between the two.
        """
        chosen = self._own_axes(axes)
        old = self._decomposition.axes
        new = tuple(axis.coarser() if a in chosen else axis for a, axis in enumerate(old))
        ratios = [a.intervals / b.intervals if b.intervals else 1 for a, b in zip(old, new, strict=True)]
        coarse = object.__new__(type(self))
        vars(coarse).update(vars(self))
        coarse._finer, coarse.shape = self, lower([axis.length for axis in new], self.ndim)
        coarse.spacing = tuple(h * ratio for h, ratio in zip(self.spacing, lower(ratios, self.ndim), strict=True))
        with self._runner.lock:
            coarse._open(new, self.device, self.threads, self.strategy)
        return coarse

    def batch(self) -> AbstractContextManager[None]:
        """Let the calls inside this `with` be queued and tiled in time. The results are the same.

        A call that needs values runs the queue first. If an exception leaves the batch, the calls that were made
        before it still take effect: what is queued runs at the next call of tricore.
        """
        return self._runner.batch()

    def _make_room(self, reach: Vector) -> None:
        """Widen the halos of all fields, one field at a time, if they are too shallow."""
        with self._runner.lock:
            halo = widest([self._device.layout.halo, reach])
            if halo == self._device.layout.halo:
                return
            if self._runner.editing:
                raise TricoreError("This call must widen the halos, which moves the fields. Make it outside of edit().")
            field_memory.check(self, replace(self._device.layout, halo=halo))
            self._runner.drain()
            with HeldInterrupts(), current().child("setup"):
                self._runner.programs.clear()
                self._device.widen(halo)
                for field in self._fields:
                    field._move()
