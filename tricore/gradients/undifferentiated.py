"""Calls in a loop's step that have no derivative: matrices' products and solves, and the calls of moving points.

They may work only on constants. They can run again like any operation, so the tape need not keep what they give.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tricore.device.calls import Call
from tricore.gradients.operations import Active, Operation
from tricore.gradients.passes import Pass, Variable
from tricore.gradients.values import STOP_GRADIENT, refusal
from tricore.language.numbers import TracedNumber
from tricore.runtime.call_queue import CallQueue
from tricore.runtime.host_actions import HostAction
from tricore.runtime.loop_trace import Injected, TracedCall


@dataclass(eq=False)
class Undifferentiated(Operation):
    name: str = field(kw_only=True)
    read: Sequence[Variable] = field(kw_only=True)
    """The variables on which its results depend. It overwrites any other, which so loses its derivative."""

    def outputs_of(self, is_source: Callable[[Any], bool]) -> Iterator[Any]:
        return iter(())

    def settle(self, active: Active, is_reverse: bool, changing: Collection[Variable] = ()) -> None:
        super().settle(active, is_reverse, changing)
        for operand in filter(self.is_active, (*self.read, *self.numbers)):
            what = f"the field '{operand.name}'" if isinstance(operand, Variable) else "a number"
            raise refusal(
                f"uses '{self.name}', which has no derivative, on {what} that depends on its arguments. {STOP_GRADIENT}"
            )

    def push(self, run: Pass) -> None:
        for variable in filter(self.is_active, self.written):
            run.derivative(variable).set(0)

    def pull(self, run: Pass, address: Any) -> None:
        self.push(run)


@dataclass(eq=False)
class UndifferentiatedCall(Undifferentiated):
    queue: CallQueue = field(kw_only=True)
    call: Call = field(kw_only=True)

    def _submit(self, run: Pass, **changes: Any) -> Sequence[Any]:
        storages = [run.value(variable).storage for variable in self.variables[: len(self.call.action.fields)]]
        return self.queue.submit(replace(self.call, storages=storages, region=run.region(self.call.region), **changes))

    def run(self, run: Pass, address: Any = None) -> None:
        run.define(self.results, self._submit(run, numbers=list(map(run.number, self.numbers))))


@dataclass(eq=False)
class MovingPointsCall(UndifferentiatedCall):
    """Its last number and its result are the points' positions, as bytes, which the loop's state carries."""

    points: Any = field(kw_only=True)

    def start_from(self, positions: TracedNumber) -> TracedNumber:
        """Returns the positions after the call."""
        self.numbers, self.results = [*self.numbers, positions], [TracedNumber("result", (), "real")]
        return self.results[0]

    def run(self, run: Pass, address: Any = None) -> None:
        *numbers, positions = map(run.number, self.numbers)
        changes: dict[str, Any] = {"numbers": numbers}
        if isinstance(values := self.call.values, Injected):
            changes = {"values": np.full(values.points, numbers, values.dtype)}
        if run.is_first:
            self._submit(run, **changes)
            positions = self.points.coordinates.tobytes()
        elif self.name != "record":
            present = self.points.coordinates
            try:
                self.points.move(np.frombuffer(positions).reshape(present.shape))
                self._submit(run, **changes)
                positions = self.points.coordinates.tobytes()
            finally:
                self.points.move(present)
        run.define(self.results, [positions])


def undifferentiated(item: TracedCall, variables: Sequence[Variable], written: Sequence[Variable]) -> Operation:
    call, action = replace(item.call, storages=()), item.call.action
    read = [variables[array.slot] for array in action.footprint.reaches]
    common: dict[str, Any] = {"name": action.name, "read": read, "queue": item.queue, "call": call}
    if not isinstance(action, HostAction):
        return UndifferentiatedCall(variables, written, call.numbers, item.results, **common)
    source: Any = call.values.source if isinstance(call.values, Injected) else call.numbers
    return MovingPointsCall(variables, written, [source[k] for k in range(len(source))], points=action.points, **common)
