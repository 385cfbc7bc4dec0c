"""List the variants to try for a diagnosed run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tricore_instrumentation.advice.advice import RuleEngine
from tricore_instrumentation.advice.expressions import Missing, number
from tricore_instrumentation.advice.findings import Finding
from tricore_instrumentation.advice.places import place_of
from tricore_instrumentation.tuning.fixes import Context, Fix, Target
from tricore_instrumentation.tuning.search_spaces import PER_NAME, SEARCH_SPACES, RunState, Settings
from tricore_instrumentation.tuning.solutions import Solution
from tricore_instrumentation.tuning.trials import Variant


@dataclass(frozen=True)
class Proposal:
    fix: Fix
    variants: list[Variant]
    """One variant for each value to try. Each holds only what it would add to the best variant so far."""


def _settings(solution: Solution, target: Target, state: RunState) -> list[Settings]:
    if solution.method == "search":
        return SEARCH_SPACES[solution.argument](state, target.name)
    if solution.argument not in PER_NAME:
        return [{solution.argument: value} for value in solution.values]
    names = [target.name] if target.scope == PER_NAME[solution.argument] else list(state.settings[solution.argument])
    return [{solution.argument: dict.fromkeys(names, value)} for value in solution.values]


def _variants(fix: Fix, state: RunState) -> list[Variant]:
    solution = fix.solution
    if fix.declined or solution.kind != "setting":
        return [Variant(changes=(fix.change,))] if fix.change else []
    if solution.method == "option":
        return [Variant(options={solution.argument[2:]: str(value)}) for value in solution.values]
    if solution.method == "environment":
        return [Variant(environment={solution.argument: str(value)}) for value in solution.values]
    return list(map(Variant, _settings(solution, fix.target, state)))


def _without_finding(judge: RuleEngine, solution: Solution, context: Context) -> Iterator[Fix]:
    for subject in judge.subjects.of(solution.scope):
        file, line = place_of("subject", subject, judge.subjects)
        target = Target(subject.scope, subject.name, file, line, judge.metrics(subject))
        with solution.entry.blamed("also_when"), suppress(Missing):
            if number(solution.also_when, context.lookup(target)):
                yield context.fix(solution, target)


def propose(
    judge: RuleEngine, findings: Sequence[Finding], solutions: Sequence[Solution], state: RunState, context: Context
) -> list[Proposal]:
    """Fixes for findings come before the others. Each group is sorted by estimated gain, and then in file order."""
    asked = [fix for finding in findings for fix in context.fixes(solutions, finding)]
    others = [fix for solution in solutions for fix in _without_finding(judge, solution, context)]
    ordered = [fix for part in (asked, others) for fix in sorted(part, key=lambda fix: -(fix.estimate or 0))]
    ordered.sort(key=lambda fix: not fix.declined)  # Report declined fixes at once, before a kept change hides them.
    return [Proposal(fix, _variants(fix, state)) for fix in ordered]
