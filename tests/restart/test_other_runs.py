"""A checkpoint is not resumed by another run, shared with another job, or written over a file that is not one."""

import errno
import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import pytest

import tricore as tc
from tests import jobs
from tests.wave import runs
from tricore.io import Lock, locks

PROBLEM = {"case": "rod"}
SHOT = f"{runs.TINY} --steps 20"


@tc.kernel
def heat(new, u, k, alpha, *, loss):
    new[...] = (1 - loss) * u + alpha * k * (u[1] + u[-1] - 2 * u)


def rod(path, problem=PROBLEM, *, stop=None, steps=20, told=True, resume=None, **case):
    """Returns the step that it began after, and its field. It is interrupted in step `stop`."""
    case = {"first": 1.0, "k": 1.0, "alpha": lambda step: 0.2, "loss": 0.0, "source": 0.0} | case
    grid = tc.Grid(12, periodic=True)
    u, new, k = grid.fields("u", "new", "k")
    u.set(case["first"] * np.sin(np.arange(12)))
    k.set(case["k"])
    source = grid.points([4])
    with suppress(KeyboardInterrupt), tc.Checkpoint(path, 5, **{"resume": True} if resume else {}) as checkpoint:
        checkpoint.start(grid, {"u": u}, steps if told else None, problem)
        began = checkpoint.step
        for step in range(began + 1, steps + 1):
            if step == stop:
                raise KeyboardInterrupt
            heat(new, u, k, case["alpha"](step), loss=case["loss"])
            source.inject(new, case["source"])
            u, new = new, u
            if checkpoint.is_due(step):
                checkpoint.save(step, {"u": u})
    return began, u.gather()


def exact(steps=20, first=1.0, k=1.0, alpha=lambda step: 0.2, loss=0.0):
    u = first * np.sin(np.arange(12))
    for step in range(1, steps + 1):
        u = (1 - loss) * u + alpha(step) * k * (np.roll(u, 1) + np.roll(u, -1) - 2 * u)
    return pytest.approx(u, abs=1e-12)


CHANGES = [
    ({"first": 2.0}, "'u' began with other values"),
    ({"k": 0.5}, "'k' began with other values"),
    ({"alpha": lambda step: 0.1}, r"number 1 in call 1 of 'heat' was 0\.2, and is 0\.1"),
    ({"loss": 0.01}, "code and constants in call 1 of 'heat'"),
    ({"source": 0.5}, "values in call 1 of 'inject'"),
]


@pytest.mark.ranks(1, 3)
@pytest.mark.filterwarnings("ignore:.*computed again")
@pytest.mark.parametrize("stop", [12, None], ids=["unfinished", "finished"])
def test_another_run_is_refused_even_if_its_problem_is_the_same(tmp_path, stop):
    rod(path := tmp_path / "a.h5", stop=stop)
    before = path.read_bytes()
    for change, cause in CHANGES:
        with pytest.raises(tc.TricoreError, match=f"another run: .*{cause}"):
            rod(path, **change)
    assert path.read_bytes() == before
    assert rod(path, steps=30) == (10 if stop else 20, exact(30))


def test_with_no_problem_a_run_never_takes_a_files_state_unless_it_is_told_to(tmp_path):
    early = {"alpha": lambda step: 0.1 if step < 4 else 0.2}  # No step after the checkpoint shows the difference.
    rod(path := tmp_path / "a.h5", None, stop=12)
    with pytest.raises(tc.TricoreError, match=r"holds step 10.*resume=True"):
        rod(path, None, **early)
    assert rod(path, None, resume=True) == (10, exact())
    assert rod(path, None, **early) == (0, exact(**early))


def test_numbers_that_change_from_step_to_step_do_not_hinder_a_resume(tmp_path):
    ramp = {"alpha": lambda step: step / 100}
    rod(path := tmp_path / "a.h5", stop=7, **ramp)
    assert rod(path, stop=17, **ramp)[0] == 5
    assert rod(path, **ramp) == (15, exact(**ramp))


def test_a_run_with_no_step_left_is_not_handed_the_end_unasked(tmp_path):
    rod(path := tmp_path / "a.h5")
    with pytest.warns(UserWarning, match="computed again"):
        assert rod(path) == (0, exact())
    assert rod(path, resume=True) == (20, exact())
    rod(path := tmp_path / "b.h5", told=False)
    with pytest.raises(tc.TricoreError, match="made no step of its own"):
        rod(path, told=False, alpha=lambda step: 0.1)


def test_a_time_loop_of_the_first_release_is_resumed(tmp_path):
    shutil.copy(Path(__file__).with_name("version-1-loop.h5"), tmp_path / "a.h5")
    assert rod(tmp_path / "a.h5") == (10, exact())


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_restart_discards_nothing_but_a_checkpoint_of_wave(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "link.h5").symlink_to("notes.txt")
    tc.Grid(3).save(tmp_path / "saved.h5", {})
    rod(tmp_path / "rod.h5", stop=12)
    before = files_in(tmp_path)
    for name in ("notes.txt", "link.h5", "saved.h5", "rod.h5"):
        job = runs.command(tmp_path, f"{SHOT} --restart --checkpoint {name}")
        assert (job.returncode, name in job.stderr, files_in(tmp_path)) == (2, True, before)


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["p.xdmf"], "--snapshots p.h5"),
        (["a.receivers.rsf"], "--output a.rsf"),
        (["a.rsf@"], "--output a.rsf"),
        (["a.h5.parts/survey.json", "a.h5.parts/state-000001.h5"], "--output a.h5 --restart"),
    ],
)
def test_a_file_that_no_flag_names_is_replaced_only_if_wave_wrote_it(tmp_path, names, options):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('{"mine": 1}')
    before = files_in(tmp_path)
    assert (runs.command(tmp_path, f"{SHOT} {options}").returncode, files_in(tmp_path)) == (2, before)
    for file in before:
        file.unlink()
    assert [runs.command(tmp_path, f"{SHOT} {options}").returncode for _ in range(2)] == [0, 0]


def test_the_users_files_in_the_folder_of_kept_shots_outlast_it(tmp_path, monkeypatch):
    mine = [tmp_path / "a.h5.parts" / name for name in ("shot-best.npy", "snapshots-old.h5", "thesis.unfinished")]
    monkeypatch.setattr("tricore_apps.wave.outputs.write", lambda *_: [file.write_text("mine") for file in mine])
    runs.here(tmp_path, f"{SHOT} --output a.h5")
    assert all(file.exists() for file in mine)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_neither_an_output_nor_a_checkpoint_may_be_an_input_under_another_name(tmp_path, link):
    grid = tc.Grid((9, 9))
    (vp := grid.field("vp")).set(2000)
    with tc.Checkpoint(tmp_path / "m.h5") as checkpoint:
        checkpoint.start(grid, {"vp": vp}, 1)
        checkpoint.save(1, {"vp": vp})
    link(tmp_path / "m.h5", tmp_path / "other.h5")
    before = files_in(tmp_path)
    for command in ("wave --spacing 10 --vp", "laplace --rhs"):
        for flag in ("--output", "--checkpoint"):
            job = jobs.here(*command.split(), "m.h5:vp", flag, "other.h5", cwd=tmp_path)
            assert (job.returncode, "input" in job.stderr, files_in(tmp_path)) == (2, True, before)


def test_a_second_job_is_refused_by_every_app_until_the_first_is_killed(tmp_path):
    source = "import tricore as tc\nwith tc.Checkpoint('c.h5'):\n    print(flush=True)\n    input()"
    (tmp_path / "link.h5").symlink_to("c.h5")
    with subprocess.Popen([sys.executable, "-c", source], cwd=tmp_path, stdin=-1, stdout=-1) as first:
        first.stdout.readline()
        for app in (f"wave {SHOT} --restart", "mhd --size 16 --steps 2", "laplace --size 9"):
            job = jobs.here(*app.split(), "--checkpoint", "link.h5", cwd=tmp_path)
            assert (job.returncode, f"Another run (process {first.pid} " in job.stderr) == (2, True)
        first.kill()
    assert rod(tmp_path / "c.h5") == (0, exact())
    assert sorted(file.name for file in tmp_path.iterdir()) == ["c.h5", "link.h5"]


@pytest.mark.ranks(3)
def test_groups_may_take_a_file_in_turn_but_not_together(tmp_path):
    groups, path = tc.Groups(2), tmp_path / "a.h5"
    with tc.Checkpoint(path, comm=groups.comm) if groups.index == 0 else nullcontext():
        groups.gather(None)
        if groups.index == 1:
            with pytest.raises(tc.TricoreError, match="Another run"), tc.Checkpoint(path, comm=groups.comm):
                pass
        groups.gather(None)
    with tc.Checkpoint(path):
        pass


def no_flock(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")


@pytest.mark.parametrize("flock", [no_flock, lambda *_: None], ids=["no flock", "flock within each node"])
def test_where_flock_cannot_tell_a_living_holder_is_known_by_its_heartbeat(tmp_path, monkeypatch, flock):
    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "_HEARTBEAT", 0.02)
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "node7")
        elsewhere = Lock(tmp_path / "a.h5")
    with elsewhere:
        with pytest.raises(tc.TricoreError, match="on node7"):
            rod(tmp_path / "a.h5")
        left = files_in(tmp_path)
    for file, content in left.items():  # As if it had been killed.
        file.write_bytes(content)
    monkeypatch.setattr(locks, "_SILENCE", 0.05)
    assert rod(tmp_path / "a.h5") == (0, exact())
    assert [file.name for file in tmp_path.iterdir()] == ["a.h5"]


def test_a_job_that_was_taken_for_dead_does_not_write_over_its_successor(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", no_flock)
    monkeypatch.setattr(locks, "_HEARTBEAT", 1000)
    monkeypatch.setattr(locks, "_SILENCE", 0)
    with tc.Checkpoint(tmp_path / "a.h5") as suspended:
        suspended.start(tc.Grid(3), {})
        rod(tmp_path / "a.h5")
        before = files_in(tmp_path)
        with pytest.raises(tc.TricoreError, match="Another run"):
            suspended.save(1, {})
    assert files_in(tmp_path) == before
