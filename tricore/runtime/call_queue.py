"""A grid's queue of calls: it cuts them into rounds, and plans, caches and runs a program for each round.

A *group* is a run of calls in which none reads at an offset what another writes, so it needs one halo exchange. It is
usually one time step. A *round* is the calls that run together: in a batch, `Tiling.steps` groups; otherwise one call.
"""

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
from tricore.runtime.kernel_facts import note_round
from tricore.runtime.tile_tuner import TileTuner
from tricore.schedule.decomposition import Decomposition
from tricore.schedule.halo import Halo
from tricore.schedule.plan import Round
from tricore.schedule.strategies import plan
from tricore.schedule.tiles import Tiling
from tricore_instrumentation.record import unbatched_loops

_MOST_PROGRAMS = 256
#: Without this limit, pointwise calls would make one endless group, and the queue would never run.
_LONGEST_GROUP = 16
#: Groups that stay queued when a round runs: one for `edges-first` to look ahead to, and the one just begun.
_KEPT_GROUPS = 2

_MOST_AGREED = 10_000
_CHECKED = (
    "its operations, constants, points, field types and over=",
    "which fields it is given",
    "which fields were changed",
)


class _CachedProgram(NamedTuple):
    program: Program
    fresh: list[frozenset[tuple[int, Halo]]]
    """For each field, the halos that are up to date at the end."""
    checksum: int
    name: str


@dataclass(eq=False)
class GridHierarchy:
    """State that a grid shares with its coarser grids. Only one of them queues at a time, which keeps program order."""

    lock: Lock
    """Held during every call that touches the queue, the plans or the fields' memory."""
    batches: list[int] = field(default_factory=list)
    """The thread of each batch that is open."""
    editing: list[Storage] = field(default_factory=list)
    """Fields that the user holds views of, which may change or be looked at between any two calls."""
    queueing: "CallQueue | None" = None
    listeners: list[Callable[[Call], None]] = field(default_factory=list)
    """Called with every call as it is made."""
    edit_listeners: list[Callable[[Storage], None]] = field(default_factory=list)
    """Called with every field that is changed by other means than a call."""
    is_running: bool = False
    failure: str = ""
    """The name of the exception that broke off a round, if any. The fields are then left half updated."""


class CallQueue:
    """The cuts between rounds depend only on the calls and on tiles that the ranks agree on, so all ranks cut alike."""

    def __init__(self, device: Device, decomposition: Decomposition, strategy: str, hierarchy: GridHierarchy) -> None:
        self._device, self._decomposition, self._strategy = device, decomposition, strategy
        self.programs: dict[tuple[object, ...], _CachedProgram] = {}
        self._agreed: set[int] = set()
        self.hierarchy, self.editing, self.lock = hierarchy, hierarchy.editing, hierarchy.lock
        self._has_peers = device.communicator.size > 1
        self._tuners: dict[frozenset[object], TileTuner] = {}
        self._groups: list[list[Call]] = []
        self._groups_per_round = 1
        self._written: set[Storage] = set()
        self._read_afar: set[Storage] = set()

    @contextmanager
    def batch(self) -> Iterator[None]:
        hierarchy, thread = self.hierarchy, get_ident()
        with self.lock:
            self._run_leftovers()
        try:
            hierarchy.batches.append(thread)
            yield
            if len(hierarchy.batches) == 1:
                self.drain()
        finally:
            # The garbage collector may run this by closing a generator, so it must not block or run calls.
            hierarchy.batches.remove(thread)
            if hierarchy.queueing and not hierarchy.batches:
                postponed_calls.add(hierarchy, self._run_postponed)

    def _run_leftovers(self) -> None:
        """Run the calls that exceptions have left queued, on this grid and on others."""
        if postponed_calls.queues:
            postponed_calls.run()
        if self.hierarchy.queueing and not self.hierarchy.batches:
            self.drain()

    def _run_postponed(self) -> None:
        with self.lock:
            if not self.hierarchy.is_running:
                self.drain()

    def submit(self, call: Call) -> None:
        """Run a call now or, in a batch, by the end of it."""
        with self.lock:
            hierarchy = self.hierarchy
            for listen in hierarchy.listeners:
                listen(call)
            if not hierarchy.batches or self.editing:
                if hierarchy.queueing or postponed_calls.queues or hierarchy.failure:
                    self.drain()
                if not self.editing:
                    unbatched_loops.unbatched(call.action.name, call.action.source, call.action.cost[2])
                self._run([call], (), None)
                return
            if hierarchy.queueing is not self:
                self.drain()
                hierarchy.queueing = self
            try:
                self._append(call)
            except BaseException:
                self._withdraw(call)
                raise

    def _withdraw(self, call: Call) -> None:
        """Take back a call that raised as it was queued. It cannot have run, since the last groups stay queued."""
        groups = self._groups
        if groups and groups[-1] and groups[-1][-1] is call:
            groups[-1].pop()
        if groups and not groups[-1]:
            groups.pop()
            self._written, self._read_afar = set(), set()
            for earlier in groups[-1] if groups else ():
                self._written.update(earlier.storages[slot] for slot in earlier.action.written)
                self._read_afar.update(earlier.storages[slot] for slot in earlier.action.read_afar)

    def _append(self, call: Call) -> None:
        groups, action, storages = self._groups, call.action, call.storages
        written, read_afar = self._written, self._read_afar
        begins_a_group = not groups or len(groups[-1]) >= _LONGEST_GROUP
        for slot in action.read_afar:
            begins_a_group = begins_a_group or storages[slot] in written
        for slot in action.written:
            begins_a_group = begins_a_group or storages[slot] in read_afar
        if begins_a_group:
            groups.append([call])
            written.clear()
            read_afar.clear()
        else:
            groups[-1].append(call)
        for slot in action.read_afar:
            read_afar.add(storages[slot])
        for slot in action.written:
            written.add(storages[slot])
        if begins_a_group and len(groups) >= self._groups_per_round + _KEPT_GROUPS:
            self._run_round(_KEPT_GROUPS)

    def note_edit(self, storage: Storage) -> None:
        """Mark a field's halos as stale, because it is changed by other means than a call."""
        storage.fresh = frozenset()
        for listen in self.hierarchy.edit_listeners:
            listen(storage)

    def run_alone(self, call: Call) -> list[float]:
        """Run a call now, after all that is queued. Returns this rank's part of its reductions."""
        unbatched_loops.interrupt()
        with self.lock:
            for listen in self.hierarchy.listeners:
                listen(call)
            if self.hierarchy.queueing or postponed_calls.queues or self.hierarchy.failure:
                self.drain([call])
            return self._run([call], (), None)

    def drain(self, then: Sequence[Call] = ()) -> None:
        """Run all that is queued on any grid of the hierarchy. `then` is what will run next, for `edges-first`."""
        unbatched_loops.interrupt()
        with self.lock:
            self._refuse_if_broken()
            if postponed_calls.queues:
                postponed_calls.run()
                postponed_calls.queues.pop(self.hierarchy, None)
            queue = self.hierarchy.queueing or self
            while queue._groups:
                queue._run_round(0, then if queue is self else ())
            queue._clear()

    def _clear(self) -> None:
        """Empty the queue, and let go of its fields."""
        self._groups.clear()
        self._written, self._read_afar, self.hierarchy.queueing = set(), set(), None

    def _refuse_if_broken(self) -> None:
        if self.hierarchy.failure:
            raise TricoreError(
                f"The fields of this grid are lost: {self.hierarchy.failure} broke off its queued calls half way. "
                "Make a new grid."
            )

    def _run_round(self, groups_to_keep: int, then: Sequence[Call] = ()) -> None:
        """Run the first groups. Ctrl-C is held back, since in mid-round the tiles are at different times."""
        hierarchy = self.hierarchy
        with HeldInterrupts():
            try:
                hierarchy.is_running = True
                self._run_first_groups(groups_to_keep, then)
            except BaseException as error:
                hierarchy.failure = type(error).__name__
                self._clear()
                raise
            finally:
                hierarchy.is_running = False

    def _run_first_groups(self, groups_to_keep: int, then: Sequence[Call]) -> None:
        groups = self._groups
        actions = {call.action for group in groups for call in group}
        key = frozenset((action.name, action.reach, action.fields) for action in actions)
        if key not in self._tuners:
            search = self._device.tiling_search(actions, self._strategy)
            self._tuners[key] = TileTuner(self._device.communicator, search)
        tuner = self._tuners[key]
        count = self._groups_per_round = tuner.tiling.steps
        if groups_to_keep and len(groups) < count + groups_to_keep:
            return
        calls, is_full = [call for group in groups[:count] for call in group], len(groups) >= count
        del groups[:count]
        self._run(calls, groups[0] if groups else then, tuner.tiling, tuner if is_full and tuner.is_timing else None)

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
        cached = self.programs.get(whole := tuple(key)) or self._build(whole, calls, count, slots, tiling)
        program, fresh, checksum, name = cached
        if self._has_peers:
            self._device.communicator.follow(checksum, count, name, tuple([storage.label for storage in slots]))

        if instruments.recorder:
            self._log_work(program, calls[:count], list(slots))

        # A GPU runs behind the host. Wait for it when the round is timed, or when the user holds a view of a field.
        must_wait = tuner or self.editing
        if must_wait:
            self._device.wait()
        start = perf_counter_ns()
        try:
            totals = program.run(calls)
            if must_wait:
                self._device.wait()
        except BaseException:
            self.programs.clear()  # A program that stopped half way cannot be run again.
            fresh = [frozenset()] * len(slots)
            raise
        finally:
            for storage, halos in zip(slots, fresh, strict=True):
                storage.fresh = halos
        if tuner:
            tuner.observe(perf_counter_ns() - start)
        return totals

    def _log_work(self, program: Program, calls: list[Call], storages: list[Storage]) -> None:
        def describe() -> dict[str, object] | None:
            item = work_log.of_round(calls, storages)
            return item and item | work_log.grid(self._decomposition, self._device.layout.itemsize)

        work_log.add(program, calls[0].region, storages, describe)

    def _build(
        self, key: tuple[object, ...], calls: list[Call], count: int, slots: dict[Storage, int], tiling: Tiling | None
    ) -> _CachedProgram:
        self._device.wait()  # Finish queued GPU work first, so that its time is not charged to set-up.
        places = [tuple(slots[storage] for storage in call.storages) for call in calls]
        name = " and ".join(dict.fromkeys(f"'{call.action.name}'" for call in calls[:count]))
        checksum, is_new = self._agree(name, calls, places, list(slots))
        start = perf_counter_ns()
        footprints = tuple(call.action.footprint.on(place) for call, place in zip(calls, places, strict=True))
        before = {Array(slot, k): halo for storage, slot in slots.items() for k, halo in storage.fresh}
        round = Round(footprints[:count], footprints[count:], tuple(storage.type for storage in slots), before)
        tasks = plan(self._strategy, round, self._decomposition, self._device.tiles_in_time)
        bound = Bound(tasks, round, calls, places)
        program = self._device.program(bound, tiling or self._device.tiling(calls[0].action))
        after = [
            frozenset((a.component, halo) for a, halo in tasks.fresh.items() if a.slot == slot)
            for slot in slots.values()
        ]
        if len(self.programs) >= _MOST_PROGRAMS:
            del self.programs[next(iter(self.programs))]
        self.programs[key] = cached = _CachedProgram(program, after, checksum, name)
        note_round(self._device, calls[:count], tiling)
        if is_new:  # Wait for the slowest rank's set-up here, so that the first message is not blamed for it.
            self._device.communicator.meet(f"the start of {name}")
        calls[0].region.charge("setup", start)
        return cached

    def _agree(
        self, name: str, calls: list[Call], places: Sequence[object], storages: Sequence[Storage]
    ) -> tuple[int, bool]:
        """Check that all ranks are starting the same round. Returns its checksum, and whether it is new.

        Only a new round is checked. One that has merely dropped out of this rank's cache of programs is not new.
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
