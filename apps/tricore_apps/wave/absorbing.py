"""The absorbing layer: a sponge outside the model, in which the wave equation is (∂t + η)² p = v² ∇²p.

Unlike plain friction, this form damps all frequencies alike. η rises as the fourth power of the depth into the
layer, and its size follows from the layer's thickness, so nothing in it is tuned to one frequency.
"""

from math import ceil, sqrt

import numpy as np

import tricore as tc
from tricore_apps.wave.model import Model

#: The fastest wave comes back from the far side of the layer weaker by e to this power. Harder damping
#: reflects more from the layer itself.
_DECAY = 5
#: The default thickness, in wavelengths at the peak frequency and a middling velocity; and its bounds in points.
_WAVELENGTHS, _THINNEST, _THICKEST = 5, 20, {2: 200, 3: 60}


def default_width(model: Model, frequency: float) -> int:
    wavelength = sqrt(model.slowest * model.fastest) / frequency / min(model.spacing)
    return max(_THINNEST, ceil(min(_WAVELENGTHS * wavelength, _THICKEST[len(model.shape)])))


def sponge(grid: tc.Grid, model: Model, width: int, dt: float) -> list[tc.Field]:
    """A profile for each axis. Their product is exp(-η dt), which is exactly 1 inside the model."""
    profiles = []
    for axis, (length, spacing) in enumerate(zip(model.shape, model.spacing, strict=True)):
        depth = np.pad(np.zeros(length), width, "linear_ramp", end_values=1)
        strongest = 2.5 * _DECAY * model.fastest / (width * spacing)
        profiles.append(grid.field(f"sponge along {model.axes[axis]}", axes=(axis,)))
        profiles[-1].set(np.exp(-strongest * dt * depth**4))
    return profiles
