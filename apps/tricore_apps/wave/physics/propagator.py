"""Waves in a medium, advanced a time step at a time."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import tricore as tc
from tricore_apps.wave.physics import checks, fletcher, isotropic, random_boundary
from tricore_apps.wave.physics.differences import Differences, Mirrored
from tricore_apps.wave.physics.domain import Domain, Slab
from tricore_apps.wave.physics.growth import GrowthWatch
from tricore_apps.wave.physics.medium import Medium, Window
from tricore_apps.wave.physics.numerics import Numerics
from tricore_apps.wave.physics.pml import MatchedLayer
from tricore_apps.wave.physics.speeds import Speeds, examine
from tricore_apps.wave.physics.sponge import Sponge

#: Steps between two looks at whether the wavefield grows.
LOOK_EVERY = 512


class Propagator:
    """The fields of one shot, from rest. It refuses what `tricore wave` refuses, with a `TricoreError`.

    Parameters
    ----------
    speeds
        They save a pass over the medium, and may be those of a larger one.
    check
        False lets through speeds and angles that seem to be in other units than m/s and degrees, any `dt`, and a grid
        too coarse for the frequency.
    watch_growth
        Whether steps in anisotropic rock raise a `NumericalError` once the wavefield grows. Give False if you put
        energy into the fields between steps yourself.

    Examples
    --------
    >>> medium = Medium("acoustic", (101, 81), (10.0, 10.0), (0.0, 0.0), {"vp": 2000.0})
    >>> waves = Propagator(medium, Numerics(frequency=12), dt=0.001)
    >>> source, receivers = waves.points([(500, 20)]), waves.points([(800, 20)])
    >>> with waves.grid.batch():
    ...     for value in [0.0, 1.0, -2.0, 1.0, 0.0]:
    ...         receivers.record(waves.pressure)
    ...         waves.step(source, value)
    """

    def __init__(
        self,
        medium: Medium,
        numerics: Numerics,
        dt: float,
        comm: Any = None,
        speeds: Speeds | None = None,
        *,
        check: bool = True,
        watch_growth: bool = True,
    ) -> None:
        speeds = speeds or examine(medium, comm)
        if check:
            checks.check_shot(medium, speeds, numerics, dt, comm)
        numerics = checks.with_layer(medium, speeds, numerics)
        domain = Domain(medium, numerics, comm)
        self.grid, self.model = domain.grid, domain.model
        self._medium, self._cell = medium, prod(medium.spacing)
        self._parts, self._mirror = _parts(domain), -1 if numerics.free_surface else None
        self.points_per_step = prod(self.grid.shape[:-1]) * (self.grid.shape[-1] - numerics.free_surface)

        self._kernel, self._coefficients = _equation(domain)
        #: For each unknown, the level before last and the present one.
        self._levels = [self.grid.fields(f"{name} before", name) for name in "pr"[: 1 + medium.is_anisotropic]]

        slabs = list(domain.slabs()) if numerics.boundary == "absorbing" else []
        spongy = [slab for slab in slabs if medium.is_anisotropic and self._is_anisotropic(slab)]
        self._sponge = Sponge(domain, spongy, speeds.fastest, dt)
        self._matched = MatchedLayer(domain, [slab for slab in slabs if slab not in spongy], speeds.fastest, dt)

        def squared_step(window: Window) -> Any:
            velocity = domain.read("vp", window)
            if numerics.boundary == "random" and numerics.layer:
                velocity = velocity * random_boundary.slowing(domain, speeds.middling, window)
            return (velocity * dt) ** 2 * self._sponge.factor(window)

        self._v2dt2 = domain.field("v2dt2", squared_step)
        is_watched = watch_growth and medium.is_anisotropic  # The other equations conserve energy.
        self.growth = GrowthWatch(self._v2dt2, self._mirror) if is_watched else None
        #: Steps since the last look. The first step looks too, since the fields may have been set by then.
        self._unseen = LOOK_EVERY
        self.reset()

    def _is_anisotropic(self, slab: Slab) -> bool:
        return bool(fletcher.anisotropy(self.pressure, *self._coefficients[:2], over=slab.over))

    @property
    def pressure(self) -> tc.Field:
        """At the present time. It is another field after each step."""
        return self._levels[0][1]

    @property
    def state(self) -> dict[str, tc.Field]:
        """The fields that steps change, by their roles at the present time."""
        levels = zip(("pressure_before", "pressure", "r_before", "r"), chain(*self._levels), strict=False)
        return dict(levels) | self._matched.state

    def points(self, coordinates: ArrayLike) -> tc.Points:
        """Sources or receivers, at positions in metres within the model."""
        points = self.grid.points(coordinates, mirror=self._mirror)
        checks.check_inside(self._medium, points.coordinates)
        return points

    def step(self, source: tc.Points, value: ArrayLike) -> None:
        """Advance by dt. `value` is the wavelet at the present time: one number, or one for each point."""
        if self._unseen >= LOOK_EVERY:
            self.check_growth()
        levels, (new, now), values = list(chain(*self._levels)), self._levels[0], np.divide(value, self._cell)
        if self.growth:
            self.growth.listen(now, source, values)
        self._sponge.prepare(levels)
        for over, differences in self._parts:
            self._kernel(*levels, self._v2dt2, *self._coefficients, over=over, d=differences)
        self._matched.correct(new, now, self._v2dt2)
        source.inject(new, values, scale=self._v2dt2)
        self._levels, self._unseen = [pair[::-1] for pair in self._levels], self._unseen + 1

    def check_growth(self) -> None:
        """Raise a `NumericalError` if the wavefield has grown. `step` calls it every 512 steps."""
        self._unseen = 0
        if self.growth:
            self.growth.look(*self._levels[0])

    def reverse(self) -> None:
        """Turn time round, to the level before last. With nothing that absorbs, steps then retrace the shot."""
        self._levels = [pair[::-1] for pair in self._levels]

    def reset(self) -> None:
        """Go back to rest, for the next shot."""
        for field in self.state.values():
            field.set(0)
        self._unseen = LOOK_EVERY
        if self.growth:
            self.growth.reset()


def _equation(domain: Domain) -> tuple[Callable[..., object], list[tc.Field | float]]:
    """The kernel, and its arguments after the time levels and (v dt)²."""
    if domain.medium.is_anisotropic:
        return fletcher.KERNELS[domain.numerics.cross_derivatives], fletcher.coefficients(domain)
    if domain.medium.physics == "density":
        return isotropic.density, [domain.field("rho", partial(domain.read, "rho"), outside="edge")]
    return isotropic.acoustic, []


def _parts(domain: Domain) -> list[tuple[Window | None, Differences]]:
    """Where each kind of difference serves. A free surface itself is never computed, and so stays zero."""
    order, spacing = domain.numerics.order, domain.grid.spacing
    if not domain.numerics.free_surface:
        return [(None, Differences(order, spacing))]
    reach = order - 1 if domain.medium.physics == "density" else order // 2
    across = (slice(None),) * (domain.grid.ndim - 1)
    return [
        ((*across, slice(1, reach)), Mirrored(order, spacing)),
        ((*across, slice(reach, None)), Differences(order, spacing)),
    ]
