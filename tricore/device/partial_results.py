"""Combine the partial results of a reduction's tiles or thread blocks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tricore.compiler.stencil import IDENTITIES


def fold(ops: Sequence[str], parts: Sequence[NDArray[np.float64]]) -> list[float]:
    """Each part has a column for each reduction. Their order is fixed, so a sum does not depend on timing."""
    rows = parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, len(ops))), *parts])
    with np.errstate(invalid="ignore", over="ignore"):
        return [float(getattr(np, op).reduce(rows[:, k], initial=IDENTITIES[op])) for k, op in enumerate(ops)]
