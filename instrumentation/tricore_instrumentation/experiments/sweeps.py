"""Repeat a run, over a sweep of settings, and give means with their intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from math import prod, sqrt
from statistics import fmean, stdev
from typing import Any

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.experiments.overlap import Progress
from tricore_instrumentation.experiments.runner import Runner
from tricore_instrumentation.experiments.runs import WITH_PEAK, Command

WORKERS = ("ranks", "threads")
ENERGY = ("joules", "watts", "nj_per_point", "gflops_per_watt")
#: The power of the time with which each figure goes.
_WITHOUT_COMPILING = {"joules": 1, "nj_per_point": 1, "gflops_per_watt": -1, "share_of_peak": -1}
_SPELLINGS = {"n": "ranks", "rank": "ranks", "thread": "threads", "strategies": "strategy", "devices": "device"}
_MOST_RUNS = 100_000


@dataclass(frozen=True)
class Estimate:
    mean: float
    interval: float | None
    """Half the width of the 95% Student interval. One run has none."""
    least: float
    most: float
    samples: list[float]


@dataclass(frozen=True)
class Case:
    settings: dict[str, str]
    figures: dict[str, Estimate]
    """Of `seconds`, `rate`, `share_of_peak` and those of `ENERGY`, those that the runs give."""
    speedup: float | None = None
    efficiency: float | None = None


@dataclass(frozen=True)
class Measurement:
    command: str
    cases: list[Case]
    unit: str | None
    scaling: str | None
    """Where ranks or threads are swept: "weak" if the problem changes with them, else "strong"."""
    energy_source: str | None
    notes: list[str]


def estimate(samples: Sequence[float]) -> Estimate:
    from scipy.special import stdtrit

    count = len(samples)
    interval = float(stdtrit(count - 1, 0.975)) * stdev(samples) / sqrt(count) if count > 1 else None
    return Estimate(fmean(samples), interval, min(samples), max(samples), list(samples))


def parse_sweeps(texts: Sequence[str]) -> dict[str, list[str]]:
    sweeps: dict[str, list[str]] = {}
    for text in texts:
        key, _, values = text.partition("=")
        key, own = _SPELLINGS.get(key := key.strip().lstrip("-"), key), [value.strip() for value in values.split(",")]
        if not key or not all(own) or key in sweeps:
            raise TricoreError(
                f"--sweep is {text!r}, but must be a new KEY=A,B,…, as in ranks=1,2 or shape=64x64,96x96."
            )
        if key in WORKERS and not all(value.isdecimal() and int(value) for value in own):
            raise TricoreError(f"--sweep is {text!r}, but {key} must be positive whole numbers.")
        sweeps[key] = own
    return sweeps


def figures(run: Mapping[str, Any]) -> dict[str, float | None]:
    found = {"share_of_peak": run["share_of_peak"]} | {key: run["energy"][key] for key in ENERGY}
    seconds = run["seconds"] - (0 if "result" in run else run["summary"]["time"]["setup"])
    for key, power in _WITHOUT_COMPILING.items():
        found[key] = found[key] and found[key] * (seconds / run["seconds"]) ** power
    return {"seconds": seconds, "rate": run.get("rate")} | found


def workers(case: Case) -> int:
    return prod(int(case.settings.get(key, 1)) for key in WORKERS)


def _scaled(case: Case, cases: Sequence[Case], is_weak: bool) -> Case:
    """Against the fewest workers with the same other settings. Rates are compared where there are any."""

    def others(own: Case) -> list[str]:
        return [] if is_weak else [value for key, value in own.settings.items() if key not in WORKERS]

    base = min((own for own in cases if others(own) == others(case)), key=workers)
    more = workers(case) / workers(base)
    if "rate" in case.figures and "rate" in base.figures and base.figures["rate"].mean:
        speedup = case.figures["rate"].mean / base.figures["rate"].mean
    else:
        speedup = base.figures["seconds"].mean / case.figures["seconds"].mean * (more if is_weak else 1)
    return replace(case, speedup=speedup, efficiency=speedup / more)


def measure(
    command: Command,
    runner: Runner,
    sweeps: Mapping[str, list[str]],
    together: bool,
    repeat: int,
    warmup: int,
    progress: Progress,
) -> Measurement:
    """Sweeps give every combination or, `together`, move in step. The cases take turns."""
    if command.has("--record"):
        raise TricoreError("Leave out --record: what the runs write is not kept. Record a run by itself.")
    if together and len({len(values) for values in sweeps.values()}) != 1:
        raise TricoreError("With --together, give sweeps that have the same number of values.")
    if (1 if together else prod(map(len, sweeps.values()))) * (repeat + warmup) > _MOST_RUNS:
        raise TricoreError(f"That would be over {_MOST_RUNS:,} runs. Sweep fewer values, or repeat less.")
    chosen = zip(*sweeps.values(), strict=True) if together else product(*sweeps.values())
    settings = [dict(zip(sweeps, values, strict=True)) for values in chosen]
    commands = [reduce(lambda own, item: own.with_setting(*item), own.items(), command) for own in settings]
    turns = progress((warmup + repeat) * len(commands), "runs")
    runs = []
    for turn in turns:
        runs.append(runner.report(commands[turn % len(commands)], {WITH_PEAK: "1"}))
        runner.pass_on(runs[-1]["warnings"])

    cases = []
    for number, own in enumerate(settings):
        rows = [figures(run) for run in runs[warmup * len(settings) + number :: len(settings)]]
        columns = {key: [value for row in rows if (value := row[key]) is not None] for key in rows[0]}
        cases.append(Case(own, {key: estimate(values) for key, values in columns.items() if len(values) == repeat}))
    scaling = None
    if any(key in sweeps for key in WORKERS):
        is_weak = together and any(key not in (*WORKERS, "strategy", "device") for key in sweeps)
        scaling, cases = "weak" if is_weak else "strong", [_scaled(case, cases, is_weak) for case in cases]
    energy = runs[-1]["energy"]
    files = {run["tuned"]["file"] for run in runs if run.get("tuned")}
    notes = [
        *energy["notes"],
        *(f"Runs took settings from {file}. TRICORE_TUNED=off leaves them out." for file in files),
        *runner.notes(),
    ]
    return Measurement(str(command), cases, runs[-1].get("unit"), scaling, energy["source"], notes)
