"""Fletcher, Du and Fowler's (2009) equations for transverse isotropy, by leapfrog.

With n the axis of symmetry, H1 = (n·∇)² and H2 = ∇² − H1. In place of their q, the second field is r = p − q:

    p_tt = vpx² H2 p + vpz² H1 p − (vpz² − vsz²) H1 r
    r_tt = (vpx² − vpn²) H2 p + vsz² ∇² r

A source, which goes into p and q alike, then leaves r alone, and where ε = δ everywhere r stays exactly zero.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

import tricore as tc
from tricore_apps.wave.physics.differences import Differences, total
from tricore_apps.wave.physics.domain import Domain

#: vsz² = vpz² |ε − δ| / σ. This much shear velocity keeps the equations stable where the tilt varies.
SIGMA = 0.75


def fletcher(
    p_older: tc.Expression,
    p: tc.Expression,
    r_older: tc.Expression,
    r: tc.Expression,
    v2dt2: tc.Expression,
    across: tc.Expression,
    anellipticity: tc.Expression,
    *n: tc.Expression,
    d: Differences,
) -> None:
    """Overwrite the previous levels. `across` is 1 + 2ε, and `anellipticity` is 2(ε − δ). With no `n`, it is VTI."""
    (h1_p, laplacian_p), (h1_r, laplacian_r) = _operators(p, n, d), _operators(r, n, d)
    h2_p, shear = laplacian_p - h1_p, abs(anellipticity) * (0.5 / SIGMA)
    p_older[...] = 2 * p - p_older + v2dt2 * (across * h2_p + h1_p - (1 - shear) * h1_r)
    r_older[...] = 2 * r - r_older + v2dt2 * (anellipticity * h2_p + shear * laplacian_r)


def _operators(f: tc.Expression, n: Sequence[tc.Expression], d: Differences) -> tuple[Any, Any]:
    """H1 f and ∇² f."""
    seconds = [d.second(f, axis) for axis in d.axes]
    laplacian = total(seconds)
    if not n:
        return seconds[-1], laplacian
    terms = [n[a] * n[a] * seconds[a] for a in d.axes]
    terms += [2 * n[a] * n[b] * d.cross(f, a, b) for a, b in combinations(d.axes, 2)]
    return total(terms), laplacian


KERNELS = {"staged": tc.kernel(fletcher), "direct": tc.kernel(stage=False)(fletcher)}


@tc.kernel
def anisotropy(_: tc.Expression, across: tc.Expression, anellipticity: tc.Expression) -> object:
    """Return zero only if ε = δ = 0 at every point. Both may be numbers, so the first argument supplies the grid."""
    return tc.max(abs(across - 1) + abs(anellipticity))


def coefficients(domain: Domain) -> list[tc.Field | float]:
    """Return the arguments of `fletcher` that follow `v2dt2`."""
    found = [
        domain.coefficient("1 + 2 epsilon", lambda epsilon: 1 + 2 * epsilon, "epsilon"),
        domain.coefficient("2 (epsilon - delta)", lambda epsilon, delta: 2 * (epsilon - delta), "epsilon", "delta"),
    ]
    if domain.medium.physics == "tti":
        for axis in domain.medium.axes[:-1]:
            trig = np.cos if axis == "x" else np.sin
            found.append(
                domain.coefficient(
                    f"n{axis}", lambda t, f, trig=trig: np.sin(np.radians(t)) * trig(np.radians(f)), "theta", "phi"
                )
            )
        found.append(domain.coefficient("nz", lambda theta: np.cos(np.radians(theta)), "theta"))
    return found
