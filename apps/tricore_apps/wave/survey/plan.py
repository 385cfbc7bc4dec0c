"""Plan a survey: what the user gave, checked, and defaults for the rest."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, floor, hypot, isclose
from zlib import crc32

import numpy as np

import tricore as tc
from tricore.cli import warn
from tricore_apps.wave import physics
from tricore_apps.wave.job.settings import Job
from tricore_apps.wave.model.load import Model
from tricore_apps.wave.physics import Numerics, checks
from tricore_apps.wave.physics.limits import BANDWIDTH, highest_frequency, round_down
from tricore_apps.wave.survey import sinc_filter
from tricore_apps.wave.survey.geometry import Geometry, plan_geometry
from tricore_apps.wave.survey.wavelet import Ricker, Wavelet, read_wavelet

_MOST_STEPS, _MOST_SAMPLES = 10**8, 2**32
#: Shots that were kept by this release, or by any later one, may be joined with new ones.
_COMPATIBLE_SINCE = "0.1.0"


@dataclass(frozen=True)
class Clock:
    dt: float
    steps: int
    interval: float
    samples: int
    """Of each trace, from time 0, `interval` apart."""

    @property
    def duration(self) -> float:
        return (self.samples - 1) * self.interval


@dataclass(frozen=True)
class Survey:
    model: Model
    geometry: Geometry
    wavelet: Wavelet
    numerics: Numerics
    clock: Clock

    @property
    def shots(self) -> int:
        return len(self.geometry.sources)

    @cached_property
    def identity(self) -> dict[str, object]:
        """Everything that the traces depend on."""
        medium, geometry, clock = self.model.medium, self.geometry, self.clock
        places = {"sources": geometry.sources, "streamer" if geometry.is_towed else "receivers": geometry.spread}
        return {
            "tricore": _COMPATIBLE_SINCE,
            **{name: getattr(medium, name) for name in ("physics", "shape", "spacing", "origin")},
            **self.model.checksums,
            **{name: f"{len(table)} positions, {crc32(table.tobytes()):08x}" for name, table in places.items()},
            "max_offset": geometry.max_offset,
            "aperture": geometry.aperture,
            "wavelet": self.wavelet.identity,
            **vars(self.numerics),
            **vars(clock),
        }

    def shot_identity(self, shot: int) -> dict[str, object]:
        """What a shot's state after any step depends on. The record's length is not among it."""
        free = ("tricore", "steps", "interval", "samples")
        return {"app": "wave", "shot": shot + 1} | {k: v for k, v in self.identity.items() if k not in free}


def plan_survey(job: Job, model: Model) -> Survey:
    medium, speeds = model.medium, model.speeds
    # This refuses a bad order or boundary before anything is worked out from them.
    numerics = Numerics(1, job.order, job.absorb, job.boundary, job.free_surface, job.cross_derivatives, job.dtype)
    geometry, wavelet = plan_geometry(job, model), _wavelet(job, model)
    numerics = replace(numerics, frequency=wavelet.frequency)
    _check_resolution(job, model, wavelet, numerics)
    numerics = checks.with_layer(medium, speeds, numerics)
    clock = _clock(job, model, wavelet)
    if max(clock.steps + 1, clock.samples) * len(geometry.spread) > _MOST_SAMPLES:
        raise tc.TricoreError(
            f"{len(geometry.spread):,} receivers make over {_MOST_SAMPLES:,} samples in a shot of {clock.steps:,} "
            f"steps and {clock.samples:,} samples a trace. Use fewer of either."
        )
    return Survey(model, geometry, wavelet, numerics, clock)


def _wavelet(job: Job, model: Model) -> Wavelet:
    if job.wavelet:
        return read_wavelet(job.wavelet, job.wavelet_dt, job.delay, job.byte_order)
    if job.wavelet_dt:
        raise tc.TricoreError("--wavelet-dt is given with no --wavelet. For the traces' sampling, use --interval.")
    frequency = job.frequency or round_down(0.7 * highest_frequency(model.medium, model.speeds, job.order))
    return Ricker(frequency, 1.5 / frequency if job.delay is None else job.delay)


def _check_resolution(job: Job, model: Model, wavelet: Wavelet, numerics: Numerics) -> None:
    highest = highest_frequency(model.medium, model.speeds, job.order)
    remedy = f"--frequency {round_down(highest):g} or less"
    if job.wavelet:
        remedy = f"a --wavelet with nothing above {round_down(BANDWIDTH * highest):g} Hz"
    if warning := checks.check_resolution(
        model.medium, model.speeds, numerics, str(wavelet), remedy, wavelet.peak, job.allow_dispersion
    ):
        warn(warning)


def _time_step(job: Job, model: Model, frequency: float) -> float:
    limit = physics.stability_limit(model.medium, model.speeds, job.order)
    if job.dt is None:
        dt = physics.default_dt(limit, frequency)
        return job.interval / ceil(job.interval / dt - 1e-9) if job.interval else dt
    checks.check_time_step(job.dt, limit, model.speeds, job.order)
    return job.dt


def _clock(job: Job, model: Model, wavelet: Wavelet) -> Clock:
    dt = _time_step(job, model, wavelet.frequency)
    interval = job.interval or dt
    if job.steps:
        last = floor(job.steps * dt / interval + 1e-6)
    else:
        *across, depth = np.ptp(model.bounds, axis=0)
        crossing = 2 * hypot(max(across) / 2, 2 * depth) / (model.speeds.slowest + model.speeds.fastest)
        last = max(1, ceil((job.time or 2 * wavelet.delay + crossing) / interval - 1e-6))
    # The last sample is filtered like the others, from steps on both sides of it.
    beyond = 0 if isclose(interval, dt) else sinc_filter.REACH * max(interval, dt)
    steps = ceil((last * interval + beyond) / dt - 1e-6)
    if steps > _MOST_STEPS:
        raise tc.TricoreError(
            f"A shot would take over {_MOST_STEPS:,} steps of {dt:g} s. --time, --interval and --dt are in seconds."
        )
    onset = wavelet.delay - 1.5 / wavelet.frequency if isinstance(wavelet, Ricker) else wavelet.start
    if onset > last * interval:
        raise tc.TricoreError(
            f"The {wavelet} starts at {onset:.4g} s, after the record's end at {last * interval:g} s, so the traces "
            "would be silent. --delay is in seconds: use a smaller one, or a longer --time."
        )
    kept = sinc_filter.PASSED / (2 * interval)
    if beyond and kept < wavelet.peak:
        raise tc.TricoreError(
            f"--interval {interval:g} keeps frequencies up to {kept:.3g} Hz, and so not the peak of the {wavelet}. "
            f"It is in seconds: use {round_down(sinc_filter.PASSED / (2 * BANDWIDTH * wavelet.frequency)):g} or less."
        )
    if beyond and kept < BANDWIDTH * wavelet.frequency:
        warn(f"--interval {interval:g} keeps frequencies up to {kept:.3g} Hz, and filters out part of the {wavelet}.")
    return Clock(dt, steps, interval, last + 1)
