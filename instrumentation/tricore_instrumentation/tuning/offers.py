"""Hold a solution against a finding: is it legal there, what should it gain, and what would it change?"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from tricore_instrumentation.advice.expressions import Lookup, Missing, Value, number
from tricore_instrumentation.advice.findings import Advice, Finding
from tricore_instrumentation.advice.rules import RuleBase
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.rewrites import Change, Declined, Source
from tricore_instrumentation.tuning.solutions import REWRITES, Solution, read_solutions

_INSTALLED = {"site-packages", "dist-packages", "tricore_apps"}


class Target(NamedTuple):
    """What a solution is applied to: a finding's subject, or any other."""

    scope: str
    name: str
    file: str
    line: int
    metrics: Lookup
    finding: Finding | None = None

    @classmethod
    def of(cls, own: Finding) -> "Target":
        return cls(own.scope, own.subject, own.file, own.line, own.metrics, own)


@dataclass(frozen=True)
class Offer:
    solution: Solution
    target: Target
    estimate: float | None = None
    """The seconds that it should save."""
    declined: str = ""
    """Why it is not legal."""
    advice: str = ""
    change: Change | None = None

    def as_json(self) -> dict[str, Any]:
        own = {"name": self.solution.name, "kind": self.solution.kind, "title": self.solution.title}
        legality = {"legal": not self.declined, "reason": self.declined or None}
        how = {"advice": self.advice or None, "diff": self.change and self.change.diff}
        return own | legality | {"estimate": self.estimate, "changes_rounding": self.solution.changes_rounding} | how


def _substituted(source: Source, line: int, solution: Solution) -> Change | Declined:
    """A user's own rewrite, of the first match that lies on the line."""
    lines = source.lines
    start, end = sum(map(len, lines[: line - 1])), sum(map(len, lines[:line]))
    for match in re.finditer(solution.how, source.text, re.MULTILINE):
        if match.start() < end and match.end() > start:
            new = match.expand(solution.entry.text("replacement")).replace("\r\n", "\n")
            text = source.text[: match.start()] + new.replace("\n", source.newline(line)) + source.text[match.end() :]
            return Change(source, text, f"{solution.title}.")
    return Declined(f"Line {line} does not match its pattern.", line)


@dataclass(frozen=True)
class Context:
    has_launcher: bool = False
    sources: Mapping[Path, Change] = field(default_factory=dict)
    """Changes that the run had, and that its line numbers refer to."""

    def lookup(self, target: Target) -> Lookup:
        def find(name: str, *arguments: Value) -> Value:
            own = {"has_launcher": self.has_launcher, "gain": target.finding.gain if target.finding else None}
            if name not in own:
                return target.metrics(name, *arguments)
            if (value := own[name]) is None:
                raise Missing(name)
            return value

        return find

    def offer(self, solution: Solution, target: Target) -> Offer:
        offer, lookup = Offer(solution, target), self.lookup(target)
        with solution.entry.blamed("legal"):
            for condition, reason in solution.legal:
                try:
                    if not number(condition, lookup):
                        return replace(offer, declined=reason.fill(lookup))
                except Missing as missing:
                    return replace(offer, declined=f"It cannot be judged without {', '.join(missing.names)}.")
        with solution.entry.blamed("estimate"), suppress(Missing):
            offer = replace(offer, estimate=max(0.0, number(solution.estimate, lookup)))
        if solution.kind == "advice":
            with solution.entry.blamed("advice"):
                return replace(offer, advice=solution.entry.template("advice").fill(lookup))
        if solution.kind == "source":
            found = self._rewritten(solution, target)
            return (
                replace(offer, declined=found.reason) if isinstance(found, Declined) else replace(offer, change=found)
            )
        return offer

    def _rewritten(self, solution: Solution, target: Target) -> Change | Declined:
        path = Path(os.path.realpath(target.file))
        if not target.file or not _INSTALLED.isdisjoint(path.parts):
            return Declined("Its line is not in a file of the program's own.", target.line)
        try:
            source = Source(path, self.sources[path].data) if path in self.sources else Source.read(path)
        except TricoreError as error:
            return Declined(str(error), target.line)
        if solution.way == "pattern":
            return _substituted(source, target.line, solution)
        return REWRITES[solution.how](source, target.line)

    def offers(self, solutions: Sequence[Solution], finding: Finding) -> list[Offer]:
        """Advice that does not apply is left out."""
        found = (self.offer(own, Target.of(finding)) for own in solutions if finding.rule in own.rules)
        return [own for own in found if not (own.declined and own.solution.kind == "advice")]


def with_solutions(advice: Advice, rules: RuleBase) -> Advice:
    solutions, context = read_solutions(rules), Context()
    offers = ((own, tuple(offer.as_json() for offer in context.offers(solutions, own))) for own in advice.findings)
    return replace(advice, findings=[replace(own, solutions=found) for own, found in offers])
