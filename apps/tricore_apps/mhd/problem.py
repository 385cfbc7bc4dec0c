"""Check the user's options, and derive the time step and the relaxation times from them."""

from dataclasses import dataclass
from math import ceil, pi
from typing import Any

import numpy as np

from tricore import TricoreError
from tricore_apps.mhd.cases import CASES, SPEED

_SIZES = range(8, 1 << 20)
_MOST_STEPS = 10**9
#: The flow must stay below the lattice's speed of sound, 0.577, and it reaches more than twice its initial amplitude.
_MOST_LATTICE_SPEED = 0.2
#: The most that a diffusivity times the lattice speed may be. That product sets the mean free path, whatever the size,
#: and populations that fly too far between collisions do not diffuse. At this limit the error is a few per cent.
_MOST_FREE_PATH = 0.1


@dataclass(frozen=True)
class Problem:
    case: str
    size: int
    steps: int
    time: float
    viscosity: float
    resistivity: float
    dt: float

    @property
    def dx(self) -> float:
        return 2 * pi / self.size

    @property
    def relaxation_times(self) -> list[float]:
        """τ of the fluid and of the magnetic field, in steps."""
        return [0.5 + 3 * diffusivity * self.dt / self.dx**2 for diffusivity in (self.viscosity, self.resistivity)]


def pose(
    case: str = "orszag-tang",
    size: int | None = None,
    steps: int | None = None,
    time: float | None = None,
    viscosity: float = 0.02,
    resistivity: float = 0.02,
    lattice_speed: float = 0.05,
) -> Problem:
    """Check the options. Given a `time`, the time step is shortened a little, so that the last step ends on it."""
    if case not in CASES:
        raise TricoreError(f"--case is {case!r}, but must be {' or '.join(CASES)}.")
    size = CASES[case].size if size is None else size
    if size not in _SIZES:
        raise TricoreError(f"--size is {size}, but must be from {_SIZES[0]} to {_SIZES[-1]:,} points along each side.")
    if steps is not None and time is not None:
        raise TricoreError("Give --steps or --time, not both.")
    for flag, value, most in (
        ("--steps", steps, _MOST_STEPS),
        ("--time", time, 1e9),
        ("--viscosity", viscosity, 100),
        ("--resistivity", resistivity, 100),
        ("--lattice-speed", lattice_speed, _MOST_LATTICE_SPEED),
    ):
        if value is not None and not 1e-9 <= value <= most:
            raise TricoreError(f"{flag} is {value}, but must be positive, from 1e-09 to {most:g}.")
    for flag, value in (("--viscosity", viscosity), ("--resistivity", resistivity)):
        if lattice_speed > (fastest := _MOST_FREE_PATH / value) * 1.01:
            raise TricoreError(
                f"{flag} {value:g} is more than the lattice can model at --lattice-speed {lattice_speed:g}: the flow "
                f"would decay too slowly. Use --lattice-speed {fastest:.3g} or less."
            )

    dt = 2 * pi / size * lattice_speed / SPEED
    if steps:  # The time step does not depend on the number of steps, so a run can be resumed with more of them.
        return Problem(case, size, steps, steps * dt, viscosity, resistivity, dt)
    time = time or CASES[case].time
    steps = max(1, ceil(time / dt - 1e-9))
    if steps > _MOST_STEPS:
        raise TricoreError(f"--time {time:g} would take over {_MOST_STEPS:,} steps of {dt:.3g}. Use a shorter one.")
    return Problem(case, size, steps, time, viscosity, resistivity, time / steps)


def check_precision(problem: Problem, lattice_speed: float, dtype: np.dtype[Any]) -> None:
    """Refuse a run whose change in one time step would be lost in the rounding of populations that are near 1."""
    change = CASES[problem.case].amplitude / SPEED * lattice_speed**2 * problem.dx
    if change < np.finfo(dtype).eps:
        raise TricoreError(
            f"At --size {problem.size} and --lattice-speed {lattice_speed:g}, a step changes the lattice by less than "
            f"the rounding of {dtype}. Use {'--dtype float64 or ' * (dtype != 'float64')}a larger --lattice-speed."
        )
