"""Apps as Python functions."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from typer import Option

import tricore as tc
from tests import jobs
from tricore.cli import Report, app
from tricore_apps.cg.command import cg
from tricore_apps.laplace.command import laplace
from tricore_apps.matmul.command import matmul
from tricore_apps.mhd.command import mhd


def test_calling_an_app_runs_it_and_returns_what_its_command_prints(tmp_path, capsys):
    report = mhd(size=64, steps=10, output=str(tmp_path / "fields.h5"))
    assert capsys.readouterr().out == ""
    assert report.result == json.loads(jobs.here("mhd", "--size", 64, "--steps", 10, "--json").stdout)["result"]
    with h5py.File(tmp_path / "fields.h5") as file:
        assert abs(file["current"][...]).max() == report.result["peak_current"]


def test_the_other_apps_take_numbers_and_file_names(tmp_path):
    assert laplace(size=17).result["shape"] == (17, 17)
    assert matmul(size=8).result["shape"] == (8, 8)
    cg(poisson=3, output=str(tmp_path / "x.npy"))
    assert np.load(tmp_path / "x.npy") == pytest.approx(np.ones(27))


def test_a_users_app_gets_the_defaults_of_its_options():
    @app
    def echo(file: Path, needed: int = Option(), size: int = Option(5), tags: list[str] = Option(default_factory=list)):  # noqa: B008
        return Report(tc.Grid(size), 1.0, 1.0, "", {"given": (file, needed, size, tags)}, [])

    assert echo("a.h5", needed=1).result["given"] == (Path("a.h5"), 1, 5, [])
    with pytest.raises(TypeError, match="needed"):
        echo("a.h5")
