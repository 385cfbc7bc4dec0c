"""A cube with no boundary layer and a spacing of 1. Every field is a function of open coordinate arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

ORDER = 8
Formula = Callable[[Any, Any, Any], Any]


def _varying(mean: float, swing: float) -> Formula:
    """Quick to evaluate, since the largest cube has 128 million points."""
    return lambda x, y, z: np.float32(mean + swing * np.sin(x / 9)) + np.float32(swing * np.cos(y / 7 + z / 11))


#: The levels before last and the present ones of p and r; (v dt)², 1 + 2ε and 2(ε − δ); and the axis of symmetry,
#: whose length is only near 1. No cost depends on these values.
FIELDS = {
    "p before": _varying(0, 1),
    "p": _varying(0, 1),
    "r before": _varying(0, 0.1),
    "r": _varying(0, 0.1),
    "v2dt2": _varying(0.05, 0.005),
    "across": _varying(1.4, 0.05),
    "anellipticity": _varying(0.24, 0.02),
    "nx": _varying(0.4, 0.01),
    "ny": _varying(0.3, -0.01),
    "nz": _varying(0.866, -0.001),
}


def swapped(arrays: list[Any]) -> list[Any]:
    """After a step, the levels before last are the present ones."""
    return [arrays[1], arrays[0], arrays[3], arrays[2], *arrays[4:]]
