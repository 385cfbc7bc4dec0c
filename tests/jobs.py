"""Start real processes and MPI jobs. Run as a module, it calls one test function on the rank that it is."""

import os
import pickle
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tricore.cluster import launcher

ROOT = Path(__file__).parents[1]


def mpiexec(ranks):
    if launcher.mpiexec() is None:
        pytest.skip("needs mpiexec: install the extra 'mpich'")
    return [launcher.mpiexec(), "-n", str(ranks)]


def run(*command, timeout=240, cwd=None, **environment):
    """Run a command to its end. One that hangs is killed, with all that it started, and fails the test."""
    env = os.environ | {"PYTHONPATH": str(ROOT)} | {name: str(value) for name, value in environment.items()}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*map(str, command)], text=True, env=env, cwd=cwd, start_new_session=True, **pipes) as job:
        try:
            output, errors = job.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGTERM)
            pytest.fail(f"still running after {timeout} s: {command}\n{job.communicate()[1]}")
    return subprocess.CompletedProcess(command, job.returncode, output, errors)


def python(*arguments, ranks=None, **options):
    return run(*(mpiexec(ranks) if ranks else []), sys.executable, *arguments, **options)


def tricore(*arguments, **options):
    if "-n" in arguments:
        mpiexec(1)
    return python("-m", "tricore", *arguments, **options)


def shared_file(name):
    """A public data file, from a folder beside the checkout."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return path


if __name__ == "__main__":
    from tricore.cluster.communicator import communicator

    file, name, arguments, ranks = sys.argv[1:]
    assert communicator().size == int(ranks)
    runpy.run_path(file)[name](**pickle.loads(bytes.fromhex(arguments)))
