"""A grid's queue of calls. It runs each call at once; or, in a batch, gathers them and runs a round at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import get_ident
from time import perf_counter_ns
from typing import Any

from tricore.cluster import postponed_calls
from tricore.cluster.interrupts import HeldInterrupts
from tricore.cluster.thread_guard import Lock
from tricore.device.calls import Call
from tricore.device.device import Device
from tricore.device.layout import Storage
from tricore.errors import TricoreError
from tricore.language.numbers import TracedNumber, Untraceable
from tricore.runtime.call_groups import CallGroups
from tricore.runtime.dependents import Dependents
from tricore.runtime.host_actions import HostAction
from tricore.runtime.loop_trace import TracedCall, tracing
from tricore.runtime.program_cache import ProgramCache
from tricore.runtime.tile_tuner import TileTuner
from tricore.schedule.decomposition import Decomposition
from tricore.schedule.tiles import Tiling
from tricore_instrumentation.record import unbatched_loops

#: Groups that stay queued when a round runs: one for `edges-first` to look ahead to, and the one just begun.
_KEPT_GROUPS = 2
_NO_HALOS: frozenset[Any] = frozenset()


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
    dependents: Dependents = field(default_factory=Dependents)
    """Expressions of fields, which must be computed before one of their fields is written."""
    is_running: bool = False
    failure: str = ""
    """The name of the exception that broke off a round, if any. The fields are then left half updated."""


class CallQueue:
    """The cuts between rounds depend only on the calls and on tiles that the ranks agree on, so all ranks cut alike."""

    def __init__(self, device: Device, decomposition: Decomposition, strategy: str, hierarchy: GridHierarchy) -> None:
        self._device, self.programs = device, ProgramCache(device, decomposition, strategy)
        self.hierarchy, self.editing, self.lock = hierarchy, hierarchy.editing, hierarchy.lock
        self._groups = CallGroups()
        self._groups_per_round = 1

    @contextmanager
    def batch(self) -> Iterator[None]:
        if tracing.step:  # A loop gathers its calls anyway.
            yield
            return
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

    def submit(self, call: Call) -> Sequence[Any]:
        """Run a call now or, in a batch, by the end of it. Returns its reductions, combined over the ranks.

        In a loop's step, the call is only noted, and its reductions are traced numbers. `grid/repeated_calls.py`
        goes round this method where none of its conditions holds, so a new one must be added there too.
        """
        hierarchy, action = self.hierarchy, call.action
        with self.lock:
            if hierarchy.dependents:
                hierarchy.dependents.preserve([call.storages[slot] for slot in action.written])
            if step := tracing.step:
                results = tuple(TracedNumber("reduction", (), "real") for _ in action.reductions)
                step.items.append(TracedCall(self, call, results))
                return results
            if tape := tracing.tape:
                return tape.submit(self, call)  # type: ignore[no-any-return]
            if type(action) is HostAction:
                action.function(call)
                return ()
            for listen in hierarchy.listeners:
                listen(call)
            if hierarchy.batches and not (action.runs_alone or self.editing):
                self._enqueue(call)
                return ()
            if hierarchy.queueing or postponed_calls.queues or hierarchy.failure:
                self.drain([call])
            if action.runs_alone:
                unbatched_loops.interrupt()
            elif not self.editing:
                unbatched_loops.unbatched(action.name, action.source, action.cost[2])
            return self._run([call], (), None)

    def _enqueue(self, call: Call) -> None:
        if self.hierarchy.queueing is not self:
            self.drain()
            self.hierarchy.queueing = self
        try:
            if self._groups.add(call) and len(self._groups) >= self._groups_per_round + _KEPT_GROUPS:
                self._run_round(_KEPT_GROUPS)
        except BaseException:
            self._groups.withdraw(call)  # It cannot have run, since the last groups stay queued.
            raise

    def note_edit(self, storage: Storage) -> None:
        """Mark a field's halos as stale, because it is changed by other means than a call."""
        if self.hierarchy.dependents:
            self.hierarchy.dependents.preserve([storage])
            self.drain()
        if tracing.tape:
            tracing.tape.note_edit(storage)
        storage.fresh = frozenset()
        for listen in self.hierarchy.edit_listeners:
            listen(storage)

    def drain(self, then: Sequence[Call] = ()) -> None:
        """Run all that is queued on any grid of the hierarchy. `then` is what will run next, for `edges-first`."""
        if tracing.step:
            raise Untraceable(
                "reads or sets a field's values from Python, but the fields have none while the step is traced. Use "
                "kernels and their reductions in the step, and every= for output."
            )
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
        self.hierarchy.queueing = None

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
        tuner = self.programs.tuner({call.action for group in groups for call in group})
        count = self._groups_per_round = tuner.tiling.steps
        if groups_to_keep and len(groups) < count + groups_to_keep:
            return
        is_timed = tuner.is_timing and len(groups) >= count
        calls = groups.take(count)
        self._run(calls, groups[0] if groups else then, tuner.tiling, tuner if is_timed else None)

    def _run(
        self, calls: list[Call], ahead: Sequence[Call], tiling: Tiling | None, tuner: TileTuner | None = None
    ) -> Sequence[float]:
        for storage in self.editing:
            storage.fresh = _NO_HALOS
        (launch, cached), storages = self.programs.bound(calls, ahead, tiling)
        for number, call in enumerate(calls):
            if number and call.numbers:
                launch.set_numbers(number, call.numbers)

        # A GPU runs behind the host. Wait for it when the round is timed, or when the user holds a view of a field.
        if must_wait := tuner or self.editing:
            self._device.wait()
            start = perf_counter_ns()
        for storage in storages:  # Should the round be interrupted, no halo is trusted.
            storage.fresh = _NO_HALOS
        totals = launch.run(*calls[0].numbers)
        for storage, halos in zip(storages, cached.fresh, strict=True):
            storage.fresh = halos
        if must_wait:
            self._device.wait()
        if tuner:
            tuner.observe(perf_counter_ns() - start)
        return totals
