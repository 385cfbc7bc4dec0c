"""Write out a step's short inner loops, so that the step is a plain list of calls, which can run with no Python."""

from collections import Counter
from copy import copy
from dataclasses import replace
from typing import Any

from tricore.language.numbers import TracedNumber, operands_first
from tricore.language.tables import TableRow
from tricore.runtime.loop_trace import Deferred, Injected, InnerLoop, Item, Requirement, StepTrace, Stop, TracedCall

#: An inner loop is written out only if that gives no more items than this.
_MOST_ITEMS = 1000

#: What stands for each of a step's numbers, this time round.
Names = dict[TracedNumber, Any]


def _length(item: Item) -> float:
    if not isinstance(item, InnerLoop):
        return 1
    if item.trace.has_stop or isinstance(item.start, TracedNumber) or isinstance(item.stop, TracedNumber):
        return _MOST_ITEMS + 1
    return max(1, int(item.stop - item.start)) * max(1, sum(map(_length, item.trace.phases[0].items)))


def unrolled(step: StepTrace) -> tuple[StepTrace, Names]:
    """The steps of the inner loops that remain still refer to the old numbers, so the new names are returned too."""
    whole, names = StepTrace(step.k, step.inputs, regions=Counter()), Names()
    whole.outputs = _write_out(step, names, whole)
    return whole, names


def _write_out(step: StepTrace, names: Names, whole: StepTrace) -> tuple[Any, ...]:
    """Add a step's items to `whole`. Returns the numbers of its next state."""
    whole.regions.update(step.regions)
    for item in step.items:
        if not isinstance(item, InnerLoop) or _length(item) > _MOST_ITEMS:
            whole.items.append(_renamed(item, names))
            continue
        numbers, phases = _named(item.numbers, names), item.trace.phases
        for done, k in enumerate(range(item.start, item.stop)):
            phase = phases[done % len(phases)]
            numbers = _write_out(phase, names | {phase.k: k} | dict(zip(phase.inputs, numbers, strict=True)), whole)
        names |= zip(item.results, numbers, strict=True)
    return _named(step.outputs, names)


def _renamed(item: Item, names: Names) -> Item:
    match item:
        case Stop():
            return Stop(*_named([item.condition], names))
        case Requirement():
            condition, *numbers = _named([item.condition, *item.numbers], names)
            return Requirement(condition, item.error, tuple(numbers))
        case Deferred():
            return replace(item, numbers=_named(item.numbers, names), results=_new(item.results, names))
        case InnerLoop():
            start, stop, *numbers = _named([item.start, item.stop, *item.numbers], names)
            return InnerLoop(item.trace, start, stop, tuple(numbers), _new(item.results, names))
    assert isinstance(item, TracedCall)
    call = replace(item.call, numbers=_named(item.call.numbers, names))
    if isinstance(call.values, Injected):
        source = call.values.source
        if isinstance(source, TableRow):
            call.values = replace(call.values, source=TableRow(source.table, *_named([source.index], names)))
        else:
            call.values = replace(call.values, source=_named(source, names))
    return TracedCall(item.queue, call, _new(item.results, names))


def _new(results: tuple[TracedNumber, ...], names: Names) -> tuple[TracedNumber, ...]:
    names |= {result: copy(result) for result in results}
    return tuple(names[result] for result in results)


def _named(numbers: Any, names: Names) -> tuple[Any, ...]:
    def name(number: Any) -> Any:
        return names[number] if isinstance(number, TracedNumber) else number

    for root in (number for number in numbers if isinstance(number, TracedNumber)):
        for number in operands_first(root, names):
            names[number] = number
            if any(name(operand) is not operand for operand in number.operands):
                names[number] = copy(number)
                names[number].operands = tuple(map(name, number.operands))
    return tuple(map(name, numbers))
