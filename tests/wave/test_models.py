import json
from contextlib import chdir

import h5py
import numpy as np
import pytest
import segyio

import tricore as tc
from tests import jobs
from tests.wave import runs
from tricore.io import StoredArray, once
from tricore_apps.wave.model import load_model

VP = (np.linspace(1500, 3000, 30) + np.random.default_rng(0).uniform(0, 60, (40, 30))).round().astype("f4")
RAW = "--shape 40,30 --spacing 10"


def load(folder, options):
    with chdir(folder):
        medium = load_model(runs.job(options), tc.Groups(1)).medium
        return medium, {name: medium.read(name, tuple(slice(0, n) for n in medium.shape)) for name in medium.parameters}


def rsf(path, values, header):
    values.astype("<f4").tofile(f"{path}@")
    path.write_text(" ".join(f"n{k + 1}={n}" for k, n in enumerate(values.shape[::-1])) + f' in="{path}@" {header}')


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, dtype in {"raw": "<f4", "big": ">f4", "double": "<f8", "big-double": ">f8"}.items():
        VP.astype(dtype).tofile(folder / name)
    for name, values in {"kms": VP / 1000, "feet": VP / 0.3048, "zx": VP.T.copy(), "whole": VP.astype("i2")}.items():
        np.save(folder / f"{name}.npy", values)
    VP.T.tofile(folder / "x-fastest")
    with h5py.File(folder / "all.h5", "w") as file:
        file.update(vp=VP / 1000, rho=VP / 1200, epsilon=VP / 2e4, delta=VP / 4e4, theta=VP / 1e4)
        file["vp"].attrs["units"], file["theta"].attrs["units"], file.attrs["spacing"] = "km/s", "radians", 10
    rsf(folder / "km.rsf", VP, "d1=0.01 d2=0.01 unit1=km unit2=km")
    rsf(folder / "zx.rsf", VP.T, "d1=10 d2=10 label1=Distance label2=Depth")
    rsf(folder / "bare.rsf", VP, "d1=0.01 d2=0.01")
    rsf(folder / "wide.rsf", VP, "d1=10 d2=20 o2=500")
    rsf(folder / "liar.rsf", VP, "d1=10 d2=10 unit=km/s")
    segyio.tools.from_array2D(folder / "ibm.sgy", VP.copy(), dt=10000)
    su = np.zeros(40, [("a", "V114"), ("ns", "<u2"), ("b", "V64"), ("d", "<f4", 4), ("c", "V44"), ("v", "<f4", 30)])
    su["ns"], su["d"], su["v"] = 30, [10, 0, 10, 0], VP
    su.tofile(folder / "vp.su")
    for name, value in [("zero", 0), ("holed", np.nan), ("negative", -1500), ("spiked", 1e30)]:
        np.where(np.arange(VP.size).reshape(VP.shape) == 37 * 30 + 4, value, VP).astype("f4").tofile(folder / name)
    return folder


@pytest.mark.parametrize(
    ("options", "told"),
    [
        (f"--vp raw {RAW}", ""),
        (f"--vp big {RAW}", "big-endian float32"),
        (f"--vp double {RAW}", "little-endian float64"),
        (f"--vp big-double {RAW}", "big-endian float64"),
        (f"--vp x-fastest {RAW} --transpose", ""),
        ("--vp zx.npy --spacing 10 --transpose", ""),
        ("--vp whole.npy --spacing 10", ""),
        ("--vp kms.npy --spacing 10", "in km/s: converted"),
        ("--vp feet.npy --spacing 10 --units ft/s", ""),
        ("--vp all.h5", "in km/s: converted"),
        ("--vp km.rsf", "0.01 km: the spacing is 10,10 m"),
        ("--vp zx.rsf --shape 40,30", "labels its axes x, z"),
        ("--vp wide.rsf --spacing 10", "but --spacing 10 is used"),
        ("--vp ibm.sgy --spacing 10", ""),
        ("--vp vp.su", "the spacing is 10,10 m"),
    ],
)
def test_a_model_is_the_same_in_every_format_and_conversions_are_reported(models, capsys, options, told):
    medium, values = load(models, options)
    np.testing.assert_allclose(values["vp"], VP, rtol=2e-7)
    assert medium.spacing == (10, 10)
    said = capsys.readouterr().err
    assert told in said if told else not said


def test_every_parameter_may_be_a_file_and_takes_its_shape_from_the_first(models):
    medium, values = load(models, "--vp km.rsf --rho big")
    assert (medium.physics, values["rho"].tolist()) == ("density", VP.tolist())
    np.testing.assert_allclose(load(models, "--vp 2000 --rho all.h5")[1]["rho"], VP / 1.2, rtol=1e-6)
    medium, values = load(models, "--vp all.h5 --epsilon all.h5 --delta all.h5:epsilon --theta all.h5 --phi 30")
    assert (medium.physics, values["phi"]) == ("tti", 30)
    np.testing.assert_allclose([values["delta"], values["theta"]], [VP / 2e4, np.degrees(VP / 1e4)], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--vp feet.npy --spacing 10", "unit in doubt. Give --units m/s or km/s or ft/s"),
        ("--vp liar.rsf", "unusual for the km/s that it claims"),
        ("--vp kms.npy --spacing 0.01", "may be in km"),
        ("--vp bare.rsf", r"steps 0.01 \(no unit\).*Give --spacing"),
        ("--vp ibm.sgy", "Give --spacing"),
        ("--vp km.rsf --rho wide.rsf", "10,10 m, but wide.rsf of 20,10 m"),
        ("--vp km.rsf --rho zx.npy", "shape of km.rsf is 40,30"),
        ("--vp raw --spacing 10", "needs --shape"),
        ("--vp raw --shape 40,15 --spacing 10", "Did you mean"),
        (f"--vp big {RAW} --byte-order little", "must be positive"),
        (f"--vp zero {RAW}", r"zero at index \(37, 4\)"),
        (f"--vp holed {RAW}", r"NaN at index \(37, 4\)"),
        (f"--vp negative {RAW}", "-1500"),
        (f"--vp spiked {RAW}", r"1e\+30 at index \(37, 4\)"),
        ("--units furlongs", "may have m/s"),
        ("--rho 1000 --epsilon 0.1", "constant density"),
    ],
)
def test_a_doubtful_or_faulty_model_is_refused(models, options, cause):
    with pytest.raises(tc.TricoreError, match=cause):
        load(models, options)


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ("--vp raw --shape 30,40 --spacing 10", "smoother with --shape 40,30"),
        (f"--vp x-fastest {RAW}", "give --transpose"),
        ("--vp zx.npy --spacing 10", "give --transpose"),
        ("--vp wide.rsf", "--origin 500,0"),
        ("--vp 2000 --theta kms.npy --spacing 10", "--units rad"),
        ("--vp 1.5", "--units km/s"),
    ],
)
def test_a_model_that_may_be_meant_otherwise_gives_a_warning(models, capsys, options, warning):
    load(models, options)
    assert warning in capsys.readouterr().err


def test_every_public_model_loads_in_metres_and_si_units(tmp_path, capsys):
    for name, known in json.loads(jobs.shared_file("expected.json").read_text())["models"].items():
        grid = (
            "" if name.endswith(".rsf") else "--shape {},{} --spacing {}".format(*known["shape"], *known["spacing_m"])
        )
        medium, values = load(jobs.shared_file(""), f"--{known['quantity']} {name} {grid}")
        size, found = 1000 if known["units"] == "km/s" else 1, values[known["quantity"]]
        assert ([*medium.shape], [*medium.spacing]) == (known["shape"], known["spacing_m"]), name
        assert [found[tuple(index)] for index, _ in known["probes"]] == [size * value for _, value in known["probes"]]
        assert found.mean(dtype=np.float64) == pytest.approx(size * known["mean"], rel=1e-12), name
    assert "warning" not in capsys.readouterr().err


@pytest.mark.ranks(3)
def test_a_rank_reads_its_share_of_a_model_and_never_all_of_it(tmp_path):
    shape = (240, 150, 200)
    once(lambda: np.save(tmp_path / "vp.npy", np.full(shape, 2000, "i2")))
    read, sizes = StoredArray.__getitem__, []
    StoredArray.__getitem__ = lambda *call: (sizes.append((values := read(*call)).size), values)[1]
    runs.here(tmp_path, "--vp vp.npy --spacing 10 --steps 1 --absorb 0")
    # It looks the file through, finds its speeds, and fills its block: three passes over about a third.
    assert 0.6 < sum(sizes) / np.prod(shape) < 1.25
    assert max(sizes) < np.prod(shape) / 3


def test_a_parameter_takes_the_dataset_of_another_only_by_name(tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file["Vp"] = VP
    with pytest.raises(tc.TricoreError, match="has no rho, but Vp"):
        load(tmp_path, "--vp model.h5 --rho model.h5 --spacing 10")
    assert (load(tmp_path, "--vp model.h5 --rho model.h5:Vp --spacing 10")[1]["rho"] == VP).all()
