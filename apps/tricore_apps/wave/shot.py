"""One shot's geometry, wavelet and numerics: what the user gave, checked, and defaults for the rest."""

from dataclasses import dataclass
from math import ceil, hypot
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tricore import TricoreError
from tricore.cli import warn
from tricore.io import read_positions
from tricore_apps.wave import absorbing
from tricore_apps.wave.model import Model
from tricore_apps.wave.numerics import BANDWIDTH, points_per_wavelength, round_down, stability_limit
from tricore_apps.wave.options import listed, numbers, require_positive

_SHARE_OF_LIMIT = 0.9
#: The default source and receivers lie this many cells below the top.
_DEPTH = 2
_MOST_STEPS, _MOST_SAMPLES = 10**8, 2**32


@dataclass(frozen=True)
class Shot:
    source: tuple[float, ...]
    receivers: NDArray[np.float64]
    frequency: float
    delay: float
    dt: float
    steps: int
    order: int
    absorb: int


def plan_shot(
    model: Model,
    *,
    physics: str,
    source: str | None,
    receivers: Path | None,
    frequency: float | None,
    delay: float | None,
    time: float | None,
    steps: int | None,
    dt: float | None,
    order: int,
    absorb: int | None,
) -> Shot:
    if physics != "acoustic":
        raise TricoreError(f"--physics is {physics!r}, but this version has only 'acoustic'.")
    if order not in range(2, 17, 2):
        raise TricoreError(f"--order is {order}, but must be an even number from 2 to 16.")
    if time is not None and steps is not None:
        raise TricoreError("Give --time or --steps, not both.")
    for flag, value in (("--frequency", frequency), ("--time", time), ("--steps", steps), ("--dt", dt)):
        require_positive(flag, value)
    require_positive("--delay", delay, or_zero=True)
    require_positive("--absorb", absorb, or_zero=True)

    position, spread = _source(model, source), _receivers(model, receivers)
    dt = _time_step(model, dt, order)
    frequency = _frequency(model, frequency, order)
    delay = 1.5 / frequency if delay is None else delay
    if steps is None:
        farthest = hypot(max(model.extent[:-1]) / 2, 2 * model.extent[-1])
        time = time or 2 * delay + 2 * farthest / (model.slowest + model.fastest)
        steps = max(1, ceil(min(time / dt, 2 * _MOST_STEPS) - 1e-6))
    if steps > _MOST_STEPS:
        raise TricoreError(
            f"The shot would take over {_MOST_STEPS:,} steps of {dt:g} s. --time and --dt are in seconds."
        )
    if (steps + 1) * len(spread) > _MOST_SAMPLES:
        raise TricoreError(
            f"{len(spread):,} receivers and {steps:,} steps make over {_MOST_SAMPLES:,} samples. Use fewer of either."
        )
    absorb = absorbing.default_width(model, frequency) if absorb is None else absorb
    return Shot(position, spread, frequency, delay, dt, steps, order, absorb)


def _default_position(model: Model) -> tuple[float, ...]:
    cells = [n // 2 for n in model.shape[:-1]] + [min(_DEPTH, model.shape[-1] - 1)]
    return tuple(cell * h for cell, h in zip(cells, model.spacing, strict=True))


def _first_outside(model: Model, positions: NDArray[np.float64]) -> int | None:
    slack = 1e-7 * np.array(model.spacing)
    outside = ((positions < -slack) | (positions > model.extent + slack)).any(axis=1)
    return int(outside.argmax()) if outside.any() else None


def _bounds(model: Model) -> str:
    spans = ", ".join(f"{axis} from 0 to {end:g} m" for axis, end in zip(model.axes, model.extent, strict=True))
    return f"outside the model, which has {spans}"


def _source(model: Model, text: str | None) -> tuple[float, ...]:
    if text is None:
        return _default_position(model)
    position = numbers("--source", text, (len(model.shape),), f"{','.join(model.axes.upper())} in metres")
    if _first_outside(model, np.array([position])) is not None:
        raise TricoreError(f"The source at {listed(position)} is {_bounds(model)}. Move --source inside.")
    return position


def _receivers(model: Model, path: Path | None) -> NDArray[np.float64]:
    if path is None:
        line = np.tile(_default_position(model), (model.shape[0], 1))
        line[:, 0] = np.arange(model.shape[0]) * model.spacing[0]
        return line
    positions = read_positions(path, model.axes)
    if (k := _first_outside(model, positions)) is not None:
        raise TricoreError(f"In {path}, receiver {k + 1}, at {listed(positions[k])}, is {_bounds(model)}.")
    return positions


def _time_step(model: Model, dt: float | None, order: int) -> float:
    limit = stability_limit(model.fastest, model.spacing, order)
    if dt is not None and dt > limit:
        raise TricoreError(
            f"--dt {dt:g} is unstable: at {model.fastest:g} m/s, with this spacing and order {order}, the stability "
            f"limit is {round_down(limit, 4):g} s. Use a smaller --dt, or leave it out."
        )
    return dt or round_down(_SHARE_OF_LIMIT * limit)


def _frequency(model: Model, frequency: float | None, order: int) -> float:
    needed = points_per_wavelength(order)
    highest = model.slowest / (BANDWIDTH * needed * max(model.spacing))
    if frequency is not None and frequency > highest:
        warn(
            f"The grid is too coarse for a {frequency:g} Hz wavelet, so the traces will show numerical dispersion. Its "
            f"shortest wavelength spans {needed * highest / frequency:.1f} points, and order {order} needs "
            f"{needed:.1f}. Use --frequency {round_down(highest):g} or less, a finer grid, or a higher --order."
        )
    return frequency or round_down(0.7 * highest)
