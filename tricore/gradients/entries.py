"""The entries of a tape for reverse mode: single operations, and runs of a loop's steps.

A *place* on the tape counts what lies before it: one for each operation, and one for each step of a loop.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from tricore.gradients.loop_body import ROWS, LoopBody
from tricore.gradients.operations import Operation
from tricore.gradients.passes import Pass, Variable
from tricore.gradients.values import ActiveNumber, plain
from tricore.runtime.loop_trace import Position


@dataclass(eq=False, slots=True)
class Entry:
    variables: Sequence[Variable]
    written: Sequence[Variable]
    needs: Sequence[Variable]
    """The variables that its adjoint reads, with the values that they have at its start."""
    step_bytes: int = 0
    start: int = field(default=0, init=False)
    stop: int = field(default=0, init=False)
    bytes_before: int = field(default=0, init=False)
    """All that is kept before its first step, if everything is."""


@dataclass(eq=False, slots=True)
class Single(Entry):
    operation: Operation = field(kw_only=True)


@dataclass(eq=False, slots=True)
class Steps(Entry):
    body: LoopBody = field(kw_only=True)
    first: Position = field(kw_only=True)
    """Where the loop is at `start`. The numbers may be active."""
    outputs: Sequence[Any] = field(default=(), kw_only=True)
    shown: WeakValueDictionary[tuple[int, int], ActiveNumber] = field(default_factory=WeakValueDictionary, init=False)
    """The state's active numbers wherever the loop has paused, by place and position, while anything refers to them."""

    def pause(self, outputs: Sequence[Any]) -> None:
        self.outputs = outputs
        self.shown |= {(self.stop, k): outputs[k] for k in self.body.active_numbers}

    def ends_at(self, position: Position) -> bool:
        """Whether a loop that goes on from this position continues these steps."""
        end, pairs = self.position_at(self.stop, ()), zip(self.outputs, position.numbers, strict=True)
        are_same = all(a is b or (ActiveNumber not in (type(a), type(b)) and a == b) for a, b in pairs)
        return are_same and (end.k, end.phase) == (position.k, position.phase)

    def position_at(self, place: int, numbers: Sequence[float]) -> Position:
        """`numbers` are the state's, unless `place` is the start."""
        done = place - self.start
        numbers = numbers if done else list(map(plain, self.first.numbers))
        return Position(self.first.k + done, (self.first.phase + done) % len(self.body.steps), numbers)

    def pull(self, run: Pass, start: int, rows: NDArray[Any]) -> None:
        """Reverse the steps from the place `start` on. Between such calls, the state's adjoints wait in the pass."""
        stop, numbers = start + len(rows), self.body.active_numbers
        used = {key: x for key, x in self.shown.items() if start < key[0] <= stop and x in run.derivatives}
        for end, begin in pairwise(sorted({start, stop, *(place for place, _ in used)}, reverse=True)):
            waiting = zip(numbers, run.derivatives.get(self, [0.0] * len(numbers)), strict=True)
            run.derivatives[self] = [x + run.derivatives.pop(used.get((end, k)), 0.0) for k, x in waiting]
            self._pull(run, begin, rows[begin - start : end - start])

    def _pull(self, run: Pass, start: int, rows: NDArray[Any]) -> None:
        body = self.body
        first, last = self.position_at(start, ()), self.position_at(start + len(rows) - 1, ())
        body.rows.values[np.arange(first.k, last.k + 1) % ROWS] = rows
        adjoints = [*run.derivatives[self], *map(run.derivative_of, body.outer)]
        adjoints = list(body.backwards(run, range(first.k, last.k + 1), last.phase, adjoints))
        run.derivatives[self] = adjoints[: len(body.active_numbers)]
        run.derivatives |= zip(body.outer, adjoints[len(body.active_numbers) :], strict=True)
        if start == self.start:
            for k, adjoint in zip(body.active_numbers, run.derivatives.pop(self), strict=True):
                if isinstance(number := self.first.numbers[k], ActiveNumber):
                    run.add_derivative(number, adjoint)
