"""`tc.Checkpoint` in a user's own time loop, and signals."""

import os
import signal
import weakref
from itertools import count
from unittest import mock

import h5py
import numpy as np
import pytest

import tricore as tc
from tests import records
from tricore.checkpoint import checkpoint as checkpoints
from tricore.cluster import failure, termination
from tricore_instrumentation import read_record


@tc.kernel
def leapfrog(older, now):
    older[...] = 2 * now - older + 0.3 * (now[1] + now[-1] - 2 * now)


def waves(checkpoint, steps, each=lambda step, now: None, comm=None, **problem):
    grid = tc.Grid(12, periodic=True, comm=comm)
    older, now = grid.fields("older", "now")
    now.set(lambda x: np.sin(x))
    with checkpoint, grid.batch():
        checkpoint.start(grid, {"older": older, "now": now}, steps, problem)
        for step in range(checkpoint.step + 1, steps + 1):
            leapfrog(older, now)
            older, now = now, older
            each(step, now)
            if checkpoint.is_due(step):
                checkpoint.save(step, {"older": older, "now": now})
    return now.gather()


def expected(steps):
    older, now = np.zeros(12), np.sin(np.arange(12))
    for _ in range(steps):
        older, now = now, 2 * now - older + 0.3 * (np.roll(now, 1) + np.roll(now, -1) - 2 * now)
    return now


def crash_at(last):
    def each(step, _):
        if step == last:
            raise KeyboardInterrupt

    return each


def step_in(path):
    with h5py.File(path, locking=False) as file:
        return file.attrs["step"]


@pytest.mark.parametrize("every", [3, 4])
def test_a_restart_after_an_odd_or_even_step_keeps_the_time_levels_apart(tmp_path, every):
    with pytest.raises(KeyboardInterrupt):
        waves(tc.Checkpoint(tmp_path / "a.h5", every), 20, crash_at(6))
    taken = []
    found = waves(tc.Checkpoint(tmp_path / "a.h5"), 20, lambda step, _: taken.append(step))
    assert taken == [*range(every + 1, 21)]
    assert found.tobytes() == waves(tc.Checkpoint(None), 20).tobytes()
    np.testing.assert_allclose(found, expected(20), atol=1e-12)


def test_a_file_that_is_worth_keeping_is_never_replaced(tmp_path):
    path = tmp_path / "a.h5"
    with pytest.raises(tc.NumericalError, match=r"'now' holds NaN or infinity at step 10.*still holds step 5"):
        waves(tc.Checkpoint(path, 5), 20, lambda step, now: step == 10 and now.set(np.nan), speed=0.3)
    (tmp_path / "notes").write_text("mine")
    tc.Grid(3).save(tmp_path / "saved.h5", {})
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for checkpoint, steps, speed, cause in [
        (tc.Checkpoint(path, resume=False), 20, 0.3, "has not finished"),
        (tc.Checkpoint(path), 20, 0.4, r"another problem: speed was 0\.3, and is 0\.4"),
        (tc.Checkpoint(path), 4, 0.3, "at step 5, past the run's last, 4"),
        (tc.Checkpoint(tmp_path / "notes", resume=False), 20, 0.3, "not a checkpoint"),
        (tc.Checkpoint(tmp_path / "saved.h5"), 20, 0.3, "not from a time loop"),
        (tc.Checkpoint(tmp_path / "no" / "a.h5"), 20, 0.3, "there is no folder"),
    ]:
        with pytest.raises(tc.TricoreError, match=cause):
            waves(checkpoint, steps, crash_at(1), speed=speed)
    with pytest.raises(tc.TricoreError, match="inside `with checkpoint:`"):
        tc.Checkpoint(path).start(tc.Grid(12), {})
    with mock.patch.dict(os.environ, TRICORE_HDF5="mpi"), pytest.raises(tc.TricoreError, match="TRICORE_HDF5"):
        waves(tc.Checkpoint(path), 20, crash_at(6), speed=0.3)
    full = mock.patch("shutil.disk_usage", return_value=mock.Mock(free=100))
    with full, pytest.raises(tc.TricoreError, match="a checkpoint needs"):
        waves(tc.Checkpoint(tmp_path / "b.h5"), 20, crash_at(1))
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before

    waves(tc.Checkpoint(path), 20, speed=0.3)
    waves(tc.Checkpoint(path, resume=False), 2, speed=0.4)  # That run has finished.
    assert step_in(path) == 2


def test_ctrl_c_within_a_finalizer_still_ends_the_loop(tmp_path):
    def each(step, _):
        weakref.finalize(set(), crash_at(7), step, None)

    with pytest.raises(KeyboardInterrupt):
        waves(tc.Checkpoint(tmp_path / "a.h5", 5), 20, each)
    assert step_in(tmp_path / "a.h5") == 5


def test_by_default_a_checkpoint_is_due_every_ten_minutes(tmp_path, monkeypatch):
    done = [0]
    monkeypatch.setattr(checkpoints, "monotonic", lambda: 60 * done[-1])
    with pytest.raises(KeyboardInterrupt):
        waves(tc.Checkpoint(tmp_path / "a.h5"), 99, lambda step, now: done.append(step) or crash_at(29)(step, now))
    assert step_in(tmp_path / "a.h5") == 20


def test_a_signal_at_the_last_step_lets_the_run_finish_and_stops_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(failure, "is_stopping", False)
    termination.watch()
    handler = signal.getsignal(signal.SIGTERM)
    waves(tc.Checkpoint(tmp_path / "a.h5"), 1, lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(tc.Stopped, match="SIGTERM after step 1. It keeps no checkpoint") as caught:  # noqa: RUF043
        waves(tc.Checkpoint(None), 9)
    assert (caught.value.code, signal.getsignal(signal.SIGTERM)) == (75, handler)
    waves(tc.Checkpoint(None), 9)


@pytest.mark.ranks(3)
def test_a_signal_to_a_rank_that_has_finished_stops_the_other_groups(tmp_path):
    groups = tc.Groups(2)
    assert groups.ranks == 2 - groups.index
    with pytest.raises(tc.Stopped, match="SIGUSR1") as caught, groups.together():  # noqa: PT012
        if groups.index == 1:
            os.kill(os.getpid(), signal.SIGUSR1)
        else:
            waves(tc.Checkpoint(tmp_path / "a.h5", comm=groups.comm), 10**8, comm=groups.comm)
    step = step_in(tmp_path / "a.h5")
    assert f"after step {step:,}." in str(caught.value)
    with groups.together():
        counter = count()
        waves(tc.Checkpoint(None, comm=groups.comm), 5, lambda *_: next(counter), groups.comm)
    assert next(counter) == 5
    np.testing.assert_allclose(waves(tc.Checkpoint(tmp_path / "a.h5"), step + 3), expected(step + 3), 1e-6, 1e-6)


def test_at_the_time_limit_a_script_saves_closes_its_record_and_leaves_with_75(tmp_path):
    source = """
        import os, signal
        import tricore as tc

        grid = tc.Grid(8)
        u, add = grid.field("u"), tc.kernel(lambda u: u.__setitem__(..., u + 1))
        with tc.Checkpoint("a.h5") as checkpoint, grid.batch():
            checkpoint.start(grid, {"u": u})
            for step in range(1, 10**8):
                add(u)
                if (step, grid.rank) == (50, 1):
                    os.kill(os.getpid(), signal.SIGTERM)
                if checkpoint.is_due(step):
                    checkpoint.save(step, {"u": u})
    """
    job, step = records.run_recorded(tmp_path, source, ranks=2), step_in(tmp_path / "a.h5")
    assert (job.returncode, job.stderr.count("tricore:"), "Traceback" in job.stderr) == (75, 1, False), job.stderr
    assert f"stopped by SIGTERM after step {step:,}. Its state is in a.h5." in job.stderr
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["u"][...].tolist() == [step] * 8
    assert not read_record(tmp_path / "record").problems
