"""The isotropic equations, by leapfrog. Each kernel overwrites the previous time level with the next one."""

import tricore as tc
from tricore_apps.wave.physics.differences import Differences


@tc.kernel
def acoustic(older: tc.Expression, now: tc.Expression, v2dt2: tc.Expression, *, d: Differences) -> None:
    """p_tt = v² ∇²p"""
    older[...] = 2 * now - older + v2dt2 * d.laplacian(now)


@tc.kernel
def density(
    older: tc.Expression, now: tc.Expression, v2dt2: tc.Expression, rho: tc.Expression, *, d: Differences
) -> None:
    """p_tt = v² ρ ∇·(∇p / ρ)"""
    older[...] = 2 * now - older + v2dt2 * rho * sum(d.flux_change(now, rho, axis) for axis in d.axes)
