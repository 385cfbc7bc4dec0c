"""Dellar's lattice Boltzmann scheme for MHD (2002), in lattice units.

The fluid is nine populations f on the D2Q9 lattice. The magnetic field is five vectors g on D2Q5, and vector k is
stored in components 2k and 2k + 1 of a field. The fields hold the state just after a collision.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add
from typing import Any

import tricore as tc

VELOCITIES = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)]
FLUID_WEIGHTS = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4
MAGNETIC_WEIGHTS = [1 / 3] + [1 / 6] * 4

Vector = Sequence[Any]


def _total(terms: Iterable[Any]) -> Any:
    return reduce(add, terms)


def _dot(c: Iterable[int], values: Vector) -> Any:
    """The dot product with `c`, whose entries are 0 or ±1, so that it needs no multiplication."""
    terms = [value if sign > 0 else -value for sign, value in zip(c, values, strict=True) if sign]
    return _total(terms) if terms else 0


def moments(f: Vector, g: Vector) -> tuple[Any, Vector, Vector]:
    """The density ρ, the velocity u and the magnetic field B."""
    rho = _total(f)
    volume = 1 / rho
    return rho, [volume * _dot(c, f) for c in zip(*VELOCITIES, strict=True)], [_total(g[::2]), _total(g[1::2])]


def fluid_equilibrium(rho: Any, u: Vector, b: Vector, scale: Any = 1) -> list[Any]:
    """w ρ [1 + 3 c·u + 4.5 (c·u)² − 1.5 u²] + 4.5 w [½ |c|² B² − (c·B)²], times `scale`."""
    resting, pressure = rho * (1 - 1.5 * (u[0] ** 2 + u[1] ** 2)), (b[0] ** 2 + b[1] ** 2) / 2
    found = [scale * rho]
    for c, weight in zip(VELOCITIES[1::2], FLUID_WEIGHTS[1::2], strict=True):  # Opposite velocities share terms.
        cu, cb = _dot(c, u), _dot(c, b)
        even = resting + 4.5 * (rho * cu * cu + (c[0] ** 2 + c[1] ** 2) * pressure - cb * cb)
        even, odd = scale * weight * even, scale * weight * 3 * (rho * cu)
        found += [even + odd, even - odd]
        # The population at rest is the remainder. With a weight of its own, rounding would leak mass.
        found[0] = found[0] - 2 * even
    return found


def magnetic_equilibrium(u: Vector, b: Vector, scale: Any = 1) -> list[Any]:
    """W [B + 3 ((c·u) B − (c·B) u)], times `scale`. In a plane the inner bracket is (−cy, cx) times u × B."""
    induction, found = u[0] * b[1] - u[1] * b[0], []
    for (cx, cy), weight in zip(VELOCITIES[:5], MAGNETIC_WEIGHTS, strict=True):
        for component, sign in zip(b, (-cy, cx), strict=True):
            still = scale * weight * component
            found.append(still + scale * weight * 3 * sign * induction if sign else still)
    return found


@tc.kernel
def stream_and_collide(
    f_new: tc.Expression, g_new: tc.Expression, f: tc.Expression, g: tc.Expression, rate_f: Any, rate_g: Any
) -> None:
    """Pull each population from its upstream neighbour, and relax it towards equilibrium at the rate 1/τ."""
    fluid = [f[k][-cx, -cy] for k, (cx, cy) in enumerate(VELOCITIES)]
    magnetic = [g[2 * k + a][-cx, -cy] for k, (cx, cy) in enumerate(VELOCITIES[:5]) for a in range(2)]
    rho, u, b = moments(fluid, magnetic)
    for k, target in enumerate(fluid_equilibrium(rho, u, b, rate_f)):
        f_new[k][...] = (1 - rate_f) * fluid[k] + target
    for k, target in enumerate(magnetic_equilibrium(u, b, rate_g)):
        g_new[k][...] = (1 - rate_g) * magnetic[k] + target
