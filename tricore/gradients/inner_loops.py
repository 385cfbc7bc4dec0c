"""An inner loop as one operation of the step around it.

That step keeps only the loop's first state. When the way back reaches the loop, it runs again from there, and is
reversed on a binomial schedule of its own, in the memory that the loops around it have left for that.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tricore.gradients import schedule
from tricore.gradients.kept_values import KeptValues, Mark, bytes_of, copy_kept
from tricore.gradients.loop_body import ROWS, LoopBody, as_state
from tricore.gradients.operations import Active, Operation, has_derivative
from tricore.gradients.passes import Pass, Variable
from tricore.runtime.loop_trace import Position

#: A loop with inner loops leaves them this share of its memory.
INNER_SHARE = 0.5


class _Snapshot(NamedTuple):
    position: Position
    addresses: dict[Variable, int]
    mark: Mark


@dataclass(eq=False)
class InnerLoopCall(Operation):
    """Its numbers are the body's state, its outer numbers, the start and the stop. Its results are the state and k."""

    body: LoopBody = field(kw_only=True)

    @property
    def _state(self) -> Sequence[Any]:
        return self.numbers[: len(self.results) - 1]

    @property
    def _sources(self) -> list[Any]:
        """The numbers whose derivatives the body carries, in its order."""
        return [*(self.numbers[k] for k in self.body.active_numbers), *self.body.outer]

    @property
    def has_derivative(self) -> bool:
        return super().has_derivative or any(operation.has_derivative for operation in self.body.operations)

    def spread(self, active: Active) -> None:
        self.body.spread([has_derivative(number, active) for number in self._state])
        active.update(self.results[k] for k in self.body.active_numbers)

    def settle(self, active: Active, is_reverse: bool, changing: Collection[Variable] = ()) -> None:
        super().settle(active, is_reverse, changing)
        self.body.settle(is_reverse)
        self.needs = [variable for variable in self.variables if self.has_derivative and variable.needs_saving]

    def _first(self, run: Pass) -> Position:
        return Position(run.number(self.numbers[-2]), 0, [as_state(run.number(number)) for number in self._state])

    def run(self, run: Pass, address: Any = None) -> None:
        """In forward mode the body pushes the tangents as it goes, so there is no `push`."""
        position, count = self._first(run), len(self._state)
        if not run.is_reverse:
            position.numbers = [*position.numbers, *(float(run.derivative_of(x)) for x in self._sources)]
        self.body.forwards(run, position, run.number(self.numbers[-1]))
        run.define(self.results, [*position.numbers[:count], float(position.k)])
        run.derivatives |= zip(
            [self.results[k] for k in self.body.active_numbers], position.numbers[count:], strict=False
        )

    def pull(self, run: Pass, address: Any) -> None:
        adjoints = [float(run.derivatives.pop(self.results[k], 0.0)) for k in self.body.active_numbers]
        adjoints += [0.0] * len(self.body.outer)
        stack = run.helpers["kept values"]
        found = _reversed(self.body, run, stack, self._first(run), int(run.number(self.results[-1])), adjoints)
        for number, adjoint in zip(self._sources, found, strict=True):
            if self.is_active(number):
                run.add_derivative(number, adjoint)


def _reversed(
    body: LoopBody, run: Pass, stack: KeptValues, position: Position, stop: int, adjoints: Sequence[float]
) -> Sequence[float]:
    """Pull adjoints from the step `stop` back to a position, whose values the pass's fields hold."""
    start, bottom, snapshots = position.k, stack.top, list[_Snapshot]()
    reserve = max(0, stack.free) * INNER_SHARE * body.has_inner_loops
    unit = max(1, body.step_bytes, (stack.free - reserve) / ROWS)  # So no more steps are kept than there are rows.
    size = sum(map(bytes_of, body.written)) / unit

    def steps_to_skip() -> int:
        return schedule.first_snapshot(stop - position.k, max(0, stack.free - reserve) / unit, size)

    while stop > start:
        while steps_to_skip():
            if not snapshots or snapshots[-1].position.k < position.k:
                addresses = {variable: stack.allocate(bytes_of(variable))[0] for variable in body.written}
                snapshots.append(_Snapshot(replace(position), addresses, stack.top))
                _copy(snapshots[-1], run, is_saving=True)
            body.forwards(run, position, position.k + steps_to_skip())
            assert not position.has_stopped
        steps = range(position.k, stop)
        body.keep(run, position, stack.allocate(body.step_bytes, len(steps)))
        adjoints, stop = body.backwards(run, steps, (position.phase - 1) % len(body.steps), adjoints), steps.start
        while snapshots and snapshots[-1].position.k >= stop:
            snapshots.pop()
        stack.release(snapshots[-1].mark if snapshots else bottom)
        if snapshots:
            position = replace(snapshots[-1].position)
            _copy(snapshots[-1], run, is_saving=False)
    return adjoints


def _copy(snapshot: _Snapshot, run: Pass, is_saving: bool) -> None:
    for variable, address in snapshot.addresses.items():
        copy_kept(variable, run.value(variable), address, is_saving)
