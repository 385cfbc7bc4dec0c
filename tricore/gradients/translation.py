"""Turn a traced loop into operations, so that it is one entry of a tape whatever its step does."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from tricore.gradients.inner_loops import InnerLoopCall
from tricore.gradients.loop_body import LoopBody, Step
from tricore.gradients.operations import Arithmetic, Check, Operation
from tricore.gradients.undifferentiated import MovingPointsCall
from tricore.gradients.unrolling import Names, unrolled
from tricore.gradients.values import ActiveNumber, is_active, refusal
from tricore.grid.loop_tracing import is_read_first
from tricore.language.numbers import TracedNumber, as_kind, evaluate, operands_first
from tricore.runtime.host_actions import HostAction
from tricore.runtime.loop_trace import (
    Deferred,
    InnerLoop,
    Item,
    LoopTrace,
    Recorded,
    Requirement,
    StepTrace,
    Stop,
    TracedCall,
)
from tricore.runtime.points_state import PointsState, Samples

#: Makes the operation for a call, given the row that it records, if it does. Returns None if the call does not matter.
Translate = Callable[[TracedCall, Any], Operation | None]
#: What a step changes besides fields and numbers. A body's state carries the count of samples, and the positions.
Carried = Samples | PointsState


def carried_by(trace: LoopTrace) -> list[Carried]:
    calls = [item.call for item in trace.calls]
    samples = [call.values.points.recorded for call in calls if isinstance(call.values, Recorded)]
    return list(dict.fromkeys([*samples, *(c.action.points for c in calls if isinstance(c.action, HostAction))]))


def present_value(carried: Carried) -> Any:
    return float(carried.count) if isinstance(carried, Samples) else carried.coordinates.tobytes()


def last_test(phase: StepTrace) -> LoopTrace | None:
    """A step's `until` as a loop of its own, if that writes fields.

    The test that ends a loop belongs to none of its steps. So it is run once more, for the tape to see its writes.
    """
    items = list(takewhile(lambda item: not isinstance(item, Stop), phase.items))
    test = LoopTrace([StepTrace(phase.k, phase.inputs, items, phase.inputs)], [()], {}, ())
    if len(items) == len(phase.items):
        return None
    if carried_by(test) or any(is_read_first(storage, test.calls) for storage in test.written):
        raise refusal("has a loop whose until updates a field in place, records, or moves points. Do that in its step.")
    return test if test.written else None


def _state_number() -> TracedNumber:
    return TracedNumber("state", (), "real")


class Translation:
    """The state of `body` has the loop's own numbers, then one for each of `carried`, and then one for each of `free`.

    An inner loop is given `solvers`, the arguments with which the steps around it have refreshed each solver.
    """

    def __init__(self, trace: LoopTrace, translate: Translate, solvers: dict[object, Any] | None = None) -> None:
        self._translate, self._is_inner = translate, solvers is not None
        self.carried = carried_by(trace)
        #: The numbers of the steps around an inner loop that it uses, with the state's number for each.
        self.free: dict[TracedNumber, TracedNumber] = {}
        self._outer: dict[ActiveNumber, None] = {}
        self._inner: list[LoopBody] = []
        steps = [self._translated(*unrolled(phase), dict(solvers or {})) for phase in trace.phases]
        for step in steps:
            step.inputs += self.free.values()
            step.outputs += self.free.values()
        moving = [points.coordinates.nbytes for points in self.carried if isinstance(points, PointsState)]
        needs_python = bool(self._inner or moving) or any(isinstance(item, Deferred) for item in trace.items)
        self.body = LoopBody(steps, self._inner, list(self._outer), needs_python, sum(moving) if moving else None)

    def _translated(self, phase: StepTrace, names: Names, solvers: dict[object, Any]) -> Step:
        now: dict[Carried, Any] = {carried: _state_number() for carried in self.carried}
        step = Step(phase.k, [*phase.inputs, *now.values()], phase.regions)
        known = {phase.k, *step.inputs}
        for item in phase.items:
            for operation in filter(None, self._operations(item, names, now, solvers)):
                step.operations += [*self._arithmetic(operation.numbers, known), operation]
                known.update(operation.results)
        step.outputs = [*phase.outputs, *now.values()]
        step.operations += self._arithmetic(step.outputs, known)
        return step

    def _arithmetic(self, numbers: Sequence[Any], known: set[TracedNumber]) -> list[Operation]:
        """The operations that compute those of some numbers that are not yet known."""
        found: list[Operation] = []
        for root in (number for number in numbers if isinstance(number, TracedNumber)):
            for number in operands_first(root, known):
                known.add(number)
                if isinstance(number, ActiveNumber):
                    self._outer |= dict.fromkeys([number] * is_active(number))
                elif number.operands:
                    found.append(Arithmetic((), (), number.operands, [number], number.op))
                elif number.kind == "real":
                    self.free[number] = number
                else:  # It is the k of a loop around this one.
                    found.append(
                        Arithmetic((), (), [self.free.setdefault(number, _state_number())], [number], "integer")
                    )
        return found

    def _operations(
        self, item: Item, names: Names, now: dict[Carried, Any], solvers: dict[object, Any]
    ) -> Sequence[Operation | None]:
        """`now` has the number for each of `carried`, and is brought up to date."""
        match item:
            case Deferred():
                return item.operations(item, solvers)
            case InnerLoop():
                loop = self._inner_loop(item, names, now, solvers)
                if not (test := last_test(item.trace.phases[0])):
                    return [loop]
                k, results = as_kind(loop.results[-1], "int"), tuple(_state_number() for _ in item.results)
                again = InnerLoop(test, k, evaluate("minimum", k + 1, item.stop), item.results, results)
                return [loop, self._inner_loop(again, names, now, solvers)]
            case Stop():
                return [Check((), (), [item.condition], is_repeated=self._is_inner)]
            case Requirement():
                return [Check((), (), [item.condition, *item.numbers], (), item.error)]
        assert isinstance(item, TracedCall)
        if isinstance(values := item.call.values, Recorded):
            row = now[values.points.recorded]
            now[values.points.recorded] += 1
            return [self._translate(item, row)]
        operation = self._translate(item, None)
        if isinstance(operation, MovingPointsCall):
            now[operation.points] = operation.start_from(now[operation.points])
        return [operation]

    def _inner_loop(
        self, item: InnerLoop, names: Names, now: dict[Carried, Any], solvers: dict[object, Any]
    ) -> Operation:
        inner = Translation(item.trace, self._translate, solvers)
        self._inner.append(body := inner.body)
        free = [names.get(number, number) for number in inner.free]
        state = [as_kind(x, "real") for x in (*item.numbers, *(now[carried] for carried in inner.carried), *free)]
        now |= {carried: _state_number() for carried in inner.carried}
        results = [*item.results, *(now[c] for c in inner.carried), *(_state_number() for _ in range(len(free) + 1))]
        numbers = [*state, *body.outer, item.start, item.stop]
        return InnerLoopCall(body.variables, body.written, numbers, results, body=body)
