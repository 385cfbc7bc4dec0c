"""How much communication is hidden on a link of 2 Gbit/s."""

import sys

import pytest

from benchmarks.turns import in_turns, output
from tests import jobs
from tricore_instrumentation.experiments.overlap import hidden

SLOW = (jobs.ROOT / "scripts/slow-network", "2gbit")
PARTS = ("communication", "computation")
APP = "wave -n 2 --threads 1 --vp 2000 --shape 384,256,256 --spacing 10 --steps 48 --absorb 0"


def test_communication_hidden_on_a_slow_link(benchmark, figure, headline):
    if (trial := jobs.run(*SLOW, "true")).returncode:
        pytest.skip(f"needs a network namespace: {trial.stderr}")
    command = (*SLOW, sys.executable, "-m", "tricore", "overlap", "--json", "--repeat", 3, "--", *APP.split())
    runs = in_turns(benchmark, {"overlap": lambda: output(jobs.run(*command, timeout=900))}, rounds=5)["overlap"]
    for part in PARTS:
        figure(f"{part} alone, s", [run[part]["seconds"] for run in runs])
    for name in runs[0]["strategies"]:
        seconds = [run["strategies"][name]["seconds"] for run in runs]
        shares = [hidden(*(run[part]["samples"] for part in PARTS), run["strategies"][name]["samples"]) for run in runs]
        if name == "plain":
            figure("plain, share hidden", shares, "about 0")
        else:
            headline(f"hidden at 2 Gbit/s, `{name}`", seconds, "s", "all communication", shares, 0.8)
            figure(f"{name}, the least of five runs", [min(shares)], "0.8 or more")
