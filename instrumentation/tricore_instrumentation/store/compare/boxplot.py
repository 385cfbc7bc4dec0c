"""The statistics of a box plot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_MAX_OUTLIERS = 20


@dataclass(frozen=True)
class Box:
    count: int
    least: float
    low: float
    """`low` and `high` end the whiskers, at the furthest values within 1.5 interquartile ranges of the box."""
    first_quartile: float
    median: float
    third_quartile: float
    high: float
    most: float
    mean: float
    outliers: list[float]
    """The values beyond the whiskers. If there are many, only the smallest and the largest are kept."""


def box(values: Sequence[float], counts: Sequence[int] | None = None) -> Box:
    """`counts` says how often each value occurs. Quartiles are interpolated, as NumPy's and spreadsheets' are."""
    order = np.argsort(values)
    ordered = np.asarray(values, float)[order]
    weights = np.ones(len(order)) if counts is None else np.asarray(counts, float)[order]
    ordered, weights = ordered[weights > 0], weights[weights > 0]
    ends = np.cumsum(weights)
    share, below = np.modf((ends[-1] - 1) * np.array([0.25, 0.5, 0.75]))
    before, after = (ordered[np.searchsorted(ends, k, "right")] for k in (below, below + (share > 0)))
    first, median, third = (before + share * (after - before)).tolist()
    reach = 1.5 * (third - first)
    is_inside = (ordered >= first - reach) & (ordered <= third + reach)
    inside, outliers = ordered[is_inside].tolist(), ordered[~is_inside].tolist()
    del outliers[_MAX_OUTLIERS // 2 : max(len(outliers), _MAX_OUTLIERS) - _MAX_OUTLIERS // 2]
    least, most, mean = float(ordered[0]), float(ordered[-1]), float(ordered @ (weights / ends[-1]))
    low, high = min(inside[0], first), max(inside[-1], third)
    return Box(int(ends[-1]), least, low, first, median, third, high, most, mean, outliers)
