"""A traced loop as operations, from which loops are made that keep values, push tangents or pull adjoints."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tricore.gradients.fused_steps import AdjointStep, fuse
from tricore.gradients.kept_values import bytes_of
from tricore.gradients.operations import Active, Arithmetic, Check, LoopEnds, Operation, has_derivative
from tricore.gradients.passes import Pass, Variable
from tricore.gradients.unrolling import unrolled
from tricore.gradients.values import ActiveNumber, is_active
from tricore.language.numbers import TracedNumber, as_kind, evaluate, operands_first
from tricore.language.tables import Table
from tricore.runtime.loop_runner import LoopRunner
from tricore.runtime.loop_trace import (
    Deferred,
    LoopTrace,
    Position,
    Recorded,
    Requirement,
    StepTrace,
    Stop,
    Store,
    TracedCall,
    noting_in,
    tracing,
)
from tricore.runtime.points_state import Samples
from tricore.runtime.program_cache import ProgramCache
from tricore_instrumentation.record import Site

#: A loop keeps or reverses at most this many steps at a time. It is a power of two.
ROWS = 4096
_MOST_RUNNERS = 8

#: Makes the operation for a call, given the row that it records, if it does. Returns None if the call does not matter.
Translate = Callable[[TracedCall, Any], Operation | None]


@dataclass(eq=False)
class _Step:
    """One phase. Its state's numbers end with the count of samples of each set of receivers."""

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


def recorded_by(trace: LoopTrace) -> list[Samples]:
    values = (item.call.values for item in trace.calls)
    return list(dict.fromkeys(v.points.recorded for v in values if isinstance(v, Recorded)))


class LoopBody:
    """`rows` passes values between Python and the loops. A step's row has its kept values' address, and its numbers."""

    def __init__(self, trace: LoopTrace, translate: Translate) -> None:
        self.samples = recorded_by(trace)
        #: The active numbers from outside the loop that its step uses.
        self.outer: dict[ActiveNumber, None] = {}
        self.steps = [self._translated(unrolled(phase), translate) for phase in trace.phases]
        #: Whether Python must take the steps, as it must for a solve.
        self._needs_python = any(isinstance(item, Deferred) for item in trace.items)
        self.operations = [operation for step in self.steps for operation in step.operations]
        self.variables = list(dict.fromkeys(v for operation in self.operations for v in operation.variables))
        self.written = list(dict.fromkeys(v for operation in self.operations for v in operation.written))

    def _translated(self, phase: StepTrace, translate: Translate) -> _Step:
        counts: dict[Samples, Any] = {samples: TracedNumber("state", (), "real") for samples in self.samples}
        step = _Step(phase.k, [*phase.inputs, *counts.values()], phase.regions)
        known = {phase.k, *step.inputs}

        def compute(numbers: Sequence[Any]) -> None:
            for root in (number for number in numbers if isinstance(number, TracedNumber)):
                for number in operands_first(root, known):
                    known.add(number)
                    if not isinstance(number, ActiveNumber):
                        step.operations.append(Arithmetic((), (), number.operands, [number], number.op))
                    elif is_active(number):
                        self.outer[number] = None

        solvers: dict[object, Any] = {}
        for item in phase.items:
            operations: Sequence[Operation | None]
            if isinstance(item, Deferred):
                assert item.operations
                operations = item.operations(item, solvers)
            elif isinstance(item, TracedCall):
                samples = item.call.values.points.recorded if isinstance(item.call.values, Recorded) else None
                operations = [translate(item, samples and counts[samples])]
                if samples:
                    counts[samples] += 1
            else:
                assert isinstance(item, Stop | Requirement)
                error, numbers = (item.error, item.numbers) if isinstance(item, Requirement) else (None, ())
                operations = [Check((), (), [item.condition, *numbers], (), error)]
            for operation in filter(None, operations):
                compute(operation.numbers)
                known.update(operation.results)
                step.operations.append(operation)
        step.outputs = [*phase.outputs, *counts.values()]
        compute(step.outputs)
        return step

    def settle(self, numbers: Sequence[Any], is_reverse: bool) -> None:
        """Find all that may come to depend on the arguments, given the state's first numbers, and what to keep."""
        active: Active = set()
        flags, before = list(map(is_active, numbers)), -1
        while before != (before := len(active) + sum(flags) + sum(v.is_active for v in self.variables)):
            for step in self.steps:
                active.update(number for number, flag in zip(step.inputs, flags, strict=True) if flag)
                for operation in step.operations:
                    operation.spread(active)
                flags = [flag or has_derivative(x, active) for flag, x in zip(flags, step.outputs, strict=True)]
        #: The positions of the state's numbers that have derivatives.
        self.active_numbers = [position for position, flag in enumerate(flags) if flag]
        self.activity = [variable.is_active for variable in self.variables]
        for step in self.steps:
            _forget_unused(step, active)
            for operation in step.operations:
                operation.settle(active, is_reverse, self.written)
            self._place_kept_values(step)
        reversals = [AdjointStep(step.operations, step.offsets, step.copies) for step in self.steps]
        self._reversals = dict(zip(self.steps, fuse(reversals) if is_reverse else (), strict=False))
        self.step_bytes = max(step.size for step in self.steps)
        needs = dict.fromkeys(variable for operation in self.operations for variable in operation.needs)
        #: The variables that the adjoint reads, and that the loop does not write.
        self.constants = [variable for variable in needs if variable not in self.written]
        self.rows = Table(np.zeros((ROWS, 1 + max(len(step.kept_numbers) for step in self.steps))))

    def _place_kept_values(self, step: _Step) -> None:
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

    def _entered(self, outer: Pass, step: _Step, k: Any, numbers: Sequence[Any]) -> Pass:
        run = outer.for_step()
        run.define([step.k, *step.inputs], [k, *numbers])
        if run.is_first and tracing.step:
            tracing.step.regions = step.regions
        return run

    def _plain_step(self, outer: Pass, step: _Step, k: Any, numbers: Sequence[Any]) -> list[Any]:
        run = self._entered(outer, step, k, numbers)
        for operation in step.operations:
            operation.run(run)
        return list(map(run.number, step.outputs))

    def _keeping_step(self, outer: Pass, step: _Step, k: Any, numbers: Sequence[Any]) -> list[Any]:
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

    def _tangent_step(self, outer: Pass, step: _Step, k: Any, numbers: Sequence[Any]) -> list[Any]:
        run = self._entered(outer, step, k, numbers[: len(step.inputs)])
        with_tangents = [*(step.inputs[position] for position in self.active_numbers), *self.outer]
        run.derivatives |= zip(with_tangents, numbers[len(step.inputs) :], strict=True)
        for operation in step.operations:
            if operation.has_derivative:
                operation.push(run)
            operation.run(run)
        following = [*(step.outputs[position] for position in self.active_numbers), *self.outer]
        return [*map(run.number, step.outputs), *map(run.derivative_of, following)]

    def _adjoint_step(self, outer: Pass, step: _Step, minus_k: Any, numbers: Sequence[Any]) -> list[Any]:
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

    def backwards(self, run: Pass, steps: range, last_phase: int, adjoints: Sequence[float]) -> Sequence[float]:
        """Reverse some steps, whose rows are in place. The adjoints are the active numbers', then the outer ones'."""
        order = [self.steps[-phase] for phase in range(len(self.steps))]
        position = Position(-steps[-1], -last_phase % len(order), [float(steps[0]), float(steps[-1]), *adjoints])
        self._reversals[self.steps[last_phase]].begin(run, int(self.rows.values[steps[-1] % ROWS, 0]))
        needs_python = self._needs_python or any(operation.pulls_in_python for operation in self.operations)
        (_advance_in_python if needs_python else self._advance)(run, self._adjoint_step, order, position, 1 - steps[0])
        self._reversals[order[position.phase - 1]].end(run)
        return position.numbers[2:]

    def _advance(self, run: Pass, take: Callable[..., Any], steps: list[_Step], position: Position, stop: int) -> None:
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
        runners[take] = runner
        if len(runners) > _MOST_RUNNERS:
            del runners[next(iter(runners))]
        while position.k < stop and not position.has_stopped:
            runner.advance(position, stop)


def _advance_in_python(run: Pass, take: Callable[..., Any], steps: list[_Step], position: Position, stop: int) -> None:
    while position.k < stop:
        try:
            position.numbers = list(map(float, take(run, step := steps[position.phase], position.k, position.numbers)))
        except LoopEnds:
            position.has_stopped = True
            return
        for region, entries in step.regions.items() if run.is_first else ():
            region.count += entries
        position.k, position.phase = position.k + 1, (position.phase + 1) % len(steps)


def _forget_unused(step: _Step, active: Active) -> None:
    """A reduction that only serves a check needs no derivative."""
    used = {number for number in step.outputs if isinstance(number, TracedNumber)}
    for operation in reversed(step.operations):
        active.difference_update(result for result in operation.results if result not in used)
        if operation.written or not active.isdisjoint(operation.results):
            used.update(number for number in operation.numbers if isinstance(number, TracedNumber))
