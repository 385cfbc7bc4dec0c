"""Tell a gain from noise, by runs that take turns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import exp, inf, log, sqrt
from statistics import fmean, stdev

#: A smaller gain is not worth a setting, however sure it is.
LEAST_GAIN = 1.03
FEWEST_PAIRS, MOST_PAIRS = 3, 12
#: One-sided. It is high since there are many duels, and each is looked at after every pair.
CONFIDENCE = 0.99


@dataclass
class Duel:
    """The costs, in seconds or joules, of pairs of runs."""

    before: list[float] = field(default_factory=list)
    after: list[float] = field(default_factory=list)

    @property
    def _logs(self) -> list[float]:
        return [log(max(a, 1e-12) / max(b, 1e-12)) for a, b in zip(self.before, self.after, strict=True)]

    @property
    def speedup(self) -> float:
        """The geometric mean of the pairs' ratios."""
        return exp(fmean(self._logs or [0]))

    @property
    def at_least(self) -> float:
        """The lower end of its Student interval."""
        from scipy.special import stdtrit

        if (count := len(self.after)) < 2:
            return 0.0
        return self.speedup * exp(-float(stdtrit(count - 1, CONFIDENCE)) * stdev(self._logs) / sqrt(count))

    @property
    def is_won(self) -> bool:
        return len(self.after) >= FEWEST_PAIRS and self.speedup >= LEAST_GAIN and self.at_least > 1

    @property
    def is_over(self) -> bool:
        is_hopeless = self.speedup < (LEAST_GAIN if len(self.after) >= FEWEST_PAIRS else 1 if self.after[1:] else -inf)
        return self.is_won or is_hopeless or len(self.after) >= MOST_PAIRS


def duel(before: Callable[[], float], after: Callable[[], float], may_go_on: Callable[[int], bool]) -> Duel:
    """Each goes first in every other pair, so that a drift in the machine's speed favours neither.

    `may_go_on` takes the number of pairs so far.
    """
    found = Duel()
    while not found.is_over and may_go_on(len(found.after)):
        turns = [(found.before, before), (found.after, after)]
        for costs, run in turns[:: -1 if len(found.after) % 2 else 1]:
            costs.append(run())
    return found
