"""What `overlap` and `measure` make of runs whose times are planted."""

import json
import random
from itertools import count

import numpy as np
import pytest

from tests import jobs, sandboxes
from tricore_instrumentation.experiments import plots
from tricore_instrumentation.experiments.command_line import Command
from tricore_instrumentation.experiments.estimates import estimate, ratio_error
from tricore_instrumentation.experiments.overlap import overlap
from tricore_instrumentation.experiments.sweeps import Design, measure, parse_sweeps

NO_ENERGY = dict.fromkeys(["joules", "watts", "nj_per_point", "gflops_per_watt", "source"]) | {"notes": []}
SUMMARY = {"regions": [{"path": ["solve"], "compute": 1, "flops": 1}], "kernels": [], "messages": 1}
WAVE = Command.parse(["wave", "-n", "2"], ["wave"])


class Planted:
    """It stands in for the runner. `seconds` gets a run's flags and variables by name."""

    unprotected = was_cold = False

    def __init__(self, seconds):
        self.seconds = seconds

    def report(self, command, variables):
        flags = {flag.lstrip("-"): value for flag, value in zip(command.job[1::2], command.job[2::2], strict=True)}
        fixed = {"result": {}, "share_of_peak": None, "peak_gflops": None, "summary": SUMMARY, "warnings": []}
        return fixed | {"seconds": self.seconds(flags | variables), "energy": NO_ENERGY}

    def pass_on(self, messages):
        assert not messages

    def notes(self):
        return []


def steps(count, _):
    return range(count)


def overlap_of(repeat, communication, computation, plain, overlapping, noise=0.0):
    rng = random.Random(0)

    def seconds(run):
        parts = {"communication": communication, "computation": computation}
        whole = plain if run["strategy"] == "plain" else overlapping
        return parts.get(run["TRICORE_PART"].partition(":")[0], whole) * rng.lognormvariate(0, noise)

    return overlap(WAVE, Planted(seconds), repeat, None, steps)


@pytest.mark.parametrize(
    "case",
    [
        pytest.param((1, 0.002, 0.001, 0.002, 0.002), id="a few milliseconds, once"),
        pytest.param((9, 1.0, 1.0, 1.1, 1.1), id="overhead that is in both parts"),
        pytest.param((3, 0.1, 10.0, 10.1, 10.0, 0.03), id="a part that is less than the other's noise"),
    ],
)
def test_overlap_says_when_it_is_too_small_to_tell(case):
    result = overlap_of(*case)
    assert [(row.hidden, row.verdict) for row in result.strategies.values()] == [(None, "too small to tell")] * 3
    assert "too small to tell" in result.notes[0]


@pytest.mark.parametrize(("repeat", "noise", "at_most"), [(1, 0, 1 / 3), (15, 0.02, 0.08)])
def test_overlap_finds_a_planted_share_within_its_uncertainty(repeat, noise, at_most):
    found = overlap_of(repeat, 1.0, 1.2, 2.2, 1.45, noise).strategies
    for name, truth in (("plain", 0), ("streams", 0.75)):
        assert abs(found[name].hidden - truth) < found[name].uncertainty < at_most


def test_a_drift_between_turns_leaves_the_hidden_share_certain():
    computing = iter([1.2, *np.repeat([1.2, 2.4, 1.6, 3.0, 2.0], 5)])  # The first run is no part of a turn.

    def seconds(run):
        part, own = run["TRICORE_PART"].partition(":")[0], next(computing)
        return {"communication": 1.0, "computation": own}.get(part, own + (1.0 if run["strategy"] == "plain" else 0.25))

    found = overlap(WAVE, Planted(seconds), 5, None, steps).strategies["streams"]
    assert found.hidden == pytest.approx(0.75)
    assert found.uncertainty < 0.1


def test_the_interval_of_a_ratio_holds_the_truth_19_times_in_20():
    rng, held = np.random.default_rng(0), 0
    for _ in range(2000):
        a, b = estimate(rng.normal(6, 0.5, 4).tolist()), estimate(rng.normal(2, 0.1, 4).tolist())
        held += abs(a.mean / b.mean - 3) < a.mean / b.mean * ratio_error(a, b)
    assert 0.935 < held / 2000 < 0.97


@pytest.mark.parametrize("flags", [[], ["--threads", "2"]])
def test_more_ranks_are_more_workers_though_by_default_they_share_out_the_cores(flags):
    """The program scales perfectly on a machine of eight cores."""

    def seconds(run):
        ranks = int(run["ranks"])
        return 8 / (ranks * int(run.get("threads", 8 // ranks)))

    design = Design(parse_sweeps(["ranks=1,2,4"]), repeat=1, warmup=0)
    cases = measure(Command.parse(["wave", *flags], ["wave"]), Planted(seconds), design, steps).cases
    assert [(case.speedup, case.efficiency) for case in cases] == [(1, 1), (2, 1), (4, 1)]
    assert cases[0].figures["seconds"].mean == (4 if flags else 8)


def test_a_scaling_plot_has_a_line_for_each_thread_count_with_intervals(tmp_path):
    """Ranks scale perfectly, and a second thread gains a half. Repeats take 0.9, 1 and 1.1 times as long."""
    turns = count()

    def seconds(run):
        return 12 / int(run["ranks"]) / (1.5 if run["threads"] == "2" else 1) * (0.9 + 0.1 * (next(turns) // 6))

    design = Design(parse_sweeps(["ranks=1,2,4", "threads=1,2"]), repeat=3, warmup=0)
    result = measure(WAVE, Planted(seconds), design, steps)
    _, speedup, efficiency = plots.measurement_figure(result).axes
    error = 2.776 * (2 * 0.1**2 / 3) ** 0.5  # Student's factor for four degrees of freedom.
    assert [line.get_label() for line in speedup.containers] == ["1 thread a rank", "2 threads a rank"]
    for panel, truth in ((speedup, [1.5, 3, 6]), (efficiency, [0.75] * 3)):
        line, _, [bars] = panel.containers[1]
        assert (list(line.get_xdata()), list(line.get_ydata())) == ([2, 4, 8], pytest.approx(truth))
        assert [np.ptp(bar[:, 1]) / 2 for bar in bars.get_segments()] == pytest.approx(np.multiply(truth, error), 1e-3)


COMPILER = """
import os, pathlib, time
if not (compiled := pathlib.Path(os.environ["NUMBA_CACHE_DIR"], "code")).exists():
    time.sleep(2)
    compiled.parent.mkdir()
    compiled.touch()
"""


@sandboxes.needed
def test_the_case_that_finds_the_cache_cold_does_not_pay_for_the_compiling(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "jit.py").write_text(COMPILER)
    words = ("--repeat", 1, "--warmup", 0, "--sweep", "strategy=plain,streams", "--json", "--", tmp_path / "jit.py")
    cases = json.loads(jobs.here("measure", *words).stdout)["cases"]
    assert [case["figures"]["seconds"]["mean"] < 1 for case in cases] == [True, True]


def test_energies_of_different_models_are_not_compared_without_a_word(tmp_path):
    (tmp_path / "idle.py").write_text("")
    words = ("--repeat", 1, "--warmup", 0, "--sweep", "model-watts=5+40,9+40", "--", tmp_path / "idle.py")
    job = jobs.here("measure", *sandboxes.FLAGS, *words)
    assert "warning: The runs' energies do not compare: they come from the model 5+40 W and from" in job.stderr
    assert ["the model 5+40 W" in line for line in job.stdout.splitlines()[1:3]] == [True, False]


PHASES = """
import sys, time, tricore as tc

time.sleep(1.5)
with tc.region("loop"):
    time.sleep(0.5)
"""


def test_a_region_or_a_stretch_is_measured_apart_from_the_rest(tmp_path):
    """A model of 100 W at idle and next to none for a busy core makes the energy a second measure of the time."""
    (tmp_path / "phases.py").write_text(PHASES)

    def measured(*flags):
        program = ("run", "--model-watts", "0.001+100", "-m", "phases")
        once = ("--repeat", 1, "--warmup", 0, "--unprotected")  # It writes nothing, and so no run need be repeated.
        return jobs.here("measure", *once, "--json", *flags, "--", *program, cwd=tmp_path)

    [case] = json.loads(measured("--region", "loop").stdout)["cases"]
    assert 0.5 <= case["figures"]["seconds"]["mean"] < 1.2
    assert case["figures"]["joules"]["mean"] == pytest.approx(100 * case["figures"]["seconds"]["mean"], rel=0.05)
    stretch = json.loads(measured("--from", 1, "--to", 1.25, "--sweep", "threads=1").stdout)
    assert stretch["cases"][0]["figures"]["seconds"]["mean"] == pytest.approx(0.25, abs=0.1)
    assert (stretch["scaling"], "no speed-up" in " ".join(stretch["notes"])) == (None, True)
    wrong = measured("--region", "lop")
    assert (wrong.returncode, "'loop'" in wrong.stderr) == (2, True)
