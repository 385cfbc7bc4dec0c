"""The velocity model: open it, and refuse one that cannot be right."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

import tricore as tc
from tricore.cli import warn
from tricore.io import open_array
from tricore_apps.wave import salt
from tricore_apps.wave.options import listed, numbers, require_positive

_DEFAULT_SPACING = 10.0
#: No unit in use gives a velocity outside these, but bytes read in the wrong way do.
_SLOWEST, _FASTEST = 1e-6, 1e8
_VALID = f"positive, from {_SLOWEST:g} to {_FASTEST:g} m/s"


class Sliceable(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, window: tuple[slice, ...], /) -> NDArray[Any]: ...


@dataclass(frozen=True)
class _File:
    """Mapped afresh for each slice, so that what has been read does not stay in the process's memory."""

    path: str
    shape: tuple[int, ...]

    def __getitem__(self, window: tuple[slice, ...]) -> NDArray[Any]:
        return np.array(open_array(self.path, self.shape)[window])


@dataclass(frozen=True)
class Model:
    name: str
    velocity: Sliceable
    spacing: tuple[float, ...]
    slowest: float
    fastest: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.velocity.shape

    @property
    def axes(self) -> str:
        return "xz" if len(self.shape) == 2 else "xyz"

    @property
    def extent(self) -> tuple[float, ...]:
        """The position of the last point. The first is at 0."""
        return tuple((n - 1) * h for n, h in zip(self.shape, self.spacing, strict=True))


@tc.kernel
def extremes(velocity: tc.Expression) -> object:
    return tc.min(velocity), tc.max(velocity)


def load_model(vp: str | None, shape: str | None, spacing: str | None) -> Model:
    counts = _shape(shape)
    velocity: Sliceable
    if vp is None:
        name, velocity = "built-in", salt.SaltModel(counts or salt.SHAPE)
    elif (speed := _as_number(vp)) is not None:
        if not _SLOWEST < speed < _FASTEST:
            raise tc.TricoreError(f"--vp is {vp}, but a velocity must be {_VALID}.")
        uniform = np.broadcast_to(speed, counts or salt.SHAPE)
        return Model("uniform", uniform, _spacing(spacing, uniform.ndim), speed, speed)
    else:
        name, velocity = Path(vp).name, _open(vp, counts, spacing)
    steps = _spacing(spacing, len(velocity.shape))

    field = tc.Grid(velocity.shape, dtype="float32").field("velocity")
    with np.errstate(over="ignore"):
        field.set(velocity)
    slowest, fastest = extremes(field)
    if not _SLOWEST < slowest <= fastest < _FASTEST:
        raise _bad_velocity(name, velocity)
    if fastest < 20 and min(steps) >= 1:
        warn(
            f"{name} runs from {slowest:g} to {fastest:g}, and is taken as m/s. If it is in km/s, multiply it by 1000."
        )
    return Model(name, velocity, steps, slowest, fastest)


def _as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _shape(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    example = "NX,NZ or NX,NY,NZ in positive whole numbers, such as 500,174"
    counts = numbers("--shape", text, (2, 3), example)
    if not all(1 <= n < 2**20 and n == int(n) for n in counts):
        raise tc.TricoreError(f"--shape is {text!r}, but must be {example}, each below {2**20:,}.")
    return tuple(map(int, counts))


def _spacing(text: str | None, ndim: int) -> tuple[float, ...]:
    steps = (_DEFAULT_SPACING,) if text is None else numbers("--spacing", text, (1, ndim), f"one number, or {ndim}")
    for step in steps:
        require_positive("--spacing", step)
    return steps * (ndim // len(steps))


def _open(path: str, shape: tuple[int, ...] | None, spacing: str | None) -> Sliceable:
    velocity = open_array(path, shape, called="--shape")
    if velocity.ndim not in (2, 3) or not all(velocity.shape):
        raise tc.TricoreError(f"{path} has the shape {velocity.shape}, but a model is (NX, NZ) or (NX, NY, NZ).")
    if spacing is None:
        raise tc.TricoreError(f"{path} does not say how far apart its points are. Give --spacing in metres.")
    if shape is not None and _fits_better_reversed(velocity[:1024]) and len(velocity[:1024]) == shape[0]:
        warn(f"{path} is much smoother with --shape {listed(shape[::-1])}. Depth must be the last and fastest axis.")
    return _File(path, velocity.shape)


def _fits_better_reversed(velocity: NDArray[Any]) -> bool:
    """Read with the right row length, a model's neighbouring rows are alike."""
    start = np.array(velocity.flat[: 1 << 20], np.float64)
    lengths = velocity.shape[-1], velocity.shape[0]
    if max(lengths) >= len(start):
        return False
    with np.errstate(invalid="ignore"):
        given, reverse = (np.abs(start[n:] - start[:-n]).mean() for n in lengths)
    return bool(reverse < given / 3)


def _bad_velocity(name: str, velocity: Sliceable) -> tc.TricoreError:
    """Find the first point at fault."""
    for x in range(velocity.shape[0]):
        plane = velocity[(slice(x, x + 1), *(slice(None) for _ in velocity.shape[1:]))]
        with np.errstate(over="ignore"):
            rounded = plane.astype(np.float32)
        faults = np.argwhere(~((rounded > _SLOWEST) & (rounded < _FASTEST)))
        if len(faults):
            break
    value, index = float(plane[tuple(faults[0])]), (x, *faults[0][1:].tolist())
    swapped = plane.byteswap()
    hint = ""
    if plane.dtype == np.float32 and ((swapped > 0.1) & (swapped < 1e5)).all():
        hint = " The file looks big-endian: convert it to little-endian."
    what = "NaN" if np.isnan(value) else "zero" if value == 0 else f"{value:g}"
    return tc.TricoreError(f"The velocity in {name} is {what} at index {index}, but must be {_VALID} everywhere.{hint}")
