"""Off-grid points: sources and receivers."""

from dataclasses import replace
from itertools import product
from time import perf_counter_ns
from typing import Any, NoReturn
from weakref import ref
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tricore.axes import USED, ZERO, lower, only, widest
from tricore.box import Box
from tricore.cluster.disagreement import Label
from tricore.device.calls import Call
from tricore.errors import TricoreError
from tricore.grid.field import Field
from tricore.grid.held_points import hold
from tricore.grid.point_arguments import interpolation_of, real_and_imaginary, table_of
from tricore.language.graph import Array
from tricore.language.numbers import Untraceable
from tricore.runtime import point_taps, point_values
from tricore.runtime.grid_runtime import refuse_boxed
from tricore.runtime.loop_trace import Recorded, check_escape, injected, is_tracing_loop, noting_in, tracing
from tricore.runtime.point_walls import FollowedWalls
from tricore.runtime.points_state import PointsState, Samples
from tricore.runtime.values import refuse_masked, too_large
from tricore.schedule.actions import PointsAction, PointTaps
from tricore.schedule.halo import halo_for
from tricore.schedule.plan import Footprint
from tricore_instrumentation.record import current

_NO_FACES = (False,) * 3
_copy_or_overflow = np.errstate(over="raise")(np.copyto)


class Points(PointsState):
    """Sources or receivers anywhere in a grid, made by `Grid.points`. Each touches up to eight grid points per axis.

    Examples
    --------
    >>> points = grid.points([[0.25, 0.1], [0.35, 0.1]])
    >>> points.inject(u, [1.0, 2.0])
    >>> points.record(u)
    >>> samples = points.traces()
    """

    def __init__(
        self, grid: Any, coordinates: ArrayLike, mirror: int | None = None, interpolation: str = "sinc"
    ) -> None:
        self.grid, self.runtime = grid, grid.runtime
        table = table_of(coordinates, grid.ndim)
        self._checksum = crc32(table.tobytes(), 0 if interpolation == "sinc" else 1)
        self._options, number = (mirror, interpolation), next(self.runtime.points_numbers)
        self.label = Label.of(self.runtime.number, number, f"number {number} of grid {self.runtime.number}")
        facts = {
            "the set of points": self.label,
            "the count of points": len(table),
            "the interpolation": str(interpolation),
            "the checksum of the coordinates": f"{self._checksum:08x}",
            "mirror": str(mirror),
        }
        self.runtime.communicator.agree("new points", facts)
        self._count, self._interpolation = len(table), interpolation_of(grid, mirror, interpolation)
        self._taps: dict[tuple[bool, ...], PointTaps] = {}
        self._actions: dict[tuple[object, ...], PointsAction] = {}
        self._check_inside(table)
        table.flags.writeable = False  # The taps are computed once, and would not follow a change.
        self.coordinates = table
        self.local_points = self._recorded_here()
        self.clear()

    def _check_inside(self, table: NDArray[np.float64]) -> None:
        for axis, line in enumerate(lower(self.runtime.points, self.grid.ndim)):
            (first, last), x = line.ends, table[:, axis]
            margin = point_taps.ON_GRID * min(line.widths or [line.spacing])
            is_inside = np.isfinite(x) if line.periodic else (x >= first - margin) & (x <= last + margin)
            if not is_inside.all():
                point = int(is_inside.argmin())
                raise TricoreError(
                    f"Point {point}, at {tuple(table[point].tolist())}, is outside the grid, whose axis {axis} runs "
                    f"from {first:g} to {last:g}."
                )

    def _recorded_here(self) -> NDArray[np.int64]:
        return point_taps.anchored_in(self._taps_on(_NO_FACES), self.runtime.decomposition.block)

    def _taps_on(self, faces: tuple[bool, ...]) -> PointTaps:
        """The taps for fields on these faces. They have the cells' anchors, so one rank records on all fields."""
        if faces not in self._taps:
            positions, axes = np.zeros((len(self), 3)), self.runtime.decomposition.on_faces(faces).axes
            for axis, x in zip(USED[self.grid.ndim], self.coordinates.T, strict=True):
                positions[:, axis] = point_taps.locate(
                    self.runtime.points[axis], x, faces[axis], axes[axis], self._interpolation.taps
                )
            taps = point_taps.taps_of(positions, axes, self._interpolation)
            if any(faces):
                taps = point_taps.anchored_at(taps, self._taps_on(_NO_FACES).anchors, axes)
            self._taps[faces] = taps
        return self._taps[faces]

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)}, samples={self.recorded.count})"

    def __copy__(self) -> "Points":
        """New points at the same positions, which start with a copy of these samples."""
        duplicate = type(self)(self.grid, self.coordinates, *self._options)
        with self.runtime.queue.lock:
            self.runtime.queue.drain()
            duplicate.recorded = Samples(self.runtime.device, len(self.local_points), self.recorded.array())
        return duplicate

    def __deepcopy__(self, memo: object) -> "Points":
        return self.__copy__()

    def __reduce__(self) -> NoReturn:
        raise TricoreError("Points cannot be pickled. Pickle their coordinates and traces(), or use grid.save.")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TricoreError("Points are not an array. Use their coordinates, or their traces().")

    def inject(self, field: Field, values: ArrayLike, scale: Field | None = None, component: int | None = None) -> None:
        """Add one value for each point to a field, in point order, times the field `scale` at each tap.

        `values` is copied at the call. One number serves for all the points. A tap is one of the grid points that a
        point is spread over. `component` chooses one, and is required, in a field that has components.
        """
        fields = (field,) if scale is None else (field, scale)
        refuse_masked(getattr(field, "name", ""), values)
        is_complex = isinstance(field, Field) and field.dtype.kind == "c"
        for part, numbers in enumerate(real_and_imaginary(values) if is_complex else [values]):
            action = self.action_for(fields, component, part, records=False)
            traced = (is_tracing_loop() or tracing.tape) and injected(numbers, len(self), self.grid.dtype)
            given: Any = traced or self._amounts(field, numbers, self.grid.dtype)
            storages, address = [f.storage for f in fields], 0 if traced else given.ctypes.data
            self.runtime.queue.submit(Call(action, storages, (address,), current(), given))
        hold(field)

    def _amounts(self, field: Field, values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
        copied = np.empty(len(self), dtype)
        try:
            _copy_or_overflow(copied, values, casting="same_kind")
        except FloatingPointError:
            raise too_large(field.name) from None
        except (ValueError, TypeError):
            raise TricoreError(f"There are {len(self)} points, so inject needs that many numbers, or one.") from None
        return copied

    def record(self, field: Field, component: int | None = None, part: str | None = None) -> None:
        """Append a sample of `field`, or of its `component`, at each point. `traces` returns the samples.

        Samples are real, so for a complex field `part` must be "real" or "imag".
        """
        self.record_by(self.action_for((field,), component, self._part(field, part), records=True), field)

    def record_by(self, action: PointsAction, field: Field) -> None:
        """Append a sample with an action from `action_for`. This is for the engine's own use."""
        queue = self.runtime.queue
        if is_tracing_loop():
            queue.submit(Call(action, (field.storage,), (0,), current(), Recorded(self)))
            return
        with queue.lock:
            samples, count = self.recorded, self.recorded.count
            queue.submit(Call(action, (field.storage,), (samples.next_row(),), current(), samples))
            samples.count = count + 1  # A tape that is given the call has counted it already.

    def _part(self, field: Field, part: str | None) -> int:
        is_complex = isinstance(field, Field) and field.dtype.kind == "c"
        if part not in (("real", "imag") if is_complex else (None, "real")):
            raise TricoreError(f"part is {part!r}. A complex field needs 'real' or 'imag', and any other needs none.")
        return int(part == "imag")

    def sample(self, field: Field) -> NDArray[Any]:
        """Return a field's present values at the points, on every rank: as (point,), or as (point, component).

        The field may be of any dtype, or an expression. Unlike `record`, this runs all queued calls first.

        >>> temperatures = points.sample(u)
        """
        self._check_own(field)
        check_escape(field.storage, "samples")
        values = self._sampled(field, self.coordinates.T).astype(
            field.dtype if field.dtype.kind == "c" else self.grid.dtype
        )
        return values[0] if field.components is None else values.T

    def _sampled(self, field: Field, positions: NDArray[np.float64]) -> NDArray[Any]:
        """A field's values at some positions (axis, point), as (component, point) in double precision."""
        queue = self.runtime.queue
        with queue.lock:
            self.runtime.communicator.follow(0, 0, "a sample at points", (self.label,))
            if (action := self._halos_of(field)).footprint.halos and not is_tracing_loop():
                queue.submit(Call(action, (field.storage,), (0,), current()))
            queue.drain()
            return point_values.sample(field, positions, self._interpolation)

    def _halos_of(self, field: Field) -> PointsAction:
        """A recording of no points, which makes fresh all the halos that a point anywhere could need."""
        if (key := ("halos", field.type_key)) not in self._actions:
            type, axes = field.type, field.decomposition.axes
            reach = only((self._interpolation.taps // 2,) * 3, type.axes)
            halo = halo_for(product(*((r and 1 - r, r) for r in reach)), type, axes)
            arrays = [Array(0, k) for k in range(type.arrays)]
            whole, halos = Box(ZERO, tuple(axis.length for axis in axes)), dict.fromkeys(arrays, halo) if halo else {}
            footprint = Footprint(whole, dict.fromkeys(arrays, reach), halos, frozenset())
            none = point_taps.taps_of(np.zeros((0, 3)), axes, self._interpolation)
            self._actions[key] = PointsAction("halos of points", footprint, (type,), (0, 0, 0), none, 0, False, 0)
        return self._actions[key]

    def move(self, coordinates: Any) -> None:
        """Only `MovingPoints` move. This raises `TricoreError`."""
        raise TricoreError("These points are fixed, so that they can be tiled in time. Make them with moving=True.")

    def traces(self, root: int | None = None) -> Any:
        """The samples as (point, sample), on every rank; or on `root` alone, with None on the others."""
        grid, queue = self.grid, self.runtime.queue
        with queue.lock:
            queue.drain()
            whole = np.empty((len(self), self.recorded.count), grid.dtype) if root in (None, grid.rank) else None
            facts = {"the set of points": self.label, "the count of samples": self.recorded.count}
            local = self.local_points, self.recorded.array()
            for points, samples in self.runtime.communicator.collect(local, root, facts):
                if whole is not None:
                    whole[points] = samples.T
        return tracing.tape.traces(self.recorded, whole) if tracing.tape else whole

    def clear(self) -> None:
        """Forget the samples."""
        if is_tracing_loop():
            raise Untraceable("makes or clears points. Do that before the loop, or in a function of every=.")
        self.recorded = Samples(self.runtime.device, len(self.local_points))

    def action_for(
        self,
        fields: tuple[Field, ...],
        component: int | None,
        part: int,
        records: bool,
        like: PointsAction | None = None,
    ) -> PointsAction:
        """`part` is 1 for the imaginary part of a complex field, and else 0.

        The weights beside a wall depend on the field's walls. A derivative needs those of its original action, `like`.
        """
        for field in fields:
            self._check_own(field)
        key: tuple[object, ...] = (records, component, part, fields[0].type_key, fields[-1].type_key, len(fields), like)
        if fields[0].wall_fields:  # A type does not show the values of a g that varies.
            key += tuple(g.type.fixed for g in fields[0].wall_fields)
        if key not in self._actions:
            start = perf_counter_ns()
            self._check(fields, component, records)
            array = Array(0, (component or 0) * fields[0].type.parts + part)
            walls = like.walls if like else FollowedWalls.of(fields[0], array.component, self._interpolation.taps)
            taps, constants = walls.applied_to(self._taps_on(walls.type.faces), self.coordinates)
            constants *= fields[0].type.walls == walls.type.walls  # A derivative has no part of the walls' g.
            action = (
                self._recording(fields, array, taps, constants) if records else self._injection(fields, array, taps)
            )
            self._actions[key] = replace(action, walls=walls)
            current().charge("setup", start)
        return self._actions[key]

    def _check_own(self, field: Field) -> None:
        if not isinstance(field, Field) or field.grid is not self.grid:
            raise TricoreError(f"These points work on fields of their own grid, and {field!r} is not one.")
        refuse_boxed(field, "by points")

    def _check(self, fields: tuple[Field, ...], component: int | None, records: bool) -> None:
        field, scale, count = fields[0], fields[-1], fields[0].components
        if component not in (range(count) if count else [None]):
            wanted = f"needs a component from 0 to {count - 1}" if count else "has no components"
            raise TricoreError(f"'{field.name}' {wanted}, but component is {component!r}.")
        if field.dtype.kind not in "fc":
            raise TricoreError(f"'{field.name}' holds {field.dtype}, but inject and record need reals. Use sample.")
        if len(field.axes) < self.grid.ndim and not records:
            raise TricoreError(f"'{field.name}' is a profile, which many points share. Inject into a full field.")
        if len(fields) > 1 and scale.components is not None:
            raise TricoreError(f"The scale '{scale.name}' has components. Use a field with none.")
        if len(fields) > 1 and (scale.dtype.kind != "f" or {*scale.faces} != {*field.faces} & {*scale.axes}):
            raise TricoreError(f"The scale '{scale.name}' must hold reals, at the same points as '{field.name}'.")

    def _injection(self, fields: tuple[Field, ...], array: Array, taps: PointTaps) -> PointsAction:
        axes, scaled = fields[0].decomposition.axes, len(fields) > 1
        whole, block = Box(ZERO, tuple(axis.length for axis in axes)), fields[0].decomposition.block
        everywhere = point_taps.cut_to(taps, whole, axes)
        reads = dict.fromkeys([array, Array(1, 0)][: len(fields)], ZERO)
        footprint = Footprint(_bounds(everywhere.lo, everywhere.hi), reads, {}, frozenset([array]))
        local = everywhere if block == whole else point_taps.cut_to(taps, block, axes)
        types = tuple(field.type for field in fields)
        return PointsAction(
            "inject", footprint, types, (0, 0, 0), local, array.component, scaled, self._checksum, ref(self)
        )

    def _recording(
        self, fields: tuple[Field, ...], array: Array, taps: PointTaps, constants: NDArray[Any]
    ) -> PointsAction:
        type, axes = fields[0].type, fields[0].decomposition.axes
        reach = tuple(np.maximum(taps.hi - 1 - taps.anchors, taps.anchors - taps.lo).max(axis=0, initial=0).tolist())
        overhangs = [only(offset, type.axes) for offset in point_taps.overhangs(taps, axes)]
        with noting_in(None):
            self.runtime.widen_halos(widest(overhangs))
        halos = {array: halo_for(overhangs, type, axes)}
        footprint = Footprint(_bounds(taps.anchors, taps.anchors + 1), {array: reach}, halos, frozenset())
        local = replace(point_taps.select(taps, self.local_points), points=np.arange(len(self.local_points)))
        local = replace(local, constants=constants[self.local_points])
        return PointsAction(
            "record", footprint, (type,), (0, 0, 0), local, array.component, False, self._checksum, ref(self)
        )


def _bounds(lo: NDArray[np.int64], hi: NDArray[np.int64]) -> Box:
    return Box(tuple(lo.min(axis=0).tolist()), tuple(hi.max(axis=0).tolist())) if len(lo) else Box(ZERO, ZERO)
