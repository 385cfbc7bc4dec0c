"""What the leapfrog scheme can do on a given grid: its stability limit and its resolution."""

from collections.abc import Sequence
from math import floor, log10, sqrt

import numpy as np
from numpy.typing import NDArray

import tricore as tc

#: Above this multiple of its peak frequency, a Ricker wavelet's spectrum is under 4% of its peak.
BANDWIDTH = 2.5


def ricker(times: NDArray[np.floating], frequency: float, delay: float) -> NDArray[np.float64]:
    a = np.pi * frequency * (times - delay)
    return np.asarray((1 - 2 * a**2) * np.exp(-(a**2)))


def _apparent_wavenumber(phase: NDArray[np.float64], order: int) -> NDArray[np.float64]:
    """The phase per cell that the second difference takes a wave to have, given its true one."""
    weights = np.array(tc.difference_weights(2, order))
    cosines = np.cos(np.outer(phase, np.arange(1, len(weights) + 1)))
    return np.asarray(np.sqrt(2 * (1 - cosines) @ weights))


def stability_limit(fastest: float, spacing: Sequence[float], order: int) -> float:
    """The longest time step at which the shortest wave, of two points, does not grow."""
    shortest = float(_apparent_wavenumber(np.array([np.pi]), order)[0])
    return 2 / (fastest * shortest * sqrt(sum(h**-2 for h in spacing)))


def points_per_wavelength(order: int) -> float:
    """The fewest at which the differences in space give a wave's speed to within 1%."""
    phase = np.linspace(0.01, np.pi, 1000)
    return float(2 * np.pi / phase[_apparent_wavenumber(phase, order) > 0.99 * phase].max())


def round_down(value: float, digits: int = 2) -> float:
    """Leave so many significant digits."""
    places = digits - 1 - floor(log10(value))
    return round(floor(value * 10.0**places + 1e-9) / 10.0**places, places)
