"""Tell a gain from noise, by a sequential t-test on pairs of runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import exp, log, sqrt
from statistics import fmean, stdev

from tricore_instrumentation.experiments.estimates import student_quantile

#: A smaller gain is not worth a setting, however sure it is.
LEAST_GAIN = 1.03
FEWEST_PAIRS, MOST_PAIRS = 3, 12
#: The chance that all the lower bounds of one search hold, however many candidates it tries.
CONFIDENCE = 0.99


@dataclass
class PairedTrial:
    """The costs, in seconds or joules, of pairs of runs."""

    number: int = 1
    """The position of this trial within its search, counted from 1."""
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
        """The lower end of the speed-up's one-sided Student interval.

        Trial n gets 1 / (n (n + 1)) of the search's risk of error, which sums to 1 over any number of trials. That is
        divided evenly among the pairs after which it may stop. Screening needs no share, as its runs are not reused.
        """
        if (count := len(self.after)) < FEWEST_PAIRS:
            return 0.0
        risk = (1 - CONFIDENCE) / (self.number * (self.number + 1)) / (MOST_PAIRS - FEWEST_PAIRS + 1)
        return self.speedup * exp(-student_quantile(count - 1, 1 - risk) * stdev(self._logs) / sqrt(count))

    @property
    def is_won(self) -> bool:
        return self.speedup >= LEAST_GAIN and self.at_least > 1

    @property
    def is_over(self) -> bool:
        pairs = len(self.after)
        is_hopeless = pairs > 1 and self.speedup < (LEAST_GAIN if pairs >= FEWEST_PAIRS else 1)
        return self.is_won or is_hopeless or pairs >= MOST_PAIRS


def run_pairs(
    before: Callable[[], float], after: Callable[[], float], may_go_on: Callable[[int], bool], number: int = 1
) -> PairedTrial:
    """Run pairs until the trial is decided, or until `may_go_on`, given the pairs so far, returns False."""
    found = PairedTrial(number)
    while not found.is_over and may_go_on(len(found.after)):
        # The order alternates, so that a drift in the machine's speed favours neither side.
        turns = [(found.before, before), (found.after, after)]
        for costs, run in turns[:: -1 if len(found.after) % 2 else 1]:
            costs.append(run())
    return found
