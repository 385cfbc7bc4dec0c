"""The acoustic wave equation, p_tt = v² (∇²p + source), by leapfrog from rest."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tricore as tc
from tricore.cli import Stopwatch, progress
from tricore_apps.wave.absorbing import sponge
from tricore_apps.wave.model import Model
from tricore_apps.wave.numerics import ricker
from tricore_apps.wave.shot import Shot


@tc.kernel
def leapfrog(
    older: tc.Expression, now: tc.Expression, v2dt2: tc.Expression, *sponge: tc.Expression, order: int
) -> None:
    """Overwrite the level before last with the next one. Each level is damped once for each step of its age."""
    damping = prod(sponge)
    older[...] = damping * (2 * now - damping * older + v2dt2 * tc.laplacian(now, order=order))


@dataclass(frozen=True)
class Solution:
    grid: tc.Grid
    traces: NDArray[Any] | None
    """(receiver, sample), on the rank that writes the files."""
    seconds: float


@dataclass(frozen=True)
class _SquaredStep:
    """(v dt)², over the model and a layer around it into which the model's edge values continue."""

    model: Model
    width: int
    dt: float

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(n + 2 * self.width for n in self.model.shape)

    def __getitem__(self, window: tuple[slice, ...]) -> NDArray[Any]:
        nearest = [
            (np.arange(part.start, part.stop) - self.width).clip(0, n - 1)
            for part, n in zip(window, self.model.shape, strict=True)
        ]
        velocity = self.model.velocity[tuple(slice(index[0], index[-1] + 1) for index in nearest)]
        values = (self.dt * velocity.astype(np.float64)) ** 2
        for axis, index in enumerate(nearest):
            values = values.take(index - index[0], axis) if len(index) > values.shape[axis] else values
        return values


def shoot(model: Model, shot: Shot, dtype: str) -> Solution:
    medium = _SquaredStep(model, shot.absorb, shot.dt)
    grid = tc.Grid(medium.shape, model.spacing, origin=[-shot.absorb * h for h in model.spacing], dtype=dtype)
    older, now, v2dt2 = grid.fields("older", "now", "v2dt2")
    for field, value in ((older, 0), (now, 0), (v2dt2, medium)):  # The zeros too, to allocate before the timing.
        field.set(value)
    profiles = sponge(grid, model, shot.absorb, shot.dt) if shot.absorb else []
    source, receivers = grid.points([shot.source]), grid.points(shot.receivers)
    wavelet = ricker(np.arange(shot.steps) * shot.dt, shot.frequency, shot.delay) / prod(model.spacing)

    steps = progress(shot.steps, "time steps")
    with Stopwatch() as watch, grid.batch():
        for step in steps:
            receivers.record(now)
            leapfrog(older, now, v2dt2, *profiles, order=shot.order)
            source.inject(older, wavelet[step], scale=v2dt2)
            older, now = now, older
        receivers.record(now)
    traces = receivers.traces(root=0)
    if traces is not None and not np.isfinite(traces).all():
        raise tc.NumericalError(
            f"The pressure is no longer finite at step {np.isfinite(traces).all(axis=0).argmin()}. "
            "Check that the model is in metres and m/s, or use --dtype float64."
        )
    return Solution(grid, traces, watch.seconds)
