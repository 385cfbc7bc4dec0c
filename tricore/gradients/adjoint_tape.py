"""Reverse mode: note a function's operations, keep what their adjoints read, and later pull adjoints back through them.

While the kept values fit the budget, the function's own run keeps them. Otherwise the tape is run again from
snapshots, on fields of its own, and only its last stretch is kept at a time:

    ●───────────●───────●════   ● a snapshot     ═ kept, and next to be reversed
"""

import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil
from operator import attrgetter

from tricore.gradients import schedule
from tricore.gradients.cursor import Cursor, Kept, Snapshot, Versions
from tricore.gradients.entries import Entry, Single, Steps
from tricore.gradients.inner_loops import INNER_SHARE
from tricore.gradients.kept_values import KeptValues, Mark, bytes_of, copy_kept
from tricore.gradients.loop_body import ROWS, LoopBody
from tricore.gradients.operations import Given, Operation
from tricore.gradients.passes import Pass, Variable
from tricore.gradients.tape import Tape
from tricore.gradients.unused_entries import are_unused
from tricore.runtime.loop_trace import Position

#: A schedule that repeats steps more often than this gets a warning.
_MANY_REPEATS = 50
#: A loop whose end is not known is given memory for this many steps at first, and for as many again each time.
_FIRST_STEPS = 64


class AdjointTape(Tape):
    """`memory` is the budget, in bytes on each rank."""

    def __init__(self, memory: float | None) -> None:
        super().__init__(is_reverse=True)
        self._memory, self._entries, self._cursor = memory, list[Entry](), Cursor(self.first_pass)
        self._stack: KeptValues | None = None
        #: The operations that give values from the host: by the place after each, and those that have no copy yet.
        self._givens, self._attached = dict[int, Given](), dict[Variable, Given]()
        #: The bytes that would be kept so far, the most for one step, and the version of each field last counted.
        self._bytes, self._unit, self._counted = 0, 1, Versions()
        #: The bytes of the budget that are left to inner loops.
        self._reserve = 0.0
        #: The latest loop's entry, its index, and the height of the stack when it paused.
        self._paused: tuple[Steps, int, Mark] | None = None

    # The function's own run

    def _note_given(self, variable: Variable) -> None:
        given = Given([variable], [variable], source=self.first_pass.value(variable))
        self._givens[self._cursor.place + 1] = self._attached[variable] = given
        self._take(given)

    def _before_change(self, variable: Variable) -> None:
        if given := self._attached.pop(variable, None):
            given.detach()

    def detach(self) -> None:
        """Copy the fields that the function has only read, since they may change before the reverse pass."""
        for variable in list(self._attached):
            self._before_change(variable)
        self._finish_calls()

    def _finish_calls(self) -> None:
        """Once the tape is dropped, another grid may take the stack's memory. So a batch must not hold calls back."""
        if self._stack:
            self._stack.runtime.queue.drain()

    def _append(self, entry: Entry) -> None:
        cursor = self._cursor
        entry.start = entry.stop = cursor.place
        if entry.variables and not self._stack:
            self._stack = KeptValues.on(entry.variables[0].runtime, self._memory)
        for variable in entry.variables:
            variable.first_use = entry.start if variable.first_use < 0 else variable.first_use
            variable.last_use = entry.start
        for variable in entry.written:
            variable.writers += 1
        new = [v for v in self._unsaved(entry.needs, cursor) if self._counted.get(v) != cursor.versions[v]]
        self._counted |= {variable: cursor.versions[variable] for variable in new}
        entry.bytes_before = self._bytes = self._bytes + (size := sum(map(bytes_of, new)))
        self._unit = max(self._unit, entry.step_bytes or size)
        self._entries.append(entry)

    def _take(self, operation: Operation) -> None:
        cursor, needs = self._cursor, operation.needs if operation.has_derivative else ()
        self._append(entry := Single(operation.variables, operation.written, needs, operation=operation))
        if needs and sum(map(bytes_of, self._unsaved(needs, cursor))) > self._free:
            self._drop_kept(cursor)
        entry.stop += 1
        self._run_entry(cursor, entry, entry.stop)

    def _take_steps(self, body: LoopBody, position: Position, stop: int, last: int | None) -> None:
        cursor = self._cursor
        if not (entry := self._resumed(body, position)):
            entry = Steps(
                body.variables, body.written, body.constants, body.step_bytes, body=body, first=replace(position)
            )
            self._append(entry)
        given, before = position.numbers, cursor.place
        if body.has_inner_loops and self._stack:
            self._reserve = INNER_SHARE * self._stack.budget
        while position.k < stop and not position.has_stopped:
            left = max(_FIRST_STEPS, entry.stop - entry.start) if last is None else last - position.k
            entry.stop += left  # The plan is for a tape that ends with this loop.
            due = self._plan(cursor, entry)
            entry.stop = min(due, cursor.place + stop - position.k)
            position.has_stopped = self._run_entry(cursor, entry, entry.stop)
            entry.stop, self._bytes = cursor.place, self._bytes_at(cursor.place)
            now = entry.position_at(cursor.place, cursor.numbers)
            position.k, position.phase, position.numbers = now.k, now.phase, now.numbers
        position.numbers = self._state_numbers(body, position.numbers) if cursor.place > before else given
        if entry.stop > entry.start:
            entry.pause(position.numbers)
            self._paused = entry, len(self._entries) - 1, self._stack.top if self._stack else Mark()
        else:
            self._entries.pop()
            self._paused = None

    def _resumed(self, body: LoopBody, position: Position) -> Steps | None:
        """The entry that these steps continue, if any. What has been noted since it paused is then forgotten."""
        if not (self._paused and (entry := self._paused[0]).body is body and entry.ends_at(position)):
            return None
        cursor, (_, index, mark) = self._cursor, self._paused
        is_idle = are_unused(since := self._entries[index + 1 :], entry)
        if self._stack:  # One rank alone may hold on to a value.
            is_idle = all(self._stack.runtime.communicator.reduce(["minimum"], [is_idle], "a gradient's loop"))
        if not is_idle:
            return None
        for variable in {variable for each in since for variable in each.variables}:
            if variable.first_use >= entry.stop:
                variable.first_use, variable.writers = -1, 0
        for variable in {variable for each in since for variable in each.written}:
            variable.is_given = not variable.type.fixed
            for known in (self._attached, self._counted, cursor.versions):
                known.pop(variable, None)
        for each in since:
            self._givens.pop(each.stop, None)
        if since and self._stack and cursor.kept is not None:
            self._stack.release(mark)
            while cursor.kept and cursor.kept[-1].start >= entry.stop:
                cursor.kept.pop()
        del self._entries[index + 1 :]
        cursor.place, self._bytes = entry.stop, self._bytes_at(entry.stop)
        return entry

    def _plan(self, cursor: Cursor, entry: Steps) -> int:
        """Take any snapshot that is due, and begin or cease to keep values. Returns the place to go to."""
        needed = (entry.stop - cursor.place) * entry.step_bytes + sum(map(bytes_of, self._unsaved(entry.needs, cursor)))
        if needed <= self._free:
            cursor.kept = cursor.kept or []
            return entry.stop
        self._drop_kept(cursor)
        while (due := self._next_snapshot(cursor.snapshots[-1].place, entry.stop)) <= cursor.place:
            if cursor.snapshots[-1].place == cursor.place or not self._save(cursor, self._living(cursor)):
                return max(cursor.place + 1, entry.stop - int(max(0, self._free) // max(1, entry.step_bytes)))
        return due

    def _living(self, cursor: Cursor) -> list[Variable]:
        """The variables whose fields exist. The garbage collector may have freed one on some ranks alone."""
        held = {variable: variable.original() for variable in cursor.versions}
        assert self._stack
        flags = self._stack.runtime.communicator.collect([f is not None for f in held.values()], None, {})
        for variable, everywhere in zip(held, zip(*flags, strict=True), strict=True):
            if not all(everywhere):
                del cursor.versions[variable]
        return list(cursor.versions)

    # Running and saving

    @property
    def _free(self) -> float:
        return self._stack.free - self._reserve if self._stack else 0

    def _unsaved(self, variables: Sequence[Variable], cursor: Cursor) -> list[Variable]:
        versions, copies = cursor.versions, self._stack.copies if self._stack else {}
        return [v for v in variables if versions[v] not in self._givens and (v, versions[v]) not in copies]

    def _saved(self, variables: Sequence[Variable], cursor: Cursor) -> Versions:
        for variable in self._unsaved(variables, cursor):
            assert self._stack
            self._stack.save(variable, cursor.versions[variable], cursor.run.value(variable))
        return {variable: cursor.versions[variable] for variable in variables}

    def _save(self, cursor: Cursor, variables: Sequence[Variable]) -> bool:
        """Take a snapshot, if it leaves room for one step."""
        if not self._stack or sum(map(bytes_of, self._unsaved(variables, cursor))) + self._unit > self._free:
            return False
        cursor.snapshots.append(Snapshot(cursor.place, self._saved(variables, cursor), cursor.numbers, self._stack.top))
        return True

    def _drop_kept(self, cursor: Cursor) -> None:
        cursor.kept = None
        if self._stack:
            self._stack.release(cursor.snapshots[-1].mark)

    def _restore(self, cursor: Cursor, versions: Versions) -> None:
        for variable, version in versions.items():
            if cursor.versions.get(variable) == version:
                continue
            if version in self._givens:
                self._givens[version].run(cursor.run)
            else:
                assert self._stack
                copy_kept(variable, cursor.run.value(variable), self._stack.copies[variable, version], is_saving=False)
            cursor.versions[variable] = version

    def _run_entry(self, cursor: Cursor, entry: Entry, stop: int) -> bool:
        """Run an entry from the cursor's place to `stop`. Returns whether a loop's condition has ended it."""
        versions, has_stopped = {} if cursor.kept is None else self._saved(entry.needs, cursor), False
        if isinstance(entry, Single):
            entry.operation.run(cursor.run)
            if cursor.kept is not None:
                cursor.kept.append(Kept(entry, cursor.place, versions, None))
            cursor.place = stop
        while isinstance(entry, Steps) and cursor.place < stop and not has_stopped:
            position = entry.position_at(cursor.place, cursor.numbers)
            before, count = position.k, stop - cursor.place
            if cursor.kept is None:
                entry.body.forwards(cursor.run, position, before + count)
            else:
                count = min(count, ROWS)
                addresses = self._stack.allocate(entry.step_bytes, count) if self._stack else [0] * count
                if len(rows := entry.body.keep(cursor.run, position, addresses)):
                    cursor.add_steps(Kept(entry, cursor.place, versions, rows))
            cursor.place, cursor.numbers = cursor.place + position.k - before, position.numbers
            has_stopped = position.has_stopped
        if cursor.place > entry.start:
            cursor.versions |= dict.fromkeys(entry.written, cursor.place)
        for variable in entry.variables if cursor.run.is_first else ():
            variable.last_use = cursor.place
        return has_stopped

    # Places and bytes

    def _between(self, start: int, stop: int) -> Iterator[Entry]:
        first = bisect_right(self._entries, start, key=attrgetter("start")) - 1
        return (self._entries[k] for k in range(first, bisect_left(self._entries, stop, key=attrgetter("start"))))

    def _bytes_at(self, place: int) -> int:
        """All that is kept before a place, if everything is."""
        if not place:
            return 0
        entry = next(self._between(place - 1, place))
        return entry.bytes_before + (place - entry.start) * entry.step_bytes

    def _problem(self, start: int, stop: int) -> tuple[int, float, float]:
        """The steps between two places, the free memory and a snapshot's size, all in steps' kept values."""
        middle = (start + stop) // 2
        entries = (entry for entry in self._between(start, middle + 1) if entry.stop not in self._givens)
        written = {variable for entry in entries for variable in entry.written}
        snapshot = sum(bytes_of(v) for v in written if v.last_use >= min(middle, self._cursor.place))
        steps = ceil((self._bytes_at(stop) - self._bytes_at(start)) / self._unit)
        return steps, max(0, self._free) / self._unit, snapshot / self._unit

    def _next_snapshot(self, start: int, stop: int) -> int:
        """The place to go to, from a snapshot at `start`, for reversing from `stop`; or `start` if all can be kept."""
        if not (steps := schedule.first_snapshot(*self._problem(start, stop))) or stop - start < 2:
            return start
        limit = self._bytes_at(start) + steps * self._unit
        return max(start + 1, bisect_right(range(stop), limit, start, key=self._bytes_at) - 1)

    # The reverse pass

    def reverse(self, run: Pass) -> None:
        """Pull the adjoints in a new pass back to the start of the tape."""
        first, stop = self._cursor, self._cursor.place
        run.helpers["kept values"] = self._stack
        cursor = Cursor(run, snapshots=first.snapshots, kept=first.kept)
        if not first.kept or first.kept[0].start:  # Its kept values are about to make room for others.
            first.kept = None
            self._give_up_snapshots(cursor, cursor.kept[0].start if cursor.kept else stop)
        while stop:
            if not cursor.kept:
                self._keep_last_stretch(cursor, stop)
            assert cursor.kept
            for kept in reversed(cursor.kept):
                self._pull(cursor, kept)
            stop, cursor.kept = cursor.kept[0].start, None
        self._finish_calls()

    def _give_up_snapshots(self, cursor: Cursor, stop: int) -> None:
        """The function's own run cannot foresee its length, so its snapshots may leave too little for the rest."""
        if not self._stack or not stop:
            return
        steps, _, snapshot = self._problem(0, stop)
        fewest = schedule.repeats(steps, (self._stack.budget - self._reserve) / self._unit, snapshot)
        if fewest > _MANY_REPEATS:
            message = (
                f"With so little memory, a gradient runs some steps {fewest} times. Give it room for a few states."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        while not cursor.kept and len(cursor.snapshots) > 1:
            self._drop_kept(cursor)
            if schedule.repeats(*self._problem(cursor.snapshots[-1].place, stop)) <= fewest + 1:
                return
            cursor.snapshots.pop()

    def _keep_last_stretch(self, cursor: Cursor, stop: int) -> None:
        while cursor.snapshots[-1].place >= stop:
            cursor.snapshots.pop()
        self._drop_kept(cursor)
        cursor.place, versions, cursor.numbers, _ = cursor.snapshots[-1]
        self._restore(cursor, {v: version for v, version in versions.items() if v.last_use > cursor.place})
        living = dict.fromkeys(versions)
        while (due := self._next_snapshot(cursor.place, stop)) > cursor.place:
            living |= self._replay(cursor, due)
            if self._next_snapshot(cursor.place, stop) > cursor.place:
                self._save(cursor, [variable for variable in living if variable.last_use > cursor.place])
        cursor.kept = []
        self._replay(cursor, stop)

    def _replay(self, cursor: Cursor, stop: int) -> dict[Variable, None]:
        """Run the tape as far as a place. Returns the variables that it has written."""
        written: dict[Variable, None] = {}
        for entry in self._between(cursor.place, stop):
            self._run_entry(cursor, entry, min(stop, entry.stop))
            written |= dict.fromkeys(entry.written)
            for variable in entry.variables if isinstance(entry, Single) else ():
                if variable.last_use == cursor.place and not variable.is_pinned:
                    self._forget(cursor, variable)
        return written

    def _forget(self, cursor: Cursor, variable: Variable) -> None:
        cursor.run.values.pop(variable, None)
        cursor.versions.pop(variable, None)

    def _pull(self, cursor: Cursor, kept: Kept) -> None:
        entry, run = kept.entry, cursor.run
        if isinstance(entry, Steps):
            self._restore(cursor, kept.versions)
            entry.pull(run, kept.start, kept.rows)
            cursor.versions |= dict.fromkeys(entry.written, -1)
        elif isinstance(entry, Single) and entry.operation.has_derivative and entry.operation.is_reached(run):
            self._restore(cursor, kept.versions)
            entry.operation.pull(run, None)
        for variable in entry.variables:
            if variable.first_use == kept.start and not variable.is_pinned:
                self._forget(cursor, variable)
                run.derivative_fields.pop(variable, None)
