"""`tricore tune`."""

import re
from dataclasses import replace
from datetime import date
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tricore import settings, tuned
from tricore.cli.console import inform, print_result, warn
from tricore.cli.decorators import AsJson, tool
from tricore.commands.advise import RuleFiles, Thresholds, rule_base
from tricore.commands.experiments import Unprotected, Words, command_of
from tricore.errors import TricoreError
from tricore.knobs import checked
from tricore_instrumentation.drafts import check_writable, replacing
from tricore_instrumentation.experiments.command_line import Command, is_python
from tricore_instrumentation.experiments.runner import Runner
from tricore_instrumentation.formatting import plain

if TYPE_CHECKING:
    from tricore_instrumentation.advice.rules import RuleBase
    from tricore_instrumentation.tuning.outcome import Outcome
    from tricore_instrumentation.tuning.search_spaces import RunState


def _command(words: list[str]) -> Command:
    """Parse the command, and turn `mpiexec -n 4 python heat.py` into `… python -m tricore run heat.py`."""
    for k, word in enumerate(words[:-1]):
        is_module = words[k + 1] == "-m" and words[k + 2 : k + 3] != ["tricore"]
        if is_python(word) and (words[k + 1].endswith(".py") or is_module):
            launcher = [*words[: k + 1], "-m", "tricore"] if k or "/" in word else []
            return command_of([*launcher, "run", *words[k + 1 :]])
    return command_of(words)


def _patterns(texts: list[str]) -> list[re.Pattern[str]]:
    try:
        return list(map(re.compile, texts))
    except re.error as error:
        raise TricoreError(f"--ignore is {error.pattern!r}, which is not a regular expression: {error}.") from None


def _check_values(rules: "RuleBase") -> None:
    from tricore_instrumentation.tuning.solutions import read_solutions

    for solution in read_solutions(rules):
        for value in solution.values if solution.method == "setting" else ():
            try:
                checked(solution.argument, value, f"a value of {solution.argument}")
            except TricoreError as error:
                raise solution.entry.error(str(error), "values") from None


class _Entries:
    """One command's entries in the file of tuned settings."""

    def __init__(self, command: Command, file: Path) -> None:
        self.file, self._arguments = file, (command.script or command.job)[1:]
        self._program = tuned.program_name(command.script[0], file) if command.script else command.job[0]
        self._all()

    def _all(self) -> list[tuned.Entry]:
        return tuned.read(self.file) if self.file.exists() else []

    def _blank(self, state: "RunState") -> tuned.Entry:
        machine = tuned.machine_name(state.facts["machine"]["processor"], state.facts["machine"]["cpus"])
        return tuned.Entry(self._program, tuned.problem(self._arguments), machine, state.record.ranks)

    def earlier(self, state: "RunState") -> dict[str, Any]:
        blank = self._blank(state)
        ranks = blank.ranks if state.has_launcher or blank.ranks != 1 else None
        entries = (e for e in reversed(self._all()) if e.program == self._program)
        found = next((e.settings for e in entries if e.suits(self._arguments, str(blank.machine), ranks)), {})
        return {} if state.has(found) else found

    def save(self, outcome: "Outcome") -> None:
        found = {"date": date.today(), "aim": outcome.aim, "speedup": round(outcome.speedup, 2)}
        found |= {"changes_rounding": True} if outcome.check.rounding is not None else {}
        blank = self._blank(outcome.state)
        others = [entry for entry in self._all() if replace(entry, found={}, settings={}) != blank]
        entry = replace(blank, found=found, settings=dict(outcome.best.settings))
        with replacing(self.file) as draft:
            draft.write_text(tuned.text([*others, entry]), "utf-8")


@tool
def tune(
    words: Words = None,
    budget: Annotated[float, Option(metavar="SECONDS", help="How long to go on.")] = 300,
    aim: Annotated[str, Option(metavar="time|energy", help="What to spend less of.")] = "time",
    allow_rounding: Annotated[
        bool, Option("--allow-rounding", help="Accept changes to rounding, such as reciprocals, within --tolerance.")
    ] = False,
    tolerance: Annotated[
        float | None, Option(metavar="X", help="How far rounding may move a result, relative to it. By default 1e-5.")
    ] = None,
    apply: Annotated[bool, Option("--apply", help="Make the changes to the source that win.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Do not save the settings.")] = False,
    ignore: Annotated[
        list[str] | None,
        Option(metavar="REGEX", help="Do not compare the printed lines, files or fields that match. Repeatable."),
    ] = None,
    writes: Annotated[
        list[Path] | None, Option(metavar="FILE", help="With --unprotected, an output file to compare. Repeatable.")
    ] = None,
    unprotected: Unprotected = False,
    rules: RuleFiles = None,
    thresholds: Thresholds = None,
    as_json: AsJson = False,
) -> None:
    """Find a run's bottlenecks, try their solutions, and keep those that give the same results sooner."""
    from tricore.cluster.placement import place
    from tricore.machine import allowed_cores, cpu_quota
    from tricore_instrumentation.tuning import tuner
    from tricore_instrumentation.tuning.result_check import DEFAULT_TOLERANCE

    command, base, file = _command(words or []), rule_base(rules, thresholds), settings.tuned_file()
    for is_wrong, message in (
        (not 0 < budget < inf, f"--budget is {budget:g}, but must be a positive number of seconds."),
        (aim not in ("time", "energy"), f"--aim is {aim!r}, but must be time or energy."),
        (tolerance is not None and not allow_rounding, "--tolerance is for changes to rounding: add --allow-rounding."),
        (tolerance is not None and not 0 < tolerance < 1, f"--tolerance is {tolerance}, but must be between 0 and 1."),
        (apply and dry_run, "--apply changes the source, and --dry-run changes nothing. Give one of them."),
        (command.has("--record"), "Leave out --record: tuning makes its own records."),
    ):
        if is_wrong:
            raise TricoreError(message)
    _check_values(base)
    entries, cores = file and _Entries(command, file), place([allowed_cores()], 0, 0, cpu_quota(), None).threads
    if file and not dry_run:
        check_writable(file)
    tolerance = (tolerance or DEFAULT_TOLERANCE) if allow_rounding else None
    options = tuner.TuningOptions(aim, budget, tolerance, _patterns(ignore or []), writes or (), cores)
    options = replace(options, earlier=entries.earlier) if entries else options
    with Runner(unprotected, warn) as runner:
        outcome = tuner.tune(command, base, runner, options, lambda message: inform(plain(message)))
    try:
        if entries and outcome.best.settings and not dry_run:
            entries.save(outcome)
            outcome = replace(outcome, file=file)
        for change in outcome.best.sources.values() if apply else ():
            change.write()
        outcome = replace(outcome, is_applied=apply)
    finally:  # Print the outcome even if a file cannot be written.
        print_result(outcome.as_json() if as_json else outcome)
