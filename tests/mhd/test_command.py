import json

import h5py
import numpy as np
import pytest

from tests import jobs
from tricore import TricoreError
from tricore_apps.mhd.problem import pose


def mhd(folder, options):
    return jobs.app("mhd", *options.split(), cwd=folder)


def test_two_ranks_write_the_fields_and_a_picture_and_report_their_peaks(tmp_path):
    job = mhd(tmp_path, "-n 2 --size 64 --time 0.2 --storage-order interleaved --output o.h5 --plot o.png --json")
    assert job.returncode == 0, job.stderr
    report = json.loads(job.stdout)
    assert (report["unit"], report["layout"]["ranks"]) == ("MLUPS", 2)
    assert report["rate"] * report["seconds"] * 1e6 == pytest.approx(64**2 * report["result"]["steps"])
    k = 1j * np.fft.fftfreq(64, 1 / 64)
    with h5py.File(tmp_path / "o.h5") as file:
        assert (file.attrs["format"], file.attrs["version"], file.attrs["time"]) == ("tricore mhd", 1, 0.2)
        assert file["density"][...].mean() == pytest.approx(1)
        for curl, vector in (("current", "magnetic_field"), ("vorticity", "velocity")):
            x, y = np.fft.fft2(file[vector][...])
            np.testing.assert_allclose(file[curl], np.fft.ifft2(k[:, None] * y - k * x).real, atol=0.02)
            assert report["result"][f"peak_{curl}"] == abs(file[curl][...]).max()
    assert (tmp_path / "o.png").read_bytes().startswith(b"\x89PNG")


def test_the_alfven_wave_is_reported_beside_its_exact_amplitude(tmp_path):
    job = mhd(tmp_path, "--case alfven --size 32 --time 1 --viscosity 0.3 --dtype float32 --json")
    result, omega = json.loads(job.stdout)["result"], np.sqrt(4 - 0.14**2)
    assert result["exact_amplitude"] == pytest.approx(np.exp(-0.16) * (np.cos(omega) + 0.14 / omega * np.sin(omega)))
    assert result["amplitude"] == pytest.approx(result["exact_amplitude"], abs=0.01)


def test_a_lattice_that_diverges_exits_1_and_writes_nothing(tmp_path):
    job = mhd(tmp_path, "--size 24 --time 10 --viscosity 1e-4 --resistivity 1e-4 --output o.h5 --json")
    assert (job.returncode, job.stdout, list(tmp_path.iterdir())) == (1, "", [])
    assert "diverged" in job.stderr
    assert "larger --size" in job.stderr


def test_an_unresolved_current_exits_1_unless_it_is_accepted(tmp_path):
    job = mhd(tmp_path, "--size 32 --output o.h5")
    assert (job.returncode, "--max-divergence" in job.stderr, list(tmp_path.iterdir())) == (1, True, [])
    job = mhd(tmp_path, "--size 32 --max-divergence 0.1 --json")
    assert json.loads(job.stdout)["result"]["peak_current"] < 0.8 * 18.27  # The spectral solution's.


def test_a_large_diffusivity_is_refused_with_a_lattice_speed_at_which_it_is_right(tmp_path):
    line = "--case alfven --size 32 --viscosity 10 --resistivity 10 --time 0.1"
    job = mhd(tmp_path, line)
    assert (job.returncode, "Use --lattice-speed 0.01 or less" in job.stderr) == (2, True)
    result = json.loads(mhd(tmp_path, f"{line} --lattice-speed 0.01 --json").stdout)["result"]
    assert result["amplitude"] == pytest.approx(np.exp(-1) * np.cos(0.2), rel=0.03)


def test_steps_that_float32_would_round_away_are_refused(tmp_path):
    job = mhd(tmp_path, "--case alfven --size 16 --time 0.5 --dtype float32 --lattice-speed 0.001")
    assert (job.returncode, "--dtype float64" in job.stderr) == (2, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"case": "orszag"}, "orszag-tang or alfven"),
        ({"size": 0}, "--size is 0"),
        ({"steps": 5, "time": 1}, "not both"),
        ({"steps": 0}, "--steps is 0"),
        ({"time": float("nan")}, "--time is nan"),
        ({"time": 1e8}, "would take over"),
        ({"viscosity": -1}, "--viscosity is -1"),
        ({"lattice_speed": 0.6}, "--lattice-speed is 0.6"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(TricoreError, match=message):
        pose(**options)
