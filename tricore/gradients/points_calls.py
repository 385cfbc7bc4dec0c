"""Injections and recordings on the tape. Each is the other's transpose."""

from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tricore.axes import lower
from tricore.device.calls import Call
from tricore.gradients.operations import Active, Operation
from tricore.gradients.passes import Pass, Variable
from tricore.grid.field import Field
from tricore.grid.kernel import kernel
from tricore.grid.points import Points
from tricore.language.numbers import TracedNumber, as_kind
from tricore.language.tables import Table, TableRow
from tricore.runtime.loop_trace import injected, noting_in
from tricore.runtime.points_state import Samples
from tricore.schedule.actions import PointsAction
from tricore_instrumentation.record import Site


@kernel
def inject_adjoint(out: Any, adjoint: Any, scale: Any, *, component: int | None, is_imaginary: bool) -> None:
    value = adjoint if component is None else adjoint[component]
    out[...] = scale * (value.imag if is_imaginary else value.real)


def _row(table: Table, index: Any) -> Any:
    index = as_kind(index, "int")
    return TableRow(table, index) if isinstance(index, TracedNumber) else table.values[table.checked(index)]


def _empty_copy(points: Points) -> Points:
    with noting_in(None):
        duplicate = copy(points)
        duplicate.clear()
    return duplicate


@dataclass(eq=False)
class PointsCall(Operation):
    points: Points = field(kw_only=True)
    action: PointsAction = field(kw_only=True)
    region: Site = field(kw_only=True)

    @property
    def _component(self) -> tuple[int | None, int]:
        """The field's component, and 1 if it is the imaginary part of that."""
        type = self.variables[0].type
        component, part = divmod(self.action.component, type.parts)
        return None if type.components is None else component, part

    def _inject(self, run: Pass, fields: Sequence[Field], values: Any, action: PointsAction | None = None) -> None:
        points, dtype = self.points, self.points.grid.dtype
        with noting_in(None):
            action = action or points.action_for(tuple(fields), *self._component, records=False, like=self.action)
        traced = injected(values, len(points), dtype)
        given: Any = traced or np.full(len(points), values, dtype)
        address, storages = 0 if traced else given.ctypes.data, [f.storage for f in fields]
        points.runtime.queue.submit(Call(action, storages, (address,), run.region(self.region), given))

    def _record(self, points: Points, values: Field) -> None:
        component, part = self._component if values.type.arrays > 1 or values.components else (None, 0)
        points.record_by(points.action_for((values,), component, part, records=True, like=self.action), values)


@dataclass(eq=False)
class Injection(PointsCall):
    """Its values are the array `constants`; or a row of `table`, whose index is its one number; or else its numbers."""

    constants: Any = field(default=None, kw_only=True)
    table: Table | None = field(default=None, kw_only=True)

    @property
    def _scale(self) -> Sequence[Variable]:
        return self.variables[1 : 1 + self.action.scaled]

    @property
    def _has_active_values(self) -> bool:
        return any(map(self.is_active, self.numbers))

    @property
    def pulls_in_python(self) -> bool:
        return self._has_active_values

    def settle(self, active: Active, is_reverse: bool, changing: Collection[Variable] = ()) -> None:
        super().settle(active, is_reverse, changing)
        self.needs = self._scale if self._has_active_values else ()

    def _values(self, run: Pass) -> Any:
        if self.constants is not None:
            return self.constants
        return _row(self.table, run.number(self.numbers[0])) if self.table else list(map(run.number, self.numbers))

    def run(self, run: Pass, address: Any = None) -> None:
        self._inject(run, [run.value(v) for v in (*self.written, *self._scale)], self._values(run), self.action)

    def push(self, run: Pass) -> None:
        target = run.derivative(self.variables[0])
        if any(map(self.is_active, self._scale)):
            self._inject(run, [target, run.derivative(self._scale[0])], self._values(run), self.action)
        if self._has_active_values:
            tangents = list(map(run.derivative_of, self.numbers))
            self._inject(run, [target, *map(run.value, self._scale)], tangents, self.action)

    def _adjoint_times(self, run: Pass, scale: Any) -> Field:
        """The adjoint of the array that was injected into, times a scale, on the taps."""
        variable, (component, part) = self.variables[0], self._component
        if not isinstance(scale, Field) and variable.type.arrays == 1 and component is None:
            return run.derivative(variable)
        product, over = run.temporary(variable, variable.type.faces, (None, 0)), self.action.footprint.box.slices
        options = {"component": component, "is_imaginary": bool(part), "over": lower(over, variable.runtime.ndim)}
        inject_adjoint(product, run.derivative(variable), scale, **options)
        return product

    def pull(self, run: Pass, address: Any) -> None:
        if self._has_active_values:
            reader = run.helper(("reader", self.points), lambda: _empty_copy(self.points))
            self._record(reader, self._adjoint_times(run, run.value(self._scale[0]) if self._scale else 1.0))
            samples = reader.traces()[:, 0].astype(float)
            reader.clear()
            for number, amount in zip(self.numbers, samples if len(self.numbers) > 1 else [samples.sum()], strict=True):
                if self.is_active(number):
                    run.add_derivative(number, float(amount))
        if any(map(self.is_active, self._scale)):
            fields = run.derivative(self._scale[0]), self._adjoint_times(run, 1.0)
            with noting_in(None):
                action = self.points.action_for(fields, None, 0, records=False, like=self.action)
            self._inject(run, fields, self._values(run), action)


@dataclass(eq=False)
class Recording(PointsCall):
    """Its one number is the row of `samples` that it fills."""

    samples: Samples = field(kw_only=True)

    def outputs_of(self, is_source: Callable[[Any], bool]) -> Iterator[Any]:
        return iter(())

    @property
    def has_derivative(self) -> bool:
        return self.is_active(self.variables[0])

    def is_reached(self, run: Pass) -> bool:
        return self.samples in run.outer_derivatives

    def run(self, run: Pass, address: Any = None) -> None:
        if run.is_first:
            self._record(self.points, run.value(self.variables[0]))
        if run.is_first and not run.is_reverse:  # Every sample has a tangent, if only zero, so that the rows match.
            tangents = run.outer_derivatives
            if self.samples not in tangents:
                tangents[self.samples] = _empty_copy(self.points)
            self._record(tangents[self.samples], run.derivative(self.variables[0]))

    def pull(self, run: Pass, address: Any) -> None:
        if self.is_reached(run):
            weights = _row(run.outer_derivatives[self.samples], run.number(self.numbers[0]))
            self._inject(run, [run.derivative(self.variables[0])], weights)
