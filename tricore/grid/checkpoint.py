"""A time loop's checkpoint: when it is due, what it may replace, and the stop after a scheduler's signal."""

import os
import shutil
import signal
from collections.abc import Mapping
from contextlib import ExitStack
from math import prod
from numbers import Integral
from pathlib import Path
from time import monotonic
from typing import Any

from tricore import settings
from tricore.cluster import stopping
from tricore.cluster.communicator import communicator
from tricore.errors import NumericalError, TricoreError
from tricore.grid import saving
from tricore.grid.grid import Grid
from tricore.grid.saving import State
from tricore.io.checkpoints import read_manifest
from tricore.io.manifests import as_json, differences
from tricore.io.output import check_writable, on_first

#: In seconds: between two looks for a signal, which cost a small reduction; and between checkpoints, by default.
_LOOK_EVERY, _SAVE_EVERY = 0.2, 600.0
#: Steps may turn slower, and one measure of their speed must not blind the run for long.
_LONGEST_STRIDE = 1024
_OWN = ("step", "is_finished", "problem")


class Checkpoint:
    """Keeps a time loop's state in a file. Inside its `with`, SIGTERM or SIGUSR1 makes it save and stop the run.

    Parameters
    ----------
    path
        With None, nothing is kept, and a signal still stops all ranks in good order.
    every
        Steps between checkpoints. By default, there is one every ten minutes.
    resume
        Whether to go on from the file, if there is one. If not, that of an unfinished run is refused.
    comm
        That of the grid; by default the whole job. Entering, and every method, is collective over it.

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
        self, path: str | os.PathLike[str] | None, every: int | None = None, resume: bool = True, comm: Any = None
    ) -> None:
        if every is not None and not (isinstance(every, Integral) and every > 0):
            raise TricoreError(f"every is {every!r}, but must be a positive whole number of steps, or None.")
        # While `tricore overlap` runs only a part of the work, the values mean nothing.
        self.path = None if path is None or (settings.part() or ("both",))[0] != "both" else Path(path)
        self.every, self.resume, self.step = every, resume, 0
        self._ranks, self._signals = communicator(comm), ExitStack()
        self._grid: Grid | None = None
        self._kept: Mapping[str, Any] = {}
        self._is_entered = False

    def __enter__(self) -> "Checkpoint":
        self._kept = {}
        if self.path and on_first(self._ranks, self._prepare):
            self._kept = read_manifest(self.path, self._ranks).attrs
            if not self._kept.keys() >= {*_OWN}:
                raise TricoreError(f"{self.path} comes from grid.save, and not from a time loop. Choose another name.")
            if not self.resume and not self._kept["is_finished"]:
                raise TricoreError(
                    f"{self.path} is the checkpoint of a run that has not finished. Resume that run (--resume), "
                    "remove the file, or choose another name."
                )
        self._signals.enter_context(stopping.catching())
        self._is_entered = True
        return self

    def __exit__(self, *_: object) -> None:
        self._is_entered = False
        self._signals.close()

    def _prepare(self) -> bool:
        """Returns whether there is a file."""
        assert self.path
        check_writable(self.path)
        settings.hdf5()  # A bad one is refused now, and not at the first checkpoint.
        return self.path.exists() and self.path.stat().st_size > 0

    def start(
        self, grid: Grid, state: State, steps: int | None = None, problem: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Load the fields and points of `state`, if the run resumes, and set `step`. Returns the saved attributes.

        `steps` is where the run ends, if that is known. `problem` holds whatever else the result depends on: a file
        that was saved with other values is refused.
        """
        if not self._is_entered:
            raise TricoreError("Call checkpoint.start inside `with checkpoint:`, which looks for an earlier file.")
        if grid._communicator is not self._ranks:
            raise TricoreError("The grid lives on other ranks than the checkpoint. Give both the same comm.")
        self._grid, self._last, self._problem = grid, steps, as_json("problem", dict(problem or {}))
        self.step, attrs = 0, {}
        if self.path and self.resume and self._kept:
            self._check_same()
            attrs = saving.load(grid, self.path, state)
            self.step = attrs["step"]
        if self.path and self.step != steps:
            self._check_room(grid.dtype.itemsize * sum(prod(a.shape) for a in saving.arrays_of(grid, state).values()))
        self._saved_at = self._looked_at = monotonic()
        self._look_at, self._stride, self._signal = 0, 1, 0
        return {name: value for name, value in attrs.items() if name not in _OWN}

    def _check_same(self) -> None:
        if changes := differences(self._kept["problem"], self._problem):
            raise TricoreError(
                f"{self.path} is a checkpoint of another problem: {changes}. Restore the problem to resume it, "
                "remove the file, or choose another name."
            )
        if self._last is not None and self._kept["step"] > self._last:
            raise TricoreError(f"{self.path} is at step {self._kept['step']:,}, past the run's last, {self._last:,}.")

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
        is_late = step >= self._look_at and self._look(step)
        is_planned = step == self._last or (step % self.every == 0 if self.every else is_late)
        return bool(self._signal or (self.path and is_planned))

    def _look(self, step: int) -> bool:
        """The ranks agree on whether there is a signal, when to look next, and whether the checkpoint is old."""
        now = monotonic()
        mine = stopping.pending(), now - self._looked_at, now - self._saved_at
        number, elapsed, age = self._ranks.reduce(["maximum"] * 3, mine)
        stride = int(self._stride * _LOOK_EVERY / max(elapsed, _LOOK_EVERY / 2))
        self._signal, self._stride = int(number), min(max(1, stride), _LONGEST_STRIDE)
        self._look_at, self._looked_at = step + self._stride, now
        return age >= _SAVE_EVERY

    def save(self, step: int, state: State, /, is_last: bool = False, **attrs: Any) -> None:
        """Replace the file. Then, after a signal, raise `Stopped`, unless the run has reached its end.

        `is_last` marks an end that `start` was not told of. NaN or infinity raises `NumericalError`, and saves nothing.
        """
        if self._grid is None or attrs.keys() & {*_OWN}:
            raise TricoreError(f"Call checkpoint.start before save, and name no attribute {', '.join(_OWN)}.")
        is_last = is_last or step == self._last
        if self.path:
            own = {"step": step, "is_finished": is_last, "problem": self._problem}
            try:
                saving.save(self._grid, self.path, state, own | attrs, only_finite=True)
            except saving.NotFinite as key:
                kept = f" {self.path} still holds step {self.step:,}." * bool(self.step)
                raise NumericalError(
                    f"'{key}' holds NaN or infinity at step {step:,}, and is not saved.{kept}"
                ) from None
        self.step, self._saved_at = step, monotonic()
        if self._signal and not is_last:
            number, self._signal = self._signal, 0
            kept = f"Its state is in {self.path}." if self.path else "It keeps no checkpoint."
            stopping.stop(
                self._ranks, f"The run was stopped by {signal.Signals(number).name} after step {step:,}. {kept}"
            )
