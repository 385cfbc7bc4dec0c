import json

import h5py
import numpy as np
import pytest
from matplotlib.image import imread

from tests import jobs

LAYOUTS = [
    "-n 2",
    "--threads 1",
    "--threads 3",
    "-n 2 --strategy edges-first --threads 2",
    "-n 3 --strategy streams",
    "-n 3 --strategy s1",
    "-n 4 --strategy s2",
    "-n 4 --strategy s3",
]


def wave(folder, options):
    return jobs.tricore("wave", *options.split(), cwd=folder)


def traces(folder, options):
    job = wave(folder, f"{options} --output shot.h5")
    assert job.returncode == 0, job.stderr
    with h5py.File(folder / "shot.h5") as file:
        return file["traces"][...], file["traces"].attrs["dt"]


def test_marmousi_has_its_water_bottom_and_the_same_bits_in_every_layout(tmp_path):
    (tmp_path / "vp").symlink_to(jobs.shared_file("models/marmousi2/marmousi_II_marine.vp"))
    options = "--vp vp --shape 500,174 --spacing 20 --frequency 7 --time 4"
    shot, dt = traces(tmp_path, options)
    assert shot.shape == (1, 500, round(4 / dt) + 1)
    # The sea floor is 390 m below the source. Its echo is the first event after the direct wave.
    start, end = round(0.55 / dt), round(0.9 / dt)
    assert (start + shot[0, 250, start:end].argmax()) * dt == pytest.approx(1.5 / 7 + 2 * 390 / 1500, abs=0.03)
    for layout in LAYOUTS:
        assert traces(tmp_path, f"{options} {layout}")[0].tobytes() == shot.tobytes(), layout


def test_a_3d_shot_with_off_grid_points_has_the_same_bits_in_every_layout(tmp_path):
    np.savetxt(tmp_path / "receivers", np.random.default_rng(0).uniform(0, 390, (30, 3)))
    options = "--shape 50,44,40 --absorb 8 --steps 150 --frequency 16 --source 245.5,212,33 --receivers receivers"
    shots = {traces(tmp_path, f"{options} {layout}")[0].tobytes() for layout in LAYOUTS}
    assert len(shots) == 1
    assert np.frombuffer(shots.pop(), np.float32).any()


def test_with_no_arguments_it_shoots_and_sums_up(tmp_path):
    job = wave(tmp_path, "")
    assert (job.returncode, job.stderr, list(tmp_path.iterdir())) == (0, "", [])
    for word in ("1500 to 4500 m/s", "GPts/s", "GB/s", "GFLOP/s", "compute", "packing", "waiting"):
        assert word in job.stdout


def test_json_has_the_fixed_keys_and_counts_the_absorbing_layer(tmp_path):
    report = json.loads(
        wave(tmp_path, "-n 2 --threads 1 --strategy s3 --shape 50,40 --absorb 5 --steps 20 --json").stdout
    )
    assert report["layout"] == {"ranks": 2, "threads": 1, "device": "cpu", "strategy": "streams"}
    assert (report["unit"], report["result"]["steps"]) == ("GPts/s", 20)
    assert report["rate"] * report["seconds"] * 1e9 == pytest.approx(60 * 50 * 20)


@pytest.mark.parametrize("options", ["--shape 80,50", "--shape 30,20,20 --absorb 5", "--shape 8,30"])
def test_it_draws_a_picture(tmp_path, options):
    assert wave(tmp_path, f"{options} --plot shot.png").returncode == 0
    pixels = imread(tmp_path / "shot.png")
    assert pixels[: len(pixels) // 2].std() > 0.05 < pixels[len(pixels) // 2 :].std()


@pytest.fixture
def models(tmp_path):
    velocity = np.tile(np.linspace(1500, 3000, 30, dtype="f4"), (40, 1))
    velocity.tofile(tmp_path / "good")
    velocity.astype(">f4").tofile(tmp_path / "big-endian")
    for name, value in [("zero", 0), ("holed", np.nan), ("negative", -1500), ("infinite", np.inf)]:
        velocity[37, 4] = value
        velocity.tofile(tmp_path / name)
    (tmp_path / "far.csv").write_text("10,10\n10,291\n")
    return tmp_path


def refuses(folder, options, cause):
    job = wave(folder, f"--shape 40,30 --spacing 10 --output shot.h5 {options}")
    assert (job.returncode, job.stdout, len(job.stderr.splitlines())) == (2, "", 1), job.stderr
    assert cause in job.stderr
    assert not [*folder.glob("*.h5")]


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--vp good --shape 40,31", "holds 1,200 float32 values, but --shape 40,31 needs 1,240. Did you mean 40,30?"),
        ("--vp good --dt 0.00186", "unstable: at 3000 m/s"),
        ("--vp good --source 200,291", "source at 200,291 is outside the model"),
        ("--vp zero", "is zero at index (37, 4)"),
        ("--vp holed", "is NaN at index (37, 4)"),
    ],
)
def test_bad_input_is_status_2_and_one_message_on_any_number_of_ranks(models, options, cause, ranks):
    refuses(models, f"-n {ranks} {options}", cause)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--vp negative", "-1500"),
        ("--vp infinite", "inf"),
        ("--vp big-endian", "looks big-endian"),
        ("--vp 0", "must be positive"),
        ("--vp absent.bin", "No such file"),
        ("--receivers far.csv", "receiver 2, at 10,291"),
        ("--source 1,2,3", "X,Z in metres"),
        ("--shape 40", "NX,NZ"),
        ("--order 7", "even"),
        ("--time 1 --steps 5", "not both"),
        ("--frequency -5", "positive"),
        ("--physics elastic", "acoustic"),
        ("--dtype float16", "float32 or float64"),
        ("--plot absent/shot.png", "no folder"),
        ("--output shot.txt", ".h5"),
    ],
)
def test_other_mistakes_are_named(models, options, cause):
    refuses(models, options, cause)


@pytest.mark.parametrize(
    ("options", "warning"),
    [("--shape 40,30 --frequency 30 -n 2", "too coarse"), ("--shape 30,40", "smoother with --shape 40,30")],
)
def test_doubtful_input_gives_one_warning(models, options, warning):
    job = wave(models, f"--vp good --spacing 10 --steps 5 {options}")
    assert (job.returncode, job.stderr.count(warning)) == (0, 1)


def test_a_pressure_that_is_not_finite_is_status_1_and_writes_nothing(tmp_path):
    """No checked input gets this far, so the check of the time step is taken out."""
    script = (
        "import tricore_apps.wave.shot as shot, tricore.cli.main as cli\n"
        "shot.stability_limit = lambda *_: 1\n"
        "cli.main('wave --vp 2000 --shape 30,30 --dt 0.004 --steps 500 --output shot.h5'.split())"
    )
    job = jobs.python("-c", script, cwd=tmp_path)
    assert (job.returncode, job.stderr.count("no longer finite at step"), [*tmp_path.iterdir()]) == (1, 1, [])
