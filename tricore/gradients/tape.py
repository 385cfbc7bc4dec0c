"""Listen to a function as it runs: turn its calls, loops and arithmetic into operations, and follow what is active.

A value is *active* if it depends on the arguments by which the function is differentiated.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from tricore.device.calls import Call
from tricore.device.layout import Storage
from tricore.gradients.kernel_call import KernelCall
from tricore.gradients.loop_body import LoopBody
from tricore.gradients.operations import (
    Active,
    Arithmetic,
    ExternalCall,
    Operation,
    Resampling,
    Reset,
    has_derivative,
)
from tricore.gradients.passes import Pass, Variable
from tricore.gradients.points_calls import Injection, Recording
from tricore.gradients.translation import Translation, carried_by, last_test, present_value
from tricore.gradients.undifferentiated import undifferentiated
from tricore.gradients.values import STOP_GRADIENT, ActiveNumber, ActiveTraces, is_active, plain, refusal
from tricore.grid.points import Points
from tricore.language.numbers import TracedNumber
from tricore.language.tables import TableRow
from tricore.runtime.call_queue import CallQueue
from tricore.runtime.grid_runtime import FieldState
from tricore.runtime.host_actions import HostAction
from tricore.runtime.loop_trace import Deferred, Injected, LoopTrace, Position, TracedCall, taping, tracing
from tricore.runtime.points_state import Samples
from tricore.schedule.actions import Action, FunctionAction, KernelAction, PointsAction
from tricore.schedule.resampling import ResampleAction


def _is_opaque(action: Action) -> bool:
    """Whether it does something that the tape cannot differentiate."""
    if isinstance(action, PointsAction):
        return False
    is_known = isinstance(action, KernelAction | ResampleAction | FunctionAction) or type(action) is Action
    return isinstance(action, HostAction) or not is_known


class Tape(ABC):
    """The engine's hooks call the public methods. Subclasses say what becomes of each operation and loop."""

    def __init__(self, is_reverse: bool) -> None:
        #: Marks this tape's numbers, which must not keep the tape alive.
        self.key = object()
        self.first_pass = Pass(is_first=True, is_reverse=is_reverse)
        self.active_samples: dict[Samples, Points] = {}
        #: The fields that the function was given copies of, and is differentiated by.
        self.arguments: list[FieldState] = []
        self._variables: WeakKeyDictionary[Storage, Variable] = WeakKeyDictionary()
        self._body: tuple[object, Translation] | None = None
        self._identities: dict[object, int] = {}

    @abstractmethod
    def _take(self, operation: Operation) -> None:
        """Run an operation."""

    @abstractmethod
    def _take_steps(self, body: LoopBody, position: Position, stop: int, last: int | None) -> None:
        """Run steps of a loop, whose end is `last` if that is known. The position's numbers may be active."""

    def _note_given(self, variable: Variable) -> None:  # noqa: B027
        """A call is about to use values that came from the host."""

    def _before_change(self, variable: Variable) -> None:  # noqa: B027
        """A field is about to be written, or handed to Python."""

    # Fields

    def variable(self, storage: Storage) -> Variable:
        if storage not in self._variables:
            field = storage.owner()
            self._variables[storage] = Variable(field, [self.variable(g.storage) for g in field.wall_fields])
            for g in self._variables[storage].walls:
                g.is_pinned = True
        return self._variables[storage]

    def is_active(self, storage: Storage) -> bool:
        return storage in self._variables and self._variables[storage].is_active

    def check_escape(self, storage: Storage, how: str) -> None:
        if self.is_active(storage):
            name = self._variables[storage].name
            raise refusal(
                f"{how} the values of '{name}', which depend on its arguments, and would lose their derivative. "
                f"{STOP_GRADIENT}"
            )
        if storage in self._variables:
            self._before_change(self._variables[storage])

    def note_edit(self, storage: Storage) -> None:
        self.check_escape(storage, "changes from Python some of")
        if storage in self._variables:
            self._variables[storage].is_given = True

    def note_overwrite(self, storage: Storage) -> None:
        """All of a field's values are about to be replaced by ones that have no derivative."""
        if self.is_active(storage):
            self._reset(self._variables[storage])

    def _reset(self, variable: Variable) -> None:
        with taping(None):
            self._take(Reset([variable]))
        variable.is_active = False

    def identity(self, value: object) -> tuple[int, ...]:
        """What tells an active number or table from another of the same value. It is the same on all ranks."""
        return (self._identities.setdefault(value, len(self._identities)),) if is_active(value) else ()

    def traces(self, samples: Samples, values: Any) -> Any:
        return ActiveTraces(samples, values) if samples in self.active_samples else values

    # Solvers. Their package is imported only by those who use one.

    def solve(self, solver: Any, u: Any, rhs: Any, tol: Any, iterations: int | None) -> Any:
        from tricore.gradients import solves

        return solves.solve(self, solver, u, rhs, tol, iterations)

    def refresh(self, solver: Any, others: Sequence[Any]) -> None:
        from tricore.gradients import solves

        if not tracing.step:
            self._body = None  # It may hold the solver's earlier arguments.
        solves.refresh(solver, others)

    # Operations

    def compute(self, op: str, operands: Sequence[Any]) -> Any:
        return self.add(Arithmetic((), (), operands, [ActiveNumber(self.key)], op))[0]

    def submit(self, queue: CallQueue, call: Call) -> Sequence[Any]:
        results = tuple(ActiveNumber(self.key) for _ in call.action.reductions)
        row = call.values.count if isinstance(call.values, Samples) else None
        if not _is_opaque(call.action) and (operation := self.translate(TracedCall(queue, call, results), row)):
            return self.add(operation)
        if _is_opaque(call.action):
            for storage in call.storages:
                self.check_escape(storage, f"uses '{call.action.name}', which has no derivative, on")
            for slot in call.action.written:
                self.note_edit(call.storages[slot])
            call = replace(call, numbers=[float(x) if isinstance(x, ActiveNumber) else x for x in call.numbers])
        with taping(None):
            return queue.submit(call)

    def translate(self, item: TracedCall, row: Any = None) -> Operation | None:
        """The operation for a call; or None if that only fills halos. `row` is the one that a recording fills."""
        call, action = item.call, item.call.action
        variables = self.with_walls(map(self.variable, call.storages))
        written = [variables[slot] for slot in sorted(action.written)]
        if _is_opaque(action):
            return undifferentiated(item, variables, written)
        match action:
            case KernelAction():
                return KernelCall(variables, written, call.numbers, item.results, action=action, region=call.region)
            case ResampleAction():
                return Resampling(variables, written, (), (), action.name, action.adds)
            case FunctionAction():
                return ExternalCall(variables, written, call.numbers, queue=item.queue, call=replace(call, storages=()))
            case PointsAction(points=owner) if owner:
                common = {"points": (points := owner()), "action": action, "region": call.region}
                if not written:
                    return Recording(variables, (), [row], samples=points.recorded, **common)
                if not isinstance(call.values, Injected):
                    return Injection(variables, written, constants=call.values, **common)
                if isinstance(source := call.values.source, TableRow) and not is_active(source.table):
                    return Injection(variables, written, [source.index], table=source.table, **common)
                return Injection(variables, written, [source[k] for k in range(len(source))], **common)
        return None

    @staticmethod
    def with_walls(variables: Iterable[Variable]) -> list[Variable]:
        """The variables in their order, and then those of their walls."""
        found = list(variables)
        for variable in found:
            found += [g for g in dict.fromkeys(variable.walls) if g not in found]
        return found

    def add(self, operation: Operation) -> list[Any]:
        """Run an operation. Returns its results, of which those that are not active are plain numbers."""
        active: Active = set()
        reached = set(operation.outputs_of(lambda x: has_derivative(x, active)))
        for variable in operation.written:
            if operation.overwrites(variable):
                if variable.is_active and variable not in reached:
                    self._reset(variable)
                variable.is_given = False
        operation.spread(active)
        unreached = [result for result in operation.results if result not in active]
        for result in unreached:
            assert isinstance(result, ActiveNumber)
            result.tape = None
        operation.settle(active, self.first_pass.is_reverse)
        with taping(None):
            self._prepare([operation], operation.variables)
            self._take(operation)
        return [result if result in active else plain(result) for result in operation.results]

    def _prepare(self, operations: Sequence[Operation], variables: Iterable[Variable]) -> None:
        self.active_samples |= {
            op.samples: op.points for op in operations if isinstance(op, Recording) and op.has_derivative
        }
        for variable in variables:
            variable.is_used = True
            if variable.is_given:
                self._note_given(variable)
            # Whoever holds a view of a field may change it before the next call.
            variable.is_given = self.first_pass.value(variable).storage in variable.runtime.queue.editing
            if variable.is_given or any(variable in operation.written for operation in operations):
                self._before_change(variable)

    # Loops

    def advance(self, trace: LoopTrace, position: Position, stop: int, last: int | None) -> None:
        """Run a loop as far as the step `stop`, or until its condition holds."""
        for field in (field for item in trace.items if isinstance(item, Deferred) for field in item.written):
            field.runtime.queue.hierarchy.dependents.preserve([field.storage])
        for queue in {item.queue.hierarchy: item.queue for item in trace.calls}.values():
            queue.hierarchy.dependents.preserve(trace.written)
        count = len(position.numbers)
        position.numbers = [*position.numbers, *map(present_value, carried_by(trace))]
        body = self._settled_body(trace, position.numbers)
        try:
            with taping(None):
                self._prepare(body.operations, body.variables)
                self._take_steps(body, position, stop, None if trace.has_stop else last)
        finally:
            position.numbers = position.numbers[:count]
        if position.has_stopped and (test := last_test(trace.phases[position.phase])):
            self.advance(test, Position(position.k, 0, position.numbers), position.k + 1, position.k + 1)

    def _settled_body(self, trace: LoopTrace, numbers: Sequence[Any]) -> LoopBody:
        """The latest body serves again after a function of `every`, unless that has changed what is active."""
        if self._body and self._body[0] is trace:
            body, carried = self._body[1].body, self._body[1].carried
            is_same = body.activity == [v.is_active for v in body.variables] and carried == carried_by(trace)
            if is_same and all(k in body.active_numbers for k, number in enumerate(numbers) if is_active(number)):
                return body
        body = (translation := Translation(trace, self.translate)).body
        body.spread(list(map(is_active, numbers)))
        body.settle(self.first_pass.is_reverse)
        for variable in body.variables:
            variable.is_pinned = True
        self._body = trace, translation
        return body

    def _state_numbers(self, body: LoopBody, values: Sequence[float]) -> list[Any]:
        return [ActiveNumber(self.key, x) if k in body.active_numbers else x for k, x in enumerate(values)]

    def close(self) -> None:
        """Let go of the function's own fields."""
        self._body, self.arguments = None, []
        self.first_pass.helpers.clear()


class TangentTape(Tape):
    """Forward mode: each operation's tangent runs at once, and nothing is kept."""

    def __init__(self) -> None:
        super().__init__(is_reverse=False)

    def _take(self, operation: Operation) -> None:
        if operation.has_derivative:
            operation.push(self.first_pass)
        operation.run(self.first_pass)
        for variable in [v for v in self.first_pass.derivative_fields if v.original() is None]:
            del self.first_pass.derivative_fields[variable]

    def _take_steps(self, body: LoopBody, position: Position, stop: int, last: int | None) -> None:
        run, given = self.first_pass, position.numbers
        tangents = map(run.derivative_of, [*(given[k] for k in body.active_numbers), *body.outer])
        position.numbers = [*map(plain, given), *tangents]
        body.forwards(run, position, stop)
        values, position.numbers = position.numbers, self._state_numbers(body, position.numbers[: len(given)])
        active: list[TracedNumber] = [position.numbers[k] for k in body.active_numbers]
        run.derivatives |= zip(active, values[len(given) :], strict=False)
