"""A loop as data: what its step did while it was traced. Its calls were noted, and not run."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tricore.device.calls import Call
from tricore.device.layout import Storage
from tricore.errors import TricoreError
from tricore.language.numbers import TracedNumber, as_kind
from tricore.language.tables import Table, TableRow
from tricore_instrumentation.record import Site


@dataclass(frozen=True, eq=False)
class Injected:
    """The `values` of an injection whose numbers are traced."""

    source: TableRow | tuple[Any, ...]
    """A row of a table, or one number for each point, or one number for them all."""
    points: int
    dtype: np.dtype[Any]


def injected(values: Any, points: int, dtype: np.dtype[Any]) -> Injected | None:
    """Describe the values given to `inject`, unless none of them is traced."""
    source = (
        values if isinstance(values, TableRow) else tuple(values) if isinstance(values, list | tuple) else (values,)
    )
    if isinstance(source, tuple) and not any(isinstance(number, TracedNumber) for number in source):
        return None
    if len(source) not in (1, points):
        raise TricoreError(f"There are {points} points, so inject needs that many numbers, or one, not {len(source)}.")
    if isinstance(source, tuple) or len(source) < points:
        return Injected(tuple(as_kind(source[k], "real") for k in range(len(source))), points, dtype)
    try:
        source.table.converted(dtype)
    except FloatingPointError:
        raise TricoreError(f"A table that is injected has values that are too large for {dtype}.") from None
    return Injected(source, points, dtype)


@dataclass(frozen=True, eq=False)
class Recorded:
    """The `values` of a recording, whose row is chosen each time that it runs."""

    points: Any
    """The `PointsState`, which is defined in terms of a grid, and so cannot be named here."""


@dataclass(frozen=True, eq=False)
class TracedCall:
    queue: Any
    """The `CallQueue` that the call was given to. That class imports this file."""
    call: Call
    results: tuple[TracedNumber, ...]
    """The call's reductions, combined over the ranks."""


@dataclass(frozen=True, eq=False)
class Stop:
    """The loop ends here if the condition holds."""

    condition: Any


@dataclass(frozen=True, eq=False)
class Requirement:
    """Unless the condition holds, `error(*numbers)` is raised."""

    condition: Any
    error: Callable[..., BaseException]
    numbers: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class InnerLoop:
    trace: "LoopTrace"
    start: Any
    stop: Any
    numbers: tuple[Any, ...]
    results: tuple[TracedNumber, ...]
    """The numbers of its state, at its end."""


@dataclass(frozen=True, eq=False)
class Store:
    """A real number is written into a table. Gradients keep a loop's numbers so."""

    table: Table
    row: TracedNumber
    column: int
    number: Any


@dataclass(frozen=True, eq=False)
class Deferred:
    """Under differentiation, a solver's work, which the tape must see whole."""

    numbers: tuple[Any, ...]
    results: tuple[TracedNumber, ...]
    operations: Callable[..., Sequence[Any]]
    """Gives the work as operations of a tape, from this item and a dictionary for the whole step."""
    written: tuple[Any, ...] = ()
    """The fields that it writes."""


Item = TracedCall | Stop | Requirement | InnerLoop | Store | Deferred


@dataclass(eq=False)
class StepTrace:
    """One step, from the test of `until` to the next state."""

    k: TracedNumber
    inputs: tuple[TracedNumber, ...]
    """The numbers of the state."""
    items: list[Item] = field(default_factory=list)
    outputs: tuple[Any, ...] = ()
    """The numbers of the next state."""
    regions: Counter[Site] = field(default_factory=Counter)
    """How often it enters each of the user's regions."""

    def calls(self) -> Iterator[TracedCall]:
        """Its calls in order, with those of each phase of its inner loops."""
        for item in self.items:
            if isinstance(item, TracedCall):
                yield item
            elif isinstance(item, InnerLoop):
                yield from item.trace.calls


@dataclass(frozen=True, eq=False)
class LoopTrace:
    """A step swaps the fields of its state, so it is traced in each *phase*, until they are back where they began."""

    phases: Sequence[StepTrace]
    orders: Sequence[tuple[Any, ...]]
    """For each phase, the state at its start: fields, and None for each number."""
    allocated: Mapping[Storage, Any]
    """The fields that got their memory while it was traced. Those that the step made are kept alive here."""
    made: Collection[Storage]
    """The storages of those that the step made."""
    replaced: Collection[Storage] = field(default=(), kw_only=True)
    """The state's fields that are overwritten with new ones that the step returns. They must be the loop's own."""
    shares_tables: bool = False
    """Whether Python changes its tables between runs, or reads what it stores there. A card's copy would not do."""

    @cached_property
    def calls(self) -> list[TracedCall]:
        return [call for phase in self.phases for call in phase.calls()]

    @cached_property
    def items(self) -> list[Item]:
        """Those of all its phases, and of its inner loops."""
        own = [item for phase in self.phases for item in phase.items]
        return own + [inner for item in own if isinstance(item, InnerLoop) for inner in item.trace.items]

    @cached_property
    def can_tile(self) -> bool:
        """Whether no number depends on a field, so that the calls of several steps can run together."""
        items = self.phases[0].items
        calls = [item for item in items if isinstance(item, TracedCall)]
        return not any(isinstance(item, InnerLoop) for item in items) and not any(
            item.call.action.runs_alone for item in calls
        )

    @cached_property
    def storages(self) -> list[Storage]:
        return list(dict.fromkeys(storage for item in self.calls for storage in item.call.storages))

    @cached_property
    def written(self) -> set[Storage]:
        return {item.call.storages[slot] for item in self.calls for slot in item.call.action.written}

    @cached_property
    def regions(self) -> set[Site]:
        """The user's regions inside the step, and inside its inner loops."""
        inner = [item.trace for phase in self.phases for item in phase.items if isinstance(item, InnerLoop)]
        return set().union(*(phase.regions for phase in self.phases), *(trace.regions for trace in inner))

    @cached_property
    def permutation(self) -> list[int]:
        """For each item of the next state, where it was in this one."""
        places = [id(item) for item in self.orders[0]]
        return [places.index(id(item)) for item in self.orders[1 % len(self.orders)]]

    @cached_property
    def has_stop(self) -> bool:
        return any(isinstance(item, Stop) for item in self.phases[0].items)

    @cached_property
    def can_end_early(self) -> bool:
        return any(isinstance(item, Stop | Requirement) for item in self.phases[0].items)

    def state(self, phase: int, numbers: Sequence[Any]) -> tuple[Any, ...]:
        remaining = iter(numbers)
        return tuple([next(remaining) if item is None else item for item in self.orders[phase]])


@dataclass(slots=True)
class Position:
    """How far a loop has come."""

    k: int
    phase: int
    numbers: Sequence[float]
    has_stopped: bool = False
    """Whether `until` has ended it."""


class _Tracing(threading.local):
    step: StepTrace | None = None
    #: That step, after those of the loops that it lies in.
    open_steps: tuple[StepTrace | None, ...] = ()
    #: Under differentiation, the `Tape` that is given the calls and loops. That class is of a higher layer.
    tape: Any = None


tracing = _Tracing()


def is_tracing_loop() -> bool:
    """Whether this thread is inside a step that `tc.loop` is tracing, so that calls are noted and do not run."""
    return tracing.step is not None


@contextmanager
def noting_in(step: StepTrace | None) -> Iterator[None]:
    """Note this thread's calls in a step; or, with None, run them at once, as set-up that the step needs."""
    outer = tracing.step, tracing.open_steps
    try:
        tracing.step, tracing.open_steps = step, (*tracing.open_steps, step)
        yield
    finally:
        tracing.step, tracing.open_steps = outer


@contextmanager
def taping(tape: Any) -> Iterator[None]:
    """Give this thread's calls to a tape; or, with None, let them run unseen."""
    outer = tracing.tape
    try:
        tracing.tape = tape
        yield
    finally:
        tracing.tape = outer


def check_escape(storage: Storage, how: str) -> None:
    """Call this before a field's values go to Python. It raises if they would lose a derivative on the way."""
    if tracing.tape:
        tracing.tape.check_escape(storage, how)
