"""Advance a traced loop in stretches. Between them Python has its turn, for signals, progress and output."""

from collections.abc import Sequence, Set
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from time import perf_counter
from zlib import crc32

import numpy as np

from tricore.cluster import postponed_calls
from tricore.cluster.communicator import Communicator
from tricore.cluster.interrupts import HeldInterrupts
from tricore.device.layout import Storage
from tricore.eviction import remember
from tricore.language.numbers import TracedNumber
from tricore.runtime.call_queue import CallQueue
from tricore.runtime.loop_blocks import steps_per_block, tuner_of
from tricore.runtime.loop_regions import charged_with_their_work
from tricore.runtime.loop_replay import Replay
from tricore.runtime.loop_trace import LoopTrace, Position, noting_in
from tricore.runtime.native_loop import NativeLoop
from tricore.runtime.program_cache import ProgramCache
from tricore.runtime.step_description import StepDescription
from tricore.schedule.actions import FunctionAction, PointsAction
from tricore_instrumentation.record import unbatched_loops

#: A stretch aims to last this many seconds, and is at most this many times as long as the one before.
_STRETCH_SECONDS, _MOST_GROWTH = 0.1, 16
#: While the tuner times rounds, a stretch holds this many, since those of a rival tiling may be longer.
_ROUNDS_PER_TRIAL = 6
_MOST_SCRIPTS = 64
#: Once a loop has so many scripts, the steps that fill no block run in powers of two, which need few further plans.
_SCRIPTS_FOR_ANY_REST = 6


class LoopRunner:
    """All ranks cut a loop into the same stretches, since the cuts decide its rounds and their messages."""

    def __init__(self, trace: LoopTrace, earlier: "LoopRunner | None" = None) -> None:
        """A runner that takes over from an `earlier` one keeps its stretches, since other ranks may not change."""
        self.trace, self.generation = trace, ProgramCache.generation
        self._queues: list[CallQueue] = list(dict.fromkeys(item.queue for item in trace.calls))
        self._hierarchies = list({queue.hierarchy: queue for queue in self._queues}.values())
        everyone = [queue.programs.device.communicator for queue in self._queues]
        self.ranks = max(everyone, key=lambda ranks: ranks.size, default=Communicator())
        devices = {queue.programs.device.name for queue in self._queues}
        # On a GPU, the host follows every message and every reduction between ranks, and tables are copies.
        is_native = devices <= {"cpu"} or (devices == {"cuda"} and self.ranks.size == 1 and not trace.shares_tables)
        self._needs_python = not is_native or any(isinstance(item.call.action, FunctionAction) for item in trace.calls)
        self._tuner = tuner_of(trace)
        self._scripts: dict[object, NativeLoop] = {}
        self.stride: int = earlier.stride if earlier else 4
        self._block = steps_per_block(trace)

    def announce(self, identity: object, hidden: Set[Storage] = frozenset()) -> None:
        """Show the step's calls to those who listen to its grids, as a checkpoint does.

        The numbers that are traced have no one value. In their place each call gets a checksum of the whole step,
        and of `identity`, which is whatever else they depend on. A call on a `hidden` field shows only in that.
        """
        if not [queue for queue in self._hierarchies if queue.hierarchy.listeners]:
            return
        step = self.trace.phases[0]
        numbered = {field.storage: k for k, field in enumerate(self.trace.orders[0]) if field is not None}
        lines = StepDescription(step, lambda storage: numbered.setdefault(storage, -1 - len(numbered))).lines
        checksum = crc32(repr((lines, self.trace.permutation, identity)).encode())
        for item in (item for item in step.calls() if hidden.isdisjoint(item.call.storages)):
            numbers = [0 if isinstance(number, TracedNumber) else number for number in item.call.numbers]
            values = np.array([checksum]) if isinstance(item.call.action, PointsAction) else item.call.values
            with noting_in(step):  # Listeners then know that the call is a loop's.
                for listen in item.queue.hierarchy.listeners:
                    listen(replace(item.call, numbers=[*numbers, checksum], values=values))

    def advance(self, position: Position, stop: int) -> None:
        """Run one stretch, up to the step `stop` at most."""
        unbatched_loops.interrupt()
        is_tuning = self._tuner is not None and self._tuner.is_timing
        start, unit = perf_counter(), self._block * (_ROUNDS_PER_TRIAL if is_tuning else 1)
        steps = -(-self.stride // unit) * unit
        end = position.k + steps
        self._run_holding(self._hierarchies, position, min(end, stop), is_tuning or self._needs_python)
        if position.k == end < stop:
            [seconds] = self.ranks.reduce(["maximum"], [perf_counter() - start], "a stretch of a loop")
            self.stride = max(1, int(steps * min(_STRETCH_SECONDS / seconds, _MOST_GROWTH)))

    def _run_holding(self, queues: Sequence[CallQueue], position: Position, stop: int, in_python: bool) -> None:
        """Lock and empty each of these queues, and then run. An `ExitStack` would double the cost of a short run."""
        if queues:
            with (queue := queues[0]).lock:
                if (hierarchy := queue.hierarchy).dependents:
                    hierarchy.dependents.preserve(self.trace.written)
                if hierarchy.queueing or hierarchy.failure or postponed_calls.queues:
                    queue.drain()
                self._run_holding(queues[1:], position, stop, in_python or bool(queue.editing))
            return
        with charged_with_their_work(self.trace.regions) if self.trace.regions else nullcontext():
            if in_python:
                self._replay(position, stop)
                self._block = steps_per_block(self.trace)
            else:
                self._run_natively(position, stop)

    def _run_natively(self, position: Position, stop: int) -> None:
        with HeldInterrupts():
            if self._block == 1:
                self._native(position.phase, 1).run(position, stop)
                return
            # A block of several steps cannot end half way, so the numbers alone go ahead and find where to stop.
            safe = self._native(position.phase, 1, is_dry=True).last_safe_step(position, stop)
            if safe - position.k >= self._block:
                self._native(position.phase, self._block).run(position, safe)
            while rest := safe - position.k:
                block = rest if len(self._scripts) < _SCRIPTS_FOR_ANY_REST else 1 << (rest.bit_length() - 1)
                self._native(position.phase, block).run(position, safe)
        if safe < stop:
            self._replay(position, safe + 1)

    def _native(self, phase: int, block: int, is_dry: bool = False) -> NativeLoop:
        key = phase, block, is_dry or tuple([storage.fresh for storage in self.trace.storages])
        if key not in self._scripts:
            remember(self._scripts, key, NativeLoop(self.trace, phase, block, is_dry), _MOST_SCRIPTS)
        return self._scripts[key]

    def _replay(self, position: Position, stop: int) -> None:
        with ExitStack() as held:
            for queue in self._hierarchies:
                held.callback(setattr, queue.hierarchy, "listeners", queue.hierarchy.listeners)
                queue.hierarchy.listeners = []  # They have seen the step through `announce`.
                held.enter_context(queue.batch())
            Replay({}).run(self.trace, position, stop)
            for queue in self._hierarchies:
                queue.drain()
