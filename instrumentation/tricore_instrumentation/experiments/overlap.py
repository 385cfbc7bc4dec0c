"""How much of its communication each strategy hides, by the definition of the Intel MPI Benchmarks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import pi, sqrt
from statistics import median, pvariance
from typing import Any

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.experiments.command_line import WITH_PEAK, Command, names_outputs
from tricore_instrumentation.experiments.runner import Progress, Report, Runner
from tricore_instrumentation.formatting import duration
from tricore_instrumentation.record.summary import SOLVE, is_outermost

STRATEGIES = ("plain", "edges-first", "streams")
_PARTS = ("communication", "computation")
#: The runs of a turn. Computing is what drifts most, so the runs that overlap it come right before and after its own.
_TURN = ("communication", "edges-first", "computation", "streams", "plain")
#: The prior for a run's noise: a share of its time, plus some seconds. It has the weight of one run.
_NOISE_SHARE, _NOISE_SECONDS = 0.05, 0.01
#: With more uncertainty than this, the hidden share could be anything from none to all, and is not reported.
_MOST_UNCERTAINTY = 0.5


@dataclass(frozen=True)
class Timing:
    """The figures of one kind of run, as medians over the repeats."""

    seconds: float
    share_of_peak: float | None
    joules: float | None
    samples: list[float]
    """The seconds of each repeat."""
    hidden: float | None = None
    """The share of communication that is hidden. None for a partial run, and where noise is too large to tell."""
    uncertainty: float | None = None
    """How far `hidden` may be off either way."""

    @property
    def verdict(self) -> str | None:
        if self.uncertainty is None:
            return None
        return "too small to tell" if self.hidden is None else f"{self.hidden:.0%} ± {100 * self.uncertainty:.0f}"


@dataclass(frozen=True)
class Overlap:
    strategies: dict[str, Timing]
    communication: Timing
    computation: Timing
    region: str
    energy_source: str | None
    notes: list[str]

    @property
    def rows(self) -> dict[str, Timing]:
        return {"communication alone": self.communication, "computation alone": self.computation} | self.strategies


def _share_saved(communication: float, computation: float, both: float) -> float:
    return (communication + computation - both) / max(min(communication, computation), 1e-12)


def hidden(communication: Sequence[float], computation: Sequence[float], both: Sequence[float]) -> float:
    """The median share over the turns, given the seconds in each. A drift between the turns then cancels."""
    return min(1.0, max(0.0, median(map(_share_saved, communication, computation, both))))


def _standard_error(communication: Timing, computation: Timing, both: Timing) -> float:
    kinds, count = (communication, computation, both), len(both.samples)
    shorter = max(min(communication.seconds, computation.seconds), 1e-12)
    assumed = sum(((_NOISE_SHARE * kind.seconds + _NOISE_SECONDS) / shorter) ** 2 for kind in kinds)
    of_one_turn = pvariance([*map(_share_saved, *(kind.samples for kind in kinds))]) + assumed / count
    return sqrt(of_one_turn / count * (pi / 2 if count > 2 else 1))


def judged(communication: Timing, computation: Timing, strategies: dict[str, Timing]) -> dict[str, Timing]:
    """Add each strategy's hidden share and its uncertainty.

    The uncertainty is two standard errors, plus the share that `plain` seems to hide. As `plain` overlaps nothing, that
    share is the method's bias: mostly Python's overhead, which both partial runs contain.
    """
    alone = communication.samples, computation.samples
    bias, found = hidden(*alone, strategies["plain"].samples), {}
    for name, both in strategies.items():
        uncertainty = bias + 2 * _standard_error(communication, computation, both)
        share = hidden(*alone, both.samples) if uncertainty <= _MOST_UNCERTAINTY else None
        found[name] = replace(both, hidden=share, uncertainty=uncertainty)
    return found


def _regions(run: Report, name: str) -> list[dict[str, Any]]:
    return [region for region in run["summary"]["regions"] if is_outermost(region["path"], name)]


def _choose_region(run: Report, wanted: str | None) -> str:
    """Find the region with the time loop. Start-up is neither communication nor computation, so it is not timed."""
    working = [region for region in run["summary"]["regions"] if region["compute"]]
    names, outer = sorted({r["path"][-1] for r in working}), [r["path"][0] for r in working if len(r["path"]) == 1]
    if (name := wanted or (SOLVE if SOLVE in names else outer[0] if len(outer) == 1 else "")) in names:
        return name
    if not run["summary"]["kernels"]:
        raise TricoreError("The program runs no tricore kernel, so it has no strategy to vary. Use `tricore measure`.")
    if not names:
        raise TricoreError('Put the time loop, and its batch, inside `with tc.region("solve"):`, for it to be timed.')
    raise TricoreError(f"Say with --region which region holds the time loop: {', '.join(map(repr, names))}.")


def _calls(run: Report) -> dict[str, int]:
    return {kernel["name"]: kernel["calls"] for kernel in run["summary"]["kernels"]}


def _timing(runs: list[Report], region: str, peak: float) -> Timing:
    is_app = "result" in runs[0]
    in_region = (sum(entry["seconds"] - entry["setup"] for entry in _regions(run, region)) for run in runs)
    samples = [run["seconds"] for run in runs] if is_app else list(in_region)
    seconds, flops = median(samples), sum(entry["flops"] for entry in _regions(runs[0], region))
    watts = [run["energy"]["watts"] for run in runs]
    joules = None if None in watts else median(power * time for power, time in zip(watts, samples, strict=True))
    return Timing(seconds, flops / seconds / 1e9 / peak if peak else None, joules, samples)


def overlap(command: Command, runner: Runner, repeat: int, region: str | None, progress: Progress) -> Overlap:
    """Time each strategy and each part alone. The runs take turns, so that a drift in speed favours none of them."""
    if runner.unprotected and names_outputs(command.job):
        raise TricoreError(
            "With --unprotected, leave out the app's output files: the partial runs would fill them with nonsense."
        )
    if not command.has("-n", "--ranks") and len(command.launcher) < 2:
        command = command.with_setting("ranks", "2")

    def run(name: str) -> Report:
        part, strategy = (name, "plain") if name in _PARTS else ("both", name)
        variables = {"TRICORE_PART": f"{part}:{region or ''}", WITH_PEAK: "1"}
        report = runner.report(command.with_setting("strategy", strategy), variables)
        if part == "both":  # A partial run computes meaningless values, so its warnings are dropped.
            runner.pass_on(report["warnings"])
        return report

    first = run("plain")  # This run is not counted. It fills the compiler's cache.
    region = _choose_region(first, region if command.script else None)
    if not first["summary"]["messages"]:
        raise TricoreError("This run sends no message, so there is nothing to hide. Give it more ranks, with -n.")
    runs: dict[str, list[Report]] = {name: [] for name in _TURN}
    there_and_back = _TURN + _TURN[::-1]  # A steady drift then errs as often one way as the other.
    for number in progress(repeat * len(_TURN), "runs"):
        runs[name := there_and_back[number % len(there_and_back)]].append(latest := run(name))
        if _calls(latest) != _calls(first):
            raise TricoreError(
                f"The run '{name}' made other calls than 'plain', so their times do not compare. Fix the number of "
                "steps, with --iterations or --steps, so that it does not depend on the values."
            )

    peak = max(report["peak_gflops"] or 0 for name in _TURN for report in runs[name])
    parts = _timing(runs["communication"], region, 0), _timing(runs["computation"], region, peak)
    strategies = judged(*parts, {name: _timing(runs[name], region, peak) for name in STRATEGIES})
    notes = [*first["energy"]["notes"], *runner.notes()]
    if any(timing.hidden is None for timing in strategies.values()):
        shorter, name = min(zip((part.seconds for part in parts), _PARTS, strict=True))
        advice = f"The {name} alone takes {duration(shorter)}, which is too small to tell from noise and overhead."
        notes.insert(0, f"{advice} Take a larger grid, or raise --repeat.")
    return Overlap(strategies, *parts, region, first["energy"]["source"], notes)
