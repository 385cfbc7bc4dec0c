import json
import os
import shutil
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import h5py
import numpy as np
import obspy
import pytest
import segyio
from PIL import Image

import tricore as tc
from tests import jobs
from tests.cuda.cards import on_both, using
from tests.wave import runs
from tricore.io import once
from tricore_apps.wave.output.parts_folder import PartsFolder
from tricore_apps.wave.output.snapshots import SnapshotSchedule

SURVEY = f"{runs.TINY} --sources 150:350:50,20 --streamer -20:-140:30,33 --steps 200"
MARMOUSI = """
[model]
vp = "marmousi2/marmousi_II_marine.vp"
rho = "marmousi2/marmousi_II_marine.rho"
shape = [500, 174]
spacing = 20

[sources]
first = [3200, 30]
step = [340, 0]
count = 20

[streamer]
first = [-100, 35]
step = [-12.5, 0]
count = 240

[wavelet]
frequency = 7

[recording]
time = 4
interval = 0.004

[numerics]
aperture = 1000

[output]
file = "marmousi.sgy"
"""


def test_a_streamer_survey_over_marmousi_is_read_by_segyio_and_obspy(tmp_path):
    """All 20 shots, shortened to their near offsets and the sea floor's echo. TEST_FULL_SURVEY=1 runs it whole."""
    (tmp_path / "marmousi2").symlink_to(jobs.shared_file("models/marmousi2"))
    (tmp_path / "job.toml").write_text(MARMOUSI)
    full = "TEST_FULL_SURVEY" in os.environ
    shorter = "" if full else "--time 0.9 --dt 0.002 --streamer -100:-187.5:12.5,35 --aperture 200"
    job = runs.command(tmp_path, f"job.toml -n 2 --json {shorter}")
    assert job.returncode == 0, job.stderr
    assert [json.loads(job.stdout)["result"][key] for key in ("physics", "shots", "groups")] == ["density", 20, 2]

    channels, samples = (240, 1001) if full else (8, 226)
    shot, channel = np.indices((20, channels)).reshape(2, -1)
    source, offset = 3200 + 340 * shot, -100 - 12.5 * channel
    with segyio.open(tmp_path / "marmousi.sgy", ignore_geometry=True) as file:
        data, field = file.trace.raw[:], segyio.TraceField
        assert (segyio.dt(file), data.shape) == (4000, (20 * channels, samples))
        assert set(file.attributes(field.SourceGroupScalar)[:]) == {-100}
        for byte, expected in [
            (field.FieldRecord, shot + 1),
            (field.TraceNumber, channel + 1),
            (field.SourceX, 100 * source),
            (field.GroupX, 100 * (source + offset)),
            (field.CDP_X, 100 * (source + offset / 2)),
            (field.offset, offset.round()),
            (field.CDP, 1 + np.floor((680 * shot + offset - offset.min()) / 12.5 + 0.5)),
        ]:
            assert np.array_equal(file.attributes(byte)[:], expected), byte
    stream = obspy.read(tmp_path / "marmousi.sgy", "SEGY", unpack_trace_headers=True)
    for trace, values, x, dx in zip(stream, data, source, offset, strict=True):
        header = trace.stats.segy.trace_header
        assert (trace.stats.delta, np.array_equal(trace.data, values)) == (0.004, True)
        assert (header.source_coordinate_x / 100, header.group_coordinate_x / 100) == (x, x + dx)
        assert (header.source_depth_below_surface, header.receiver_group_elevation) == (30, -35)
    # At the nearest channel: the direct wave, and the echo of the sea floor at about 440 m. In 2-D, peaks lag a little.
    near, start = data[::channels, :226], 150
    assert near.argmax(axis=1) * 0.004 == pytest.approx(1.5 / 7 + 100 / 1500 + 0.014, abs=0.008)
    echo = 1.5 / 7 + np.hypot(100, 880 - 65) / 1500 + 0.014
    assert (start + near[:, start:].argmax(axis=1)) * 0.004 == pytest.approx(echo, abs=0.015)


@pytest.mark.ranks(1, 4)
def test_each_shot_of_a_survey_is_that_shot_alone_in_any_groups(tmp_path):
    alone = [
        runs.traces(tmp_path, f"{runs.TINY} --source {x},20 --receivers {x - 20}:{x - 140}:30,33 --steps 200")[0]
        for x in (150, 350)
    ]
    assert abs(alone[0] - alone[1]).max() > 0.1 * abs(alone[0]).max()
    for groups in (3, 2):
        result = runs.here(tmp_path, f"{SURVEY} --groups {groups} --output survey.h5")
        assert result["groups"] == min(groups, tc.Groups(1).ranks)
        assert np.array_equal(runs.stored(tmp_path / "survey.h5")[::4], alone)


def test_an_aperture_changes_nothing_until_its_edge_is_heard_and_dead_receivers_are_marked(tmp_path):
    options = "--shape 160,30 --absorb 10 --frequency 12 --time 0.35 --sources 500:1100:600,20 --max-offset 200"
    whole = runs.traces(tmp_path, options)
    assert abs(runs.traces(tmp_path, f"{options} --aperture 300") - whole).max() < 1e-4 * abs(whole).max()
    with h5py.File(tmp_path / "shots.h5") as file:
        live = abs(10 * np.arange(160) - [[500], [1100]]) <= 200
        assert np.array_equal(file["live"], live)
        assert np.array_equal(whole.any(axis=2), live)
    assert abs(runs.traces(tmp_path, f"{options} --aperture 0 --absorb 0") - whole).max() > 0.1 * abs(whole).max()


def test_all_formats_hold_the_same_traces_and_positions(tmp_path):
    shots = runs.traces(tmp_path, f"{SURVEY} --origin 5,5 --output a.rsf --output a.su --output a.sgy")
    receivers = np.arange(150, 351, 50)[:, None, None] * [1, 0] + [[x, 33] for x in range(-20, -141, -30)]
    with h5py.File(tmp_path / "shots.h5") as file:
        assert (file["traces"].attrs["dt"], file["sources"][4].tolist()) == (0.001, [350, 20])
        assert np.array_equal(file["receivers"], receivers)
    axes = 'n1=201 d1=0.001 o1=0 n2=5 d2=-30 o2=-20 label2="Offset" n3=5 d3=50 o3=150'
    assert {*axes.split()} < {*(tmp_path / "a.rsf").read_text().split()}
    assert (tmp_path / "a.rsf@").read_bytes() == shots.tobytes()
    assert (tmp_path / "a.receivers.rsf").read_bytes().endswith(b"\x0c\x0c\x04" + receivers.astype("f4").tobytes())
    for name, kind in (("a.su", "SU"), ("a.sgy", "SEGY")):
        assert np.array_equal([trace.data for trace in obspy.read(tmp_path / name, kind)], shots.reshape(25, 201))


def test_a_killed_survey_resumes_at_the_shots_not_yet_done(tmp_path):
    options = f"{runs.TINY} --sources 10:380:20,20 --steps 300 --output survey.sgy"
    with subprocess.Popen([sys.executable, "-m", "tricore", "wave", *options.split()], cwd=tmp_path) as job:
        while len([*tmp_path.glob("*/shot-*")]) < 3 and job.poll() is None:
            time.sleep(0.005)
        job.kill()
    done = sorted(tmp_path.glob("survey.sgy.parts/shot-*"))
    assert (job.returncode, (tmp_path / "survey.sgy").exists()) == (-signal.SIGKILL, False)
    done[0].write_bytes(done[0].read_bytes()[:-9])
    result = json.loads(runs.command(tmp_path, f"{options} -n 2 --json").stdout)["result"]
    assert (result["resumed"], result["shots"]) == (len(done) - 1, 19)
    assert [file.name for file in tmp_path.iterdir()] == ["survey.sgy"]
    resumed = (tmp_path / "survey.sgy").read_bytes()
    runs.here(tmp_path, options)
    assert (tmp_path / "survey.sgy").read_bytes() == resumed


def test_a_stopped_survey_refuses_a_changed_job_and_a_second_run(tmp_path, monkeypatch):
    velocity, save = np.full((40, 30), 2000.0), PartsFolder.save
    np.save(tmp_path / "vp.npy", velocity)
    options = f"{SURVEY} --vp vp.npy --output a.h5"

    def stop_at_the_fourth(parts, shot, traces):
        if shot == 3:
            with pytest.raises(tc.TricoreError, match="Another run"):
                runs.here(tmp_path, options)
            raise KeyboardInterrupt
        save(parts, shot, traces)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(PartsFolder, "save", stop_at_the_fourth)
        runs.here(tmp_path, options)
    shutil.copytree(tmp_path / "a.h5.parts", tmp_path / "kept")
    velocity[20, 20] = 1999
    np.save(tmp_path / "other.npy", velocity)
    for change, named in [
        ("--vp other.npy", "vp was"),
        ("--frequency 11", "wavelet was 12 Hz"),
        ("--streamer -20:-140:30,34", "streamer was"),
        ("--free-surface", "free_surface was False, and is True"),
    ]:
        with pytest.raises(tc.TricoreError, match=f"3 shots of a different job: {named}.*--restart"):
            runs.here(tmp_path, f"{options} {change}")
    # The third shot is shot again, for the snapshots that are now asked for.
    assert runs.here(tmp_path, f"{options} --snapshots p.h5")["resumed"] == 2
    (tmp_path / "kept").rename(tmp_path / "a.h5.parts")
    assert runs.here(tmp_path, f"{options} --frequency 11 --restart")["resumed"] == 0


def test_a_folder_of_the_users_own_is_left_alone(tmp_path):
    (tmp_path / "a.h5.parts").mkdir()
    (tmp_path / "a.h5.parts" / "shot-1.npy").write_text("mine")
    with pytest.raises(tc.TricoreError, match="holds other files"):
        runs.here(tmp_path, f"{SURVEY} --output a.h5 --restart")
    assert (tmp_path / "a.h5.parts" / "shot-1.npy").read_text() == "mine"


@pytest.mark.ranks(1, 4)
def test_snapshots_are_the_pressure_that_receivers_record_at_the_same_points(tmp_path):
    velocity = np.random.default_rng(0).uniform(1900, 2100, (14, 9, 8)).astype("f4")
    once(lambda: np.save(tmp_path / "vp.npy", velocity))
    options = "--vp vp.npy --spacing 10 --absorb 3 --origin 0,0,5 --frequency 20 --delay 0.03 --dt 0.001 --steps 50"
    options += " --sources 50:70:20,40,35 --receivers 40:100:10,0:80:10,5:75:10 --aperture 10 --groups 1"
    shots = runs.traces(tmp_path, f"{options} --snapshots p&q.h5 --snapshot-interval 0.02 --snapshot-shot 2")
    with h5py.File(tmp_path / "p&q.h5", locking=False) as file:
        assert (file["times"][:].tolist(), file.attrs["origin"].tolist()) == ([0.02, 0.04], [30, 0, 5])
        assert np.array_equal(file["vp"], velocity[3:12])
        grids = ElementTree.parse(tmp_path / "p&q.xdmf").findall(".//Grid/Grid")
        for step, grid in zip((20, 40), grids, strict=True):
            name, dataset = grid.find("Attribute[@Name='pressure']/DataItem").text.split(":")
            assert (name, float(grid.find("Time").get("Value"))) == ("p&q.h5", step / 1000)
            assert np.array_equal(file[dataset][1:-1].T.ravel(), shots[1, :, step])
            assert shots[1, :, step].any()


def test_the_example_job_needs_no_other_file_and_makes_its_pictures(tmp_path):
    shutil.copy(jobs.ROOT / "examples" / "streamer.toml", tmp_path)
    result = runs.here(
        tmp_path, "streamer.toml --shape 151,61 --spacing 40 --frequency 4 --time 1 --snapshot-interval 0.2"
    )
    assert (result["shots"], result["files"]) == (8, ["streamer.sgy", "streamer.png", "streamer.gif"])
    panels = np.array_split(np.asarray(Image.open(tmp_path / "streamer.png").convert("L")), 4)
    assert min(panel.std() for panel in panels) > 20
    with Image.open(tmp_path / "streamer.gif") as film:
        reach = []
        for frame in range(film.n_frames):
            film.seek(frame)
            red, _, blue = np.asarray(film.convert("RGB"), int).T
            reach.append(np.count_nonzero(abs(red - blue) > 40))
    assert len(reach) == 5
    assert reach[1] < reach[2] < reach[4]  # The wave spreads.


@pytest.mark.ranks(2)
def test_a_3d_picture_with_few_receivers_is_drawn_from_several_ranks(tmp_path):
    runs.here(tmp_path, "--shape 20,14,12 --absorb 2 --steps 30 --receivers 0:90:30,50,20 --plot $a$.png")
    assert np.asarray(Image.open(tmp_path / "$a$.png").convert("L")).std() > 20


@on_both
def test_a_survey_and_its_snapshots_on_a_gpu_agree_with_the_cpus(card, tmp_path, monkeypatch):
    def results():
        options = f"{runs.TINY} --sources 150:200:50,20 --delay 0.02 --steps 40 --snapshot-interval 0.02"
        shots = runs.traces(tmp_path, f"{options} --snapshots p.h5")
        with h5py.File(tmp_path / "p.h5") as file:
            return np.r_[shots.ravel(), file["pressure/00001"][...].ravel()]

    expected = results()
    monkeypatch.setenv("TRICORE_DEVICE", "cuda")
    with using(card):
        np.testing.assert_allclose(results(), expected, atol=1e-5 * abs(expected).max())


def test_a_run_that_fails_to_write_keeps_its_shots_and_the_next_only_writes(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "full")

    with monkeypatch.context() as patch, pytest.raises(tc.TricoreError, match="No space left"):  # noqa: PT012
        patch.setattr(os, "pwrite", full)
        runs.here(tmp_path, f"{SURVEY} --output a.h5")
    assert [file.name for file in tmp_path.iterdir()] == ["a.h5.parts"]
    job = runs.command(tmp_path, f"{SURVEY} --output a.h5")
    assert (job.returncode, job.stderr) == (0, "tricore: resuming, with 5 of the 5 shots done.\n")
    assert np.array_equal(runs.stored(tmp_path / "a.h5"), runs.traces(tmp_path, SURVEY))


def test_kept_frames_have_the_names_that_the_first_release_gave_them(tmp_path):
    schedule = SnapshotSchedule("section", 2, range(5, 101, 5), (range(40), range(0, 30, 2)))
    assert PartsFolder(tmp_path, None).frames_file(schedule).name == "section-d0fc3c49.h5"
