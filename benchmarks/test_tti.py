"""Fletcher's TTI, order 8, float32, 256³, all coefficients varying, on two threads: tricore beside Devito."""

import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from tests import jobs

SIZE, STEPS, ROUNDS = 256, 8, 7
BLOCKS = ["16x8", "16x16", "32x16", "16x32", "32x32", "64x32", "32x64", "64x64"]
#: Devito's two best sets of options, of those in its script.
OPTIONS = ["rotating", "uncollected"]


@contextmanager
def contender(script, *options):
    """A process that runs a shot, and gives its rate, for each call."""
    python, settings = sys.executable, {"TRICORE_THREADS": "2"}
    if script == "devito_tti.py":
        python, settings = jobs.ROOT / ".venv-devito/bin/python", {"OMP_NUM_THREADS": "2", "OMP_PROC_BIND": "true"}
        if not python.exists():
            pytest.skip("needs Devito's environment, which scripts/benchmark makes")
    command = list(map(str, [python, jobs.ROOT / "benchmarks" / "peers" / script, *options]))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=os.environ | settings, **pipes) as process:

        def rate(setting, steps=STEPS):
            print(setting, steps, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield rate
    assert process.returncode == 0


def best_setting(peers):
    """The fastest of all, and then of the three best again, so that luck does not choose it."""
    rates = {(name, block): rate(block, 2) for name, rate in peers.items() for block in BLOCKS}
    return max(sorted(rates, key=rates.get)[-3:], key=lambda setting: peers[setting[0]](setting[1], 4))


def test_both_compute_the_same_field(benchmark, figure, tmp_path):
    """The wave has come back from the rim by then."""
    ours, theirs = tmp_path / "tricore.npy", tmp_path / "devito.npy"
    with (
        contender("tricore_tti.py", "--size", 48, "--output", ours) as tricore,
        contender("devito_tti.py", "--size", 48, "--output", theirs) as devito,
    ):
        benchmark.pedantic(lambda: (tricore("staged", 150), devito("8x8", 150)), rounds=1)
    difference = np.abs(np.load(ours) - np.load(theirs)).max() / np.abs(np.load(theirs)).max()
    figure("TTI: largest difference from Devito / largest value", [float(difference)])
    assert difference < 1e-3


def test_beside_devito(benchmark, figure):
    with (
        contender("tricore_tti.py", "--size", SIZE) as tricore,
        contender("devito_tti.py", "--size", SIZE, "--options", OPTIONS[0]) as first,
        contender("devito_tti.py", "--size", SIZE, "--options", OPTIONS[1]) as second,
    ):
        peers = dict(zip(OPTIONS, (first, second), strict=True))
        for rate in peers.values():
            rate(BLOCKS[0], 1)  # Nothing is timed until both are built.
        tricore("staged", 48), tricore("direct", 12)  # Compile, and tune the tiles, as Devito has its blocks tuned.
        options, block = best_setting(peers)
        contenders = {
            f"Devito, {options}, block {block}": lambda: peers[options](block),
            "staged": lambda: tricore("staged"),
            "direct": lambda: tricore("direct", STEPS // 2),
        }
        rates = {name: [] for name in contenders}
        benchmark.pedantic(lambda: [rates[name].append(run()) for name, run in contenders.items()], rounds=ROUNDS)

    for name, samples in rates.items():
        figure(f"TTI, GPts/s: {name}", samples)
    devito, staged, direct = map(np.array, rates.values())
    figure("TTI: staged / Devito", staged / devito, "1.8 or more")
    figure("TTI: staged / direct", staged / direct)
