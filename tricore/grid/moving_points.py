"""Points that move: tracers, particles, and towed sources and receivers."""

from collections.abc import Callable, Sequence
from math import isfinite
from numbers import Real
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tricore.axes import ZERO, lower
from tricore.box import Box
from tricore.device.calls import Call
from tricore.errors import NumericalError, TricoreError
from tricore.grid.field import Field
from tricore.grid.held_points import hold
from tricore.grid.point_arguments import table_of
from tricore.grid.points import Points
from tricore.language.graph import Array
from tricore.language.numbers import TracedNumber, Untraceable
from tricore.language.tables import TableRow
from tricore.runtime import point_values
from tricore.runtime.host_actions import HostAction
from tricore.runtime.loop_trace import injected, is_tracing_loop
from tricore.runtime.values import refuse_masked
from tricore.schedule.plan import Footprint
from tricore_instrumentation.record import current

#: Runge-Kutta schemes by their order: how far along the last slope each stage looks, and each slope's weight.
_SCHEMES = {1: ((0,), (1,)), 2: ((0, 0.5), (0, 1)), 4: ((0, 0.5, 0.5, 1), (1 / 6, 1 / 3, 1 / 3, 1 / 6))}


class MovingPoints(Points):
    """Points that can move, made by `grid.points(..., moving=True)`. Every rank has all their `coordinates`.

    They have the methods of `Points`, at their present positions, and a checkpoint keeps those. Each call runs at once,
    after all that is queued, so a loop that has them is not tiled in time.

    Examples
    --------
    >>> tracers = grid.points(start, interpolation="linear", moving=True)
    >>> tracers.advect(velocity, dt)
    >>> plt.scatter(*tracers.coordinates.T, c=tracers.sample(temperature))
    """

    is_moving = True

    @property
    def coordinates(self) -> NDArray[np.float64]:
        """The present positions, as (point, axis). A later move leaves this array as it is."""
        if is_tracing_loop():
            raise Untraceable("reads the coordinates of moving points, which change as it runs. Use every= for that.")
        return self._positions.T

    @coordinates.setter
    def coordinates(self, table: NDArray[np.float64]) -> None:
        self._move_to(table)

    def _recorded_here(self) -> NDArray[np.int64]:
        """The first rank keeps all the samples, since a point passes from one rank's block to another's."""
        return np.arange(len(self) * (self.grid.rank == 0))

    def move(self, coordinates: Any) -> None:
        """Put the points at new positions, as (point, axis). Every rank passes all of them.

        In a loop's step, they may be traced numbers, or a table's row that lists one point after another. A position
        outside the grid raises `TricoreError`, and then no point moves.

        >>> source.move([[100 + speed * k * dt, 20]])
        """
        if not is_tracing_loop():
            self._move_to(coordinates)
            return
        size, numbers = self._positions.size, coordinates if isinstance(coordinates, TableRow) else _flat(coordinates)
        if len(numbers) != size:
            raise TricoreError(f"These points have {size} coordinates in all, but move was given {len(numbers)}.")
        values = injected(numbers, size, np.dtype(np.float64)) or np.array(numbers, np.float64)
        self._issue("move", lambda call: self._move_to(call.values.reshape(len(self), -1)), values=values)

    def _move_to(self, coordinates: ArrayLike) -> None:
        table, ranks = table_of(coordinates, self.grid.ndim), self.runtime.communicator
        if ranks.size > 1:
            facts = {
                "the set of points": self.label,
                "the checksum of the coordinates": f"{crc32(table.tobytes()):08x}",
            }
            ranks.agree("a move of points", facts)
        if len(table) != len(self):
            raise TricoreError(f"There are {len(self)} points, but move was given {len(table)} positions.")
        self._check_inside(table)
        self._place(np.ascontiguousarray(table.T))

    def _place(self, positions: NDArray[np.float64]) -> None:
        positions.flags.writeable = False
        self._positions = positions

    def advect(self, velocity: Field | Sequence[Field], dt: Any, order: int = 2) -> None:
        """Carry the points along a velocity for the time `dt`. A point that reaches a wall stays on it.

        Parameters
        ----------
        velocity
            A field with a component for each axis; or a field for each axis, which may lie on faces.
        order
            That of the Runge-Kutta scheme, and so how often it samples the velocity: 1, 2 or 4.

        Raises
        ------
        NumericalError
            If the velocity at a point is not finite. No point has then moved.
        """
        fields = list(velocity) if isinstance(velocity, Sequence) else [velocity]
        for field in fields:
            self._check_own(field)
        if sum(field.components or 1 for field in fields) != self.grid.ndim or any(f.dtype.kind == "c" for f in fields):
            raise TricoreError(
                f"A velocity on this grid has {self.grid.ndim} real components, in one field or in several."
            )
        if order not in _SCHEMES or not isinstance(dt, Real | TracedNumber):
            raise TricoreError(
                f"advect needs a number for dt, and an order of 1, 2 or 4, not {dt!r:.40} and {order!r}."
            )
        self._issue(
            "advect", lambda call: self._advect(_fields_of(call), float(call.numbers[0]), order), fields, [dt], order
        )

    def _advect(self, fields: Sequence[Field], dt: float, order: int) -> None:
        self.runtime.communicator.agree("a move of points", {"dt": dt})
        slopes: list[NDArray[np.float64]] = []
        leads, weights = _SCHEMES[order]
        for lead in leads:
            positions = self._displaced(lead * dt * slopes[-1]) if lead else self._positions
            parts = [self._sampled(field, positions) for field in fields]
            slopes.append(np.concatenate(parts) if len(parts) > 1 else parts[0])
        first, *others = [weight * dt * slope for weight, slope in zip(weights, slopes, strict=True) if weight]
        self._place(self._displaced(sum(others, first)))

    def _displaced(self, distances: NDArray[np.float64]) -> NDArray[np.float64]:
        if not isfinite(distances.sum()):
            point = int(np.isfinite(distances).all(axis=0).argmin())
            place = tuple(self._positions[:, point].tolist())
            raise NumericalError(f"Point {point}, at {place}, cannot move: its velocity times dt is not finite.")
        distances += self._positions
        for x, line in zip(distances, lower(self.runtime.points, self.grid.ndim), strict=True):
            if not line.periodic:
                x.clip(*line.ends, out=x)
        return distances

    def inject(self, field: Field, values: ArrayLike, scale: Field | None = None, component: int | None = None) -> None:
        """Add one value for each point to a field, at the points' present positions. See `Points.inject`."""
        fields = (field,) if scale is None else (field, scale)
        for each in fields:
            self._check_own(each)
        self._check(fields, component, records=False)
        refuse_masked(field.name, values)

        def add(call: Call) -> None:
            queue, (field, *scale) = self.runtime.queue, _fields_of(call)
            with queue.lock:
                queue.drain()
                self.runtime.communicator.follow(
                    0, 0, "inject", (self.label, field.label, *(each.label for each in scale))
                )
                queue.note_edit(field.storage)
                with current().child("compute", "inject"):
                    point_values.add(field, component or 0, self._positions, self._interpolation, call.values, *scale)

        traced = is_tracing_loop() and injected(values, len(self), self.grid.dtype)
        amounts = traced or self._amounts(field, values, field.dtype)
        self._issue("inject", add, fields, options=component, values=amounts, writes=True)
        hold(field)

    def record(self, field: Field, component: int | None = None, part: str | None = None) -> None:
        """Append a sample of a field at the points' present positions. See `Points.record`."""
        self._check_own(field)
        self._check((field,), component, records=True)
        take = np.imag if self._part(field, part) else np.real

        def append(_: Call) -> None:
            values = take(self._sampled(field, self._positions)[component or 0])
            self.recorded.append(values[self.local_points].astype(self.grid.dtype))

        self._issue("record", append, [field], options=(component, part))

    def _issue(
        self,
        name: str,
        work: Callable[[Call], None],
        fields: Sequence[Field] = (),
        numbers: Sequence[Any] = (),
        options: object = None,
        values: Any = None,
        writes: bool = False,
    ) -> None:
        """Do some work now, or whenever a loop gets here. With `writes`, it changes the first of the fields."""
        arrays = [Array(slot, k) for slot, field in enumerate(fields) for k in range(field.type.arrays)]
        written = frozenset(array for array in arrays if writes and array.slot == 0)
        footprint = Footprint(Box(ZERO, ZERO), dict.fromkeys(arrays, ZERO), {}, written)
        types = tuple(field.type for field in fields)
        action = HostAction(name, footprint, types, (0, 0, 0), work, (), ZERO, self, (options,))
        self.runtime.queue.submit(Call(action, [field.storage for field in fields], numbers, current(), values))


def _fields_of(call: Call) -> list[Field]:
    """A gradient repeats a call on fields of its own."""
    return [storage.owner() for storage in call.storages]


def _flat(values: Any) -> list[Any]:
    is_sequence = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.ndim)
    return [number for value in values for number in _flat(value)] if is_sequence else [values]
