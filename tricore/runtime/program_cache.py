"""A grid's programs: one is planned and compiled for each new round, and then serves all rounds like it."""

from collections.abc import Collection, Iterator, Sequence, Set
from time import perf_counter_ns
from typing import ClassVar, NamedTuple

from tricore.axes import ZERO
from tricore.box import Box, hull
from tricore.cluster import instruments
from tricore.device.calls import Bound, Call, Launch
from tricore.device.device import Device, Program
from tricore.device.layout import Storage
from tricore.device.planned import PlannedAction
from tricore.eviction import remember
from tricore.language.graph import Array
from tricore.runtime import work_log
from tricore.runtime.kernel_facts import note_round
from tricore.runtime.tile_tuner import TileTuner
from tricore.schedule.actions import Action, FunctionAction, KernelAction
from tricore.schedule.decomposition import Decomposition
from tricore.schedule.halo import Halo
from tricore.schedule.plan import Round
from tricore.schedule.strategies import plan
from tricore.schedule.tiles import Tiling
from tricore_instrumentation.record import current

_MOST_PROGRAMS, _MOST_LAUNCHES = 256, 1024
_MOST_AGREED = 10_000
#: Rounds on at most this share of the grid are tuned apart, since the best tiles for a window differ.
_WINDOW = 0.75
_CHECKED = (
    "its operations, constants, points, field types and over=",
    "which fields it is given",
    "which fields were changed",
)


class CachedProgram(NamedTuple):
    program: Program
    fresh: list[frozenset[tuple[int, Halo]]]
    """For each field, the halos that are up to date at the end."""
    checksum: int
    name: str


class ReadyRound(NamedTuple):
    """A round with its program."""

    cached: CachedProgram
    calls: list[Call]
    """The round's calls, followed by those that its plan looks ahead to."""
    length: int
    """How many of them are the round's own."""
    storages: list[Storage]
    """The distinct fields, in the order of `cached.fresh`."""


class BoundRound(NamedTuple):
    launch: Launch
    cached: CachedProgram


class _Check(NamedTuple):
    """What the ranks must agree on, of a new round."""

    what: str
    facts: dict[str, object]
    checksum: int


class ProgramCache:
    #: How often any cache has been cleared. Whatever was bound to fields' addresses before that is out of date.
    generation: ClassVar[int] = 0

    def __init__(self, device: Device, decomposition: Decomposition, strategy: str) -> None:
        self.device, self._decomposition, self._strategy = device, decomposition, strategy
        self._programs: dict[tuple[object, ...], CachedProgram] = {}
        self.launches: dict[object, BoundRound] = {}
        self._tuners: dict[frozenset[object], TileTuner] = {}
        self._latest_tuner: tuple[Set[Action], TileTuner] | None = None
        self._agreed: set[int] = set()
        self._postponed: list[_Check] = []
        self.whole_grid = Box(ZERO, tuple(axis.length for axis in decomposition.axes))

    def __iter__(self) -> Iterator[tuple[object, ...]]:
        return iter(self._programs)

    def clear(self) -> None:
        ProgramCache.generation += 1
        self._programs.clear()
        self.launches.clear()

    def tuner(self, actions: Set[Action]) -> TileTuner:
        """The tuner that chooses the tiling for rounds of these actions."""
        if self._latest_tuner and self._latest_tuner[0] == actions:  # The key takes longer than a small round.
            return self._latest_tuner[1]
        boxes = [action.footprint.box for action in actions if isinstance(action, KernelAction)]
        is_window = bool(boxes) and hull(boxes).size <= _WINDOW * self.whole_grid.size
        key = frozenset((action.name, action.reach, action.fields, is_window) for action in actions)
        if key not in self._tuners:
            search = self.device.tiling_search(actions, self._strategy)
            search = search._replace(key=search.key + " in a window" * is_window)
            self._tuners[key] = TileTuner(self.device.communicator, search)
        self._latest_tuner = actions, self._tuners[key]
        return self._tuners[key]

    def ready(
        self, calls: list[Call], ahead: Sequence[Call], tiling: Tiling | None, postpones_check: bool = False
    ) -> ReadyRound:
        """Find or build a round's program. `ahead` is what runs next, and `tiling` is None for a call on its own.

        With `postpones_check`, the ranks do not wait for each other, and `check_postponed` must follow before it runs.
        """
        length = len(calls)
        if self._looks_ahead(ahead):
            calls = [*calls, *ahead]
        slots: dict[Storage, int] = {}
        key: list[object] = [length, tiling]
        for call in calls:
            key.append(call.action)
            for storage in call.storages:
                if storage not in slots:
                    slots[storage] = len(slots)
                    key.append(storage.fresh)
                key.append(slots[storage])
        if (cached := self._programs.get(whole := tuple(key))) is None:
            cached = self._build(calls, length, slots, tiling, postpones_check)
            remember(self._programs, whole, cached, _MOST_PROGRAMS)
        return ReadyRound(cached, calls, length, list(slots))

    def check_postponed(self) -> None:
        """Wait for the slowest rank's planning, as set-up, and check that all have planned the same rounds."""
        checks, self._postponed = self._postponed, []
        if checks:
            start = perf_counter_ns()
            self.device.communicator.meet(checks[0].what)
            current().charge("setup", start)
        for check in checks:
            self._agree(check)

    def bind(self, round: ReadyRound) -> Launch:
        """Fix a round's fields. Each run of the result also adds to the history that the ranks compare."""
        program, _, checksum, name = round.cached
        follows = checksum, round.length, name, tuple([storage.label for storage in round.storages])
        return program.bind(round.calls, follows if self.device.communicator.size > 1 else None)

    def bound(
        self, calls: list[Call], ahead: Sequence[Call], tiling: Tiling | None
    ) -> tuple[BoundRound, Collection[Storage]]:
        """The launch of a round that is about to run, and its distinct fields. `grid/repeated_calls.py` has its key."""
        key: list[object] = [] if tiling is None else [tiling, len(calls)]
        storages: dict[Storage, None] = {}
        for call in (*calls, *ahead) if ahead and self._looks_ahead(ahead) else calls:
            key += call.action, call.region
            for storage in call.storages:
                key += storage.label, storage.fresh
                storages[storage] = None
        if (bound := self.launches.get(whole := tuple(key))) is None:
            round = self.ready(calls, ahead, tiling)
            bound = BoundRound(self.bind(round), round.cached)
            if not isinstance(calls[0].action, FunctionAction):  # Its launch keeps the types of the first numbers.
                remember(self.launches, whole, bound, _MOST_LAUNCHES)
        if instruments.recorder:
            self.log_work(ReadyRound(bound.cached, calls, len(calls), list(storages)))
        return bound, storages

    def _looks_ahead(self, ahead: Sequence[Call]) -> bool:
        return self._strategy == "edges-first" and not any(isinstance(call.action, PlannedAction) for call in ahead)

    def log_work(self, round: ReadyRound, times: int = 1) -> None:
        """Count runs of a round for the record's description of the work."""

        def describe() -> dict[str, object] | None:
            item = work_log.of_round(round.calls[: round.length], round.storages)
            return item and item | work_log.grid(self._decomposition, self.device.layout.itemsize)

        work_log.add(round.cached.program, round.calls[0].region, round.storages, describe, times)

    def _build(
        self, calls: list[Call], count: int, slots: dict[Storage, int], tiling: Tiling | None, postpones_check: bool
    ) -> CachedProgram:
        device = self.device
        device.wait()  # Finish queued GPU work first, so that its time is not charged to set-up.
        places = [tuple(slots[storage] for storage in call.storages) for call in calls]
        name = " and ".join(dict.fromkeys(f"'{call.action.name}'" for call in calls[:count]))
        check = _check_of(name, calls, places, list(slots)) if device.communicator.size > 1 else _Check("", {}, 0)
        # Only a new round is checked. One that has merely dropped out of this rank's cache of programs is not new.
        is_new = device.communicator.size > 1 and check.checksum not in self._agreed
        if is_new:
            (self._postponed.append if postpones_check else self._agree)(check)
        start = perf_counter_ns()
        footprints = tuple(call.action.footprint.on(place) for call, place in zip(calls, places, strict=True))
        before = {Array(slot, k): halo for storage, slot in slots.items() for k, halo in storage.fresh}
        round = Round(footprints[:count], footprints[count:], tuple(storage.type for storage in slots), before)
        in_time = device.tiles_in_time and (tiling is None or tiling.in_time)
        tasks = plan(self._strategy, round, self._decomposition, in_time)
        program = device.program(Bound(tasks, round, calls, places), tiling or device.tiling(calls[0].action))
        after = [
            frozenset((a.component, halo) for a, halo in tasks.fresh.items() if a.slot == slot)
            for slot in slots.values()
        ]
        note_round(device, calls[:count], tiling)
        if is_new and not postpones_check:
            # Wait for the slowest rank's set-up here, so that the first message is not blamed for it.
            device.communicator.meet(check.what)
        calls[0].region.charge("setup", start)
        return CachedProgram(program, after, check.checksum, name)

    def _agree(self, check: _Check) -> None:
        if check.checksum not in self._agreed:
            self.device.communicator.agree(check.what, check.facts)
            self._agreed = self._agreed if len(self._agreed) < _MOST_AGREED else set()
            self._agreed.add(check.checksum)


def _check_of(name: str, calls: list[Call], places: Sequence[object], storages: Sequence[Storage]) -> _Check:
    fresh = [storage.fresh for storage in storages]
    checksums = hash(tuple(call.action.checksum for call in calls)), hash(tuple(places)), hash(tuple(fresh))
    facts: dict[str, object] = {f"its field number {k}": storage.label for k, storage in enumerate(storages, 1)}
    facts |= {f"the checksum of {part}": f"{n % 2**32:08x}" for part, n in zip(_CHECKED, checksums, strict=True)}
    return _Check(f"the start of {name}", facts, hash(checksums))
