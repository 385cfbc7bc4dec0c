"""Run the wave app: as a command, or within the test's own process, which is quicker."""

import shlex
from contextlib import chdir
from dataclasses import fields
from pathlib import Path

import h5py
from typer import Typer
from typer.main import get_command

from tests import jobs
from tricore_apps.wave.command import wave
from tricore_apps.wave.job.settings import Job, read_job
from tricore_apps.wave.run import run

#: A model and a shot that take a moment.
TINY = "--shape 40,30 --spacing 10 --absorb 0 --frequency 12 --dt 0.001"


def command(folder, options):
    return jobs.app("wave", *shlex.split(options), cwd=folder)


def parameters():
    commands = Typer()
    commands.command()(wave)
    return get_command(commands)


def job(options):
    """The job that a command line asks for."""
    given = parameters().make_context("wave", shlex.split(options)).params
    flags = {key.name: given[key.name] for key in fields(Job)} | {"output": list(given["output"] or ())}
    return read_job(given["file"] and Path(given["file"]), flags)


def here(folder, options):
    """Returns the `result` of --json."""
    with chdir(folder):
        return run(job(options), None, "--restart" in options, "--resume" in options).result


def traces(folder, options):
    here(folder, f"{options} --output shots.h5")
    return stored(folder / "shots.h5")


def stored(path):
    with h5py.File(path, locking=False) as file:
        return file["traces"][...]
