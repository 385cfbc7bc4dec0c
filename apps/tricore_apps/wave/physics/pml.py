"""A perfectly matched layer, whose memory variables are read only at their own point.

Across a slab, ∂ becomes ∂/s with s = 1 + d/(α + iω). By the product rule, and with F = 1/(α + d + iω),

    (1/s) ∂ (1/s) ∂p = (1 − dF)² (∂²p − d′ F ∂p).

Each F is a recursive filter, by the trapezoidal rule. Nothing is differentiated but p, so the layer needs no
messages of its own, and tiles in time with the equation's kernel.

The acoustic kernel includes the terms of the sides, so that their points are visited once. The top and the bottom lie
at the ends of the rows, and cutting every row in three would cost more than it saves, so their terms are a second pass.

    +------+---------------+------+
    |......|...............|......|      | and + bound the regions of the equation's kernel
    |  x   |               |  x   |      x marks those in which it stretches x
    |......|...............|......|      . marks the second pass
    +------+---------------+------+
"""

from collections.abc import Container, Sequence
from math import pi
from typing import NamedTuple

import numpy as np

import tricore as tc
from tricore_apps.wave.physics.domain import Domain, Slab, overlap
from tricore_apps.wave.physics.medium import Window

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
        memory[k][...] = 4 * gain * result - memory[k][...]
        return result

    plain = tc.d2(now, axis, order)
    stretched = plain - slope * filtered(0, tc.d(now, axis, order))
    for k in (1, 2):
        stretched = stretched - damping * filtered(k, stretched)
    new[...] = new + v2dt2 * (stretched - plain)


class Region(NamedTuple):
    """A part of the grid in which the same axes are stretched. `fields` has a memory and a profile for each of them."""

    over: Window
    axes: tuple[int, ...]
    fields: tuple[tc.Field, ...]


class MatchedLayer:
    """The layer's fields. The equation's own kernel stretches the `fused` axes, and `correct` the others."""

    def __init__(self, domain: Domain, slabs: Sequence[Slab], fastest: float, dt: float, fused: Container[int]) -> None:
        grid, self._order = domain.grid, domain.numerics.order
        profiles = {axis: _profile(domain, axis, fastest, dt) for axis in sorted({slab.axis for slab in slabs})}
        #: The memory variables of each slab.
        self.memories = [(grid.field("layer's memory", components=3, over=slab.over), slab) for slab in slabs]
        sides = [Region(over, (axis,), (memory, profiles[axis])) for memory, (axis, over) in self.memories]
        self._separate = [side for side in sides if side.axes[0] not in fused]
        #: The regions that the equation's kernel is called on. Between them they cover the grid once.
        self.regions = [Region(domain.whole, (), ())]
        for axis in (axis for axis in profiles if axis in fused):
            middle = Region((*domain.whole[:axis], domain.model[axis], *domain.whole[axis + 1 :]), (), ())
            before, after = (side for side in sides if side.axes == (axis,))
            self.regions = [_crossing(region, band) for region in self.regions for band in (before, middle, after)]

    def correct(self, new: tc.Field, now: tc.Field, v2dt2: tc.Field, window: Window) -> None:
        """Add the terms of the axes that are not fused to `new`, after the equation's kernel has computed it."""
        for side in self._separate:
            if over := overlap(side.over, window):
                pml(new, now, v2dt2, *side.fields, over=over, axis=side.axes[0], order=self._order)


def _crossing(one: Region, other: Region) -> Region:
    over = overlap(one.over, other.over)
    assert over
    return Region(over, one.axes + other.axes, one.fields + other.fields)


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
