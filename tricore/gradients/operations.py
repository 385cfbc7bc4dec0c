"""What a tape holds. Each operation can run again, push tangents forwards, and pull adjoints back.

All three only issue calls and compute with numbers, plain or traced. So they serve a loop's step too.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tricore.axes import lower
from tricore.device.calls import Call
from tricore.gradients.kept_values import copy_kept
from tricore.gradients.passes import Pass, Variable
from tricore.gradients.rules import PARTIALS, STEP_FUNCTIONS
from tricore.gradients.values import ActiveTable, StoppedNumber, is_active, refusal
from tricore.grid.field import Field
from tricore.grid.level_transfers import resample
from tricore.grid.loop import require
from tricore.language.numbers import TracedNumber, compute, evaluate, kind_of
from tricore.language.tables import Table, TableRow
from tricore.language.walls import homogeneous
from tricore.runtime.call_queue import CallQueue
from tricore.runtime.grid_runtime import FieldState
from tricore.runtime.loop_trace import Stop, tracing
from tricore.schedule.actions import FunctionAction

#: Those numbers of a loop's step, or results of a call, that depend on the function's arguments.
Active = set[TracedNumber]


@dataclass(eq=False)
class Operation:
    variables: Sequence[Variable] = ()
    written: Sequence[Variable] = ()
    numbers: Sequence[Any] = ()
    results: Sequence[TracedNumber] = ()

    #: The variables whose values from before the operation `pull` reads.
    needs: Sequence[Variable] = field(default=(), init=False)
    #: The bytes that `run` writes at the address that it is given, for `pull` to read.
    kept_bytes: int = field(default=0, init=False)
    #: Which of its variables, numbers and results had derivatives when it was settled.
    active: Collection[Any] = field(default=frozenset(), init=False)

    def outputs_of(self, is_source: Callable[[Any], bool]) -> Iterator[Any]:
        """The variables and results that get a derivative from the variables and numbers that have one."""
        if any(map(is_source, (*self.variables, *self.numbers))):
            yield from (*self.written, *self.results)

    def overwrites(self, variable: Variable) -> bool:
        """Whether it gives all of a variable new values, which do not depend on the old ones."""
        return False

    @property
    def pulls_in_python(self) -> bool:
        """Whether `pull` needs plain numbers, and so cannot be a part of a traced loop."""
        return False

    def spread(self, active: Active) -> None:
        """Mark what depends on the function's arguments, once this has run."""
        for variable in self.variables:
            variable.is_active |= any(g.is_active for g in variable.walls)
        for output in list(self.outputs_of(lambda x: has_derivative(x, active))):
            if not isinstance(output, Variable):
                active.add(output)
            elif output.type.kind == "real":
                output.is_active = True

    def settle(self, active: Active, is_reverse: bool, changing: Collection[Variable] = ()) -> None:
        """Make ready for derivatives. `changing` are the variables that its loop writes."""
        self.active = {x for x in (*self.variables, *self.numbers, *self.results) if has_derivative(x, active)}

    def is_active(self, operand: object) -> bool:
        return isinstance(operand, Variable | TracedNumber | Table) and operand in self.active

    @property
    def has_derivative(self) -> bool:
        return any(map(self.is_active, (*self.written, *self.results)))

    def is_reached(self, run: Pass) -> bool:
        """Whether any adjoint has come back as far as its outputs."""
        return any(v in run.derivative_fields for v in self.written) or any(r in run.derivatives for r in self.results)

    def run(self, run: Pass, address: Any = None) -> None:
        """With an address, it also keeps values there."""

    def run_and_copy(self, run: Pass, address: Any, copies: Mapping[Variable, Any]) -> None:
        """Copy some whole fields to their addresses among the kept values, and then `run`."""
        for variable, place in copies.items():
            copy_kept(variable, run.value(variable), place, is_saving=True)
        self.run(run, address)

    def push(self, run: Pass) -> None:
        """This comes before `run`."""

    def pull(self, run: Pass, address: Any) -> None: ...


def has_derivative(operand: object, active: Active) -> bool:
    if isinstance(operand, Variable):
        return operand.is_active
    return is_active(operand) or (isinstance(operand, TracedNumber) and operand in active)


def looked_up(table: Table, row: Any, column: int) -> Any:
    if isinstance(row, TracedNumber):
        return TableRow(table, row).lookup(column)
    return table.values[table.checked(row)].flat[column].item()


@dataclass(eq=False)
class Arithmetic(Operation):
    """One primitive of `language/numbers.py`, or a look-up in a table."""

    op: str = ""

    def outputs_of(self, is_source: Callable[[Any], bool]) -> Iterator[Any]:
        [result] = self.results
        if result.kind == "real" and self.op not in STEP_FUNCTIONS and not isinstance(result, StoppedNumber):
            yield from super().outputs_of(is_source)

    @property
    def pulls_in_python(self) -> bool:
        return self.op == "lookup" and self.has_derivative

    def _result(self, operands: Sequence[Any]) -> Any:
        if self.op == "lookup":
            return looked_up(*operands)
        if any(isinstance(x, TracedNumber) for x in operands):
            return TracedNumber(self.op, tuple(operands), self.results[0].kind)
        return compute(self.op, self.results[0].kind, *operands)

    def run(self, run: Pass, address: Any = None) -> None:
        run.define(self.results, [self._result(list(map(run.number, self.numbers)))])

    def _products(self, run: Pass, derivative: Callable[[Any], Any]) -> Iterator[tuple[TracedNumber, Any]]:
        """Each active operand, with the result's derivative by it times `derivative(operand)`."""
        values = list(map(run.number, self.numbers))
        with np.errstate(all="ignore"):
            partials = PARTIALS[self.op](
                *(np.float64(x) if type(x) is float else x for x in (self._result(values), *values))
            )
        for operand, partial in zip(self.numbers, partials, strict=True):
            if self.is_active(operand):
                factor = derivative(operand)
                if kind_of(partial) == "bool":
                    yield operand, evaluate("where", partial, factor, 0.0)
                else:  # The unused branch of a `where` may have no finite derivative.
                    yield operand, evaluate("where", factor == 0, 0.0, evaluate("multiply", partial, factor))

    def push(self, run: Pass) -> None:
        if self.op == "lookup":
            table, row, column = self.numbers
            run.derivatives[self.results[0]] = looked_up(run.outer_derivatives[table], run.number(row), column)
        else:
            run.derivatives[self.results[0]] = sum((x for _, x in self._products(run, run.derivative_of)), 0.0)

    def pull(self, run: Pass, address: Any) -> None:
        if (adjoint := run.derivatives.pop(self.results[0], None)) is None:
            return
        if self.op == "lookup":
            table, row, column = self.numbers
            assert isinstance(table, ActiveTable)
            gradient = run.outer_derivatives.setdefault(table, np.zeros_like(table.values))
            gradient.reshape(len(table), -1)[run.number(row), column] += adjoint
            return
        for operand, amount in self._products(run, lambda _: adjoint):
            run.add_derivative(operand, amount)


class LoopEnds(Exception):
    """A loop's `until` holds, in a step that Python takes."""


@dataclass(eq=False)
class Check(Operation):
    """A loop's `until`, or with an error a `require`. Its first number is the condition."""

    error: Callable[..., BaseException] | None = None
    is_repeated: bool = False
    """Whether later passes test it too, as they must to find where an inner loop ends."""

    def run(self, run: Pass, address: Any = None) -> None:
        if not (run.is_first or self.is_repeated):
            return
        if self.error:
            condition, *numbers = map(run.number, self.numbers)
            require(condition, self.error, *numbers)
        elif tracing.step:
            tracing.step.items.append(Stop(run.number(self.numbers[0])))
        elif run.number(self.numbers[0]):
            raise LoopEnds


@dataclass(eq=False)
class Given(Operation):
    """A variable takes values that do not come from the tape. They are in the field `source`.

    That is the variable's own field, until that is about to change.
    """

    source: Any = None

    def detach(self) -> None:
        [variable], original = self.variables, self.source
        # The copy may stand in for the variable, and moving points read the walls of the field that they are given.
        self.source = variable.new_field("", homogeneous(variable.type) if variable.walls else variable.type)
        _copy(original, self.source)

    def run(self, run: Pass, address: Any = None) -> None:
        [variable] = self.variables
        if run.is_first:
            return
        if variable.writers == 1 and not variable.walls:
            run.values[variable] = self.source
        else:
            _copy(self.source, run.value(variable))


def _copy(source: FieldState, target: FieldState) -> None:
    """Copy the values as they are, even those that the target's walls would hold at others."""
    with (queue := source.runtime.queue).lock:
        queue.drain()
        target.storage.fresh = frozenset()
        source.runtime.device.move(source.storage, target.storage)


@dataclass(eq=False)
class Reset(Operation):
    """A variable loses its derivative, since values that have none are about to replace all of its own."""

    @property
    def has_derivative(self) -> bool:
        return True

    def is_reached(self, run: Pass) -> bool:
        return True

    def push(self, run: Pass) -> None:
        if (derivative := run.derivative_fields.get(self.variables[0])) is not None:
            derivative.set(0)

    def pull(self, run: Pass, address: Any) -> None:
        self.push(run)


@dataclass(eq=False)
class Resampling(Operation):
    """`tc.restrict` or `tc.prolong`, from the second variable to the first."""

    name: str = ""
    adds: bool = False

    def overwrites(self, variable: Variable) -> bool:
        return variable is self.written[0] and not self.adds

    def outputs_of(self, is_source: Callable[[Any], bool]) -> Iterator[Any]:
        return iter(self.written if is_source(self.variables[1]) else ())

    def _apply(self, field_of: Callable[[Variable], Field]) -> None:
        target, source = map(field_of, self.variables[:2])
        resample(self.name, *((source, target) if self.name == "restrict" else (target, source)), self.adds)

    def run(self, run: Pass, address: Any = None) -> None:
        self._apply(run.value)

    def push(self, run: Pass) -> None:
        self._apply(run.derivative)

    def pull(self, run: Pass, address: Any) -> None:
        target, source = map(run.derivative, self.variables[:2])
        if self.is_active(self.variables[1]):
            opposite = ("prolong", source, target) if self.name == "restrict" else ("restrict", target, source)
            resample(*opposite, adds=True, is_transpose=True)
        if not self.adds:
            target.set(0)


@dataclass(eq=False)
class ExternalCall(Operation):
    """A call of a `tc.external` function. Its derivative is the adjoint that the user has given, if any."""

    queue: CallQueue = field(kw_only=True)
    call: Call = field(kw_only=True)

    def settle(self, active: Active, is_reverse: bool, changing: Collection[Variable] = ()) -> None:
        super().settle(active, is_reverse, changing)
        action = self.call.action
        assert isinstance(action, FunctionAction)
        if self.has_derivative and not (action.adjoint and is_reverse and not any(map(self.is_active, self.numbers))):
            raise refusal(
                f"calls the external function '{action.name}' on values that depend on its arguments. Only gradients "
                "by its fields can be taken, and only if tc.external is given an adjoint."
            )
        self.needs = self.variables if self.has_derivative else ()

    @property
    def pulls_in_python(self) -> bool:
        return self.has_derivative

    def run(self, run: Pass, address: Any = None) -> None:
        storages = [run.value(v).storage for v in self.variables[: len(self.call.action.fields)]]
        numbers, region = list(map(run.number, self.numbers)), run.region(self.call.region)
        self.queue.submit(replace(self.call, storages=storages, numbers=numbers, region=region))

    def pull(self, run: Pass, address: Any) -> None:
        action, numbers = self.call.action, map(run.number, self.numbers)
        assert isinstance(action, FunctionAction)
        assert action.adjoint
        arguments = [next(numbers) if slot is None else run.value(self.variables[slot]) for slot in action.slots]
        adjoints = [run.derivative(self.variables[slot]) for slot in action.slots if slot is not None]
        over = lower(action.footprint.box.slices, self.variables[0].runtime.ndim)
        action.adjoint(*arguments, *adjoints, over=over)
