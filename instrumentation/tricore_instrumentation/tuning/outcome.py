"""What tuning found, for programs and for people."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tricore_instrumentation.advice.findings import Finding, paragraph
from tricore_instrumentation.formatting import aligned, duration, plain, shown
from tricore_instrumentation.tuning.candidates import State
from tricore_instrumentation.tuning.checks import Check
from tricore_instrumentation.tuning.offers import Offer
from tricore_instrumentation.tuning.paired_trials import CONFIDENCE
from tricore_instrumentation.tuning.search import Attempt
from tricore_instrumentation.tuning.trials import Variant

_MOST_FINDINGS = 5


@dataclass(frozen=True)
class Outcome:
    speedup: float
    """The cost before over the cost after: 1 if nothing is kept."""
    at_least: float | None
    aim: str
    modelled: bool
    before: float | None
    after: float | None
    """Median seconds or joules."""
    pairs: int
    best: Variant
    command: str
    findings: list[Finding]
    remaining: list[Finding]
    attempts: list[Attempt]
    advice: list[Offer]
    check: Check
    state: State
    """Of the best variant's run."""
    runs: int
    seconds: float
    notes: list[str]
    file: Path | None = None
    """Where the settings have been written."""
    is_applied: bool = False

    def as_json(self) -> dict[str, Any]:
        own = {
            key: getattr(self, key) for key in ("speedup", "at_least", "aim", "modelled", "before", "after", "pairs")
        }
        changes = [
            {"file": str(path), "summary": change.summary, "diff": change.diff, "applied": self.is_applied}
            for path, change in self.best.sources.items()
        ]
        return own | {
            "settings": self.best.settings,
            "options": {f"--{key}": value for key, value in self.best.options.items()},
            "environment": self.best.environment,
            "changes": changes,
            "file": self.file and str(self.file),
            "command": self.command,
            "compared": self.check.compared,
            "not_compared": self.check.unsteady or [],
            "rounding": self.check.rounding,
            "findings": [finding.as_json() for finding in self.findings],
            "remaining": [finding.as_json() for finding in self.remaining],
            "attempts": list(map(asdict, self.attempts)),
            "advice": [offer.advice for offer in self.advice],
            "runs": self.runs,
            "seconds": self.seconds,
            "notes": self.notes,
        }

    def _found(self) -> list[str]:
        lines = [
            paragraph(f"{own.title}: {own.place}, {own.share:.0%} of the run [{own.rule}]", "  ")
            for own in self.findings[:_MOST_FINDINGS]
        ]
        return ["Found:", *lines] if lines else ["No rule found a fault."]

    def _tried(self) -> list[str]:
        timed = [own for own in self.attempts if own.speedup]
        rows = [(own.solution, own.change, own.verdict, f"{own.speedup:.2f}×", own.pairs or None) for own in timed]
        lines = [aligned([("solution", "change", "verdict", "speed-up", "pairs"), *rows], 3)] if rows else []
        reasons = {(own.verdict, own.reason): own for own in self.attempts if own.verdict in ("declined", "failed")}
        for (verdict, reason), own in reasons.items():
            lines.append(
                paragraph(f"{verdict.capitalize()} {own.solution}{f' ({own.change})' * bool(own.change)}: {reason}")
            )
        if late := dict.fromkeys(own.solution for own in self.attempts if own.verdict == "out of time"):
            lines.append(paragraph(f"The budget was too short for: {', '.join(late)}."))
        return lines or ["No solution applies to this program."]

    def _gain(self) -> list[str]:
        effort = f"That took {self.runs} run(s) and {duration(self.seconds)}."
        if self.before is None or self.after is None:
            return [f"Nothing is changed: no gain was shown beyond the noise. {effort}"]
        costs = [duration(own) if self.aim == "time" else f"{own:.4g} J" for own in (self.before, self.after)]
        what = "faster" if self.aim == "time" else f"less {'modelled ' * self.modelled}energy"
        same = "The same" if (by := self.check.rounding) is None else f"The same to rounding (about {by:.0e})"
        tried = sum(attempt.speedup is not None for attempt in self.attempts)
        lines = [
            f"{self.speedup:.2f}× {what}: {costs[0]} before and {costs[1]} after, in {self.pairs} pairs of runs "
            f"(at least {shown(self.at_least, '.2f')}× with {CONFIDENCE:.0%} confidence, allowing for the {tried} "
            f"candidate(s) tried). {effort}",
            f"{same}: {'; '.join(self.check.compared)}.",
        ]
        if unsteady := self.check.unsteady:
            more = f" and {len(unsteady) - 3:,} more" * (len(unsteady) > 3)
            lines.append(f"Not compared, since two runs of your command differ there: {'; '.join(unsteady[:3])}{more}.")
        return lines

    def _to_do(self) -> list[str]:
        lines = []
        for path, change in self.best.sources.items():
            done = (
                f"This change has been made to {path}."
                if self.is_applied
                else f"The gain needs this change, which --apply makes, to {path}."
            )
            lines += [paragraph(f"{done} {change.summary}"), *(_printable(own) for own in change.diff.splitlines())]
        if self.best.settings:
            place = f"They are in {self.file}, where later runs find them." if self.file else "They are not saved."
            lines.append(paragraph(f"Settings: {Variant(self.best.settings)}. {place}"))
        return [*lines, f"Run: {plain(self.command)}"] if self.pairs else []

    def __str__(self) -> str:
        advice = [
            f"Advice for {own.target.finding.place if own.target.finding else 'the run'}: {own.advice}"
            for own in self.advice
        ]
        gain, notes = (list(map(paragraph, own)) for own in (self._gain(), self.notes + advice[:_MOST_FINDINGS]))
        return "\n\n".join("\n".join(own) for own in (self._found(), self._tried(), gain, self._to_do(), notes) if own)


def _printable(line: str) -> str:
    """Tabs stay, so that the diff applies."""
    return "\t".join(map(plain, line.split("\t")))
