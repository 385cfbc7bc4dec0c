"""The built-in model: water over folded layers, pierced by a salt body. It stretches to any shape."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore_apps.wave.physics.medium import Computed, Window

SHAPE = (601, 241)
PARAMETERS = ("vp", "rho", "epsilon", "delta", "theta")
_WATER, _SALT = 1500.0, 4500.0
#: The top of each layer, as a share of the model's depth, and its velocity.
_LAYERS = [(0.13, 1800.0), (0.26, 2150.0), (0.40, 2500.0), (0.55, 2900.0), (0.70, 3300.0), (0.86, 3800.0)]


def parameter(name: str, shape: tuple[int, ...]) -> Computed:
    """Return one of the model's `PARAMETERS`. Only the parts that are sliced out of it are computed."""
    return Computed(shape, partial(_values, name, shape))


def _values(name: str, shape: tuple[int, ...], window: Window) -> NDArray[Any]:
    x, *across, z = np.ix_(*(np.linspace(0, 1, n)[part] for n, part in zip(shape, window, strict=True)))
    radius = np.hypot(x - 0.62, across[0] - 0.5 if across else 0)
    # The layers dip, and the salt has dragged the deeper ones up.
    drag = z * np.exp(-((radius / 0.17) ** 2))
    level = z + 0.05 * (0.5 - x) + 0.012 * np.sin(11 * x) + 0.22 * drag
    tops, speeds = zip(*_LAYERS, strict=True)
    cap = (radius / 0.12) ** 2 + ((z - 0.47) / 0.11) ** 2 < 1
    stem = (z > 0.5) & (radius < 0.045 + 0.5 * (z - 0.66) ** 2)
    values = np.where(cap | stem, _SALT, np.array([_WATER, *speeds])[np.searchsorted(tops, level)])
    if name == "rho":  # Gardner's relation holds only for the sediments.
        values = np.select([values == _WATER, values == _SALT], [1025, 2170], 310 * values**0.25)
    elif name in ("epsilon", "delta"):  # Anisotropy rises smoothly from zero at the sea floor.
        values = (0.18 if name == "epsilon" else 0.08) * np.clip((level - tops[0]) / 0.15, 0, 1)
    elif name == "theta":  # The symmetry axis leans away from the salt.
        values = 400 * (0.62 - x) * drag
    return np.asarray(values, np.float32)
