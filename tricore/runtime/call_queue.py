"""Turn calls into rounds, and rounds into cached programs that run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import get_ident
from time import perf_counter_ns
from typing import NamedTuple

from tricore.cluster import instruments, postponed_calls
from tricore.cluster.interrupts import HeldInterrupts
from tricore.cluster.thread_guard import Lock
from tricore.device.calls import Bound, Call
from tricore.device.device import Device, Program
from tricore.device.layout import Storage
from tricore.errors import TricoreError
from tricore.language.graph import Array
from tricore.runtime import work_log
from tricore.runtime.run_description import note_round
from tricore.runtime.tile_tuner import TileTuner
from tricore.schedule.decomposition import Decomposition
from tricore.schedule.halo import Halo
from tricore.schedule.plan import Round
from tricore.schedule.strategies import plan
from tricore.schedule.tiles import Tiling
from tricore_instrumentation.record import unbatched_loops

_MOST_PROGRAMS = 256
#: Calls with no stencil between them would otherwise make a step, and so a queue, with no end.
_LONGEST_STEP = 16
#: Steps that stay queued when a round runs: one for `edges-first` to look ahead to, and one just begun.
_KEPT = 2

_MOST_AGREED = 10_000
_CHECKED = (
    "its operations, constants, points, field types and over=",
    "which fields it is given",
    "which fields were changed",
)


class _Built(NamedTuple):
    program: Program
    fresh: list[frozenset[tuple[int, Halo]]]
    """For each field, the halos that are up to date at the end."""
    checksum: int
    name: str


@dataclass(eq=False)
class GridHierarchy:
    """What a grid shares with its coarser grids. One of them at a time has a queue, which keeps program order."""

    lock: Lock
    """Held during every call that touches the queue, the plans or the fields' memory."""
    batches: list[int] = field(default_factory=list)
    """The thread of each batch that is open."""
    editing: list[Storage] = field(default_factory=list)
    """Fields that the user holds views of, which may change or be looked at between any two calls."""
    queueing: "Runner | None" = None
    listeners: list[Callable[[Call], None]] = field(default_factory=list)
    """Each is told of every call as it is made."""
    edit_listeners: list[Callable[[Storage], None]] = field(default_factory=list)
    """Each is told of every field that is changed by other means than a call."""
    is_running: bool = False
    failure: str = ""
    """What broke off a round of queued calls. The fields are then somewhere between two calls."""


class Runner:
    """A grid's queue. A *step* is a run of calls in which none reads at an offset what another writes.

    When a round runs depends only on the calls and on tiles that the ranks agree on, so all ranks run the same.
    """

    def __init__(self, device: Device, decomposition: Decomposition, strategy: str, family: GridHierarchy) -> None:
        self._device, self._decomposition, self._strategy = device, decomposition, strategy
        self.programs: dict[tuple[object, ...], _Built] = {}
        self._agreed: set[int] = set()
        self.family, self.editing, self.lock = family, family.editing, family.lock
        self._has_peers = device.communicator.size > 1
        self._tuners: dict[frozenset[object], TileTuner] = {}
        self._steps: list[list[Call]] = []
        self._wanted = 1
        self._written: set[Storage] = set()
        self._read_afar: set[Storage] = set()

    @contextmanager
    def batch(self) -> Iterator[None]:
        family, thread = self.family, get_ident()
        with self.lock:
            self._catch_up()
        try:
            family.batches.append(thread)
            yield
            if len(family.batches) == 1:
                self.drain()
        finally:
            # The garbage collector may get here, by closing a generator, so it must neither wait nor run anything.
            family.batches.remove(thread)
            if family.queueing and not family.batches:
                postponed_calls.add(family, self._run_postponed)

    def _catch_up(self) -> None:
        """Run what exceptions have left queued, on this grid and on others."""
        if postponed_calls.queues:
            postponed_calls.run()
        if self.family.queueing and not self.family.batches:
            self.drain()

    def _run_postponed(self) -> None:
        with self.lock:
            if not self.family.is_running:
                self.drain()

    def submit(self, call: Call) -> None:
        """Run a call now or, in a batch, by the end of it."""
        with self.lock:
            family = self.family
            for listen in family.listeners:
                listen(call)
            if not family.batches or self.editing:
                if family.queueing or postponed_calls.queues or family.failure:
                    self.drain()
                if not self.editing:
                    unbatched_loops.unbatched(call.action.name, call.action.source, call.action.cost[2])
                self._run([call], (), None)
                return
            if family.queueing is not self:
                self.drain()
                family.queueing = self
            try:
                self._queue(call)
            except BaseException:
                self._withdraw(call)
                raise

    def _withdraw(self, call: Call) -> None:
        """A call that raises has no effect. It cannot have run yet, since the last steps always stay queued."""
        steps = self._steps
        if steps and steps[-1] and steps[-1][-1] is call:
            steps[-1].pop()
        if steps and not steps[-1]:
            steps.pop()
            self._written, self._read_afar = set(), set()
            for earlier in steps[-1] if steps else ():
                self._written.update(earlier.storages[slot] for slot in earlier.action.written)
                self._read_afar.update(earlier.storages[slot] for slot in earlier.action.read_afar)

    def _queue(self, call: Call) -> None:
        steps, action, storages = self._steps, call.action, call.storages
        written, read_afar = self._written, self._read_afar
        begins_a_step = not steps or len(steps[-1]) >= _LONGEST_STEP
        for slot in action.read_afar:
            begins_a_step = begins_a_step or storages[slot] in written
        for slot in action.written:
            begins_a_step = begins_a_step or storages[slot] in read_afar
        if begins_a_step:
            steps.append([call])
            written.clear()
            read_afar.clear()
        else:
            steps[-1].append(call)
        for slot in action.read_afar:
            read_afar.add(storages[slot])
        for slot in action.written:
            written.add(storages[slot])
        if begins_a_step and len(steps) >= self._wanted + _KEPT:
            self._round(_KEPT)

    def note_edit(self, storage: Storage) -> None:
        """A field is changed by other means than a call, so its halos are stale."""
        storage.fresh = frozenset()
        for listen in self.family.edit_listeners:
            listen(storage)

    def run_alone(self, call: Call) -> list[float]:
        """Run a call now, after all that is queued. Returns this rank's part of its reductions."""
        unbatched_loops.interrupt()
        with self.lock:
            for listen in self.family.listeners:
                listen(call)
            if self.family.queueing or postponed_calls.queues or self.family.failure:
                self.drain([call])
            return self._run([call], (), None)

    def drain(self, then: Sequence[Call] = ()) -> None:
        """Run what is queued, on any grid of the family."""
        unbatched_loops.interrupt()
        with self.lock:
            self._require_sound()
            if postponed_calls.queues:
                postponed_calls.run()
                postponed_calls.queues.pop(self.family, None)
            runner = self.family.queueing or self
            while runner._steps:
                runner._round(0, then if runner is self else ())
            runner._clear()

    def _clear(self) -> None:
        """Empty the queue, and let go of its fields."""
        self._steps.clear()
        self._written, self._read_afar, self.family.queueing = set(), set(), None

    def _require_sound(self) -> None:
        if self.family.failure:
            raise TricoreError(
                f"The fields of this grid are lost: {self.family.failure} broke off its queued calls half way. "
                "Make a new grid."
            )

    def _round(self, steps_to_keep: int, then: Sequence[Call] = ()) -> None:
        """Run the first steps of the queue. Ctrl-C waits for them, since their tiles are at different times."""
        family = self.family
        with HeldInterrupts():
            try:
                family.is_running = True
                self._run_first_steps(steps_to_keep, then)
            except BaseException as error:
                family.failure = type(error).__name__
                self._clear()
                raise
            finally:
                family.is_running = False

    def _run_first_steps(self, steps_to_keep: int, then: Sequence[Call]) -> None:
        steps = self._steps
        actions = {call.action for step in steps for call in step}
        key = frozenset((action.name, action.reach, action.fields) for action in actions)
        if key not in self._tuners:
            self._tuners[key] = TileTuner(
                self._device.communicator, self._device.tiling_search(actions, self._strategy)
            )
        tuner = self._tuners[key]
        count = self._wanted = tuner.tiling.steps
        if steps_to_keep and len(steps) < count + steps_to_keep:
            return
        calls, is_full = [call for step in steps[:count] for call in step], len(steps) >= count
        del steps[:count]
        self._run(calls, steps[0] if steps else then, tuner.tiling, tuner if is_full and tuner.is_timing else None)

    def _run(
        self, calls: list[Call], ahead: Sequence[Call], tiling: Tiling | None, tuner: TileTuner | None = None
    ) -> list[float]:
        for storage in self.editing:
            storage.fresh = frozenset()
        count = len(calls)
        if self._strategy == "edges-first":
            calls += ahead
        slots: dict[Storage, int] = {}
        key: list[object] = [count, tiling]
        for call in calls:
            key.append(call.action)
            for storage in call.storages:
                if storage not in slots:
                    slots[storage] = len(slots)
                    key.append(storage.fresh)
                key.append(slots[storage])
        built = self.programs.get(whole := tuple(key)) or self._build(whole, calls, count, slots, tiling)
        program, fresh, checksum, name = built
        if self._has_peers:
            self._device.communicator.follow(checksum, count, name, tuple([storage.label for storage in slots]))

        if instruments.recorder:
            self._tally(program, calls[:count], list(slots))

        # A device may run behind the host. That must not blur a timing, or race with the user's own edits.
        is_watched = tuner or self.editing
        if is_watched:
            self._device.wait()
        start = perf_counter_ns()
        try:
            totals = program.run(calls)
            if is_watched:
                self._device.wait()
        except BaseException:
            self.programs.clear()  # It stopped half way.
            fresh = [frozenset()] * len(slots)
            raise
        finally:
            for storage, halos in zip(slots, fresh, strict=True):
                storage.fresh = halos
        if tuner:
            tuner.observe(perf_counter_ns() - start)
        return totals

    def _tally(self, program: Program, calls: list[Call], storages: list[Storage]) -> None:
        def describe() -> dict[str, object] | None:
            item = work_log.of_round(calls, storages)
            return item and item | work_log.grid(self._decomposition, self._device.layout.itemsize)

        work_log.add(program, calls[0].region, storages, describe)

    def _build(
        self,
        key: tuple[object, ...],
        calls: list[Call],
        count: int,
        slots: dict[Storage, int],
        tiling: Tiling | None,
    ) -> _Built:
        self._device.wait()  # Or work that it is still doing would be taken for set-up.
        places = [tuple(slots[storage] for storage in call.storages) for call in calls]
        name = " and ".join(dict.fromkeys(f"'{call.action.name}'" for call in calls[:count]))
        checksum, is_new = self._agree(name, calls, places, list(slots))
        start = perf_counter_ns()
        footprints = tuple(call.action.footprint.on(own) for call, own in zip(calls, places, strict=True))
        before = {Array(slot, k): halo for storage, slot in slots.items() for k, halo in storage.fresh}
        round = Round(footprints[:count], footprints[count:], tuple(storage.type for storage in slots), before)
        tasks = plan(self._strategy, round, self._decomposition, self._device.tiles_in_time)
        program = self._device.program(
            Bound(tasks, round, calls, places), tiling or self._device.tiling(calls[0].action)
        )
        after = [
            frozenset((a.component, halo) for a, halo in tasks.fresh.items() if a.slot == slot)
            for slot in slots.values()
        ]
        if len(self.programs) >= _MOST_PROGRAMS:
            del self.programs[next(iter(self.programs))]
        self.programs[key] = built = _Built(program, after, checksum, name)
        note_round(self._device, calls[:count], tiling)
        if is_new:  # Or the round's first message would wait for the slowest rank's set-up, and be blamed for it.
            self._device.communicator.meet(f"the start of {name}")
        calls[0].region.charge("setup", start)
        return built

    def _agree(
        self, name: str, calls: list[Call], places: Sequence[object], storages: Sequence[Storage]
    ) -> tuple[int, bool]:
        """Check a new kind of round with the other ranks. One that only a rank's own cache has lost is not new.

        Returns its checksum, and whether it is new.
        """
        if not self._has_peers:
            return 0, False
        fresh = [storage.fresh for storage in storages]
        checksums = hash(tuple(call.action.checksum for call in calls)), hash(tuple(places)), hash(tuple(fresh))
        if is_new := (whole := hash(checksums)) not in self._agreed:
            sums = {f"the checksum of {part}": f"{n % 2**32:08x}" for part, n in zip(_CHECKED, checksums, strict=True)}
            facts = {f"its field number {k}": storage.label for k, storage in enumerate(storages, 1)} | sums
            self._device.communicator.agree(f"the start of {name}", facts)
            self._agreed = self._agreed if len(self._agreed) < _MOST_AGREED else set()
            self._agreed.add(whole)
        return whole, is_new
