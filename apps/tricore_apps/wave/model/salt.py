"""The built-in model: water over folded layers, pierced by a salt body. It stretches to any shape."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

SHAPE = (601, 241)
PARAMETERS = ("vp", "rho", "epsilon", "delta", "theta")
_WATER, _SALT = 1500.0, 4500.0
#: The top of each layer, as a share of the model's depth, and its velocity.
_LAYERS = [(0.13, 1800.0), (0.26, 2150.0), (0.40, 2500.0), (0.55, 2900.0), (0.70, 3300.0), (0.86, 3800.0)]


@dataclass(frozen=True)
class SaltModel:
    """One of its parameters. It computes whatever part of itself is sliced out."""

    shape: tuple[int, ...]
    parameter: str = "vp"

    def __getitem__(self, window: tuple[slice, ...]) -> NDArray[Any]:
        x, *across, z = np.ix_(*(np.linspace(0, 1, n)[part] for n, part in zip(self.shape, window, strict=True)))
        radius = np.hypot(x - 0.62, across[0] - 0.5 if across else 0)
        # The layers dip, and the salt has dragged the deeper ones up.
        drag = z * np.exp(-((radius / 0.17) ** 2))
        level = z + 0.05 * (0.5 - x) + 0.012 * np.sin(11 * x) + 0.22 * drag
        tops, speeds = zip(*_LAYERS, strict=True)
        cap = (radius / 0.12) ** 2 + ((z - 0.47) / 0.11) ** 2 < 1
        stem = (z > 0.5) & (radius < 0.045 + 0.5 * (z - 0.66) ** 2)
        velocity = np.where(cap | stem, _SALT, np.array([_WATER, *speeds])[np.searchsorted(tops, level)])
        # The sediments' anisotropy comes on smoothly below the sea floor, and their axis leans away from the salt.
        sediment = np.clip((level - tops[0]) / 0.15, 0, 1)
        match self.parameter:
            case "vp":
                values = velocity
            case "rho":  # Gardner's relation holds for the sediments alone.
                values = np.select([velocity == _WATER, velocity == _SALT], [1025, 2170], 310 * velocity**0.25)
            case "epsilon":
                values = 0.18 * sediment
            case "delta":
                values = 0.08 * sediment
            case _:
                values = 400 * (0.62 - x) * drag
        return np.asarray(values, np.float32)
