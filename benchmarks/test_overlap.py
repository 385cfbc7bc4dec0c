"""How much communication is hidden on a link of 2 Gbit/s."""

import json
import sys

import pytest

from tests import jobs
from tricore_instrumentation.experiments.overlap import hidden

SLOW = (jobs.ROOT / "scripts/slow-network", "2gbit")
APP = "wave -n 2 --threads 1 --vp 2000 --shape 384,256,256 --spacing 10 --steps 48 --absorb 0"


def test_communication_hidden_on_a_slow_link(benchmark, figure, headline):
    if (trial := jobs.run(*SLOW, "true")).returncode:
        pytest.skip(f"needs a network namespace: {trial.stderr}")
    command = (*SLOW, sys.executable, "-m", "tricore", "overlap", "--json", "--repeat", 21, "--", *APP.split())
    result = json.loads(benchmark.pedantic(jobs.run, command, {"timeout": 900}, rounds=1).stdout)
    for part in ("communication", "computation"):
        figure(f"{part} alone, s", result[part]["samples"])
    for name, row in result["strategies"].items():
        figure(f"{name}, s", row["samples"])
        turns = zip(result["communication"]["samples"], result["computation"]["samples"], row["samples"], strict=True)
        shares = [hidden(*turn) for turn in turns]
        if name == "plain":
            figure("plain, share hidden", shares, "about 0")
        else:
            headline(f"hidden at 2 Gbit/s, `{name}`", row["samples"], "s", "all communication", shares, 0.9)
