"""Run a loop's script, and do in Python what it pauses for."""

from time import perf_counter_ns
from typing import Any

from tricore.cluster.interrupts import HeldInterrupts
from tricore.cpu.interpreter import Interpreter
from tricore.errors import TricoreError
from tricore.language.numbers import NOT_AN_INTEGER, PYTHON_TYPES
from tricore.runtime.loop_trace import LoopTrace, Position
from tricore.runtime.script_numbers import Cursor, Failure
from tricore.runtime.script_writer import End, Patience, ScriptWriter
from tricore_instrumentation.record import current

#: Nanoseconds between the pauses of a long inner loop, and for how long Ctrl-C waits for the step to end.
_PAUSE_PERIOD, _LONGEST_HOLD = 10**8, 10**9
#: Short runs say nothing of the time that a block takes, so the blocks between pauses have a limit.
_MOST_BLOCKS = 256


class NativeLoop:
    """A loop in blocks of some steps, from one phase and one state of the halos."""

    def __init__(self, trace: LoopTrace, phase: int, block: int, is_dry: bool = False) -> None:
        self._trace, self._written = trace, ScriptWriter(trace, phase, block, is_dry)
        start = perf_counter_ns()
        script, device = self._written.script, self._written.device
        self._machine = device.machine(script, self._written.stops, Interpreter) if device else Interpreter(script)
        current().charge("setup", start)
        stops, self._patience = self._written.stops.values(), 1
        self._launch = next((stop for stop in stops if not isinstance(stop, End | Failure | Cursor | Patience)), None)

    def last_safe_step(self, position: Position, stop: int) -> int:
        """For a dry script: the step at which the loop will end or fail, or else `stop`."""
        self._load(position, stop)
        self._machine.run(0)
        return int(self._machine.integers[self._written.counters.k.number])

    def run(self, position: Position, stop: int) -> None:
        """Advance `position` by as many whole blocks as fit before `stop`."""
        written, integers = self._written, self._machine.integers
        self._load(position, stop)
        try:
            reason = self._run_through_pauses()
        except BaseException:
            for storage in self._trace.storages:
                storage.fresh = frozenset()
            raise
        finally:
            self._settle()

        k = integers[written.counters.k.number]
        position.k, position.phase = k, (position.phase + k - position.k) % len(self._trace.phases)
        position.numbers = [self._machine.reals[register.number] for register in written.counters.numbers]
        fresh = reason.fresh if isinstance(reason, End) else [frozenset()] * len(self._trace.storages)
        for storage, halos in zip(self._trace.storages, fresh, strict=True):
            storage.fresh = halos
        match reason:
            case End():
                position.has_stopped = reason.has_stopped
            case Failure():
                raise reason.error(*[self._value(*number) for number in reason.numbers])
            case None:
                raise TricoreError(NOT_AN_INTEGER)
            case _:
                reason.raise_error()

    def _run_through_pauses(self) -> Any:
        """Returns why the script has ended."""
        start = paused = perf_counter_ns()
        number = self._machine.run(0)
        while isinstance(reason := self._written.stops.get(number), Cursor | Patience):
            if isinstance(reason, Cursor):
                self._give_rows(reason)
            else:
                earlier, paused = paused, perf_counter_ns()
                self._patience = 2 * self._patience if paused - earlier < _PAUSE_PERIOD else (self._patience + 1) // 2
                self._machine.integers[reason.blocks.number] = self._patience = min(self._patience, _MOST_BLOCKS)
                if paused - start > _LONGEST_HOLD:
                    HeldInterrupts.give_up()
            number = self._machine.run(number + 1)
        return reason

    def _value(self, number: Any, kind: str | None) -> Any:
        words = self._machine.reals if kind == "real" else self._machine.integers
        return PYTHON_TYPES[kind](words[number.number]) if kind else number

    def _give_rows(self, cursor: Cursor) -> None:
        """Hand the script the rest of a page of samples. They count as filled until `_settle` takes some back."""
        samples, integers = cursor.points.recorded, self._machine.integers
        integers[cursor.address.number], integers[cursor.rows_left.number] = samples.next_row(), samples.rows_left
        samples.count += samples.rows_left

    def _settle(self) -> None:
        integers = self._machine.integers
        if self._launch:
            self._launch.settle()
        for cursor in self._written.cursors.values():
            cursor.points.recorded.count -= integers[cursor.rows_left.number]
            integers[cursor.rows_left.number] = 0
        for register, tell in self._written.tallies:
            if times := integers[register.number]:
                integers[register.number] = 0
                tell(times)

    def _load(self, position: Position, stop: int) -> None:
        counters, machine = self._written.counters, self._machine
        machine.integers[counters.k.number], machine.integers[counters.stop.number] = position.k, stop
        for register, value in zip(counters.numbers, position.numbers, strict=True):
            machine.reals[register.number] = value  # type: ignore[call-overload]  # The stubs allow only ints.
