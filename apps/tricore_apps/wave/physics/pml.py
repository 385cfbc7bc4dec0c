"""A perfectly matched layer, whose memory variables are read only at their own point.

Across a slab, ∂ becomes ∂/s with s = 1 + d/(α + iω). By the product rule, and with F = 1/(α + d + iω),

    (1/s) ∂ (1/s) ∂p = (1 − dF)² (∂²p − d′ F ∂p).

Each F is a recursive filter, by the trapezoidal rule. Nothing is differentiated but p, so the layer needs no
messages of its own, and tiles in time with the equation's kernel.
"""

from math import log, pi

import numpy as np

import tricore as tc
from tricore_apps.wave.physics.domain import Domain

_POWER = 3
_ECHO = 1e-16
_SHIFT = 0.2


@tc.kernel
def pml(
    new: tc.Expression,
    now: tc.Expression,
    v2dt2: tc.Expression,
    memory: tc.Expression,
    profile: tc.Expression,
    *,
    axis: int,
    order: int,
) -> None:
    """Add to a finished step the difference that stretching one axis makes."""
    gain, damping, slope = profile[0], profile[1], profile[2]

    def filtered(k: int, value: tc.Expression) -> tc.Expression:
        result = gain * value + memory[k][...]
        memory[k][...] = gain * (4 * result + value) - result
        return result

    plain = tc.d2(now, axis, order)
    stretched = plain - slope * filtered(0, tc.d(now, axis, order))
    for k in (1, 2):
        stretched = stretched - damping * filtered(k, stretched)
    new[...] = new + v2dt2 * (stretched - plain)


class MatchedLayer:
    def __init__(self, domain: Domain, fastest: float, dt: float) -> None:
        grid, self._order = domain.grid, domain.numerics.order
        self._slabs = list(domain.slabs())
        self._profiles = [_profile(domain, axis, fastest, dt) for axis in range(grid.ndim)]
        self.memories = [grid.field(f"memory along {axis}", components=3) for axis in domain.medium.axes]

    def absorb(self, new: tc.Field, now: tc.Field, v2dt2: tc.Field) -> None:
        for axis, over in self._slabs:
            pml(new, now, v2dt2, self.memories[axis], self._profiles[axis], over=over, axis=axis, order=self._order)


def _profile(domain: Domain, axis: int, fastest: float, dt: float) -> tc.Field:
    """The filters' gain, d dt and d′ dt."""
    width, beyond = domain.numerics.absorb, domain.beyond(axis)
    thickness, depth = width * domain.grid.spacing[axis], abs(beyond) / width
    strongest = (_POWER + 1) * fastest * log(1 / _ECHO) / (2 * thickness) * dt
    damping = strongest * depth**_POWER
    slope = np.sign(beyond) * strongest * _POWER * depth ** (_POWER - 1) / thickness
    shift = _SHIFT * 2 * pi * domain.numerics.frequency * dt
    profile = domain.grid.field(f"damping along {domain.medium.axes[axis]}", components=3, axes=(axis,))
    profile.set(np.array([1 / (2 + shift + damping), damping, slope]))
    return profile
