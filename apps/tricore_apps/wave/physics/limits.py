"""What leapfrog can do on a given grid, and the defaults that follow: time step, frequency and layer."""

from math import ceil, floor, log10, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tricore as tc
from tricore_apps.wave.physics.medium import Medium
from tricore_apps.wave.physics.speeds import Speeds

#: Above this multiple of its peak frequency, a Ricker wavelet's spectrum is under 4% of its peak.
_BANDWIDTH = 2.5
_SHARE_OF_LIMIT = 0.9
#: Leapfrog's error in a Ricker wavelet is then 0.23% for each period that it travels.
_STEPS_PER_PERIOD = 100
#: A layer that is not matched is so many wavelengths thick, at the peak frequency and a middling speed.
_WAVELENGTHS, _THINNEST, _THICKEST = 5, 20, {2: 200, 3: 60}


def _apparent_wavenumber(phase: NDArray[np.float64], order: int) -> NDArray[np.float64]:
    """The phase per cell that the second difference takes a wave to have, given its true one."""
    weights = np.array(tc.difference_weights(2, order))
    cosines = np.cos(np.outer(phase, np.arange(1, len(weights) + 1)))
    return np.asarray(np.sqrt(2 * (1 - cosines) @ weights))


def stability_limit(medium: Medium, speeds: Speeds, order: int, comm: Any = None) -> float:
    """The longest time step at which the shortest wave, of two points, does not grow."""
    if medium.physics == "density":
        shortest = 2 * sum(map(abs, tc.difference_weights(1, order, staggered=True)))
    else:
        shortest = float(_apparent_wavenumber(np.array([np.pi]), order)[0])
    return 2 / (speeds.fastest * shortest * sqrt(sum(h**-2 for h in medium.spacing)))


def default_dt(limit: float, frequency: float) -> float:
    return round_down(min(_SHARE_OF_LIMIT * limit, 1 / (_STEPS_PER_PERIOD * frequency)))


def default_absorb(medium: Medium, speeds: Speeds, frequency: float, boundary: str = "absorbing") -> int:
    if boundary == "absorbing" and not medium.is_anisotropic:
        return _THINNEST
    wavelength = sqrt(speeds.slowest * speeds.fastest) / frequency / min(medium.spacing)
    return max(_THINNEST, ceil(min(_WAVELENGTHS * wavelength, _THICKEST[len(medium.shape)])))


def points_per_wavelength(order: int) -> float:
    """The fewest at which the differences in space give a wave's speed to within 1%."""
    phase = np.linspace(0.01, np.pi, 1000)
    return float(2 * np.pi / phase[_apparent_wavenumber(phase, order) > 0.99 * phase].max())


def highest_frequency(medium: Medium, speeds: Speeds, order: int) -> float:
    """The peak frequency of the shortest Ricker wavelet that the grid resolves."""
    return speeds.slowest / (_BANDWIDTH * points_per_wavelength(order) * max(medium.spacing))


def round_down(value: float, digits: int = 2) -> float:
    """Leave so many significant digits."""
    places = digits - 1 - floor(log10(value))
    return round(floor(value * 10.0**places + 1e-9) / 10.0**places, places)
