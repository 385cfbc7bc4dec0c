"""How much communication is hidden on a link of 2 Gbit/s."""

import json
import sys

import pytest

from tests import jobs

SLOW = (jobs.ROOT / "scripts/slow-network", "2gbit")
APP = "wave -n 2 --threads 1 --vp 2000 --shape 384,256,256 --spacing 10 --steps 48 --absorb 0"


def test_communication_hidden_on_a_slow_link(benchmark, figure):
    if (trial := jobs.run(*SLOW, "true")).returncode:
        pytest.skip(f"needs a network namespace: {trial.stderr}")
    command = (*SLOW, sys.executable, "-m", "tricore", "overlap", "--json", "--repeat", 5, "--", *APP.split())
    result = json.loads(benchmark.pedantic(jobs.run, command, {"timeout": 900}, rounds=1).stdout)
    for part in ("communication", "computation"):
        figure(f"{part} alone, s", result[part]["samples"])
    for name, row in result["strategies"].items():
        figure(f"{name}, s", row["samples"])
        figure(f"{name}, % hidden", [100 * row["hidden"]], "about 0" if name == "plain" else "at least 80")
