"""Start contenders, and let them take turns, so that a drift in the machine's speed favours none."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from tests import jobs
from tricore.compiler.llvm.target import host

PEERS = jobs.ROOT / "benchmarks" / "peers"
#: tricore asks for huge pages by itself. Peers get them from glibc, which makes Devito's 3-D step a third faster.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
OPENMP = {"OMP_NUM_THREADS": "2", "OMP_PROC_BIND": "true", **HUGE_PAGES}
THREADS, RANKS = "--threads 2", "-n 2 --threads 1"
#: The vectors that Devito's C compiler is tried with.
VECTORS = ["512", "256"] if host().vector_bytes == 64 else ["256"]


def output(job):
    assert job.returncode == 0, job.stderr
    return json.loads(job.stdout)


def app(command, **environment):
    """What one of tricore's commands reports."""
    return output(jobs.tricore(*command.split(), "--json", **environment))


def program(environment, name="python"):
    path = jobs.ROOT / f".venv-{environment}" / "bin" / name
    if not path.exists():
        pytest.skip(f"needs .venv-{environment}, which scripts/benchmark makes")
    return path


def petsc_job(script, *options):
    """What one of PETSc's programs reports, on two ranks that are bound to their cores."""
    launch = program("petsc", "mpiexec"), "-bind-to", "core", "-n", 2, program("petsc")
    return output(jobs.run(*launch, PEERS / script, *options, OMP_NUM_THREADS=1, **HUGE_PAGES))


@contextmanager
def resident(environment, script, *options, **variables):
    """A peer that takes long to start, and so stays. It answers each line of words with a rate."""
    python, settings = (program(environment), OPENMP) if environment else (sys.executable, {"TRICORE_THREADS": "2"})
    command, pipes = list(map(str, [python, PEERS / script, *options])), dict.fromkeys(["stdin", "stdout"], -1)
    with subprocess.Popen(command, text=True, env=os.environ | settings | variables, **pipes) as process:

        def rate(*words):
            print(*words, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield rate
    assert process.returncode == 0


def best_setting(settings, rate, steps):
    """The fastest of all in a short run, and then of the five best again, so that luck does not choose it."""
    rates = {setting: rate(*setting, max(2, steps // 4)) for setting in settings}
    return max(sorted(rates, key=rates.get)[-5:], key=lambda setting: rate(*setting, steps))


def in_turns(benchmark, contenders, rounds):
    """By name, an array of what each function returned."""
    results = {name: [] for name in contenders}
    benchmark.pedantic(lambda: [results[name].append(run()) for name, run in contenders.items()], rounds=rounds)
    return {name: np.array(own) for name, own in results.items()}
