"""A checkpoint is not resumed by another run, shared with another job, or written over a file that is not one."""

import errno
import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tricore as tc
from tests import jobs
from tests.wave import runs
from tricore.io import Lock, locks
from tricore.linalg import SparseMatrix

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
@pytest.mark.parametrize(("problem", "stop"), [(PROBLEM, 12), (PROBLEM, None), (None, 12)])
def test_another_run_is_refused_even_if_its_problem_is_the_same(tmp_path, problem, stop):
    rod(path := tmp_path / "a.h5", problem, stop=stop)
    before = path.read_bytes()
    for change, cause in CHANGES:
        with pytest.raises(tc.TricoreError, match=f"another run: .*{cause}"):
            rod(path, problem, **change)
    assert path.read_bytes() == before
    assert rod(path, problem, steps=30) == (10 if stop else 20, exact(30))


def test_with_no_problem_a_finished_run_is_continued_by_itself_and_replaced_by_another(tmp_path):
    rod(path := tmp_path / "a.h5", None)
    assert rod(path, None, steps=30) == (20, exact(30))
    assert rod(path, None, steps=40, first=2) == (0, exact(40, first=2))
    assert rod(path, None, steps=40, first=2, loss=0.1) == (0, exact(40, first=2, loss=0.1))


def test_with_no_problem_steps_that_are_not_alike_are_resumed_only_on_the_users_word(tmp_path):
    early = {"alpha": lambda step: 0.1 if step < 4 else 0.2}  # No step after the checkpoint shows the difference.
    rod(path := tmp_path / "a.h5", None, stop=12, **early)
    with pytest.raises(tc.TricoreError, match=r"step 10.*number 1 in call 1 of 'heat' changes.*resume=True"):
        rod(path, None)
    assert rod(path, None, resume=True, stop=17, **early)[0] == 10
    with pytest.raises(tc.TricoreError, match="step 15"):
        rod(path, None)
    assert rod(path, None, resume=True, **early) == (15, exact(**early))


@tc.kernel
def fill(u, value):
    u[...] = value


@tc.external(reach=0, writes="u")
def negate(u):
    u *= -1


def loop(path, problem=None, *, stop=None, before=None, after=None, each=None, over=np.s_[:], substeps=1, use="k"):
    """Like `rod`. The three functions get the fields: before `start`, after it, and at the top of each step."""
    grid = tc.Grid(12, periodic=True)
    fields = SimpleNamespace(**{name: grid.field(name) for name in ("u", "new", "k", "half")})
    fields.u.set(np.sin(np.arange(12)))
    fields.k.set(1)
    fields.half.set(0.5)
    before and before(fields)
    with suppress(KeyboardInterrupt), tc.Checkpoint(path, 5) as checkpoint, grid.batch():
        checkpoint.start(grid, {"u": fields.u}, 20, problem)
        fields.began = checkpoint.step
        after and after(fields)
        for step in range(checkpoint.step + 1, 21):
            if step == stop:
                raise KeyboardInterrupt
            each and each(fields)
            for _ in range(substeps):
                heat(fields.new, fields.u, getattr(fields, use), 0.2, loss=0.0, over=over)
                fields.u, fields.new = fields.new, fields.u
            if checkpoint.is_due(step):
                checkpoint.save(step, {"u": fields.u})
    return fields.began, fields.u.gather()


#: For each kind of input: the problem, the arguments of `loop` that give the input a value, and the refusal.
INPUTS = {
    "set after start": (None, lambda v: {"after": lambda f: f.k.set(v)}, "'k' began"),
    "computed after start": (PROBLEM, lambda v: {"after": lambda f: fill(f.k, v)}, "'k' began"),
    "rim of scratch": (None, lambda v: {"before": lambda f: f.new.set(v), "over": np.s_[1:-1]}, "'new' began"),
    "another field": (None, lambda v: {"use": "half" if v < 1 else "k"}, "field 3 .* was 'half', and is 'k'"),
}


@pytest.mark.ranks(1, 2)
@pytest.mark.parametrize("kind", INPUTS)
def test_a_run_resumes_with_its_own_inputs_and_with_no_others(tmp_path, kind):
    problem, run, cause = INPUTS[kind]
    loop(path := tmp_path / "a.h5", problem, stop=7, **run(0.5))
    for stop in (12, None):
        with pytest.raises(tc.TricoreError, match=f"another run: .*{cause}"):
            loop(path, problem, **run(1.0))
        began, found = loop(path, problem, stop=stop, **run(0.5))
        assert began == (5 if stop else 10)
    if "over" not in run(0.5):  # The two rims differ, and so which is whose is a part of the state.
        assert found.tobytes() == loop(None, **run(0.5))[1].tobytes()


def test_a_step_of_hundreds_of_calls_is_compared_whole(tmp_path):
    loop(path := tmp_path / "a.h5", stop=7, substeps=260)
    with pytest.raises(tc.TricoreError, match="later calls"):
        loop(path, substeps=262)
    assert loop(path, substeps=260) == (5, exact(20 * 260))


def test_what_a_scratch_field_held_before_the_run_does_not_matter(tmp_path):
    loop(path := tmp_path / "a.h5", stop=7)
    assert loop(path, before=lambda f: f.new.set(3)) == (5, exact())


@pytest.mark.parametrize("problem", [None, PROBLEM])
@pytest.mark.parametrize("first", [lambda u: u.set(2), lambda u: fill(u, 2)], ids=["set", "kernel"])
def test_first_values_that_are_given_after_start_cannot_be_compared(tmp_path, problem, first):
    loop(path := tmp_path / "a.h5", problem, stop=7, after=lambda f: f.began or first(f.u))
    with pytest.raises(tc.TricoreError, match="set the fields before start"):
        loop(path, problem)


def edit(fields):
    with fields.u.edit() as block:
        block[0] = 1


@pytest.mark.parametrize(
    ("each", "cause"),
    [
        (edit, "is changed after start"),
        (lambda f: f.k.set(0.5), "'k' is changed after start"),
        (lambda f: negate(f.u), "external function 'negate'"),
        (lambda f: tc.prolong(f.k, f.k.grid.coarsen().field("k")), "coarser"),
    ],
    ids=["edit", "set", "external", "multigrid"],
)
def test_steps_that_are_more_than_kernels_need_a_problem_to_resume(tmp_path, each, cause):
    loop(path := tmp_path / "a.h5", stop=7, each=each)
    with pytest.raises(tc.TricoreError, match=f"{cause}.*problem="):
        loop(path, each=each)
    loop(path := tmp_path / "b.h5", PROBLEM, stop=7, each=each)
    began, found = loop(path, PROBLEM, each=each)
    assert (began, found.tobytes()) == (5, loop(None, each=each)[1].tobytes())


def test_a_loop_with_a_matrix_product_needs_a_problem_to_resume(tmp_path):
    def powers(factor):
        matrix = SparseMatrix(np.eye(4) + factor * np.eye(4, k=1))
        v, w = matrix.vector(1, "v"), matrix.vector(0, "w")
        with tc.Checkpoint(tmp_path / "a.h5", 2) as checkpoint:
            checkpoint.start(matrix.grid, {"v": v}, 10)
            for step in range(checkpoint.step + 1, 6):
                matrix.multiply(v, w)
                scale(v, w, 0.5)
                if checkpoint.is_due(step):
                    checkpoint.save(step, {"v": v})

    scale = tc.kernel(lambda v, w, factor: v.__setitem__(..., factor * w))
    powers(2.0)
    with pytest.raises(tc.TricoreError, match="cannot be shown to be this one"):
        powers(3.0)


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
    monkeypatch.setattr("tricore_apps.wave.output.files.write", lambda *_: [file.write_text("mine") for file in mine])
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
