"""Transverse isotropy in a form that conserves energy: an elastic solid with just enough shear to be stable.

    ρ u_tt = ∇·σ        σ = C : (∇u + q I / d)        pressure = tr σ / d        q_tt = s(t) δ(x − xs) / ρ

Here d counts the components of u, and σ is positive in compression. With n the axis of symmetry and e the strain,

    C : e = ρ vpz² (2μ e + (λ tr e + α n·e·n) I + (α tr e + β n·e·n) n n).

The source swells the rock evenly, which is the transpose of reading the pressure. So a source and a receiver may be
exchanged, and S waves, which have almost no mean stress, are barely sent or heard.

      p ── ux ── p      Each component of u lies half a cell ahead along its own axis. All the strains are taken at
      │          │      the points p, for which the shear strains interpolate u. The force is exactly the negated
      uz         uz     transpose of the strain, so the energy Σ ρ u_t² + e:C:e is conserved for any tilt. Where
      │          │      ε = δ = 0, only the staggered differences remain, and the scheme is that of `density`.
      p ── ux ── p

The S waves are too slow for the grid, on which the shortest of them would stand still and ring. A stiffness against
high differences of u, across its own axis, lifts those above the wavelet's band. It has no effect where μ is zero.
"""

from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement
from math import comb, prod
from typing import Any

import numpy as np

import tricore as tc
from tricore_apps.wave.physics.differences import Differences, total
from tricore_apps.wave.physics.fletcher import SIGMA

#: Where ε = δ, C is singular. This much μ keeps its rounding in float32 from giving it a negative eigenvalue.
_LEAST_SHEAR = 2e-6
#: The stiffness adds up to this much to (ω h / vpz)² of the shortest wave along an axis, and does so from this μ up.
SHORT_WAVE_STIFFNESS, _FULL_AT_SHEAR = 3.0, 0.03


def stiffnesses(epsilon: Any, delta: Any, components: int) -> tuple[Any, Any, Any]:
    """Return μ, λ and α, as shares of c33. μ is that of Fletcher's equations, so the P waves have the same speeds."""
    epsilon, delta = np.asarray(epsilon, np.float64), np.asarray(delta, np.float64)
    shear = np.maximum(abs(epsilon - delta) / SIGMA, _LEAST_SHEAR * (epsilon != 0))
    c11, c13 = 1 + 2 * epsilon, np.sqrt((1 - shear) * (1 + 2 * delta - shear)) - shear
    # Within this bound C is positive semi-definite. To reach it, ε or δ must be below −0.1, or they must differ by 0.5.
    bound = np.sqrt(c11 - shear * (components == 3))
    return shear, c11 - 2 * shear, c13.clip(-bound, bound) - c11 + 2 * shear


@tc.kernel
def stress(
    pressure: tc.Expression,
    swelling: tc.Expression,
    v2dt2: tc.Expression,
    rho: tc.Expression,
    shear: tc.Expression,
    lame: tc.Expression,
    alpha: tc.Expression,
    *fields: tc.Expression,
    d: Differences,
    along: tuple[int | None, ...],
    has_density: bool,
    free_surface: bool,
) -> None:
    """Write the stresses and the pressure. `fields` has the stresses, then u, and then n if the axis is tilted.

    `along` has the axis of each component of u, which is None for y in a 2-D model.
    """
    count, places = len(along), stress_components(len(along))
    written, u, n = fields[: len(places)], [*fields[len(places) :][:count]], fields[len(places) + count :]
    normal, sliding = _strains([*u[:-1], _mirrored(u[-1], d)] if free_surface else u, along, d)
    weight = rho if has_density else 1
    normal = [weight * strain + swelling * (1 / count) for strain in normal]
    sliding = {pair: weight * strain for pair, strain in sliding.items()}
    normal, sliding = _stresses(normal, sliding, n, v2dt2, shear, lame, alpha)
    pressure[...] = total(normal) * (1 / count)
    for field, (a, b) in zip(written, places, strict=True):
        field[...] = normal[a] if a == b else sliding[a, b]


@tc.kernel
def displace(
    v2dt2: tc.Expression,
    rho: tc.Expression,
    shear: tc.Expression,
    *fields: tc.Expression,
    d: Differences,
    along: tuple[int | None, ...],
    has_density: bool,
) -> None:
    """Overwrite the previous displacement with the next one.

    `fields` has the stresses, then each component's previous and present level, and then any sponge's factors.
    """
    count, places = len(along), stress_components(len(along))
    sigma, rest = dict(zip(places, fields, strict=False)), fields[len(places) :]
    older, now, sponges = rest[: 2 * count : 2], rest[1 : 2 * count : 2], rest[2 * count :]
    stiffness = (rho * v2dt2 if has_density else v2dt2) * tc.minimum(_FULL_AT_SHEAR, shear)
    for a, axis in enumerate(along):
        others = [(b, across) for b, across in enumerate(along) if b != a and across is not None]
        force = total([tc.d(sigma[min(a, b), max(a, b)], across, d.order) for b, across in others])
        if axis is not None:
            force = d.between(force, axis, 0.5) + tc.d(sigma[a, a], axis, d.order, shift=0.5)
        force = force + total([_against_short_waves(now[a], stiffness, across, d) for _, across in others])
        if has_density:
            force = force / (rho if axis is None else (rho + d.shifted(rho, axis, 1)) / 2)
        change = now[a] - older[a]
        older[a][...] = now[a] + (prod(sponges) * (2 * change + force) - change if sponges else change + force)


def stress_components(count: int) -> list[tuple[int, int]]:
    """The pairs of components for which a stress is stored, in the order of the kernels' arguments."""
    return list(combinations_with_replacement(range(count), 2))


def _mirrored(uz: tc.Expression, d: Differences) -> tc.Expression:
    """The wall mirrors uz about its first value, but the surface is half a cell above that."""
    mirrored: tc.Expression = tc.where(tc.index(d.axes[-1]) < 0, d.shifted(uz, d.axes[-1], 1), uz)
    return mirrored


def _against_short_waves(u: tc.Expression, stiffness: tc.Expression, axis: int, d: Differences) -> tc.Expression:
    """Return −Dᵀ (stiffness D u), where D is the undivided difference of half the order, plus one."""
    m = d.order // 2 + 1

    def difference(value: tc.Expression, direction: int) -> tc.Expression:
        at = [d.shifted(value, axis, direction * (k - m // 2)) for k in range(m + 1)]
        pairs = [at[k] if 2 * k == m else at[k] - at[m - k] if m % 2 else at[k] + at[m - k] for k in range(m // 2 + 1)]
        return total([(-1) ** k * comb(m, k) * pair for k, pair in enumerate(pairs)])

    scale = SHORT_WAVE_STIFFNESS / (_FULL_AT_SHEAR * 4**m * d.spacing[axis] ** 2)
    return difference(-scale / 2 * (stiffness + d.shifted(stiffness, axis, m % 2)) * difference(u, 1), -1)


def _strains(
    u: Sequence[tc.Expression], along: Sequence[int | None], d: Differences
) -> tuple[list[Any], dict[tuple[int, int], Any]]:
    """Return the normal strains, and for each pair of components twice the shear strain."""
    normal = [0 if axis is None else tc.d(part, axis, d.order, shift=-0.5) for part, axis in zip(u, along, strict=True)]

    def slope(a: int, across: int) -> tc.Expression:
        """A component's derivative across its own axis. Axis 0 comes first, so that only one plane need be stored."""
        axis = along[a]
        if axis == 0:
            return tc.d(d.between(u[a], axis, -0.5), across, d.order)
        derivative: tc.Expression = tc.d(u[a], across, d.order)
        return derivative if axis is None else d.between(derivative, axis, -0.5)

    sliding = {
        (a, b): total([slope(i, across) for i, across in ((a, along[b]), (b, along[a])) if across is not None])
        for a, b in combinations(range(len(u)), 2)
    }
    return normal, sliding


def _stresses(
    normal: list[Any],
    sliding: dict[tuple[int, int], Any],
    n: Sequence[Any],
    c33: Any,
    shear: Any,
    lame: Any,
    alpha: Any,
) -> tuple[list[Any], dict[tuple[int, int], Any]]:
    """Apply C to the strains. With no `n`, the axis is vertical."""
    volume, axial = total(normal), normal[-1]
    if n:
        axial = total(
            [n[a] * n[a] * e for a, e in enumerate(normal)] + [n[a] * n[b] * e for (a, b), e in sliding.items()]
        )
    beta = 1 - lame - 2 * (shear + alpha)
    even, on_axis, mu = c33 * (lame * volume + alpha * axial), c33 * (alpha * volume + beta * axial), c33 * shear
    normal, sliding = [2 * mu * e + even for e in normal], {pair: mu * e for pair, e in sliding.items()}
    if not n:
        return [*normal[:-1], normal[-1] + on_axis], sliding
    return (
        [stress + n[a] * n[a] * on_axis for a, stress in enumerate(normal)],
        {(a, b): stress + n[a] * n[b] * on_axis for (a, b), stress in sliding.items()},
    )
