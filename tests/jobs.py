"""Start real processes and MPI jobs."""

import os
import signal
import subprocess
import sys
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest import mock

import pytest

from tricore import settings
from tricore.cluster import launcher
from tricore.commands.main import main
from tricore_instrumentation.record import warning_log

ROOT = Path(__file__).parents[1]
#: Seconds, after which a job is taken to hang.
PATIENCE = 240


def mpiexec(ranks):
    if launcher.mpiexec() is None:
        pytest.skip("needs mpiexec: install the extra 'mpich'")
    return [launcher.mpiexec(), "-n", str(ranks)]


def run(*command, timeout=PATIENCE, cwd=None, **environment):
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


def here(*arguments, cwd="."):
    """As `tricore`, but in this process, which spares the start-up. It cannot start ranks, or record."""
    output, errors, status = StringIO(), StringIO(), 0
    with (
        chdir(cwd),
        redirect_stdout(output),
        redirect_stderr(errors),
        warnings.catch_warnings(),
        mock.patch.dict(os.environ),
        mock.patch.dict(warning_log._given, clear=True),
        mock.patch("sys.argv", ["tricore"]),
        mock.patch.object(settings, "run", settings.run),
    ):
        try:
            main([*map(str, arguments)])
        except SystemExit as stop:
            status = stop.code
    return subprocess.CompletedProcess(arguments, status, output.getvalue(), errors.getvalue())


def app(*arguments, cwd="."):
    """`here`, unless it asks for ranks or a record."""
    return (tricore if {"-n", "--record"} & {*arguments} else here)(*arguments, cwd=cwd)


def shared_file(name):
    """A public data file, from a folder beside the checkout."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return path
