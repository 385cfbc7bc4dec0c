"""A perfectly matched layer, whose memory variables are read only at their own point.

Across a slab, ∂ becomes ∂/s with s = 1 + d/(α + iω). By the product rule, and with F = 1/(α + d + iω),

    (1/s) ∂ (1/s) ∂p = (1 − dF)² (∂²p − d′ F ∂p).

Each F is a recursive filter, by the trapezoidal rule. Nothing is differentiated but p, so the layer needs no
messages of its own, and tiles in time with the equation's kernel.
"""

from collections.abc import Sequence
from math import pi

import numpy as np

import tricore as tc
from tricore_apps.wave.physics.domain import Domain, Slab

#: d rises as this power of the distance into the layer, up to _STRENGTH × the fastest speed / the spacing. That is far
#: more than a wave at normal incidence needs, so that waves at grazing incidence are absorbed too.
_POWER, _STRENGTH = 4, 4.0
#: α, as a fraction of the wavelet's peak angular frequency. It damps what would linger at the lowest frequencies.
_SHIFT = 0.1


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
    def __init__(self, domain: Domain, slabs: Sequence[Slab], fastest: float, dt: float) -> None:
        grid, self._order = domain.grid, domain.numerics.order
        profiles = {axis: _profile(domain, axis, fastest, dt) for axis in sorted({slab.axis for slab in slabs})}
        self._calls = [
            (grid.field("layer's memory", components=3, over=over), profiles[axis], axis, over) for axis, over in slabs
        ]

    def correct(self, new: tc.Field, now: tc.Field, v2dt2: tc.Field) -> None:
        """Add the layer's terms to `new`, after the equation's kernel has computed it."""
        for memory, profile, axis, over in self._calls:
            pml(new, now, v2dt2, memory, profile, over=over, axis=axis, order=self._order)

    @property
    def state(self) -> dict[str, tc.Field]:
        return {f"layer_{k}": memory for k, (memory, *_) in enumerate(self._calls)}


def _profile(domain: Domain, axis: int, fastest: float, dt: float) -> tc.Field:
    """Return a field along `axis` with three components: the filters' gain, d dt and d′ dt."""
    width, beyond, spacing = domain.numerics.layer, domain.distance_outside(axis), domain.grid.spacing[axis]
    depth, strongest = abs(beyond) / width, _STRENGTH * fastest / spacing
    damping = strongest * depth**_POWER
    rise = strongest * _POWER * depth ** (_POWER - 1) / width
    # The layer is unstable if α + d changes by much more than its own size from one point to the next.
    alpha = max(_SHIFT * 2 * pi * domain.numerics.frequency, (rise - damping).max())
    profile = domain.grid.field(f"damping along {domain.medium.axes[axis]}", components=3, axes=(axis,))
    profile.set(np.array([1 / (2 + (alpha + damping) * dt), damping * dt, np.sign(beyond) * rise / spacing * dt]))
    return profile
