"""The test cases: their initial states in a periodic box of side 2π, and what is known of their solutions.

The mean density is 1, and B is in units of speed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

#: The amplitude of u and B in Orszag and Tang's vortex, and the Alfvén speed of the wave.
SPEED = 2.0
#: The Alfvén wave's amplitude, which is small enough for linear theory to hold.
WAVE_AMPLITUDE = 0.01 * SPEED
#: By time, the peaks of current and vorticity in a spectral solution of the vortex with ν = η = 0.02.
SPECTRAL_PEAKS = {0.5: (18.27, 6.761), 1.0: (46.70, 14.23)}
SPECTRAL_DIFFUSIVITY = 0.02


@dataclass(frozen=True)
class Case:
    title: str
    state: Callable[[Any, Any], list[Any]]
    """Maps x and y to the initial [pressure less its mean, ux, uy, Bx, By]."""
    size: int
    time: float
    amplitude: float = SPEED
    """The amplitude of the part of u and B that changes with time."""


def _orszag_tang(x: Any, y: Any) -> list[Any]:
    """The pressure is that of an incompressible flow. Any other would start sound waves."""
    pressure = (0.8 * np.cos(2 * x) - np.cos(x)) * np.cos(y) + (np.cos(2 * y) + np.cos(4 * x)) / 4
    return [SPEED**2 * pressure, *(SPEED * v for v in (-np.sin(y), np.sin(x), -np.sin(y), np.sin(2 * x)))]


def _alfven(x: Any, y: Any) -> list[Any]:
    return [WAVE_AMPLITUDE**2 / 4 * -np.cos(2 * x), 0, 0, SPEED, WAVE_AMPLITUDE * np.cos(x)]


def alfven_amplitude(time: float, viscosity: float, resistivity: float) -> float:
    """The amplitude of By as a share of its initial one, from the linearised equations for uy and By."""
    from scipy.linalg import expm

    return float(expm(time * np.array([[-viscosity, -SPEED], [SPEED, -resistivity]]))[1, 1])


CASES = {
    "orszag-tang": Case("Orszag–Tang vortex", _orszag_tang, size=256, time=0.5),
    "alfven": Case("Alfvén wave", _alfven, size=64, time=2 * np.pi / SPEED, amplitude=WAVE_AMPLITUDE),
}
