"""Find a medium's slowest and fastest waves, and refuse one that no rock could be."""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tricore as tc
from tricore_apps.wave.physics.fletcher import SIGMA
from tricore_apps.wave.physics.medium import Computed, Medium, Window

#: No unit in use gives values outside these, but bytes read in the wrong way do.
_RANGES = {
    "vp": (1e-6, 1e8, " m/s"),
    "rho": (1e-6, 1e8, " kg/m³"),
    "epsilon": (-0.5, 5, ""),
    "delta": (-0.5, 5, ""),
    "theta": (-720, 720, " degrees"),
    "phi": (-720, 720, " degrees"),
}


@dataclass(frozen=True)
class Speeds:
    """Of P waves, over all places and directions, in m/s."""

    slowest: float
    fastest: float

    @property
    def middling(self) -> float:
        return sqrt(self.slowest * self.fastest)


@tc.kernel
def extremes(values: tc.Expression) -> object:
    return tc.min(values), tc.max(values)


def examine(medium: Medium, comm: Any = None) -> Speeds:
    """Each rank reads its own block, and holds one array of it at a time."""

    def span(formula: Callable[..., Any], *names: str) -> tuple[float, float]:
        def part(window: Window) -> Any:
            return formula(*(medium.read(name, window) for name in names))

        with np.errstate(all="ignore"):
            if not medium.varies(*names):
                return float(part(())), float(part(()))
            field = tc.Grid(medium.shape, dtype="float32", comm=comm).field(names[0])
            field.set(Computed(medium.shape, part))
        least, most = extremes(field)
        return least, most

    spans = {name: span(np.asarray, name) for name in medium.parameters}
    for name, (least, most) in spans.items():
        if not _RANGES[name][0] < least <= most < _RANGES[name][1]:
            raise _out_of_range(medium, name)
    if not medium.is_anisotropic:
        return Speeds(*spans["vp"])
    if not span(_is_stable, "epsilon", "delta")[0]:
        raise _unstable(medium)
    names = ("vp", "epsilon", "delta")
    slowest, _ = span(lambda vp, epsilon, delta: vp * np.sqrt(_squared_speeds(epsilon, delta).min(axis=0)), *names)
    _, fastest = span(lambda vp, epsilon, delta: vp * np.sqrt(_squared_speeds(epsilon, delta).max(axis=0)), *names)
    return Speeds(slowest, fastest)


def _squared_speeds(epsilon: NDArray[Any], delta: NDArray[Any]) -> NDArray[Any]:
    """The P wave's, over vp², along the axis, across it, and at the one angle between where it may be extreme.

    That is where it is purely longitudinal: at c = cos² of the angle = (c13 + 2 c44 − c11) / (2 c13 + 4 c44 − c11 − 1).
    """
    a, s, coupling = _stiffnesses(epsilon, delta)
    turning = (np.sqrt(coupling) + s - a) / (2 * (np.sqrt(coupling) + s) - a - 1)
    c = np.nan_to_num(turning).clip(0, 1)
    along, across = s * (1 - c) + c, a * (1 - c) + s * c
    between = (along + across + np.sqrt((along - across) ** 2 + 4 * coupling * c * (1 - c))) / 2
    return np.array(np.broadcast_arrays(1, a, between))


def _stiffnesses(epsilon: NDArray[Any], delta: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """c11, c44 and (c13 + c44)², with c33 as 1."""
    shear = abs(epsilon - delta) / SIGMA
    return 1 + 2 * epsilon, shear, (1 - shear) * (1 + 2 * delta - shear)


def _is_stable(epsilon: NDArray[Any], delta: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether these are the stiffnesses of a solid whose S waves are slower than its P waves."""
    across, shear, coupling = _stiffnesses(epsilon, delta)
    return np.asarray((shear < np.minimum(1, across)) & (coupling > 0))


def _first_fault(medium: Medium, is_valid: Callable[..., Any], *names: str) -> tuple[list[float], str]:
    """The parameters at the first point where they fail a test, and its place in words."""
    for x in range(medium.shape[0]):
        window = (slice(x, x + 1), *(slice(0, n) for n in medium.shape[1:]))
        with np.errstate(all="ignore"):
            planes = np.broadcast_arrays(*(medium.read(name, window) for name in names))
            faults = np.argwhere(~is_valid(*planes))
        if len(faults):
            break
    index = faults[0].tolist()
    return [float(plane[tuple(index)]) for plane in planes], f" at index {(x, *index[1:])}" if index else ""


def _out_of_range(medium: Medium, name: str) -> tc.TricoreError:
    low, high, unit = _RANGES[name]
    # As the reduction saw them: in float32, but compared in float64.
    [value], place = _first_fault(medium, lambda v: (low < (w := v.astype("f4").astype("f8"))) & (w < high), name)
    what = "NaN" if np.isnan(value) else "zero" if value == 0 else f"{value:g}"
    hint = " It is a fraction, not a percentage." if name in ("epsilon", "delta") and value >= high else ""
    return tc.TricoreError(
        f"{name} is {what}{place}, but must be {'positive, ' * (low > 0)}between {low:g} and {high:g}{unit}.{hint}"
    )


def _unstable(medium: Medium) -> tc.TricoreError:
    (epsilon, delta), place = _first_fault(medium, _is_stable, "epsilon", "delta")
    return tc.TricoreError(
        f"epsilon is {epsilon:g} and delta is {delta:g}{place}, which makes the S wave of Fletcher's equations as fast "
        f"as the P wave. |epsilon - delta| / {SIGMA} must be under 1, 1 + 2 epsilon and 1 + 2 delta. "
        "Check that they are fractions, not percentages, or clip them."
    )
