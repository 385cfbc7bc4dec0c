"""Write a traced loop as a script: its calls as rounds that are bound to their fields, and its numbers as arithmetic.

A *block* is one step or, where nothing prevents tiling in time, several. Its rounds depend on its phase and on which
halos are fresh at its start. So blocks are written one after another, until such a state comes round again:

    block A (all halos stale) → block B → block C ─┐
                                   ↑───────────────┘
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from tricore.cluster import instruments
from tricore.device.calls import Call
from tricore.device.script import Operand, Register, Script
from tricore.runtime.call_groups import CallGroups
from tricore.runtime.loop_blocks import steps_per_block
from tricore.runtime.loop_trace import (
    InnerLoop,
    LoopTrace,
    Requirement,
    StepTrace,
    Stop,
    Store,
    TracedCall,
)
from tricore.runtime.program_cache import ProgramCache
from tricore.runtime.script_numbers import Failure, NumberWriter, Scope
from tricore.schedule.actions import KernelAction
from tricore.schedule.halo import Halo
from tricore.schedule.tiles import Tiling
from tricore_instrumentation.record import Site

#: For each of a loop's fields, the halos that are up to date.
Fresh = tuple[frozenset[tuple[int, Halo]], ...]
#: An inner loop of no more steps than this does not pause for signals.
_FEW_STEPS = 64


class End(NamedTuple):
    """A pause at which the loop is over."""

    fresh: Fresh
    has_stopped: bool


class Patience(NamedTuple):
    """How many more blocks of long inner loops may run before the script pauses, for Python to look at signals."""

    blocks: Register


class Counters(NamedTuple):
    """The registers of a loop's own numbers."""

    k: Register
    stop: Register
    numbers: Sequence[Register]


class ScriptWriter:
    """With `is_dry`, the script has only the numbers, and serves to find the step at which the loop will end."""

    def __init__(self, trace: LoopTrace, phase: int, block: int, is_dry: bool) -> None:
        self.script, self._is_dry = Script(), is_dry
        #: What each instruction at which the machine may stop stands for: a pause's meaning, or a launch.
        self.stops: dict[int, Any] = {}
        #: Registers that count, each with the function that is to be told its count after a run.
        self.tallies: list[tuple[Register, Callable[[int], object]]] = []
        #: The device that the script is for, or None if it starts no round, and so is for the host.
        self.device = None if is_dry else next((item.queue.programs.device for item in trace.calls), None)
        self._numbers = NumberWriter(self.script, self.stops, self.device, is_dry)
        self.cursors = self._numbers.cursors
        self._storages, self._one = trace.storages, self.script.register(1)
        self._patience = Patience(self.script.register(_FEW_STEPS))
        self._programs: ProgramCache | None = None
        self._groups = CallGroups()
        #: Where the numbers of each queued call lie. A call has no hash, so its identity is the key.
        self._operands: dict[int, list[Operand | None]] = {}

        self.counters, before = self._counters(len(trace.phases[0].inputs)), self._fresh
        try:
            for label, end in self._loop(trace, phase, block, self.counters, {}):
                self.script.arrive(label)
                self.stops[self.script.add("pause")] = end
        finally:
            self._fresh = before
        for programs in dict.fromkeys(item.queue.programs for item in trace.calls):
            programs.check_postponed()

    @property
    def _fresh(self) -> Fresh:
        return tuple(storage.fresh for storage in self._storages)

    @_fresh.setter
    def _fresh(self, fresh: Fresh) -> None:
        for storage, halos in zip(self._storages, fresh, strict=True):
            storage.fresh = halos

    def _counters(self, count: int) -> Counters:
        return Counters(self.script.register(), self.script.register(), [self.script.register() for _ in range(count)])

    # Loops and steps

    def _loop(
        self, trace: LoopTrace, phase: int, block: int, counters: Counters, outer: Scope, pauses: bool = False
    ) -> list[tuple[Register, End]]:
        """Write blocks that run while a whole one is left. Returns the labels of the ways out."""
        script, ways_out = self.script, list[tuple[Register, End]]()
        starts: dict[tuple[int, Fresh], int] = {}
        while (state := (phase, self._fresh)) not in starts:
            starts[state] = len(script.instructions)
            end = script.compute("add int", counters.k, script.register(block))
            ways_out.append((script.branch(script.compute("greater int", end, counters.stop)), End(self._fresh, False)))
            numbers: Sequence[Operand] = counters.numbers
            regions = Counter[Site]()
            for done in range(block):
                step = trace.phases[phase]
                k = script.compute("add int", counters.k, script.register(done)) if done else counters.k
                scope = outer | {step.k: k} | dict(zip(step.inputs, numbers, strict=True))
                self._step(step, scope, ways_out, is_checked=block == 1)
                numbers = [self._numbers.operand(number, scope) for number in step.outputs]
                phase, regions = (phase + 1) % len(trace.phases), regions + step.regions
            self._flush(self._first_group(trace.phases[phase]))
            self._move_all([counters.k, *counters.numbers], [end, *numbers])
            if regions and not self._is_dry:
                self._tally(partial(_count_entries, regions))
            if pauses:
                script.add("subtract int", self._patience.blocks, self._patience.blocks, self._one)
                self._numbers.pause_unless(self._patience.blocks, self._patience)
        script.branch(self._one, starts[state])
        return ways_out

    def _step(self, step: StepTrace, scope: Scope, ways_out: list[tuple[Register, End]], is_checked: bool) -> None:
        for item in step.items:
            match item:
                case TracedCall():
                    self._call(item, scope)
                case Stop() if is_checked:
                    self._flush()
                    label = self.script.branch(self._numbers.operand(item.condition, scope))
                    ways_out.append((label, End(self._fresh, True)))
                case Requirement() if is_checked:
                    self._flush()
                    numbers = [self._numbers.for_a_message(number, scope) for number in item.numbers]
                    self._numbers.pause_unless(
                        self._numbers.operand(item.condition, scope), Failure(item.error, numbers)
                    )
                case Store():
                    self._numbers.store(item, scope)
                case InnerLoop():
                    self._flush()
                    self._inner_loop(item, scope)

    def _inner_loop(self, item: InnerLoop, scope: Scope) -> None:
        trace, counters = item.trace, self._counters(len(item.numbers))
        values = [self._numbers.operand(value, scope) for value in (item.start, item.stop, *item.numbers)]
        self._move_all([counters.k, counters.stop, *counters.numbers], values)
        passes, is_counted = [(0, 1)], isinstance(item.start, int) and isinstance(item.stop, int)
        may_be_long = not is_counted or item.stop - item.start > _FEW_STEPS
        if is_counted and not trace.can_end_early:
            steps, block = max(0, item.stop - item.start), steps_per_block(trace)
            rest = steps % block
            passes = [(0, block)] * (steps >= block) + [((steps - rest) % len(trace.phases), rest)] * (rest > 0)
        for phase, block in passes:
            ways_out = self._loop(trace, phase, block, counters, scope, pauses=may_be_long)
            for label, _ in ways_out:
                self.script.arrive(label)
            # What follows is written once, so it relies only on halos that are fresh on every way out.
            each_field = zip(*(end.fresh for _, end in ways_out), strict=True)
            self._fresh = tuple(frozenset.intersection(*halos) for halos in each_field)
        scope |= zip(item.results, counters.numbers, strict=True)

    def _move_all(self, targets: Sequence[Register], sources: Sequence[Operand]) -> None:
        """Assign all at once, though a source may be one of the targets."""
        saved = [self.script.compute("move", source) if source in targets else source for source in sources]
        for target, source in zip(targets, saved, strict=True):
            self.script.add("move", target, source)

    def _tally(self, tell: Callable[[int], object]) -> None:
        self.tallies.append((count := self.script.register(), tell))
        self.script.add("add int", count, count, self._one)

    # Calls and rounds

    def _call(self, item: TracedCall, scope: Scope) -> None:
        call = replace(item.call)
        operands = self._numbers.of_call(call, scope)
        if self._is_dry:
            return
        self._operands[id(call)] = operands
        is_same_grid = item.queue.programs is self._programs
        if call.action.runs_alone or not is_same_grid:
            self._flush([call] if is_same_grid else ())
        self._programs = item.queue.programs
        if call.action.runs_alone:
            results = self._round([call], (), None)
            scope |= {number: self.script.compute("move", results + 8 * k) for k, number in enumerate(item.results)}
        else:
            self._groups.add(call)

    def _first_group(self, step: StepTrace) -> Sequence[Call]:
        """The calls that a step begins with, which `edges-first` looks ahead to."""
        groups = CallGroups()
        for item in step.items:
            if not (isinstance(item, TracedCall) and item.queue.programs is self._programs):
                break
            if groups.add(item.call) and len(groups) > 1:
                break
        return groups[0] if groups else ()

    def _flush(self, then: Sequence[Call] = ()) -> None:
        """Write rounds for the calls that are queued."""
        groups = self._groups
        if groups and self._programs:
            tiling = self._programs.tuner({call.action for group in groups for call in group}).best
            # One group that is left over joins the round before it, unless that would tile kernels in time unasked.
            may_join = tiling.steps > 1 or not any(isinstance(call.action, KernelAction) for call in groups[-1])
            while groups:
                calls = groups.take(tiling.steps + (may_join and len(groups) == tiling.steps + 1))
                self._round(calls, groups[0] if groups else then, tiling)
        groups.clear()

    def _round(self, calls: list[Call], ahead: Sequence[Call], tiling: Tiling | None) -> int:
        """Write one round. Returns the address of its reductions' results."""
        assert self._programs
        script, round = self.script, self._programs.ready(calls, ahead, tiling, postpones_check=True)
        launch = self._programs.bind(round)
        for k, call in enumerate(calls):
            for position, operand in enumerate(self._operands.pop(id(call))):
                if operand is not None:
                    script.add("move", launch.numbers[k] + 8 * position, operand)
        function = script.register(launch.entry), script.register(launch.address)
        self.stops[script.add("run", script.register(), *function)] = launch
        if instruments.recorder:
            self._tally(partial(self._programs.log_work, round))
        for storage, halos in zip(round.storages, round.cached.fresh, strict=True):
            storage.fresh = halos
        return launch.results


def _count_entries(regions: Counter[Site], times: int) -> None:
    for region, entries in regions.items():
        region.count += times * entries
