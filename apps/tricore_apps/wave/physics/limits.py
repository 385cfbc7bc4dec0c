"""The limits of stability and resolution on a grid, and the default time step and layer that follow from them."""

from functools import partial
from math import ceil, floor, log10, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tricore as tc
from tricore_apps.wave.physics.differences import Differences
from tricore_apps.wave.physics.domain import Domain
from tricore_apps.wave.physics.medium import Medium, Window
from tricore_apps.wave.physics.numerics import Numerics
from tricore_apps.wave.physics.speeds import Speeds

#: Above this multiple of its peak frequency, a Ricker wavelet's spectrum is under 4% of its peak.
BANDWIDTH = 2.5
_FRACTION_OF_LIMIT = 0.9
_POWER_ITERATIONS = 8
#: With this many steps a period, leapfrog's error in a Ricker wavelet is 0.23% for each period that it travels.
_STEPS_PER_PERIOD = 100
#: The default width of a sponge or a random layer in wavelengths, and its bounds in points, in 2-D and 3-D.
WAVELENGTHS, _THINNEST, _THICKEST = 5, 20, {2: 200, 3: 60}


def _modified_wavenumber(phase: NDArray[np.float64], order: int) -> NDArray[np.float64]:
    """Return the modified wavenumber of the second difference, in radians a cell, for each true one in `phase`."""
    weights = np.array(tc.difference_weights(2, order))
    cosines = np.cos(np.outer(phase, np.arange(1, len(weights) + 1)))
    return np.asarray(np.sqrt(2 * (1 - cosines) @ weights))


def stability_limit(medium: Medium, speeds: Speeds, order: int, comm: Any = None) -> float:
    """Return the longest stable time step in seconds, for differences of this `order` and the `speeds` of `examine`.

    If the density varies, the limit is computed from the model itself, collectively over `comm`.
    """
    if medium.physics == "density":
        shortest = 2 * sum(map(abs, tc.difference_weights(1, order, staggered=True)))
    else:
        shortest = float(_modified_wavenumber(np.array([np.pi]), order)[0])
    limit = 2 / (speeds.fastest * shortest * sqrt(sum(h**-2 for h in medium.spacing)))
    return limit / sqrt(max(1, _density_factor(medium, order, limit, comm))) if medium.varies("rho") else limit


@tc.kernel
def power_iteration(
    new: tc.Expression, p: tc.Expression, v2dt2: tc.Expression, rho: tc.Expression, *, d: Differences
) -> object:
    """Apply the operator, scaled so that an eigenvalue of 1 is the limit. Adding p keeps it nonzero where v is low."""
    applied = -v2dt2 / 4 * rho * sum(d.flux_change(p, rho, axis) for axis in d.axes)
    new[...] = (applied + p / 4) / 2
    return tc.max(applied / p)


def _density_factor(medium: Medium, order: int, dt: float, comm: Any) -> float:
    """Bound the factor by which contrasts in density raise the squared frequency of the shortest wave.

    On a checkerboard of signs the operator has no negative entry, so the largest ratio by which it changes any such
    field bounds its eigenvalues (Collatz and Wielandt). Each power iteration tightens the bound.
    """
    domain = Domain(medium, Numerics(frequency=1, order=order, absorb=order // 2), comm)

    def checkerboard(window: Window) -> Any:
        parity = sum(np.ix_(*(np.arange(part.start, part.stop) for part in window))) % 2
        return (1 - 2 * parity) * domain.read("vp", window) * np.sqrt(domain.read("rho", window))

    p, new = domain.field("p", checkerboard), domain.grid.field("new")
    v2dt2 = domain.coefficient("v2dt2", lambda vp: (vp * dt) ** 2, "vp")
    rho = domain.field("rho", partial(domain.read, "rho"), outside="edge")
    for _ in range(_POWER_ITERATIONS):
        bound: float = power_iteration(new, p, v2dt2, rho, d=Differences(order, medium.spacing))
        p, new = new, p
    return bound


def default_dt(limit: float, frequency: float) -> float:
    """Return a round time step, below the stability `limit`, that is accurate at a wavelet's peak `frequency` in Hz."""
    return round_down(min(_FRACTION_OF_LIMIT * limit, 1 / (_STEPS_PER_PERIOD * frequency)))


def default_absorb(medium: Medium, speeds: Speeds, frequency: float, boundary: str = "absorbing") -> int:
    """Return the width in points that `tricore wave` gives this kind of `boundary`, at a peak `frequency` in Hz."""
    if boundary == "absorbing" and not medium.is_anisotropic:
        return _THINNEST
    wavelength = layer_wavelength(medium, speeds, frequency)
    return max(_THINNEST, ceil(min(WAVELENGTHS * wavelength, _THICKEST[len(medium.shape)])))


def layer_wavelength(medium: Medium, speeds: Speeds, frequency: float) -> float:
    """Return the wavelength, in points, at the peak frequency and the medium's mean speed."""
    return speeds.middling / frequency / min(medium.spacing)


def points_per_wavelength(order: int) -> float:
    """Return the fewest points a wavelength at which the differences in space give a wave's speed to within 1%."""
    phase = np.linspace(0.01, np.pi, 1000)
    return float(2 * np.pi / phase[_modified_wavenumber(phase, order) > 0.99 * phase].max())


def highest_frequency(medium: Medium, speeds: Speeds, order: int) -> float:
    """Return the highest peak frequency of a Ricker wavelet whose whole band the grid resolves."""
    return speeds.slowest / (BANDWIDTH * points_per_wavelength(order) * max(medium.spacing))


def round_down(value: float, digits: int = 2) -> float:
    """Round down to this many significant digits."""
    places = digits - 1 - floor(log10(value))
    return round(floor(value * 10.0**places + 1e-9) / 10.0**places, places)
