"""Means and ratios of means, with their 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, stdev, variance


@dataclass(frozen=True)
class Estimate:
    mean: float
    interval: float | None
    """Half the width of the 95% Student interval, or None for a single run."""
    least: float
    most: float
    samples: list[float]


def student_quantile(degrees_of_freedom: float, probability: float = 0.975) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, probability))


def estimate(samples: Sequence[float]) -> Estimate:
    count = len(samples)
    interval = student_quantile(count - 1) * stdev(samples) / sqrt(count) if count > 1 else None
    return Estimate(fmean(samples), interval, min(samples), max(samples), list(samples))


def ratio_error(a: Estimate, b: Estimate) -> float | None:
    """Half the width of the 95% interval of a.mean / b.mean, relative to that ratio.

    The squared relative errors of the two means add, to first order. The degrees of freedom are Welch's.
    """
    if a.interval is None or b.interval is None:
        return None
    terms = [(variance(side.samples) / len(side.samples) / side.mean**2, len(side.samples) - 1) for side in (a, b)]
    if a is b or not (total := sum(square for square, _ in terms)):
        return 0.0
    return student_quantile(total**2 / sum(square**2 / freedom for square, freedom in terms)) * sqrt(total)
