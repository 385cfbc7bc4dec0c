"""Diagnose a run, and list what to try."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tricore_instrumentation.advice.advice import Judge
from tricore_instrumentation.advice.expressions import Missing, number
from tricore_instrumentation.advice.findings import Finding
from tricore_instrumentation.advice.places import place_of
from tricore_instrumentation.tuning.candidates import NAMED, SEARCHES, Settings, State
from tricore_instrumentation.tuning.offers import Context, Offer, Target
from tricore_instrumentation.tuning.solutions import Solution
from tricore_instrumentation.tuning.trials import Variant


@dataclass(frozen=True)
class Proposal:
    offer: Offer
    variants: list[Variant]
    """One for each value of its parameters. Each is what it would add to the best variant so far."""


def _settings(solution: Solution, target: Target, state: State) -> list[Settings]:
    if solution.way == "search":
        return SEARCHES[solution.how](state, target.name)
    if solution.how not in NAMED:
        return [{solution.how: value} for value in solution.values]
    names = [target.name] if target.scope == NAMED[solution.how] else list(state.settings[solution.how])
    return [{solution.how: dict.fromkeys(names, value)} for value in solution.values]


def _variants(offer: Offer, state: State) -> list[Variant]:
    solution = offer.solution
    if offer.declined or solution.kind != "setting":
        return [Variant(changes=(offer.change,))] if offer.change else []
    if solution.way == "option":
        return [Variant(options={solution.how[2:]: str(value)}) for value in solution.values]
    if solution.way == "environment":
        return [Variant(environment={solution.how: str(value)}) for value in solution.values]
    return list(map(Variant, _settings(solution, offer.target, state)))


def _unasked(judge: Judge, solution: Solution, context: Context) -> Iterator[Offer]:
    for subject in judge.subjects.of(solution.scope):
        file, line = place_of("subject", subject, judge.subjects)
        target = Target(subject.scope, subject.name, file, line, judge.metrics(subject))
        with solution.entry.blamed("also_when"), suppress(Missing):
            if number(solution.also_when, context.lookup(target)):
                yield context.offer(solution, target)


def propose(
    judge: Judge, findings: Sequence[Finding], solutions: Sequence[Solution], state: State, context: Context
) -> list[Proposal]:
    """Those for findings come first, and then the others; each by their estimates, and else in the files' order."""
    asked = [offer for finding in findings for offer in context.offers(solutions, finding)]
    others = [offer for own in solutions for offer in _unasked(judge, own, context)]
    ordered = [offer for part in (asked, others) for offer in sorted(part, key=lambda own: -(own.estimate or 0))]
    ordered.sort(key=lambda own: not own.declined)  # They take no time, and a change may make them vanish.
    return [Proposal(offer, _variants(offer, state)) for offer in ordered]
