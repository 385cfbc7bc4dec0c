"""A traced loop as operations, from which loops are made that keep values, push tangents or pull adjoints."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.eviction import remember
from tricore.gradients.fused_steps import AdjointStep, fuse, with_own_temporaries
from tricore.gradients.kept_values import bytes_of
from tricore.gradients.operations import Active, Arithmetic, LoopEnds, Operation, has_derivative
from tricore.gradients.passes import Pass, Variable
from tricore.gradients.values import ActiveNumber
from tricore.language.numbers import TracedNumber, as_kind, evaluate
from tricore.language.tables import Table
from tricore.runtime.loop_runner import LoopRunner
from tricore.runtime.loop_trace import LoopTrace, Position, StepTrace, Store, noting_in, tracing
from tricore.runtime.program_cache import ProgramCache
from tricore_instrumentation.record import Site

#: A loop keeps or reverses at most this many steps at a time. It is a power of two.
ROWS = 4096
_MOST_RUNNERS = 16
_PAGE = 4096


@dataclass(eq=False)
class Step:
    """One phase. `Translation` says what the numbers of its state are."""

    k: TracedNumber
    inputs: list[TracedNumber]
    regions: Counter[Site]
    operations: list[Operation] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    kept_numbers: list[TracedNumber] = field(default_factory=list)
    offsets: dict[Operation, int] = field(default_factory=dict)
    """Where among the step's kept values each operation's own lie."""
    copies: dict[Operation, dict[Variable, int]] = field(default_factory=dict)
    """For each operation, where the changing fields lie that its adjoint reads."""
    size: int = 0


def as_state(number: Any) -> Any:
    """A state's numbers are floats, but for the positions of moving points, which are bytes."""
    return number if isinstance(number, bytes) else float(number)


class LoopBody:
    """`rows` passes values between Python and the loops. A step's row has its kept values' address, and its numbers."""

    def __init__(
        self,
        steps: list[Step],
        inner: Sequence["LoopBody"],
        outer: Sequence[ActiveNumber],
        needs_python: bool,
        position_bytes: int | None,
    ) -> None:
        """`position_bytes` is the size of the positions of all its moving points, if it has any."""
        self.steps, self.has_inner_loops, self._position_bytes = steps, bool(inner), position_bytes
        #: The active numbers from outside the loop that its step uses.
        self.outer = outer
        #: Whether Python must take the steps, as it must for a solve.
        self._needs_python = needs_python
        #: Its own, and those of its inner loops.
        self.operations: list[Operation] = [operation for step in steps for operation in step.operations]
        self.operations += [operation for body in inner for operation in body.operations]
        self.variables = list(dict.fromkeys(v for operation in self.operations for v in operation.variables))
        self.written = list(dict.fromkeys(v for operation in self.operations for v in operation.written))
        self._active: Active = set()
        #: The positions of the state's numbers that have derivatives.
        self.active_numbers: list[int] = []

    def spread(self, flags: list[bool]) -> None:
        """Find all that may come to depend on the arguments, given which of the state's first numbers do."""
        active, before = self._active, -1
        while before != (before := len(active) + sum(flags) + sum(v.is_active for v in self.variables)):
            for step in self.steps:
                active.update(number for number, flag in zip(step.inputs, flags, strict=True) if flag)
                for operation in step.operations:
                    operation.spread(active)
                flags = [flag or has_derivative(x, active) for flag, x in zip(flags, step.outputs, strict=True)]
        self.active_numbers = [position for position, flag in enumerate(flags) if flag]

    def settle(self, is_reverse: bool) -> None:
        """After `spread`, derive the operations and find what to keep."""
        self.activity = [variable.is_active for variable in self.variables]
        for step in self.steps:
            _forget_unused(step, self._active)
            for operation in step.operations:
                operation.settle(self._active, is_reverse, self.written)
            self._place_kept_values(step)
        reversals = [AdjointStep(step.operations, step.offsets, step.copies) for step in self.steps]
        # An inner loop would use the same sets of temporary fields.
        self._with_margins = with_own_temporaries(self.operations) if is_reverse and not self.has_inner_loops else []
        self._reversals = dict(zip(self.steps, fuse(reversals) if is_reverse else (), strict=False))
        # Positions lie in the rows, but they too count against the budget.
        self.step_bytes = max(step.size for step in self.steps) + -(-(self._position_bytes or 0) // _PAGE) * _PAGE
        needs = dict.fromkeys(variable for operation in self.operations for variable in operation.needs)
        #: The variables that the adjoint reads, and that the loop does not write.
        self.constants = [variable for variable in needs if variable not in self.written]
        columns = 1 + max(len(step.kept_numbers) for step in self.steps)
        self.rows = Table(np.zeros((ROWS, columns), float if self._position_bytes is None else object))

    def _place_kept_values(self, step: Step) -> None:
        saved: dict[Variable, int] = {}
        step.kept_numbers = list(step.inputs)
        for operation in step.operations:
            for variable in (v for v in operation.needs if v in self.written):
                if variable not in saved:
                    saved[variable], step.size = step.size, step.size + bytes_of(variable)
                step.copies.setdefault(operation, {})[variable] = saved[variable]
            step.offsets[operation], step.size = step.size, step.size + operation.kept_bytes
            step.kept_numbers += () if isinstance(operation, Arithmetic) else operation.results
            for variable in operation.written:
                saved.pop(variable, None)

    # One step of each kind of loop. They take and return the state's numbers, with any derivatives after them.

    def _entered(self, outer: Pass, step: Step, k: Any, numbers: Sequence[Any]) -> Pass:
        run = outer.for_step()
        run.define([step.k, *step.inputs], [k, *numbers])
        if run.is_first and tracing.step:
            tracing.step.regions = step.regions
        return run

    def _plain_step(self, outer: Pass, step: Step, k: Any, numbers: Sequence[Any]) -> list[Any]:
        run = self._entered(outer, step, k, numbers)
        for operation in step.operations:
            operation.run(run)
        return list(map(run.number, step.outputs))

    def _keeping_step(self, outer: Pass, step: Step, k: Any, numbers: Sequence[Any]) -> list[Any]:
        run, row, saved = self._entered(outer, step, k, numbers), k & (ROWS - 1), set[int]()
        address = as_kind(self.rows[row, 0], "int")
        for operation in step.operations:
            new = {v: offset for v, offset in step.copies.get(operation, {}).items() if offset not in saved}
            saved.update(new.values())
            operation.run_and_copy(run, address + step.offsets[operation], {v: address + x for v, x in new.items()})
        kept = list(map(run.number, step.kept_numbers))
        if tracing.step:
            tracing.step.items += [Store(self.rows, row, column, x) for column, x in enumerate(kept, 1)]
        else:
            self.rows.values[row, 1 : 1 + len(kept)] = kept
        return list(map(run.number, step.outputs))

    def _tangent_step(self, outer: Pass, step: Step, k: Any, numbers: Sequence[Any]) -> list[Any]:
        run = self._entered(outer, step, k, numbers[: len(step.inputs)])
        with_tangents = [*(step.inputs[position] for position in self.active_numbers), *self.outer]
        run.derivatives |= zip(with_tangents, numbers[len(step.inputs) :], strict=True)
        for operation in step.operations:
            if operation.has_derivative:
                operation.push(run)
            operation.run(run)
        following = [*(step.outputs[position] for position in self.active_numbers), *self.outer]
        return [*map(run.number, step.outputs), *map(run.derivative_of, following)]

    def _adjoint_step(self, outer: Pass, step: Step, minus_k: Any, numbers: Sequence[Any]) -> list[Any]:
        """Its numbers begin with the earliest and the latest of the steps that are being reversed."""
        run, row, (earliest, latest, *adjoints) = outer.for_step(), -minus_k & (ROWS - 1), numbers
        next_row = as_kind(evaluate("maximum", -minus_k - 1, earliest), "int") & (ROWS - 1)
        run.numbers = {step.k: -minus_k} | {x: self.rows[row, c] for c, x in enumerate(step.kept_numbers, 1)}
        for operation in step.operations:
            if isinstance(operation, Arithmetic):
                operation.run(run)
        run.derivatives |= zip(self.outer, adjoints[len(self.active_numbers) :], strict=True)
        for position, adjoint in zip(self.active_numbers, adjoints, strict=False):
            if isinstance(step.outputs[position], TracedNumber):
                run.add_derivative(step.outputs[position], adjoint)
        address, next_address = (as_kind(self.rows[each, 0], "int") for each in (row, next_row))
        self._reversals[step].pull(run, address, next_address, is_first=-minus_k == latest)
        sources = [*(step.inputs[position] for position in self.active_numbers), *self.outer]
        return [earliest, latest, *map(run.derivative_of, sources)]

    # Loops

    def forwards(self, run: Pass, position: Position, stop: int, keeps: bool = False) -> None:
        """Advance as far as `stop`, or until the loop's condition holds."""
        take = self._keeping_step if keeps else self._plain_step if run.is_reverse else self._tangent_step
        (_advance_in_python if self._needs_python else self._advance)(run, take, self.steps, position, stop)

    def keep(self, run: Pass, position: Position, addresses: Sequence[int]) -> NDArray[Any]:
        """Take a step for each address, unless the loop ends first. Returns the rows of those steps."""
        rows, first = self.rows.values, position.k
        rows[np.arange(first, first + len(addresses)) % ROWS, 0] = addresses
        self.forwards(run, position, first + len(addresses), keeps=True)
        return rows[np.arange(first, position.k) % ROWS]

    def backwards(self, run: Pass, steps: range, last_phase: int, adjoints: Sequence[float]) -> Sequence[float]:
        """Reverse some steps, whose rows are in place. The adjoints are the active numbers', then the outer ones'."""
        order = [self.steps[-phase] for phase in range(len(self.steps))]
        position = Position(-steps[-1], -last_phase % len(order), [float(steps[0]), float(steps[-1]), *adjoints])
        for call in self._with_margins:
            call.clear_margins(run)
        self._reversals[self.steps[last_phase]].begin(run, int(self.rows.values[steps[-1] % ROWS, 0]))
        needs_python = self._needs_python or any(operation.pulls_in_python for operation in self.operations)
        (_advance_in_python if needs_python else self._advance)(run, self._adjoint_step, order, position, 1 - steps[0])
        self._reversals[order[position.phase - 1]].end(run)
        return position.numbers[2:]

    def _advance(self, run: Pass, take: Callable[..., Any], steps: list[Step], position: Position, stop: int) -> None:
        runners = run.helper("runners", dict)
        runner = runners.pop(take, None)
        while runner is None or runner.generation != ProgramCache.generation:
            generation, phases = ProgramCache.generation, []
            for step in steps:
                inputs = tuple(TracedNumber("state", (), "real") for _ in position.numbers)
                phases.append(phase := StepTrace(TracedNumber("k", (), "int"), inputs))
                with noting_in(phase):
                    phase.outputs = tuple(as_kind(number, "real") for number in take(run, step, phase.k, inputs))
            runner = LoopRunner(
                LoopTrace(phases, [(None,) * len(position.numbers)] * len(phases), {}, (), shares_tables=True)
            )
            runner.generation = generation
        remember(runners, take, runner, _MOST_RUNNERS)
        while position.k < stop and not position.has_stopped:
            runner.advance(position, stop)


def _advance_in_python(run: Pass, take: Callable[..., Any], steps: list[Step], position: Position, stop: int) -> None:
    while position.k < stop:
        step = steps[position.phase]
        try:
            position.numbers = list(map(as_state, take(run, step, position.k, position.numbers)))
        except LoopEnds:
            position.has_stopped = True
            return
        for region, entries in step.regions.items() if run.is_first else ():
            region.count += entries
        position.k, position.phase = position.k + 1, (position.phase + 1) % len(steps)


def _forget_unused(step: Step, active: Active) -> None:
    """A reduction that only serves a check needs no derivative."""
    used = {number for number in step.outputs if isinstance(number, TracedNumber)}
    for operation in reversed(step.operations):
        active.difference_update(result for result in operation.results if result not in used)
        if operation.written or not active.isdisjoint(operation.results):
            used.update(number for number in operation.numbers if isinstance(number, TracedNumber))
