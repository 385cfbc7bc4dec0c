"""Tune a command, and say what came of it."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from time import monotonic
from typing import Any

from tricore_instrumentation.advice.advice import Judge
from tricore_instrumentation.advice.rules import RuleBase
from tricore_instrumentation.experiments.command_line import Command
from tricore_instrumentation.experiments.runner import Runner
from tricore_instrumentation.sensors.energy import MODEL
from tricore_instrumentation.tuning.candidates import State
from tricore_instrumentation.tuning.checks import Check
from tricore_instrumentation.tuning.commands import command_to_use
from tricore_instrumentation.tuning.offers import Context
from tricore_instrumentation.tuning.outcome import Outcome
from tricore_instrumentation.tuning.paired_trials import LEAST_GAIN, PairedTrial
from tricore_instrumentation.tuning.proposals import propose
from tricore_instrumentation.tuning.search import Attempt, Diagnosis, Search
from tricore_instrumentation.tuning.solutions import read_solutions
from tricore_instrumentation.tuning.trials import Bench, Examined, Variant


@dataclass(frozen=True)
class TuningOptions:
    aim: str = "time"
    budget: float = 300
    """In seconds."""
    tolerance: float | None = None
    """How far rounding may move a result, or None if it may not."""
    ignored: Sequence[re.Pattern[str]] = ()
    writes: Sequence[Path] = ()
    cores: int = 1
    earlier: Callable[[State], Mapping[str, Any]] = field(default=lambda _: {})
    """The settings that were found before, for a run like this."""


def _complete(best: Variant, state: State) -> Variant:
    """A flag that interleaved several fields may be left out now, so those that stay so must be named."""
    if "storage_order" not in best.settings:
        return best
    staying = {name: order for name, order in state.settings["storage_order"].items() if order != "planar"}
    return replace(best, settings={**best.settings, "storage_order": staying | best.settings["storage_order"]})


def tune(
    command: Command, rules: RuleBase, runner: Runner, wishes: TuningOptions, tell: Callable[[str], None]
) -> Outcome:
    """`tell` is given the progress. The warnings of the user's own command and of each kept change are passed on."""
    start, solutions, has_launcher = monotonic(), read_solutions(rules), len(command.launcher) > 1
    has_launcher &= not command.has("-n", "--ranks")

    def diagnose(examined: Examined, variant: Variant) -> Diagnosis:
        runner.pass_on(examined.warnings)
        judge, state = Judge(examined.record, rules=rules), State(examined.record, wishes.cores, has_launcher)
        findings = judge.advice().findings
        tell(f"found {', '.join(dict.fromkeys(own.rule for own in findings))}" if findings else "no rule finds a fault")
        proposals = propose(judge, findings, solutions, state, Context(has_launcher, variant.sources))
        return Diagnosis(examined, state, findings, proposals)

    def announce(attempt: Attempt) -> None:
        if attempt.verdict != "out of time":
            speedup = f" ({attempt.speedup:.2f}×)" if attempt.speedup else ""
            tell(f"{attempt.change or attempt.solution}: {attempt.verdict}{speedup}")

    bench = Bench(command, runner, wishes.aim, wishes.writes)
    tell(f"measuring `{command}`; tuning ends within {wishes.budget:g} s")
    first = diagnose(bench.examine(Variant()), Variant())
    check = Check(first.examined.results, lambda: bench.examine(Variant()).results, wishes.tolerance, wishes.ignored)
    search = Search(bench, check, diagnose, first, start + wishes.budget, wishes.tolerance is not None, announce)
    whole, last, notes = search.run(Variant(wishes.earlier(first.state))), search.diagnosis, []
    best = _complete(search.best, last.state)
    if search.duels and whole.speedup < LEAST_GAIN:
        notes.append(f"The changes together gave {whole.speedup:.2f}× when measured again, so none is kept.")
        whole, best, last = PairedTrial(), Variant(), first
    for setting, file, line in last.examined.displaced:
        if "tricore_apps" not in Path(file).parts:
            notes.append(f"{file}:{line} gives `{setting}` itself, which wins over tuned settings. Remove it there.")
    advice = {own.offer.advice: own.offer for own in last.proposals if own.offer.advice}
    return Outcome(
        speedup=whole.speedup,
        at_least=search.at_least(whole) if whole.after else None,
        aim=wishes.aim,
        modelled=wishes.aim == "energy" and first.examined.energy_source == MODEL,
        before=median(whole.before) if whole.after else None,
        after=median(whole.after) if whole.after else None,
        pairs=len(whole.after),
        best=best,
        command=command_to_use(command, best, os.environ),
        findings=first.findings,
        remaining=last.findings,
        attempts=search.attempts,
        advice=list(advice.values()),
        check=check,
        state=last.state,
        runs=bench.runs,
        seconds=monotonic() - start,
        notes=notes + runner.notes(),
    )
