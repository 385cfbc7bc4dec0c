"""Iterate until the problem is solved or cannot be, with checks of the residual and checkpoints on the way."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from math import isfinite

import numpy as np

import tricore as tc
from tricore.cli import Stopwatch
from tricore_apps.laplace.method import Method

Monitor = Callable[[int, float], object]


class Iteration:
    def __init__(
        self, method: Method, checkpoint: tc.Checkpoint | None, watch: Stopwatch, most_error: float | None
    ) -> None:
        """With `most_error`, a tolerance is met only once the problem's error bound is that small too."""
        self._most_error = most_error
        self._method, self._checkpoint, self._watch = method, checkpoint, watch
        self.done = self.resumed = 0
        #: The iteration and the residual at each check.
        self.history = [(0, method.problem.relative(method.problem.first_squares))]
        self._halved = self.history[0]  # The last check at which the residual had halved.

    def resume(self, limit: int | None, identity: Mapping[str, object]) -> None:
        if not (checkpoint := self._checkpoint):
            return
        with self._watch.paused() if checkpoint.path else nullcontext():
            kept = checkpoint.start(self._method.problem.grid, self._method.fields, limit, identity, trusted=True)
        if kept:
            self.done = self.resumed = checkpoint.step
            self._method.resume(kept["numbers"])
            for done, residual in kept["history"][1:].tolist():
                self._record_check(int(done), residual)

    def run(self, tol: float | None, limit: int | None, period: int | None, monitor: Monitor | None) -> float:
        """Returns the true residual at the end. Checkpoints do not move the checks, and so change no result."""
        method, period = self._method, period or self._method.period
        while self.done != limit:
            if self.done == self.history[-1][0] and (true := self._final_residual(tol)) is not None:
                if self._checkpoint and isfinite(true) and self.done != self.resumed:
                    self._save(self._checkpoint, is_last=True)
                return true
            self.done += 1
            if self.done % period and self.done != limit:
                method.iterate()
            else:
                self._record_check(self.done, method.iterate_and_check())
                if monitor:
                    monitor(*self.history[-1])
            if self._checkpoint and self._checkpoint.is_due(self.done) and isfinite(method.problem.residual()):
                self._save(self._checkpoint)
        return method.problem.finish()

    def _record_check(self, done: int, residual: float) -> None:
        self.history.append((done, residual))
        if residual < self._halved[1] / 2:
            self._halved = done, residual

    def _final_residual(self, tol: float | None) -> float | None:
        """After a check, the true residual if the solve has converged, stalled or overflowed. Otherwise None."""
        method, residual = self._method, self.history[-1][1]
        has_stalled = self.done - self._halved[0] > method.patience
        if not isfinite(residual) or (tol is not None and (residual <= tol or has_stalled)):
            true = method.problem.finish()
            if tol is None or has_stalled or not isfinite(residual) or (true <= tol and self._is_accurate(true)):
                return true
            method.restart()
        return None

    def _is_accurate(self, residual: float) -> bool:
        return self._most_error is None or self._method.problem.error_bound(residual) <= self._most_error

    def _save(self, checkpoint: tc.Checkpoint, is_last: bool = False) -> None:
        method, history = self._method, np.array(self.history)
        with self._watch.paused():
            checkpoint.save(self.done, method.fields, is_last, numbers=method.numbers, history=history)
