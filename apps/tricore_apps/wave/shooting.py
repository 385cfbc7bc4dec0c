"""Shoot the shots of a survey, shared among groups of ranks."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tricore as tc
from tricore.cli import Stopwatch, progress
from tricore.io import once
from tricore_apps.wave.physics import Medium, Propagator
from tricore_apps.wave.resampling import resample
from tricore_apps.wave.snapshots import Film, filming
from tricore_apps.wave.store import Store
from tricore_apps.wave.survey import Survey
from tricore_apps.wave.values import counted

#: By default, no rank takes more points than this, which is up to about 2 GB, if there are ranks to share them with.
_POINTS_PER_RANK = 2**25
#: The default supposes that N ranks shoot one shot N to this power times as fast as one.
_SCALING = 0.85
#: Contrasts and focusing can make a wave louder, but not by this factor.
_SURELY_UNSTABLE = 20


@tc.kernel
def strongest(pressure: tc.Expression) -> object:
    return tc.max(abs(pressure))


@dataclass
class Placed:
    """Where the shots ran, with the ranks of all groups."""

    ranks: int
    threads: int
    device: str
    strategy: str


@dataclass
class Work:
    """What one group has done."""

    seconds: float = 0.0
    points: int = 0
    peaks: dict[int, float] = field(default_factory=dict)
    placed: Placed | None = None


def default_groups(survey: Survey, shots: int, ranks: int) -> int:
    """As many as finish soonest: a shot to a rank needs no messages, but ranks left over in the last round idle."""
    window = survey.geometry.window(survey.shots // 2, survey.model.medium)
    points = prod(part.stop - part.start + 2 * survey.numerics.absorb for part in window)
    counts = [n for n in range(2, ranks + 1) if ranks % n == 0 and points * n <= _POINTS_PER_RANK * ranks]
    return min([1, *counts], key=lambda n: ceil(shots / n) / (ranks / n) ** _SCALING)


def shoot(
    survey: Survey, shots: Sequence[int], films: Mapping[str, Film], store: Store | None, groups: tc.Groups
) -> list[Work]:
    """Returns each group's work, once all have finished."""
    mine = groups.share(shots)
    label = "time steps" if survey.shots == 1 else f"time steps of {counted(len(mine), 'shot')}"
    crew = _Crew(survey, films, store, groups.comm, progress(len(mine) * survey.clock.steps, label))
    for shot in mine:
        crew.shoot(shot)
    next(crew.ticks, None)  # It ends the progress bar.
    return groups.gather(crew.work)


class _Crew:
    """One group of ranks. It keeps its fields for as long as the shots need the same part of the model."""

    def __init__(
        self, survey: Survey, films: Mapping[str, Film], store: Store | None, comm: Any, ticks: Iterator[int]
    ) -> None:
        self.work, self.ticks = Work(), ticks
        self._survey, self._films, self._store, self._comm = survey, films, store, comm
        self._signal = survey.wavelet.sampled(survey.clock.dt, survey.clock.steps)
        self._watch = Stopwatch(comm)
        self._last: tuple[tuple[slice, ...], Propagator] | None = None

    def shoot(self, shot: int) -> None:
        geometry, clock = self._survey.geometry, self._survey.clock
        medium, waves = self._at_rest(shot)
        source = waves.points([geometry.sources[shot]])
        receivers = waves.points(geometry.receivers(shot)[geometry.live(shot)])
        with ExitStack() as files:
            cameras, stops = [], range(0)
            for name, film in self._films.items():
                if film.shot == shot and self._store:
                    camera = filming(self._store.film(name, film), film, medium, waves, clock.dt, self._comm)
                    cameras.append(files.enter_context(camera))
                    stops = film.steps
            for start, stop in zip([0, *stops], [*stops, clock.steps], strict=True):
                with self._watch, waves.grid.batch():
                    for value in self._signal[start:stop]:
                        next(self.ticks)
                        receivers.record(waves.pressure)
                        waves.step(source, value)
                for take in cameras if start < stop and stop in stops else ():
                    take(stop)
            receivers.record(waves.pressure)
            recorded = receivers.traces(root=0)
            self._check(shot, waves.pressure)
        self.work.peaks[shot] = once(partial(self._keep, shot, recorded), self._comm)
        grid = waves.grid
        self.work.seconds = self._watch.seconds
        self.work.points += waves.points_per_step * clock.steps
        self.work.placed = Placed(grid.ranks, grid.threads, grid.device, grid.strategy)

    def _at_rest(self, shot: int) -> tuple[Medium, Propagator]:
        survey = self._survey
        window = survey.geometry.window(shot, survey.model.medium)
        medium = survey.model.medium.window(window)
        if self._last and self._last[0] == window and survey.numerics.boundary != "random":
            self._last[1].reset()
        else:
            if self._last:  # Free its fields before the next are made.
                self._last = None
                gc.collect()
            numerics = replace(survey.numerics, seed=shot)
            self._last = window, Propagator(medium, numerics, survey.clock.dt, self._comm, survey.model.speeds)
        return medium, self._last[1]

    def _check(self, shot: int, pressure: tc.Field) -> None:
        """An instability is a failure even if it has not yet overflowed, or reached a receiver."""
        model, dt = self._survey.model, self._survey.clock.dt
        # Nothing is louder than the wave that the source would send along a pipe of one cell, where it cannot spread.
        pipe = prod(model.medium.spacing) / max(model.medium.spacing)
        loudest = model.speeds.fastest * dt * float(abs(self._signal).sum()) / pipe
        if not (found := strongest(pressure)) <= _SURELY_UNSTABLE * loudest and not self._watch.is_partial:
            raise tc.NumericalError(
                f"Shot {shot + 1} is unstable: by its end, the pressure has grown to {found:.3g}. Use a smaller --dt; "
                "with TTI, smooth theta and phi, or use a thicker --absorb."
            )

    def _keep(self, shot: int, recorded: NDArray[Any]) -> float:
        """Returns the peak pressure."""
        clock, live = self._survey.clock, self._survey.geometry.live(shot)
        traces = np.zeros((len(live), clock.samples), recorded.dtype)
        traces[live] = resample(recorded, clock.dt, clock.interval, clock.samples)
        if self._store:
            self._store.save(shot, traces)
        return float(abs(traces).max())
