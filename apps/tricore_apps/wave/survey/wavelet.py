"""The source's signal: a Ricker wavelet, or samples from a file."""

from dataclasses import dataclass
from functools import cached_property
from math import isclose
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tricore import TricoreError
from tricore.cli import inform, warn
from tricore.io import StoredArray, open_array, read_series
from tricore_apps.wave.model import units
from tricore_apps.wave.physics.limits import BANDWIDTH
from tricore_apps.wave.survey.sinc_filter import resample

#: At the top of its band, a Ricker wavelet's spectrum has fallen to this share of its peak.
_FAINT = BANDWIDTH**2 * np.exp(1 - BANDWIDTH**2)
#: A longer sample interval is more likely to be in milliseconds, or a count, than in seconds.
_LONGEST_INTERVAL = 0.05
#: Samples below this share of the strongest may fall before time 0, where they are lost.
_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Ricker:
    frequency: float
    delay: float

    def __str__(self) -> str:
        return f"{self.frequency:g} Hz Ricker wavelet"

    @property
    def identity(self) -> str:
        return f"{self} at {self.delay:.9g} s"

    @property
    def peak(self) -> float:
        return self.frequency

    def sampled(self, dt: float, count: int) -> NDArray[np.float64]:
        a = np.pi * self.frequency * (np.arange(count) * dt - self.delay)
        return np.asarray((1 - 2 * a**2) * np.exp(-(a**2)))


@dataclass(frozen=True)
class Signature:
    name: str
    values: NDArray[np.float64]
    interval: float
    start: float
    files: tuple[Path, ...] = ()
    """Those that it was read from, which no output may replace."""

    def __str__(self) -> str:
        return f"wavelet {self.name}, up to {BANDWIDTH * self.frequency:.3g} Hz"

    @property
    def identity(self) -> str:
        return f"{crc32(self.values.tobytes()):08x}, every {self.interval:.9g} s from {self.start:.9g} s"

    @cached_property
    def frequency(self) -> float:
        """The peak of the Ricker wavelet whose band ends where this one's does."""
        spectrum, step = self._spectrum
        highest = (np.flatnonzero(spectrum >= _FAINT * spectrum.max())[-1] + 0.5) * step
        return float(f"{highest / BANDWIDTH:.3g}")

    @cached_property
    def peak(self) -> float:
        """The frequency that halves its energy. Unlike the strongest one, it is well defined in a flat band."""
        spectrum, step = self._spectrum
        energy = np.cumsum((spectrum / spectrum.max()) ** 2)
        return float((np.searchsorted(energy, energy[-1] / 2) + 0.5) * step)

    @property
    def _spectrum(self) -> tuple[NDArray[np.float64], float]:
        """Its amplitudes from 0 Hz up, and the hertz between them."""
        length = max(4 * len(self.values), 1 << 15)
        return np.abs(np.fft.rfft(self.values, length)), 1 / (length * self.interval)

    @property
    def delay(self) -> float:
        """The time of its strongest sample."""
        return float(self.start + abs(self.values).argmax() * self.interval)

    def sampled(self, dt: float, count: int) -> NDArray[np.float64]:
        return np.asarray(resample(self.values[np.newaxis], self.interval, dt, count, self.start)[0])


Wavelet = Ricker | Signature


def read_wavelet(path: Path, interval: float | None, delay: float | None, byte_order: str | None = None) -> Signature:
    """`interval` overrides the file's own. `delay` is added to its times."""
    array = _open_trace(path, byte_order)
    values, step, first = _table(path) if array is None else _trace(array)
    if len(values) < 2 or not np.isfinite(values).all() or not values.any():
        raise TricoreError(f"{path} is no wavelet: it must have two or more samples, all finite, and not all zero.")
    if interval is None and not (step and 0 < step <= _LONGEST_INTERVAL):
        found = (
            f"has a sample interval of {step:g}, which may not be in seconds" if step else "gives no sample interval"
        )
        raise TricoreError(f"{path} {found}. Give --wavelet-dt in seconds.")
    if interval and 0 < step <= _LONGEST_INTERVAL and not isclose(interval, step, rel_tol=1e-3):
        warn(f"{path} has a sample interval of {step:g} s, but --wavelet-dt {interval:g} is used.")
    start = first * (interval / step if interval and step else 1)
    if delay is None and start < 0:
        inform(f"{path} starts at {start:g} s, so it is delayed by {-start:g} s.")
        delay = -start
    files = (path,) if array is None else tuple(array.files)
    wavelet = Signature(path.name, values, interval or step, start + (delay or 0), files)
    onset = wavelet.start + (abs(values) > _NEGLIGIBLE * abs(values).max()).argmax() * wavelet.interval
    if onset < -wavelet.interval / 2:
        raise TricoreError(
            f"{path} starts at {start:g} s, so --delay {delay:g} would cut off its part before time 0. "
            f"Give --delay {-start:g}, or leave it out."
        )
    return wavelet


def _open_trace(path: Path, byte_order: str | None) -> StoredArray | None:
    """Returns None for a table. Tables may have any name, so the other formats are tried first.

    `byte_order` may be meant for the model's files, so it counts only if this file cannot be read without it.
    """
    try:
        return open_array(path, dataset="wavelet")
    except TricoreError:
        if path.suffix.lower().startswith((".npy", ".h5", ".hdf", ".rsf", ".sgy", ".segy", ".su")):
            return open_array(path, dataset="wavelet", byte_order=byte_order)
        return None


def _table(path: Path) -> tuple[NDArray[np.float64], float, float]:
    times, values = read_series(path)
    if times is None:
        return values, 0, 0
    even, step = np.linspace(times[0], times[-1], len(times), retstep=True)
    if (abs(times - even) > 0.1 * step).any():  # Times are often printed with few digits.
        k = abs(np.diff(times) - step).argmax()
        raise TricoreError(f"The times in {path} must be evenly spaced, but {times[k + 1]:g} follows {times[k]:g}.")
    return values, float(step), float(times[0])


def _trace(array: StoredArray) -> tuple[NDArray[np.float64], float, float]:
    if sum(n > 1 for n in array.shape) != 1:
        raise TricoreError(f"{array.name} has the shape {array.shape}, but a wavelet is one trace.")
    for note in array.notes:
        inform(note)
    values = np.asarray(array, np.float64).ravel()
    if not array.axes:
        return values, 0, 0
    axis = array.axes[int(np.argmax(array.shape))]
    size = units.seconds(axis.unit or "s") or 0
    return values, (axis.step or 0) * size, axis.origin * size
