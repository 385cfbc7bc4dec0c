"""Tune a command: record and diagnose it, run the search, and assemble the outcome."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from time import monotonic
from typing import Any

from tricore_instrumentation.advice.advice import RuleEngine
from tricore_instrumentation.advice.rules import RuleBase
from tricore_instrumentation.experiments.command_line import Command
from tricore_instrumentation.experiments.runner import Runner
from tricore_instrumentation.sensors.energy import MODEL
from tricore_instrumentation.tuning.fixes import Context
from tricore_instrumentation.tuning.outcome import Outcome
from tricore_instrumentation.tuning.paired_trials import LEAST_GAIN, PairedTrial
from tricore_instrumentation.tuning.proposals import propose
from tricore_instrumentation.tuning.result_check import ResultCheck
from tricore_instrumentation.tuning.search import Attempt, Diagnosis, Search
from tricore_instrumentation.tuning.search_spaces import RunState
from tricore_instrumentation.tuning.solutions import read_solutions
from tricore_instrumentation.tuning.trials import RecordedTrial, TrialRunner, Variant
from tricore_instrumentation.tuning.tuned_command import command_to_use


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
    earlier: Callable[[RunState], Mapping[str, Any]] = field(default=lambda _: {})
    """Looks up the settings that an earlier tuning found for such a run."""


def _complete(best: Variant, state: RunState) -> Variant:
    """Name the fields that stay interleaved, since the flag that interleaved them may be dropped from the command."""
    if "storage_order" not in best.settings:
        return best
    staying = {name: order for name, order in state.settings["storage_order"].items() if order != "planar"}
    return replace(best, settings={**best.settings, "storage_order": staying | best.settings["storage_order"]})


def tune(
    command: Command, rules: RuleBase, runner: Runner, options: TuningOptions, tell: Callable[[str], None]
) -> Outcome:
    """Progress goes to `tell`. The warnings of the user's command and of each kept change are passed on."""
    start, solutions, has_launcher = monotonic(), read_solutions(rules), len(command.launcher) > 1
    has_launcher &= not command.has("-n", "--ranks")

    def diagnose(examined: RecordedTrial, variant: Variant) -> Diagnosis:
        runner.pass_on(examined.warnings)
        judge, state = RuleEngine(examined.record, rules=rules), RunState(examined.record, options.cores, has_launcher)
        findings = judge.advice().findings
        tell(f"found {', '.join(dict.fromkeys(f.rule for f in findings))}" if findings else "no rule finds a fault")
        proposals = propose(judge, findings, solutions, state, Context(has_launcher, variant.sources))
        return Diagnosis(examined, state, findings, proposals)

    def announce(attempt: Attempt) -> None:
        if attempt.verdict != "out of time":
            speedup = f" ({attempt.speedup:.2f}×)" if attempt.speedup else ""
            tell(f"{attempt.change or attempt.solution}: {attempt.verdict}{speedup}")

    trials = TrialRunner(command, runner, options.aim, options.writes)
    tell(f"measuring `{command}`; tuning ends within {options.budget:g} s")
    first = diagnose(trials.examine(Variant()), Variant())
    baseline = first.examined.results
    check = ResultCheck(baseline, lambda: trials.examine(Variant()).results, options.tolerance, options.ignored)
    search = Search(trials, check, diagnose, first, start + options.budget, options.tolerance is not None, announce)
    whole, last, notes = search.run(Variant(options.earlier(first.state))), search.diagnosis, []
    best = _complete(search.best, last.state)
    if search.wins and whole.speedup < LEAST_GAIN:
        notes.append(f"The changes together gave {whole.speedup:.2f}× when measured again, so none is kept.")
        whole, best, last = PairedTrial(), Variant(), first
    for setting, file, line in last.examined.displaced:
        if "tricore_apps" not in Path(file).parts:
            notes.append(f"{file}:{line} gives `{setting}` itself, which wins over tuned settings. Remove it there.")
    advice = {proposal.fix.advice: proposal.fix for proposal in last.proposals if proposal.fix.advice}
    return Outcome(
        speedup=whole.speedup,
        at_least=search.at_least(whole) if whole.after else None,
        aim=options.aim,
        modelled=options.aim == "energy" and first.examined.energy_source == MODEL,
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
        runs=trials.runs,
        seconds=monotonic() - start,
        notes=notes + runner.notes(),
    )
