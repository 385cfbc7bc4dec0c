"""Repeat a run, over a sweep of settings, and give means with their intervals."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import product
from math import prod
from typing import Any

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.experiments.command_line import WITH_PEAK, Command
from tricore_instrumentation.experiments.estimates import Estimate, estimate, ratio_error
from tricore_instrumentation.experiments.runner import Progress, Report, Runner
from tricore_instrumentation.experiments.selection import Selection

WORKERS = ("ranks", "threads")
ENERGY = ("joules", "watts", "nj_per_point", "gflops_per_watt")
#: Each of these figures is proportional to this power of the time, and so is corrected when set-up is subtracted.
_WITHOUT_COMPILING = {"joules": 1, "nj_per_point": 1, "gflops_per_watt": -1, "share_of_peak": -1}
_SPELLINGS = {"n": "ranks", "rank": "ranks", "thread": "threads", "strategies": "strategy", "devices": "device"}
_MOST_RUNS = 100_000
MIXED = "different methods"


@dataclass(frozen=True)
class Design:
    """The runs to make. The sweeps give every combination of their values or, if `together`, advance in parallel."""

    sweeps: Mapping[str, list[str]]
    together: bool = False
    repeat: int = 5
    warmup: int = 1
    selection: Selection = field(default_factory=Selection)

    def settings(self) -> list[dict[str, str]]:
        """The settings of each case."""
        columns = self.sweeps.values()
        if self.together and len(set(map(len, columns))) != 1:
            raise TricoreError("With --together, give sweeps that have the same number of values.")
        if (1 if self.together else prod(map(len, columns))) * (self.repeat + self.warmup) > _MOST_RUNS:
            raise TricoreError(f"That would be over {_MOST_RUNS:,} runs. Sweep fewer values, or repeat less.")
        chosen = zip(*columns, strict=True) if self.together else product(*columns)
        return [dict(zip(self.sweeps, values, strict=True)) for values in chosen]

    @property
    def scaling(self) -> str | None:
        if not any(key in self.sweeps for key in WORKERS):
            return None
        changes_problem = any(key not in (*WORKERS, "strategy", "device", "model-watts") for key in self.sweeps)
        return "weak" if self.together and changes_problem else "strong"


@dataclass(frozen=True)
class Case:
    settings: dict[str, str]
    figures: dict[str, Estimate]
    """Estimates of `seconds`, `rate`, `share_of_peak` and the keys of `ENERGY`, as far as the runs give them."""
    energy_method: str | None = None
    """The sensors and what they cover, or the model and its watts. Only energies of one method compare."""
    speedup: float | None = None
    efficiency: float | None = None
    speedup_interval: float | None = None
    efficiency_interval: float | None = None
    """Half the widths of their 95% intervals."""


@dataclass(frozen=True)
class Measurement:
    command: str
    cases: list[Case]
    unit: str | None
    scaling: str | None
    """Where ranks or threads are swept: "weak" if the problem changes with them, else "strong"."""
    energy_source: str | None
    """MIXED if the cases' energies were found by different methods."""
    notes: list[str]


def parse_sweeps(texts: Sequence[str]) -> dict[str, list[str]]:
    sweeps: dict[str, list[str]] = {}
    for text in texts:
        key, _, values = text.partition("=")
        key = key.strip().lstrip("-")
        key, choices = _SPELLINGS.get(key, key), [value.strip() for value in values.split(",")]
        if not key or not all(choices) or key in sweeps:
            raise TricoreError(
                f"--sweep is {text!r}, but must be a new KEY=A,B,…, as in ranks=1,2 or shape=64x64,96x96."
            )
        if key in WORKERS and not all(value.isdecimal() and int(value) for value in choices):
            raise TricoreError(f"--sweep is {text!r}, but {key} must be positive whole numbers.")
        sweeps[key] = choices
    return sweeps


def figures(run: Mapping[str, Any]) -> dict[str, float | None]:
    found = {"share_of_peak": run["share_of_peak"]} | {key: run["energy"][key] for key in ENERGY}
    seconds = max(run["seconds"] - (0 if "result" in run else run["summary"]["time"]["setup"]), 1e-9)
    for key, power in _WITHOUT_COMPILING.items():
        found[key] = found[key] and found[key] * (seconds / run["seconds"]) ** power
    return {"seconds": seconds, "rate": run.get("rate")} | found


def workers(case: Case) -> int:
    return prod(int(case.settings.get(key, 1)) for key in WORKERS)


def _scaled(case: Case, cases: Sequence[Case], design: Design) -> Case:
    """Add speed-up and efficiency against the like case with the fewest workers: by rates if any, else by times."""

    def others(one: Case) -> list[str]:
        return [] if design.together else [value for key, value in one.settings.items() if key not in WORKERS]

    base = min((one for one in cases if others(one) == others(case)), key=workers)
    more = workers(case) / workers(base)
    if all("rate" in one.figures and one.figures["rate"].mean for one in (case, base)):
        above, below, work = case.figures["rate"], base.figures["rate"], 1.0
    else:
        above, below, work = base.figures["seconds"], case.figures["seconds"], more if design.scaling == "weak" else 1
    speedup, error = work * above.mean / below.mean, ratio_error(above, below)
    case = replace(case, speedup=speedup, efficiency=speedup / more)
    if error is None:
        return case
    return replace(case, speedup_interval=speedup * error, efficiency_interval=speedup * error / more)


def _energy_method(energy: Mapping[str, Any]) -> str | None:
    if energy["source"] is None:
        return None
    if energy["modelled"]:
        return f"the model {energy['model']} W"
    return f"{energy['source']} ({' + '.join(sorted(energy['components']))})"


def _case(settings: dict[str, str], runs: Sequence[Mapping[str, Any]]) -> Case:
    """Average the runs. A figure is dropped unless all runs give it, and an energy unless all use one method."""
    rows, methods = list(map(figures, runs)), {_energy_method(run["energy"]) for run in runs}
    columns = {key: [value for row in rows if (value := row[key]) is not None] for key in rows[0]}
    complete = (key for key, values in columns.items() if len(values) == len(runs))
    keys = (key for key in complete if key not in ENERGY or len(methods) == 1)
    return Case(settings, {key: estimate(columns[key]) for key in keys}, methods.pop() if len(methods) == 1 else None)


def _counted_runs(commands: list[Command], runner: Runner, design: Design, progress: Progress) -> list[list[Report]]:
    """Collect each command's reports. The commands take turns, so that a drift in the machine's speed favours none."""
    runs: list[list[Report]] = [[] for _ in commands]
    for turn in progress((design.warmup + design.repeat) * len(commands), "runs"):
        done, number = divmod(turn, len(commands))
        run = partial(design.selection.report, commands[number], runner, {WITH_PEAK: "1"})
        report = run()
        # Repeat a run that had to compile, since not all of that time can be subtracted. An unprotected run is not
        # repeated, since it may have side effects.
        if done == design.warmup == 0 and runner.was_cold and not runner.unprotected:
            report = run()
        runner.pass_on(report["warnings"])
        if done >= design.warmup:
            runs[number].append(report)
    return runs


def measure(command: Command, runner: Runner, design: Design, progress: Progress) -> Measurement:
    if command.has("--record"):
        raise TricoreError("Leave out --record: what the runs write is not kept. Record a run by itself.")
    settings, notes = design.settings(), [] if design.selection.is_whole else [f"Figures are {design.selection}."]
    has_threads = "threads" in design.sweeps or command.has("--threads") or os.environ.get("TRICORE_THREADS")
    if "ranks" in design.sweeps and not has_threads:
        # Ranks would otherwise share out all the cores in every case, and more ranks would be no more workers.
        command = command.with_setting("threads", "1")
        notes.append("Each rank has one thread. For more, give the command --threads, or sweep them too.")
    commands = [reduce(lambda varied, item: varied.with_setting(*item), one.items(), command) for one in settings]
    by_case = _counted_runs(commands, runner, design, progress)
    cases, runs = list(map(_case, settings, by_case)), [run for some in by_case for run in some]
    scaling = design.scaling
    if scaling and design.selection.is_timed and not all("rate" in case.figures for case in cases):
        scaling = None
        notes.append("There is no speed-up: between two times only rates compare, and no kernel ran. Use --region.")
    if scaling:
        cases = [_scaled(case, cases, design) for case in cases]

    methods = list(dict.fromkeys(filter(None, (_energy_method(run["energy"]) for run in runs))))
    source = MIXED if len(methods) > 1 else next(filter(None, (run["energy"]["source"] for run in runs)), None)
    if source == MIXED:
        runner.pass_on([f"The runs' energies do not compare: they come from {' and from '.join(methods)}."])
    files = sorted({run["tuned"]["file"] for run in runs if run.get("tuned")})
    notes += [
        *dict.fromkeys(note for run in runs for note in run["energy"]["notes"]),
        *(f"Runs took settings from {file}. TRICORE_TUNED=off leaves them out." for file in files),
        *runner.notes(),
    ]
    return Measurement(str(command), cases, runs[-1].get("unit"), scaling, source, notes)
