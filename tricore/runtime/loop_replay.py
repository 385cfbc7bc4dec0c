"""Run a traced loop from Python, by giving its calls to the queues. This is what a loop means.

`native_loop.py` does the same natively. This serves while the tile tuner times rounds, and for steps that need Python
anyway, since they call a `tc.external` function.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tricore.device.calls import Call
from tricore.language.numbers import TracedNumber, compute, operands_first
from tricore.language.tables import TableRow
from tricore.runtime.loop_trace import (
    Injected,
    InnerLoop,
    LoopTrace,
    Position,
    Recorded,
    Requirement,
    StepTrace,
    Stop,
    Store,
    TracedCall,
)


class Replay:
    """The values of the traced numbers, in the steps that are under way."""

    def __init__(self, outer: dict[TracedNumber, Any]) -> None:
        self._known = dict(outer)

    def _value(self, number: Any) -> Any:
        if not isinstance(number, TracedNumber):
            return number
        known = self._known
        for node in operands_first(number, known):
            values = [known[operand] if isinstance(operand, TracedNumber) else operand for operand in node.operands]
            if node.op == "lookup":
                table, row, column = values
                known[node] = table.values[table.checked(row)].flat[column].item()
            else:
                known[node] = compute(node.op, node.kind, *values)
        return known[number]

    def _take(self, step: StepTrace, position: Position) -> None:
        """Take one step, unless `until` holds."""
        self._known |= {step.k: position.k, **dict(zip(step.inputs, position.numbers, strict=True))}
        for item in step.items:
            match item:
                case TracedCall():
                    self._call(item)
                case Stop() if self._value(item.condition):
                    position.has_stopped = True
                    return
                case Requirement() if not self._value(item.condition):
                    raise item.error(*map(self._value, item.numbers))
                case Store():
                    item.table.values[self._value(item.row), item.column] = self._value(item.number)
                case InnerLoop():
                    inner = Position(self._value(item.start), 0, [float(self._value(n)) for n in item.numbers])
                    self.run(item.trace, inner, self._value(item.stop))
                    self._known |= zip(item.results, inner.numbers, strict=True)
        for region, entries in step.regions.items():
            region.count += entries
        position.numbers = [float(self._value(number)) for number in step.outputs]

    def run(self, trace: LoopTrace, position: Position, stop: int) -> None:
        """Advance `position` up to the step `stop`."""
        while position.k < stop:
            Replay(self._known)._take(trace.phases[position.phase], position)
            if position.has_stopped:
                return
            position.k, position.phase = position.k + 1, (position.phase + 1) % len(trace.phases)

    def _call(self, item: TracedCall) -> None:
        call, queue = replace(item.call, numbers=list(map(self._value, item.call.numbers))), item.queue
        if isinstance(call.values, Injected):
            call.values = self._injected(call.values)
            call.numbers = (call.values.ctypes.data,)
        if isinstance(call.values, Recorded):
            samples = call.values.points.recorded
            queue.submit(Call(call.action, call.storages, (samples.next_row(),), call.region, samples))
            samples.count += 1
        else:
            self._known |= zip(item.results, queue.submit(call), strict=True)

    def _injected(self, values: Injected) -> Any:
        source = values.source
        if isinstance(source, TableRow):
            return source.table.converted(values.dtype)[source.table.checked(self._value(source.index))]
        with np.errstate(over="ignore"):
            return np.full(values.points, list(map(self._value, source)), values.dtype)
