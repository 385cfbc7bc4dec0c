"""`tc.Checkpoint`: when a time loop saves and resumes, and how it stops on a signal."""

import os
import shutil
import signal
import sys
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from math import prod
from numbers import Integral
from pathlib import Path
from time import monotonic
from typing import Any, Protocol

from tricore import settings
from tricore.checkpoint import save_and_load
from tricore.checkpoint.dropped_interrupts import DroppedInterrupts
from tricore.checkpoint.fingerprint import Fingerprint, RunObserver
from tricore.checkpoint.manifest import as_json, differences
from tricore.checkpoint.save_and_load import State
from tricore.checkpoint.stored_run import FINGERPRINT, RESERVED, StoredRun, refuse_other_run
from tricore.cluster import stop_signals
from tricore.cluster.communicator import communicator
from tricore.errors import NumericalError, TricoreError
from tricore.io.collective import on_first
from tricore.io.locks import Lock
from tricore.runtime.call_queue import GridHierarchy
from tricore.runtime.grid_runtime import GridRuntime
from tricore_instrumentation.drafts import check_writable, remove_old_drafts, unwritable

#: Seconds between polls for a signal, each of which costs a small reduction; and between checkpoints, by default.
_POLL_EVERY, _SAVE_EVERY = 0.2, 600.0
#: The most steps between polls. Steps may turn slower, and the run must still notice a signal soon.
_LONGEST_STRIDE = 1024


class _Grid(Protocol):
    runtime: GridRuntime


class Checkpoint:
    """Keeps a time loop's state in a file. Inside its `with`, SIGTERM or SIGUSR1 makes it save and stop the run.

    The file is locked inside the `with`, so that a second job, or a second `Checkpoint` of it, is refused.

    Parameters
    ----------
    path
        The HDF5 file. With None, nothing is kept, and a signal still stops all ranks in good order.
    every
        Steps between checkpoints. By default, there is one every ten minutes.
    resume
        True goes on from the file, if there is one. False starts anew, and refuses the file of an unfinished run.
        By default the run goes on only if it is the same one: `start` has the same `problem`, the fields begin with
        the same values, and the next step calls the same kernels with the same numbers. Where the steps are not all
        alike, that proves too little, and `problem` must be given. A file with no steps left to do is computed again.
    comm
        The grid's communicator; by default the whole job. Entering, and every method, is collective over it.

    Examples
    --------
    >>> with Checkpoint("heat.h5", every=500) as checkpoint, grid.batch():
    ...     checkpoint.start(grid, {"u": u}, steps=10_000, problem={"alpha": 0.2})
    ...     for step in range(checkpoint.step + 1, 10_001):
    ...         heat(new, u, 0.2)
    ...         u, new = new, u
    ...         if checkpoint.is_due(step):
    ...             checkpoint.save(step, {"u": u})
    """

    step: int
    """The steps that were done at the last `start` or `save`."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        every: int | None = None,
        resume: bool | None = None,
        comm: Any = None,
    ) -> None:
        if every is not None and not (isinstance(every, Integral) and every > 0):
            raise TricoreError(f"every is {every!r}, but must be a positive whole number of steps, or None.")
        # While `tricore overlap` runs only a part of the work, the values mean nothing.
        self.path = None if path is None or (settings.part() or ("both",))[0] != "both" else Path(path)
        self.every, self.resume, self.step = every, resume, 0
        self._ranks, self._cleanup, self._interrupts = communicator(comm), ExitStack(), DroppedInterrupts()
        self._grid: GridRuntime | None = None
        self._stored: StoredRun | None = None
        self._observer: RunObserver | None = None
        #: The fingerprint of the file's run, until this run's first step has been compared with it.
        self._expected: Fingerprint | None = None
        self.is_entered = False

    def __enter__(self) -> "Checkpoint":
        self._ranks.agree("a checkpoint", {"the file": str(self.path), "every": self.every, "resume": self.resume})
        self._stored = None
        with ExitStack() as held:
            if self.path and on_first(self._ranks, lambda: self._prepare(held)):
                self._stored = StoredRun(self.path, self._ranks)
                if self.resume is not None and not self.resume and not self._stored.is_finished:
                    raise TricoreError(
                        f"{self.path} is the checkpoint of a run that has not finished. Resume that run (--resume), "
                        "remove the file, or choose another name."
                    )
            held.enter_context(stop_signals.catching())
            held.enter_context(self._interrupts)
            self._cleanup, self.is_entered = held.pop_all(), True
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.is_entered = False
        with self._cleanup:
            self._interrupts.raise_any()
            if kind is None and self.path:
                self._compare_step()
                if self.step and self._expected:
                    raise TricoreError(
                        f"The run took step {self.step:,} from {self.path} and made no step of its own, so nothing "
                        "shows that it is the same run. If it is, give the Checkpoint resume=True."
                    )
                # Release the lock collectively, so that no rank tries to take it again while rank 0 still holds it.
                on_first(self._ranks, self._cleanup.close)

    def _prepare(self, held: ExitStack) -> bool:
        """Lock the file, on the first rank. Returns whether there is one."""
        assert self.path
        check_writable(self.path)
        settings.hdf5()  # Refuse a bad TRICORE_HDF5 now, and not at the first checkpoint.
        self._lock = held.enter_context(Lock(self.path))
        remove_old_drafts(self.path)
        return self.path.exists() and self.path.stat().st_size > 0

    @property
    def stored_problem(self) -> dict[str, Any]:
        """The `problem` that the file was saved with, once the checkpoint is entered. It is empty if there is none."""
        return dict(self._stored.problem) if self._stored else {}

    def discard(self, **problem: Any) -> None:
        """Remove the file, if there is one, to start anew. It is refused unless its `problem` has these entries."""
        self._require_entered("discard")
        if not self._stored:
            return
        if changes := differences({name: self._stored.problem.get(name) for name in problem}, problem):
            raise TricoreError(
                f"{self.path} is the checkpoint of another program: {changes}. Remove it, or choose another name."
            )
        on_first(self._ranks, self._remove)
        self._stored = None

    def _remove(self) -> None:
        try:
            Path(os.path.realpath(self.path or "")).unlink()
        except OSError as error:
            raise unwritable(self.path, error) from None

    def _require_entered(self, method: str) -> None:
        if not self.is_entered:
            raise TricoreError(f"Call checkpoint.{method} inside `with checkpoint:`, which locks and reads the file.")

    def start(
        self,
        grid: _Grid,
        state: State,
        steps: int | None = None,
        problem: Mapping[str, Any] | None = None,
        *,
        trusted: bool = False,
    ) -> dict[str, Any]:
        """Load the fields and points of `state`, if the run resumes, and set `step`. Returns the saved attributes.

        `steps` is where the run ends, if that is known. `problem` holds whatever else the result depends on: a file
        that was saved with other values is refused. With `trusted`, `problem` is taken to cover the fields' first
        values too, and nothing else is compared.
        """
        self._require_entered("start")
        runtime = grid.runtime
        if runtime.communicator is not self._ranks:
            raise TricoreError("The grid lives on other ranks than the checkpoint. Give both the same comm.")
        self._grid, self._last_step, self._problem = runtime, steps, as_json("problem", dict(problem or {}))
        self._ranks.agree("a checkpoint", {"steps": steps, "the problem's entries": sorted(self._problem)})
        self.step, self._observer, self._expected, attrs = 0, None, None, {}
        if self.path:
            size = sum(prod(a.shape) * a.dtype.itemsize for a in save_and_load.arrays_of(runtime, state).values())
            observer = None if trusted else RunObserver(runtime, state)
            if self._stored and self._resumes(self._stored, observer, has_problem=problem is not None):
                attrs = save_and_load.load(runtime, self.path, state)
                self.step = attrs["step"]
                if observer:
                    observer.continue_from(self._stored.fingerprint, is_compared=self.resume is None)
            if observer:
                self._listen(observer, runtime.queue.hierarchy)
            if self.step != steps:
                self._check_room(size)
        self._saved_at = self._polled_at = monotonic()
        self._next_poll, self._stride, self._signal = 0, 1, 0
        return {name: value for name, value in attrs.items() if name not in (*RESERVED, FINGERPRINT)}

    def _listen(self, observer: RunObserver, hierarchy: GridHierarchy) -> None:
        self._observer = observer
        hierarchy.listeners.append(observer.note_call)
        self._cleanup.callback(hierarchy.listeners.remove, observer.note_call)
        hierarchy.edit_listeners.append(observer.note_edit)
        self._cleanup.callback(hierarchy.edit_listeners.remove, observer.note_edit)

    def _resumes(self, stored: StoredRun, observer: RunObserver | None, has_problem: bool) -> bool:
        """Decide whether to load the file or to start anew. Raises where either could be a mistake."""
        if self.resume is not None or observer is None:
            if resumes := self.resume is None or bool(self.resume):
                stored.check_same_problem(self._problem, self._last_step)
            return resumes
        if not stored.is_the_same_run(observer, self._problem, has_problem, self._last_step):
            return False
        self._expected = stored.fingerprint
        if is_over := stored.is_over(self._last_step):
            warnings.warn(
                f"{self.path} holds a finished run, which is computed again. To load its end, give resume=True.",
                stacklevel=3,
            )
        return not is_over

    def _end_step(self) -> None:
        self._interrupts.raise_any()
        self._compare_step()
        if self._expected and not self._expected.steady:  # A loop that calls no kernel has now shown all that it can.
            self._expected = None

    def _compare_step(self) -> None:
        if self._observer and (facts := self._observer.end_step()) and self._expected:
            refuse_other_run(self.path, self._ranks, self._observer.differing_step(self._expected, facts))
            self._expected = None

    def _check_room(self, needed: int) -> None:
        folder = Path(os.path.realpath(self.path or "")).parent
        if needed > (free := on_first(self._ranks, lambda: shutil.disk_usage(folder).free)):
            raise TricoreError(
                f"Cannot write {self.path}: a checkpoint needs {needed / 1e6:,.1f} MB, and its folder has "
                f"{free / 1e6:,.1f} MB free. The one before is kept until the new one is whole."
            )

    def is_due(self, step: int) -> bool:
        """Whether to call `save`, now that `step` steps are done. All ranks get the same answer.

        Call it after every step. It does not run a batch's queue.
        """
        if self._grid is None:
            raise TricoreError("Call checkpoint.start before the time loop.")
        self._end_step()
        is_late = step >= self._next_poll and self._poll(step)
        is_planned = step == self._last_step or (step % self.every == 0 if self.every else is_late)
        return bool(self._signal or (self.path and is_planned))

    def note_unseen(self, cause: str) -> None:
        """Say that the run depends on something that cannot be compared, so that only a `problem` can identify it."""
        if self._observer:
            self._observer.note_unseen(cause)

    def next_due(self, step: int) -> int:
        """A loop that does not ask `is_due` after every step must ask it after this one, and several times a second."""
        return step + self.every - step % self.every if self.every and self.path else sys.maxsize

    def _poll(self, step: int) -> bool:
        """Agree among the ranks on any signal and on when to poll next. Returns whether a save is overdue."""
        now = monotonic()
        local = stop_signals.pending(), now - self._polled_at, now - self._saved_at
        number, elapsed, age = self._ranks.reduce(["maximum"] * 3, local)
        stride = int(self._stride * _POLL_EVERY / max(elapsed, _POLL_EVERY / 2))
        self._signal, self._stride = int(number), min(max(1, stride), _LONGEST_STRIDE)
        self._next_poll, self._polled_at = step + self._stride, now
        return age >= _SAVE_EVERY

    def save(self, step: int, state: State, /, is_last: bool = False, **attrs: Any) -> None:
        """Replace the file. Then, after a signal, raise `Stopped`, unless the run has reached its end.

        `is_last` marks an end that `start` was not told of. NaN or infinity raises `NumericalError`, and saves nothing.
        """
        if self._grid is None or attrs.keys() & {*RESERVED}:
            raise TricoreError(f"Call checkpoint.start before save, and name no attribute {', '.join(RESERVED)}.")
        self._require_entered("save")
        self._end_step()
        is_last = is_last or step == self._last_step
        if self.path:
            self._ranks.agree("a checkpoint", {"the step": int(step)})
            on_first(self._ranks, lambda: self._lock.check())
            bookkeeping = {"step": step, "is_finished": is_last, "problem": self._problem}
            if self._observer:
                bookkeeping[FINGERPRINT] = asdict(self._observer.fingerprint())
            try:
                save_and_load.save(self._grid, self.path, state, bookkeeping | attrs, only_finite=True)
            except save_and_load.NotFinite as key:
                kept = f" {self.path} still holds step {self.step:,}." * bool(self.step)
                raise NumericalError(
                    f"'{key}' holds NaN or infinity at step {step:,}, and is not saved.{kept}"
                ) from None
        self.step, self._saved_at, self._stored = step, monotonic(), None
        if self._signal and not is_last:
            number, self._signal = self._signal, 0
            kept = f"Its state is in {self.path}." if self.path else "It keeps no checkpoint."
            name = signal.Signals(number).name
            stop_signals.stop(self._ranks, f"The run was stopped by {name} after step {step:,}. {kept}")
