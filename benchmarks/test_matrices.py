"""On two cores: `tricore cg` beside PETSc and SciPy, and `tricore matmul` beside NumPy."""

import json

import numpy as np
import pytest

from tests import jobs

PEERS = jobs.ROOT / "benchmarks" / "peers"
POINTS, ITERATIONS, SIZE, ROUNDS = 96, 100, 4096, 3
CG = f"cg --poisson {POINTS} --iterations {ITERATIONS} --json"
#: The same matrix, kept as single rows: what a matrix with no repeated pattern gets.
WITHOUT_BANDS = (
    "import sys, numpy; from tricore.linalg import bands; from tricore.cli.main import main; "
    "bands._band_starts = lambda *_: numpy.zeros(0, int); main(sys.argv[1:])"
)


def output(job):
    assert job.returncode == 0, job.stderr
    return json.loads(job.stdout)


def peer_cg(*variants):
    options = [PEERS / "petsc_cg.py", "--size", POINTS, "--iterations", ITERATIONS, *variants]
    if variants == ("scipy",):
        return output(jobs.python(*options, OMP_NUM_THREADS=2))
    tools = jobs.ROOT / ".venv-petsc" / "bin"
    if not tools.exists():
        pytest.skip("needs PETSc's environment, which scripts/benchmark makes")
    launch = [tools / "mpiexec", "-bind-to", "core", "-n", 2, tools / "python"]
    found = output(jobs.run(*launch, *options, OMP_NUM_THREADS=1))
    return {f"PETSc {name}": figures for name, figures in found.items()}


def test_cg_beside_petsc(benchmark, figure):
    """PETSc's time is that of its quickest storage in each round."""
    times = {}

    def one_round():
        runs = peer_cg("aij", "sbaij", "sell")
        best = min(runs.values(), key=lambda run: run["seconds"])
        own = {
            "2 ranks": jobs.tricore(*CG.split(), "-n", 2),
            "2 threads": jobs.tricore(*CG.split(), "--threads", 2),
            "2 ranks, no bands": jobs.python("-c", WITHOUT_BANDS, *CG.split(), ranks=2),
        }
        runs |= {name: (found := output(job)) | found["result"] for name, job in own.items()}
        for name, run in (runs | peer_cg("scipy") | {"PETSc": best}).items():
            assert run["residual"] == pytest.approx(best["residual"], rel=1e-6)
            times.setdefault(name, []).append(1000 * run["seconds"] / ITERATIONS)

    benchmark.pedantic(one_round, rounds=ROUNDS)
    for name, samples in times.items():
        figure(f"CG, ms an iteration: {name}", samples)
    figure("CG: 2 ranks / PETSc on 2 ranks", np.divide(times["PETSc"], times["2 ranks"]), "1 or more")
    figure("CG: 2 ranks, no bands / PETSc on 2 ranks", np.divide(times["PETSc"], times["2 ranks, no bands"]))
    figure("CG: 2 ranks / SciPy", np.divide(times["scipy"], times["2 ranks"]))


@pytest.mark.parametrize("strategy", ["auto", "edges-first", "streams"])
def test_matmul_beside_numpy(benchmark, figure, strategy):
    own, numpy = [], []

    def one_round():
        numpy.append(output(jobs.python(PEERS / "numpy_matmul.py", SIZE, OMP_NUM_THREADS=2)))
        found = output(jobs.tricore("matmul", "--size", SIZE, "-n", 2, "--strategy", strategy, "--json"))
        assert found["result"]["error"] < 1e-12
        own.append(found["rate"])

    benchmark.pedantic(one_round, rounds=ROUNDS + 2 * (strategy == "auto"))
    figure("matmul, GFLOP/s: NumPy on 2 threads", numpy)
    figure(f"matmul, GFLOP/s: 2 ranks, {strategy}", own)
    figure(f"matmul: 2 ranks, {strategy} / NumPy", np.divide(own, numpy), "0.9 or more" * (strategy == "auto"))
