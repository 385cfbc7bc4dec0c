"""Acoustic waves, order 8, float32, 384³, on two cores: `tricore wave` beside Devito."""

import json

import numpy as np
import pytest

from tests import jobs

SIZE, STEPS, ROUNDS = 384, 72, 9
BLOCKS = [f"{x}x{y}" for x in (16, 32, 64, 192) for y in (8, 16, 32)]
SHOT = f"--vp 2000 --shape {SIZE},{SIZE},{SIZE} --spacing 10 --frequency 20 --dt 0.002 --absorb 0 --json"
LAYOUTS = {"1 rank × 2 threads": "--threads 2", "2 ranks × 1 thread": "-n 2 --threads 1"}


def output(job):
    assert job.returncode == 0, job.stderr
    return json.loads(job.stdout)


def tricore_rate(layout, steps=STEPS):
    return output(jobs.tricore("wave", *SHOT.split(), *layout.split(), "--steps", steps))["rate"]


def devito_rates(blocks, steps, levels):
    python = jobs.ROOT / ".venv-devito" / "bin" / "python"
    if not python.exists():
        pytest.skip("needs Devito's environment, which scripts/benchmark makes")
    options = ["--size", SIZE, "--steps", steps, "--buffers", levels, "--blocks", *blocks]
    script = jobs.ROOT / "benchmarks" / "peers" / "devito_acoustic.py"
    return output(jobs.run(python, script, *options, OMP_NUM_THREADS=2, OMP_PROC_BIND="true"))


def best_block(levels):
    """The fastest of all the blocks, and then of the four best again, so that luck does not choose it."""
    rates = devito_rates(BLOCKS, 16, levels)
    rates = devito_rates(sorted(rates, key=rates.get)[-4:], 48, levels)
    return max(rates, key=rates.get)


def test_beside_devito(benchmark, figure):
    in_place, usual = best_block(2), best_block(3)
    for layout in LAYOUTS.values():
        tricore_rate(layout, steps=300)  # Compile, and tune the tiles, as Devito has had its blocks tuned.
    best = f"Devito in place, block {in_place}"
    contenders = {
        f"Devito with its default 3 levels, block {usual}": lambda: devito_rates([usual], STEPS, 3)[usual],
        best: lambda: devito_rates([in_place], STEPS, 2)[in_place],
        **{name: lambda layout=layout: tricore_rate(layout) for name, layout in LAYOUTS.items()},
    }
    rates = {name: [] for name in contenders}
    benchmark.pedantic(lambda: [rates[name].append(run()) for name, run in contenders.items()], rounds=ROUNDS)

    for name, samples in rates.items():
        figure(f"GPts/s: {name}", samples)
    default, devito, threads, ranks = map(np.array, rates.values())
    figure("2 threads / Devito in place", threads / devito, "1.5 or more")
    figure("2 threads / Devito with 3 levels", threads / default)
    figure("2 ranks / 2 threads", ranks / threads, "0.85 or more")


def test_peak_memory(benchmark, figure, tmp_path):
    """With the model in a file."""
    np.lib.format.open_memmap(tmp_path / "vp.npy", "w+", np.float32, (SIZE,) * 3)[:] = 2000
    arguments = ["-m", "tricore", "wave", *SHOT.split(), "--vp", str(tmp_path / "vp.npy"), "--steps", "24"]
    script = (
        f"import resource, subprocess, sys\n"
        f"subprocess.run([sys.executable, *{arguments}], check=True, capture_output=True)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    kibibytes = benchmark.pedantic(lambda: output(jobs.python("-c", script)), rounds=1)
    figure("peak memory, MB", [kibibytes * 1024 / 1e6], f"under {1.3 * 3 * 4 * SIZE**3 / 1e6 + 300:.0f}")


@pytest.mark.parametrize("strategy", ["plain", "edges-first", "streams"])
def test_strategies_on_two_ranks(benchmark, figure, strategy):
    layout, rates = f"-n 2 --threads 1 --strategy {strategy}", []
    tricore_rate(layout, steps=200)
    benchmark.pedantic(lambda: rates.append(tricore_rate(layout) / tricore_rate("--threads 2")), rounds=3)
    figure(f"2 ranks with {strategy} / 2 threads", rates)
