"""`tc.Solver` on two cores: Darcy flow beside PETSc with BoomerAMG, and a cavity beside NumPy with a sparse LU."""

import runpy
from time import perf_counter

import numpy as np
import pytest

from benchmarks.peers import numpy_cavity
from benchmarks.test_laplace import column
from benchmarks.turns import PEERS, in_turns, output, petsc_job
from tests import jobs


def boomer(**options):
    return [word for name, value in options.items() for word in (f"-pc_hypre_boomeramg_{name}", value)]


SPARSE = boomer(coarsen_type="HMIS", interp_type="ext+i", P_max=4, no_CF="true")
SWEEPS = boomer(relax_type_down="l1-Gauss-Seidel", relax_type_up="backward-l1-Gauss-Seidel")
#: The quickest settings that were found.
TUNED = [*SPARSE, *SWEEPS, *boomer(agg_nl=1)]


def petsc(problem, options):
    return petsc_job("petsc_darcy.py", *problem, *options)


def tricore(problem, ranks=None, **environment):
    threads = 1 if ranks else 2
    return output(
        jobs.python(PEERS / "tricore_darcy.py", *problem, ranks=ranks, TRICORE_THREADS=threads, **environment)
    )


@pytest.mark.parametrize(("size", "ndim", "block"), [(1024, 2, 8), (128, 3, 8), (1024, 2, 7), (128, 3, 7)])
def test_darcy_beside_petsc(benchmark, figure, headline, size, ndim, block, tmp_path):
    """Each run is a new process. tricore's has its imports and tracing, but finds its machine code in the cache.

    The sides of blocks of 8 cells lie between multigrid's pairs of points, and those of blocks of 7 run through them.
    """
    case = f"Darcy {size}{'²³'[ndim - 2]}{f', blocks of {block}' * (block != 8)}"
    problem, cache = (size, ndim, block), {"TRICORE_CACHE": tmp_path}
    first = tricore(problem, **cache)
    tricore(problem, ranks=2, **cache)
    contenders = {
        "2 threads": lambda: tricore(problem, **cache),
        "2 ranks": lambda: tricore(problem, ranks=2, **cache),
        "PETSc, tuned": lambda: petsc(problem, TUNED),
    } | ({"PETSc, as it comes": lambda: petsc(problem, [])} if ndim == 2 else {})
    results = in_turns(benchmark, contenders, rounds=3)

    for name, runs in results.items():
        assert column(runs, "residual").max() <= 1.1e-6
        assert column(runs, "largest") == pytest.approx(first["largest"], rel=1e-6)
        for key in ("seconds", "iterations", "megabytes"):
            figure(f"{case}, {key}: {name}", column(runs, key))
    own, tuned = column(results["2 threads"], "seconds"), column(results["PETSc, tuned"], "seconds")
    figure(f"{case}, seconds: 2 threads, with nothing yet compiled", [first["seconds"]])
    figure(f"{case}, seconds: a refresh", column(results["2 threads"], "refresh"))
    figure(f"{case}: PETSc, tuned / a refresh and a solve", tuned / column(results["2 threads"], "again"))
    memories = column(results["2 threads"], "megabytes") / column(results["PETSc, tuned"], "megabytes")
    figure(f"{case}: memory / that of PETSc, tuned", memories, "0.5 or less")
    if ndim == 2:
        figure(f"{case}: PETSc, as it comes / 2 threads", column(results["PETSc, as it comes"], "seconds") / own)
    headline(f"{case}, with set-up", own, "s", "PETSc with BoomerAMG", tuned / own, 3)


def test_cavity_beside_numpy(benchmark, figure, headline):
    """The race is over the first 2,000 steps, in which the pressure changes most, and so the guesses are worst."""
    example, found = runpy.run_path(str(jobs.ROOT / "examples" / "cavity.py")), {}
    values = example["centre_lines"](*example["cavity"](128))
    misses = abs(np.array(values) - [-0.21090, 0.23151, 0.17527, -0.24533])
    assert misses.max() < 0.01
    figure("cavity 128²: the largest difference from Ghia's values", [misses.max()], "0.01 or less")

    def seconds(name, cavity):
        start = perf_counter()
        found[name] = np.asarray(cavity(128, 2.5)[0])
        return perf_counter() - start

    contenders = {"tricore": example["cavity"], "NumPy": numpy_cavity.cavity}
    times = in_turns(benchmark, {n: lambda n=n, f=f: seconds(n, f) for n, f in contenders.items()}, rounds=3)
    assert abs(found["tricore"] - found["NumPy"]).max() < 1e-8
    headline("cavity 128², with set-up", times["tricore"], "s", "NumPy with LU", times["NumPy"] / times["tricore"], 1.5)
