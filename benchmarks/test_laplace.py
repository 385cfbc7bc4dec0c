"""`tricore laplace` on two cores: Jacobi beside Numba, Devito and pystencils; multigrid beside PETSc and PyAMG."""

import numpy as np
import pytest

from benchmarks.turns import OPENMP, PEERS, THREADS, app, in_turns, output, petsc_job, program
from tests import jobs

#: Each peer's environment, and the settings from which its best is chosen.
JACOBI_PEERS = {
    "numba": ("peers", ["rows"]),
    "pystencils": ("peers", ["cached", "streaming"]),
    "devito": ("devito", ["rows", "32x512", "16x2048"]),
}

CHEBYSHEV = "-mg_levels_pc_type jacobi -mg_levels_ksp_chebyshev_eigenvalues 0.4,2 -mg_levels_ksp_max_it 3"
SOR = "-mg_levels_ksp_type richardson -mg_levels_pc_type sor -mg_levels_ksp_max_it 1"
FULL = "-pc_mg_type full -ksp_type richardson"
PETSC_SETTINGS = {
    "CG with V-cycles of SOR": SOR,
    "full cycles of Chebyshev": f"{CHEBYSHEV} {FULL}",
    "full cycles of SOR": f"{SOR} {FULL}",
}
#: The whole call, with all that `seconds` leaves out: tracing, loading code, planning, and filling the fields.
WHOLE_CALL = """
import json, sys, time
import numpy as np
import tricore as tc
from tricore_apps.laplace import laplace

rhs, grid = np.load(sys.argv[1]), tc.Grid(1)
tc.summary()  # All ranks are here.
start = time.perf_counter()
solution = laplace(rhs=rhs, tol=1e-8)
whole, largest = time.perf_counter() - start, solution.u.gather().max()
if grid.rank == 0:
    print(json.dumps({"seconds": whole, "solve": solution.seconds, "residual": solution.residual, "largest": largest}))
"""


def sweeps_for(size, points):
    return max(4, int(points / size**2) // 2 * 2)


def peer_jacobi(peer, size, settings, sweeps):
    command = program(JACOBI_PEERS[peer][0]), PEERS / "jacobi.py", peer, "--size", size, "--sweeps", sweeps
    return output(jobs.run(*command, "--settings", *settings, **OPENMP))


@pytest.mark.parametrize("size", [1000, 4000])
def test_jacobi(benchmark, figure, headline, limit, size, tmp_path):
    """A peer's rate does not depend on the number of sweeps. tricore's includes its checks of the residual."""
    few, trial = sweeps_for(size, 5e8), sweeps_for(size, 2e8)
    sweeps = f"laplace --method jacobi --size {size} {THREADS} --iterations"
    app(f"{sweeps} {trial + 2} --output {tmp_path / 'u.npy'}")
    expected, many = np.load(tmp_path / "u.npy").sum(), sweeps_for(size, 8e9)
    contenders = {}
    for peer, (_, settings) in JACOBI_PEERS.items():
        tried = peer_jacobi(peer, size, settings, trial)
        assert [found["sum"] for found in tried.values()] == pytest.approx([expected] * len(tried), rel=1e-12)
        best = max(tried, key=lambda setting, tried=tried: tried[setting]["rate"])
        contenders[f"{peer}, {best}"] = lambda peer=peer, best=best: peer_jacobi(peer, size, [best], few)[best]["rate"]
    app(f"{sweeps} {4 * many}")  # Tune the tiles.
    contenders["tricore"] = lambda: app(f"{sweeps} {many}")["rate"]
    rates = in_turns(benchmark, contenders, rounds=3)

    for name, samples in rates.items():
        figure(f"Jacobi {size}², GPts/s: {name}", samples)
    fastest = max((rates[name] for name in rates if "tricore" not in name), key=np.median)
    own, target, share = rates["tricore"], 3 if size == 4000 else 1.4, limit(f"{sweeps} {many}")
    headline(f"Jacobi {size}²", own, "GPts/s", "the fastest of three", own / fastest, target, share)


@pytest.fixture
def rhs(tmp_path):
    """Noise with a mean, so that every wavelength is in it."""
    np.save(tmp_path / "rhs.npy", np.random.default_rng(0).random((2049, 2049)))
    return tmp_path / "rhs.npy"


def tricore_poisson(rhs, ranks=None, **environment):
    return output(jobs.python("-c", WHOLE_CALL, rhs, ranks=ranks, TRICORE_THREADS=1 if ranks else 2, **environment))


def petsc_poisson(rhs, options):
    return petsc_job("petsc_poisson.py", rhs, "-pc_mg_levels", 7, *options.split())


def column(runs, key):
    return np.array([run[key] for run in runs])


def test_poisson_beside_petsc(benchmark, figure, headline, limit, rhs):
    best = min(PETSC_SETTINGS, key=lambda name: petsc_poisson(rhs, PETSC_SETTINGS[name])["seconds"])
    first = tricore_poisson(rhs, TRICORE_CACHE=rhs.parent / "empty")
    tricore_poisson(rhs), tricore_poisson(rhs, ranks=2)  # Fill the cache of compiled kernels.
    contenders = {
        f"PETSc, {best}": lambda: petsc_poisson(rhs, PETSC_SETTINGS[best]),
        "tricore, 2 threads": lambda: tricore_poisson(rhs),
        "tricore, 2 ranks": lambda: tricore_poisson(rhs, ranks=2),
    }
    results = in_turns(benchmark, contenders, rounds=3)

    for name, runs in results.items():
        assert column(runs, "residual").max() <= 1e-8
        assert column(runs, "largest") == pytest.approx(first["largest"], rel=1e-7)
        figure(f"Poisson 2049², s: {name}", column(runs, "seconds"))
    petsc, threads, ranks = results.values()
    figure("Poisson 2049², s: PETSc's assembly, not counted", column(petsc, "assembly"))
    figure("Poisson 2049², s: 2 threads, with nothing yet compiled", [first["seconds"]])
    figure("Poisson 2049², s: 2 threads, `seconds` alone", column(threads, "solve"))
    ratios, share = column(petsc, "seconds") / column(threads, "seconds"), limit(f"laplace --rhs {rhs} {THREADS}")
    headline("Poisson 2049², with set-up", column(threads, "seconds"), "s", "PETSc", ratios, 8, share)
    figure("Poisson 2049²: PETSc / 2 threads' `seconds`", column(petsc, "seconds") / column(threads, "solve"))
    figure("Poisson 2049²: PETSc / 2 ranks", column(petsc, "seconds") / column(ranks, "seconds"))


def test_poisson_beside_pyamg(benchmark, figure, rhs):
    tricore_poisson(rhs)
    contenders = {
        "PyAMG": lambda: output(jobs.run(program("peers"), PEERS / "pyamg_poisson.py", rhs)),
        "tricore": lambda: tricore_poisson(rhs),
    }
    [pyamg], [own] = in_turns(benchmark, contenders, rounds=1).values()
    assert pyamg["largest"] == pytest.approx(own["largest"], rel=1e-7)
    figure("Poisson 2049², s: PyAMG, on its one core", [pyamg["seconds"]])
    figure("Poisson 2049²: PyAMG / 2 threads", [pyamg["seconds"] / own["seconds"]])
