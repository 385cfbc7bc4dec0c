"""Pure choices of multigrid: the levels of a uniform operator, and the weights of sweeps."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from tricore.language.coordinates import AxisPoints

#: An axis of at most this many points is not coarsened.
_SHORTEST = 3
#: The last level may take so many multiplications for each point of the first, and at least so many in all.
_LAST_SHARE, _LEAST_WORK = 2, 10_000


def uniform_levels(points: Sequence[AxisPoints], couplings: Sequence[float]) -> list[list[int]]:
    """The axes to coarsen on each level; or nothing, if they run out before the grid is small enough to be solved.

    Sweeps smooth only along the axes of about the strongest coupling, so only those are coarsened.
    """
    levels, lines, strengths = list[list[int]](), list(points), [abs(coupling) for coupling in couplings]
    allowed = max(_LAST_SHARE * prod(line.length for line in lines), _LEAST_WORK)
    while not levels or prod(line.length for line in lines) * sum(line.length for line in lines) > allowed:
        axes = [a for a, line in enumerate(lines) if 2 * strengths[a] > max(strengths) and line.length > _SHORTEST]
        if not axes:
            return []
        levels.append(axes)
        for axis in axes:
            fine = lines[axis]
            lines[axis] = replace(fine, length=fine.length - fine.intervals // 2)
            strengths[axis] *= (lines[axis].intervals / fine.intervals) ** 2
    return levels


def chebyshev(lowest: float, sweeps: int) -> list[float]:
    """Weights of Jacobi sweeps that best damp all errors whose eigenvalues, over the diagonal, are from `lowest` to 2.

    The gentlest come last, so that none amplifies the rounding of those before it.
    """
    roots = 1 + lowest / 2 - (1 - lowest / 2) * np.cos(np.pi * (np.arange(sweeps) + 0.5) / sweeps)
    return [float(1 / root) for root in roots]
