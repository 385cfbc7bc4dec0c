"""Refuse a model that is too large, with the memory that its shots would need."""

from collections.abc import Sequence

import tricore as tc
from tricore_apps.wave.physics import Medium


def check_memory(medium: Medium, shape: Sequence[int], dtype: str, groups: int = 1) -> None:
    """For shots on grids of this shape, in so many groups at once. The layers' own thin fields are left out."""
    count = 3 + (medium.physics == "density")
    if medium.is_anisotropic:
        count += 2 + medium.varies("epsilon") + medium.varies("epsilon", "delta")
    if medium.physics == "tti":
        count += (len(shape) - 1) * medium.varies("theta", "phi") + medium.varies("theta")
    tc.Grid(shape, dtype="float64" if dtype == "float64" else "float32").check_memory(count * groups)
