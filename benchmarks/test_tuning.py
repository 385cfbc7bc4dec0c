"""What `tricore tune` finds and gains, on programs with known faults."""

import json
import sys

import pytest

from tests import jobs
from tricore_instrumentation import advise, read_record

SLOW = (jobs.ROOT / "scripts/slow-network", "2gbit")
EXAMPLES = jobs.ROOT / "examples"
JACOBI = "laplace -n 2 --method jacobi --strategy plain"
#: For each: whether it runs on the slow link, its budget, its command, its environment, and what should come of it.
CASES = {
    "mhd": (False, 90, "mhd --size 2048 --steps 50 --storage-order interleaved", {}, "at least 1.2, by planar"),
    "walls": (False, 30, f"{EXAMPLES}/two_kernels.py --sweeps 10 --walls 400", {}, "interleaved"),
    "sweeps": (
        *(False, 25, f"{EXAMPLES}/two_kernels.py --sweeps 300 --walls 10"),
        *({"TRICORE_STORAGE_ORDER": "interleaved"}, "planar"),
    ),
    "cube": (True, 50, f"{JACOBI} --size 256,256,256 --iterations 100", {}, "not plain"),
    "square": (True, 40, f"{JACOBI} --size 2000 --iterations 1000", {}, "not plain"),
    "by hand": (True, 50, f"run -n 2 {EXAMPLES}/blocking_jacobi.py", {}, "a change to the source"),
}


@pytest.mark.parametrize("name", CASES)
def test_tuning(name, benchmark, figure, tmp_path):
    is_slow, budget, words, environment, target = CASES[name]
    if is_slow and (trial := jobs.run(*SLOW, "true")).returncode:
        pytest.skip(f"needs a network namespace: {trial.stderr}")
    command = (*SLOW * is_slow, sys.executable, "-m", "tricore", "tune", "--json", "--budget", budget, "--")
    job = benchmark.pedantic(jobs.run, (*command, *words.split()), {"cwd": tmp_path, **environment}, rounds=1)
    assert job.returncode == 0, job.stderr
    benchmark.extra_info["outcome"] = found = json.loads(job.stdout)
    kept = "; ".join(own["change"] for own in found["attempts"] if own["verdict"] == "kept")
    figure(f"{name}: speed-up by {kept or 'nothing'}", [found["speedup"]], target)
    figure("  its lower bound", [found["at_least"] or 1])
    figure("  seconds gained", [(found["before"] or 0) - (found["after"] or 0)])
    figure("  as estimated", [sum(own["gain"] or 0 for own in found["findings"])])


@pytest.mark.parametrize("rule", ["division-stalls", "storage-order", "unroll-factor", "unbatched-loop"])
def test_estimated_gain(rule, benchmark, figure, tmp_path):
    def recorded(state, turn):
        folder = tmp_path / f"{state}-{turn}"
        job = jobs.python(jobs.ROOT / "tests/advice/faults/alone.py", state, rule, TRICORE_RECORD=folder, TEST_LENGTH=6)
        assert job.returncode == 0, job.stderr
        return read_record(folder)

    pairs = benchmark.pedantic(lambda: [(recorded("faulty", k), recorded("repaired", k)) for k in range(3)], rounds=1)
    figure(f"{rule}: seconds gained", [a.summary.time["compute"] - b.summary.time["compute"] for a, b in pairs])
    figure("  as estimated", [sum(own.gain for own in advise(a).findings if own.rule == rule) for a, _ in pairs])
