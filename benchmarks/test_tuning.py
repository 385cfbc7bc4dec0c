"""What `tricore tune` finds and gains, on programs with known faults."""

import json
import sys

import pytest

from tests import jobs

SLOW = (jobs.ROOT / "scripts/slow-network", "2gbit")
EXAMPLES = jobs.ROOT / "examples"
#: For each: whether it runs on the slow link, its budget, its command, its environment, and what should come of it.
CASES = {
    "mhd": (False, 90, "mhd --size 2048 --steps 50 --storage-order interleaved", {}, "at least 1.2, by planar"),
    "walls": (False, 30, f"{EXAMPLES}/two_kernels.py --sweeps 10 --walls 2000", {}, "interleaved"),
    "sweeps": (
        *(False, 25, f"{EXAMPLES}/two_kernels.py --sweeps 200 --walls 100"),
        *({"TRICORE_STORAGE_ORDER": "interleaved"}, "planar"),
    ),
    "laplace": (
        True,
        50,
        "laplace -n 2 --method jacobi --size 256,256,256 --iterations 100 --strategy plain",
        {},
        "not plain",
    ),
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
