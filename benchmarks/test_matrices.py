"""On two cores: `tricore cg` beside PETSc, and `tricore matmul` beside NumPy."""

import numpy as np
import pytest

from benchmarks.turns import PEERS, RANKS, app, in_turns, output, petsc_job
from tests import jobs

POINTS, ITERATIONS, SIZE, ROUNDS = 96, 100, 4096, 3
CG = f"cg --poisson {POINTS} --iterations {ITERATIONS}"
SCRIPT = (PEERS / "petsc_cg.py", "--size", POINTS, "--iterations", ITERATIONS)


def beside_petsc(benchmark, figure, case, options, solve):
    """tricore's milliseconds for an iteration, and its lead over the quickest of PETSc's forms in each round."""
    times = {}

    def one_round():
        runs = petsc_job(*SCRIPT, *options, "aij", "sbaij", "sell")
        best = min(runs.values(), key=lambda run: run["seconds"])
        for name, run in (runs | {"PETSc": best, "tricore": solve()}).items():
            assert run["residual"] == pytest.approx(best["residual"], rel=1e-6)
            times.setdefault(name, []).append(1000 * run["seconds"] / ITERATIONS)

    benchmark.pedantic(one_round, rounds=ROUNDS)
    for name, samples in times.items():
        figure(f"{case}, ms an iteration: {name}", samples)
    return times["tricore"], np.divide(times["PETSc"], times["tricore"])


def test_cg_beside_petsc(benchmark, figure, headline, limit):
    def solve():
        found = app(f"{CG} {RANKS}")
        return found | found["result"]

    own, leads = beside_petsc(benchmark, figure, "CG", [], solve)
    headline("CG 96³, on 2 ranks", own, "ms a step", "PETSc", leads, 1.3, limit(f"{CG} {RANKS}"))


def test_cg_with_varying_coefficients_beside_petsc(benchmark, figure, headline):
    def solve():
        return output(jobs.python(*SCRIPT, "--varying", "tricore", ranks=2))["tricore"]

    own, leads = beside_petsc(benchmark, figure, "CG, varying", ["--varying"], solve)
    headline("CG 96³ with varying coefficients, on 2 ranks", own, "ms a step", "PETSc", leads, 1.3)


def test_matmul_beside_numpy(benchmark, figure, headline, limit):
    product = f"matmul --size {SIZE} {RANKS}"

    def rate():
        found = app(product)
        assert found["result"]["error"] < 1e-12
        return found["rate"]

    contenders = {
        "NumPy": lambda: output(jobs.python(PEERS / "numpy_matmul.py", SIZE, OMP_NUM_THREADS=2)),
        "tricore": rate,
    }
    rates = in_turns(benchmark, contenders, ROUNDS)
    for name, samples in rates.items():
        figure(f"matmul, GFLOP/s: {name}", samples)
    peer, own = rates.values()
    headline("matmul 4096², on 2 ranks", own, "GFLOP/s", "NumPy", own / peer, 0.9, limit(product))
