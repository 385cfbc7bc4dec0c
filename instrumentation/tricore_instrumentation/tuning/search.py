"""The greedy search: screen each proposal, confirm the best by a paired trial, check its results, diagnose again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from statistics import median
from time import monotonic

from tricore_instrumentation.advice.findings import Finding
from tricore_instrumentation.experiments.command_line import RunFailed
from tricore_instrumentation.tuning.paired_trials import FEWEST_PAIRS, LEAST_GAIN, PairedTrial, run_pairs
from tricore_instrumentation.tuning.proposals import Proposal
from tricore_instrumentation.tuning.result_check import ResultCheck
from tricore_instrumentation.tuning.search_spaces import RunState
from tricore_instrumentation.tuning.trials import RecordedTrial, TrialRunner, Variant

#: The speed-up that screening must show to earn a paired trial. The bar is lower for a finding's solution.
_PROMISING, _PROMISING_FOR_A_FINDING = LEAST_GAIN, 0.9
#: A variant's first run also compiles and tries tiles, so one that reaches this speed-up gets a second.
_SECOND_CHANCE = 0.5
#: The best variant is timed again after this many other runs, since a machine's speed drifts.
_STALE = 6
#: A run that is recorded and fingerprinted takes about this many times as long as a timed one.
_EXAMINING = 1.5


@dataclass(frozen=True)
class Attempt:
    solution: str
    rule: str | None
    """The rule whose finding called for this solution, if any."""
    subject: str
    change: str
    verdict: str
    """"kept", "passed over" for a better value, "no gain", "declined", "failed" or "out of time"."""
    reason: str = ""
    speedup: float | None = None
    """The speed-up over the best variant at that time."""
    pairs: int = 0
    """The pairs of runs in its paired trial. With none, the speed-up comes from screening."""


@dataclass(frozen=True)
class Diagnosis:
    examined: RecordedTrial
    state: RunState
    findings: list[Finding]
    proposals: list[Proposal]


@dataclass
class Search:
    trials: TrialRunner
    check: ResultCheck
    diagnose: Callable[[RecordedTrial, Variant], Diagnosis]
    diagnosis: Diagnosis
    deadline: float
    allows_rounding: bool
    tell: Callable[[Attempt], None]
    best: Variant = field(default_factory=Variant)
    attempts: list[Attempt] = field(default_factory=list)
    wins: list[PairedTrial] = field(default_factory=list)
    """The paired trials of the changes that were kept."""
    _comparisons: int = 0
    _seen: set[str] = field(default_factory=set)
    _reference: tuple[int, float] | None = None
    """The number of runs when the best variant was last timed, and its cost then."""

    def run(self, earlier: Variant) -> PairedTrial:
        """Search, from the `earlier` settings. Return the trial of the best variant against the user's command."""
        if earlier.settings:
            self._try(Attempt("earlier-settings", None, "", "", ""), [earlier], _PROMISING_FOR_A_FINDING)
        while any(self._try_proposal(proposal) for proposal in self._proposals()):
            pass
        if len(self.wins) < 2:
            return self.wins[0] if self.wins else PairedTrial()
        return self._compare(Variant(), self.best, lambda pairs, length: pairs < FEWEST_PAIRS or self._left() > length)

    def at_least(self, whole: PairedTrial) -> float:
        """Bound the whole gain. All trials' bounds hold jointly, so the product of the wins' bounds is one too."""
        return min(whole.speedup, max(whole.at_least, prod(won.at_least for won in self.wins)))

    def _proposals(self) -> Sequence[Proposal]:
        """The current proposals. Settings that are in force count as tried, so that a change is never undone."""
        state, proposals = self.diagnosis.state, self.diagnosis.proposals
        self._seen |= {repr(v) for p in proposals for v in p.variants if v.settings and state.has(v.settings)}
        return proposals

    def _try_proposal(self, proposal: Proposal) -> bool:
        """Try the variants that are new, and return whether one was kept."""
        fix, target = proposal.fix, proposal.fix.target
        subject = "" if target.scope == "run" else target.name
        attempt = Attempt(fix.solution.name, target.finding.rule if target.finding else None, subject, "", "declined")
        variants = {repr(variant): variant for variant in proposal.variants if repr(variant) not in self._seen}
        self._seen |= variants.keys()
        needs_consent = variants and fix.solution.changes_rounding and not self.allows_rounding
        if reason := "It changes the rounding, which needs --allow-rounding." if needs_consent else fix.declined:
            if not any((earlier.solution, earlier.reason) == (attempt.solution, reason) for earlier in self.attempts):
                self._note(replace(attempt, reason=reason))
            return False
        return self._try(attempt, list(variants.values()), _PROMISING_FOR_A_FINDING if attempt.rule else _PROMISING)

    def _try(self, attempt: Attempt, variants: Sequence[Variant], promising: float) -> bool:
        ratios = [(self._screen(replace(attempt, change=str(v)), self.best + v, promising), v) for v in variants]
        ranked = sorted(((ratio, variant) for ratio, variant in ratios if ratio), key=lambda pair: -pair[0])
        is_kept = False
        for place, (ratio, variant) in enumerate(ranked):
            named = replace(attempt, change=str(variant))
            if place == 0 and ratio >= promising:
                try:
                    is_kept = self._confirm(named, self.best + variant)
                except RunFailed as error:
                    self._fail(named, error)
            else:
                verdict = "passed over" if is_kept and ratio >= LEAST_GAIN else "no gain"
                self._note(replace(named, verdict=verdict, speedup=ratio))
        return is_kept

    def _screen(self, attempt: Attempt, variant: Variant, promising: float) -> float | None:
        """Estimate a variant's speed-up from the better of at most two runs. None means that it was not timed."""
        if self.check.obstacle:
            self._note(replace(attempt, verdict="declined", reason=self.check.obstacle))
        elif self._left() - self._reserve() < (FEWEST_PAIRS + 2) * self.trials.length(self.best):
            self._note(replace(attempt, verdict="out of time"))
        else:
            if not self._reference or self.trials.runs - self._reference[0] >= _STALE:
                self._reference = self.trials.runs + 1, self.trials.cost(self.best)
            try:
                ratios = (self._reference[1] / max(self.trials.cost(variant), 1e-12) for _ in range(2))
                first = next(ratios)
                return max(first, next(ratios)) if _SECOND_CHANCE <= first < promising else first
            except RunFailed as error:
                self._fail(attempt, error)
        return None

    def _confirm(self, attempt: Attempt, variant: Variant) -> bool:
        after = _EXAMINING * self.trials.length(variant) + self._reserve()
        found = self._compare(self.best, variant, lambda _, length: self._left() > length + after)
        attempt = replace(attempt, speedup=found.speedup if found.after else None, pairs=len(found.after))
        self._reference = (self.trials.runs, median(found.before)) if found.before else None
        if not found.is_won:
            reason = "It is within the noise." if found.is_over and found.speedup >= LEAST_GAIN else ""
            self._note(replace(attempt, verdict="no gain" if found.is_over else "out of time", reason=reason))
            return False
        examined = self.trials.examine(variant)
        if objection := self.check.objection(examined.results):
            self._note(replace(attempt, verdict="declined", reason=objection))
            return False
        self._note(replace(attempt, verdict="kept"))
        self.best, self.diagnosis = variant, self.diagnose(examined, variant)
        self._reference = self.trials.runs, median(found.after)
        self.wins.append(found)
        return True

    def _compare(self, old: Variant, new: Variant, has_time: Callable[[int, float], bool]) -> PairedTrial:
        cost, length = self.trials.cost, self.trials.length
        self._comparisons += 1

        def may_go_on(pairs: int) -> bool:
            return has_time(pairs, length(old) + length(new))

        return run_pairs(lambda: cost(old), lambda: cost(new), may_go_on, self._comparisons)

    def _left(self) -> float:
        return self.deadline - monotonic()

    def _reserve(self) -> float:
        """The seconds to keep for the last trial, which measures the whole gain once there are two changes."""
        return FEWEST_PAIRS * (self.trials.length(Variant()) + self.trials.length(self.best)) if self.wins else 0

    def _fail(self, attempt: Attempt, error: RunFailed) -> None:
        self._note(replace(attempt, verdict="failed", reason=str(error).strip().splitlines()[-1][:300]))

    def _note(self, attempt: Attempt) -> None:
        self.attempts.append(attempt)
        self.tell(attempt)
