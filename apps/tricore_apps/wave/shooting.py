"""Shoot the shots of a survey, shared among groups of ranks."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import islice
from math import ceil, prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tricore as tc
from tricore.cli import Stopwatch, inform, progress, warn
from tricore.io import once
from tricore_apps.wave.job.parsers import counted
from tricore_apps.wave.output.parts_folder import Store
from tricore_apps.wave.output.progress import CheckpointOf
from tricore_apps.wave.output.snapshots import SnapshotSchedule, SnapshotWriter, filming
from tricore_apps.wave.physics import Medium, Propagator
from tricore_apps.wave.physics.growth import EnergyBudget, strongest
from tricore_apps.wave.physics.propagator import LOOK_EVERY
from tricore_apps.wave.survey.plan import Survey
from tricore_apps.wave.survey.sinc_filter import resample

#: By default, no rank takes more points than this, which is up to about 2 GB, if there are ranks to share them with.
_POINTS_PER_RANK = 2**25
#: The default supposes that N ranks shoot one shot N to this power times as fast as one.
_SCALING = 0.85
#: Contrasts and focusing can make a wave louder, but not by this factor.
_SURELY_UNSTABLE = 20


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
    resumed_steps: int = 0
    peaks: dict[int, float] = field(default_factory=dict)
    placed: Placed | None = None


def default_groups(survey: Survey, shots: int, ranks: int) -> int:
    """As many as finish soonest: a shot to a rank needs no messages, but ranks left over in the last round idle."""
    window = survey.geometry.window(survey.shots // 2, survey.model.medium)
    points = prod(part.stop - part.start + 2 * survey.numerics.layer for part in window)
    counts = [n for n in range(2, ranks + 1) if ranks % n == 0 and points * n <= _POINTS_PER_RANK * ranks]
    return min([1, *counts], key=lambda n: ceil(shots / n) / (ranks / n) ** _SCALING)


def shoot(
    survey: Survey,
    shots: Sequence[int],
    films: Mapping[str, SnapshotSchedule],
    store: Store | None,
    checkpoint_of: CheckpointOf,
    groups: tc.Groups,
) -> list[Work]:
    """Returns each group's work, once all have finished."""
    mine = groups.share(shots)
    whose = "one group's " * (len(mine) < len(shots))
    label = "time steps" if survey.shots == 1 else f"time steps of {whose}{counted(len(mine), 'shot')}"
    crew = _Crew(survey, films, store, groups.comm, progress(len(mine) * survey.clock.steps, label))
    with groups.together():
        for shot in mine:
            with checkpoint_of(shot, groups.comm) as checkpoint:
                crew.shoot(shot, checkpoint)
        next(crew.ticks, None)  # It ends the progress bar.
    return groups.gather(crew.work)


class _Crew:
    """One group of ranks. It keeps its fields for as long as the shots need the same part of the model."""

    def __init__(
        self,
        survey: Survey,
        films: Mapping[str, SnapshotSchedule],
        store: Store | None,
        comm: Any,
        ticks: Iterator[int],
    ) -> None:
        self.work, self.ticks = Work(), ticks
        self._survey, self._films, self._store, self._comm = survey, films, store, comm
        self._signal = survey.wavelet.sampled(survey.clock.dt, survey.clock.steps)
        self._strength, self._watch = float(abs(self._signal).sum()), Stopwatch(comm)
        self._last: tuple[tuple[slice, ...], Propagator] | None = None

    def shoot(self, shot: int, checkpoint: tc.Checkpoint) -> None:
        geometry, clock = self._survey.geometry, self._survey.clock
        medium, waves = self._at_rest(shot)
        source = waves.points([geometry.sources[shot]])
        receivers = waves.points(geometry.receivers(shot)[geometry.live(shot)])
        state = waves.state | {"traces": receivers}
        kept = checkpoint.start(waves.grid, state, clock.steps, self._survey.shot_identity(shot), trusted=True)
        with ExitStack() as files:
            cameras = {}
            for name, film in self._films.items():
                if film.shot == shot and self._store and not self._is_filmed(path := self._store.film(name, film)):
                    frames = kept.get("films", {}).get(path.name, {}) if checkpoint.path else None
                    camera = filming(path, film, medium, waves, clock.dt, self._comm, frames)
                    cameras[path.name] = files.enter_context(camera)
            done = checkpoint.step
            if not all(camera.has_frames_to(done) for camera in cameras.values()):
                self._give_up(shot, done, kept["steps"])
                done = 0
                waves.reset()
                receivers.clear()
            if done:
                inform(f"resuming shot {shot + 1} after step {done:,} of {clock.steps:,}.")
                if waves.growth:
                    waves.growth.budget = EnergyBudget(**kept.get("energy", {}))
            self._advance(shot, done, waves, source, receivers, cameras, checkpoint)
            receivers.record(waves.pressure)
            recorded = receivers.traces(root=0)
            self._check(shot, clock.steps, waves)
        self.work.peaks[shot] = once(partial(self._keep, shot, recorded), self._comm)
        grid = waves.grid
        self.work.seconds = self._watch.seconds
        self.work.points += waves.points_per_step * (clock.steps - done)
        self.work.resumed_steps += done
        self.work.placed = Placed(grid.ranks, grid.threads, grid.device, grid.strategy)

    def _give_up(self, shot: int, done: int, steps: int) -> None:
        """A single shot that is under way may be worth more than its pictures, so the user must choose."""
        loss = f"its frames up to step {done:,} are not kept"
        if self._survey.shots == 1 and done < steps:
            raise tc.TricoreError(
                f"The shot cannot resume, since {loss}. Restore the options that it began with; leave out "
                "--snapshots, --plot and --animation; or start again with --restart."
            )
        warn(f"Shot {shot + 1} starts again, since {loss}.")

    def _is_filmed(self, path: Path) -> bool:
        return once(path.exists, self._comm)

    def _advance(
        self,
        shot: int,
        done: int,
        waves: Propagator,
        source: tc.Points,
        receivers: tc.Points,
        cameras: Mapping[str, SnapshotWriter],
        checkpoint: tc.Checkpoint,
    ) -> None:
        """The time loop, from after step `done`."""
        clock = self._survey.clock
        filmed = next((camera.film.steps for camera in cameras.values()), range(0))
        for _ in islice(self.ticks, done):
            pass
        with self._watch, waves.grid.batch():
            for step, value in enumerate(self._signal[done:], done + 1):
                next(self.ticks)
                receivers.record(waves.pressure)
                waves.step(source, value)
                is_due = checkpoint.is_due(step)
                if is_due or not step % LOOK_EVERY:
                    self._check(shot, step, waves)
                if step in filmed:
                    with waves.pressure.edit() as block, self._watch.paused():
                        for camera in cameras.values():
                            camera.take(step, block)
                if is_due:
                    with self._watch.paused():
                        films = {name: camera.file.flush() for name, camera in cameras.items()}
                        state = waves.state | {"traces": receivers}
                        attrs = {"time": step * clock.dt, "steps": clock.steps, "films": films}
                        energy = asdict(waves.growth.budget) if waves.growth else {}
                        checkpoint.save(step, state, False, **attrs, energy=energy)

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
            # The survey's plan has made the checks once, on the whole model.
            options = {"check": False, "watch_growth": not self._watch.is_partial}
            waves = Propagator(medium, numerics, survey.clock.dt, self._comm, survey.model.speeds, **options)
            self._last = window, waves
        return medium, self._last[1]

    def _check(self, shot: int, step: int, waves: Propagator) -> None:
        """An instability is a failure even if it has not yet overflowed, or reached a receiver."""
        model, dt = self._survey.model, self._survey.clock.dt
        try:
            waves.check_growth()
        except tc.NumericalError as error:
            raise tc.NumericalError(
                f"Shot {shot + 1} is unstable by step {step:,}, at {step * dt:.3g} s. {error}"
            ) from None
        # Nothing is louder than the wave that the source would send along a pipe of one cell, where it cannot spread.
        pipe = prod(model.medium.spacing) / max(model.medium.spacing)
        loudest = model.speeds.fastest * dt * self._strength / pipe
        if not (found := strongest(waves.pressure)) <= _SURELY_UNSTABLE * loudest and not self._watch.is_partial:
            raise tc.NumericalError(
                f"Shot {shot + 1} is unstable: by step {step:,}, the pressure has grown to {found:.3g}. "
                "Use a smaller --dt, or a thicker --absorb."
            )

    def _keep(self, shot: int, recorded: NDArray[Any]) -> float:
        """Returns the peak pressure."""
        clock, live = self._survey.clock, self._survey.geometry.live(shot)
        traces = np.zeros((len(live), clock.samples), recorded.dtype)
        traces[live] = resample(recorded, clock.dt, clock.interval, clock.samples)
        if self._store:
            self._store.save(shot, traces)
        return float(abs(traces).max())
