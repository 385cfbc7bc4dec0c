"""Waves in a medium, advanced a time step at a time."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import tricore as tc
from tricore_apps.wave.physics import fletcher, isotropic
from tricore_apps.wave.physics.differences import Differences, Mirrored
from tricore_apps.wave.physics.domain import Domain
from tricore_apps.wave.physics.medium import Medium, Window
from tricore_apps.wave.physics.numerics import Numerics
from tricore_apps.wave.physics.pml import MatchedLayer
from tricore_apps.wave.physics.speeds import Speeds, examine


class Propagator:
    """The fields of one shot, from rest. `speeds`, which may be those of a larger medium, save a pass over it.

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
        self, medium: Medium, numerics: Numerics, dt: float, comm: Any = None, speeds: Speeds | None = None
    ) -> None:
        speeds = speeds or examine(medium, comm)
        domain = Domain(medium, numerics, comm)
        self.grid, self.model, self._numerics = domain.grid, domain.model, numerics
        self._cell = prod(medium.spacing)
        self._parts = _parts(domain)
        self.points_per_step = prod(self.grid.shape[:-1]) * (self.grid.shape[-1] - numerics.free_surface)

        self._v2dt2 = domain.field("v2dt2", lambda window: (dt * domain.read("vp", window)) ** 2)
        self._coefficients: list[tc.Field | float] = []
        self._kernel = isotropic.acoustic
        if medium.physics == "density":
            self._kernel = isotropic.density
            self._coefficients = [domain.field("rho", lambda window: domain.read("rho", window), outside="edge")]
        elif medium.is_anisotropic:
            self._kernel = fletcher.KERNELS[numerics.cross_derivatives]
            self._coefficients = fletcher.coefficients(domain)
        #: For each unknown, the level before last and the present one.
        self._levels = [self.grid.fields(f"{name} before", name) for name in "pr"[: 1 + medium.is_anisotropic]]
        self._layer = None
        if numerics.absorb and numerics.boundary == "absorbing":
            self._layer = MatchedLayer(domain, speeds.fastest, dt)
        self.reset()

    @property
    def pressure(self) -> tc.Field:
        """At the present time. It is another field after each step."""
        return self._levels[0][1]

    def points(self, coordinates: ArrayLike) -> tc.Points:
        """Sources or receivers, at positions in metres."""
        return self.grid.points(coordinates)

    def step(self, source: tc.Points, value: ArrayLike) -> None:
        """Advance by dt. `value` is the wavelet at the present time: one number, or one for each point."""
        levels, (new, now) = [field for pair in self._levels for field in pair], self._levels[0]
        for over, differences in self._parts:
            self._kernel(*levels, self._v2dt2, *self._coefficients, over=over, d=differences)
        if self._layer:
            self._layer.absorb(new, now, self._v2dt2)
        source.inject(new, np.divide(value, self._cell), scale=self._v2dt2)
        self._levels = [pair[::-1] for pair in self._levels]

    def reset(self) -> None:
        """Go back to rest, for the next shot."""
        for field in [
            *(field for pair in self._levels for field in pair),
            *(self._layer.memories if self._layer else ()),
        ]:
            field.set(0)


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
