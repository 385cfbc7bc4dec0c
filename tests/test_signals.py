"""SIGTERM and SIGUSR1, in programs that have no checkpoint."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests import jobs
from tricore_instrumentation import read_record

#: It sends a signal to itself, or to one rank, half a second into a call that would never end.
SCRIPT = """
import ctypes, os, signal, subprocess
import tricore as tc
from tricore.io import replacing

grid = tc.Grid(8)
print("kept")
with tc.Checkpoint(None):
    pass
with replacing(f"result{{grid.rank}}.txt") as draft:
    draft.write_text("half")
    grid.field("u").gather()
    if grid.rank == grid.ranks - 1:
        subprocess.Popen(["sh", "-c", f"sleep 0.5; kill -{number:d} {{os.getpid()}}"])
    lock = ctypes.create_string_buffer(256)
    for _ in range(2):
        ctypes.{library}(None).pthread_mutex_lock(lock)
"""


def run_script(folder, source, ranks=None, **environment):
    (folder / "job.py").write_text(source)
    return jobs.python("job.py", ranks=ranks, cwd=folder, timeout=60, **environment)


@pytest.mark.parametrize(("ranks", "number"), [(None, signal.SIGUSR1), (2, signal.SIGTERM)])
def test_a_signal_to_one_rank_in_a_native_call_ends_all_with_closed_records_and_no_drafts(tmp_path, ranks, number):
    (tmp_path / "result0.txt").write_text("earlier")
    job = run_script(tmp_path, SCRIPT.format(number=number, library="CDLL"), ranks, TRICORE_RECORD="record")
    assert (job.returncode, job.stderr.count("tricore:"), job.stdout.count("kept")) == (75, 1, ranks or 1), job.stderr
    assert f"stopped by {number.name}" in job.stderr
    assert sorted(os.listdir(tmp_path)) == ["job.py", "record", "result0.txt"]  # noqa: PTH208
    assert (tmp_path / "result0.txt").read_text() == "earlier"
    assert not [*(tmp_path / "record").glob(".*")]
    [problem] = read_record(tmp_path / "record").problems
    assert problem.endswith(f"{'ranks 0–1' if ranks else 'rank 0'}: it was stopped by {number.name}")


def test_a_call_that_holds_the_gil_is_ended_too(tmp_path):
    job = run_script(tmp_path, SCRIPT.format(number=signal.SIGTERM, library="PyDLL"))
    assert (job.returncode, "holds the GIL" in job.stderr, (tmp_path / "result0.txt").exists()) == (75, True, False)


def test_a_programs_own_handlers_and_its_forked_children_are_left_alone(tmp_path):
    source = """
import os, signal, time
import tricore as tc

signal.signal(signal.SIGUSR1, lambda *_: print("before"))
tc.Grid(8)
if not (child := os.fork()):
    time.sleep(50)
os.kill(child, signal.SIGTERM)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
print(signal.getsignal(signal.SIGTERM) == signal.SIG_DFL)

def chained(*arguments):
    print("after")
    if callable(usual):
        usual(*arguments)

usual = signal.signal(signal.SIGTERM, chained)
tc.Grid(8)
signal.raise_signal(signal.SIGUSR1)
signal.raise_signal(signal.SIGTERM)
signal.signal(signal.SIGTERM, usual)
tc.Grid(8)
print("restored")
signal.raise_signal(signal.SIGTERM)
time.sleep(50)
"""
    job = run_script(tmp_path, source)
    assert (job.returncode, job.stdout.split()) == (75, ["-15", "True", "before", "after", "restored"]), job.stderr


def test_workers_of_multiprocessing_end_silently_when_they_are_terminated(tmp_path):
    source = """
import multiprocessing, time
import tricore as tc

def work(ready):
    tc.Grid(8)
    ready.set()
    time.sleep(20)

def start_and_terminate():
    forking = multiprocessing.get_context("fork")
    worker = forking.Process(target=work, args=[ready := forking.Event()])
    worker.start()
    ready.wait()
    worker.terminate()
    worker.join()
    print(worker.exitcode, flush=True)

start_and_terminate()
with tc.Checkpoint(None):
    start_and_terminate()
"""
    job = run_script(tmp_path, source)
    assert (job.returncode, job.stdout.split(), job.stderr) == (0, ["-15", "-15"], "")


def test_the_main_thread_does_not_run_on_while_a_stopped_job_ends(tmp_path):
    """Rank 0 waits for the other's record meanwhile, which has yet to hear of the signal."""
    source = """
import pathlib, signal, time
import tricore as tc
from tricore.io import replacing

grid = tc.Grid(8)
if grid.rank == 0:
    with replacing("result.txt") as draft:
        draft.write_text("half")
        signal.raise_signal(signal.SIGTERM)
        while draft.exists():
            pass
        pathlib.Path("too-far").touch()
time.sleep(50)
"""
    job = run_script(tmp_path, source, 2, TRICORE_RECORD="record")
    assert (job.returncode, sorted(path.name for path in tmp_path.iterdir())) == (75, ["job.py", "record"]), job.stderr


@pytest.mark.parametrize("line", ["cg --poisson 8 --iterations 1000000000 -n 2", "matmul --size 6000 --threads 1"])
def test_sigterm_ends_the_matrix_apps(tmp_path, line):
    jobs.mpiexec(1)
    command = [sys.executable, "-m", "tricore", *line.split(), "--output", "x.npy", "--record", "record"]
    with subprocess.Popen(command, cwd=tmp_path, text=True, stderr=subprocess.PIPE) as job:
        try:
            # The second chunk of a record is written a second after the app has begun.
            sizes = set()
            while len(sizes - {0}) < 2 and job.poll() is None:
                sizes.update(path.stat().st_size for path in sorted(tmp_path.glob("record/*"))[:1])
                time.sleep(0.05)
            job.terminate()
            errors = job.communicate(timeout=60)[1]
        finally:
            job.kill()
    assert (job.returncode, errors.count("stopped by SIGTERM")) == (75, 1), errors
    assert [path.name for path in tmp_path.iterdir()] == ["record"]
    assert "breaks off" not in " ".join(read_record(tmp_path / "record").problems)


def test_a_signal_while_the_record_is_being_opened_leaves_it_readable(tmp_path):
    source = """
import signal, time
from tricore_instrumentation.record import chunks

prepare = chunks.prepare
chunks.prepare = lambda: (signal.raise_signal(signal.SIGTERM), time.sleep(0.5), prepare())
import tricore as tc

tc.Grid(8)
time.sleep(50)
"""
    job = run_script(tmp_path, source, TRICORE_RECORD="record")
    assert job.returncode == 75, job.stderr
    assert read_record(tmp_path / "record").problems == ["The run failed on rank 0: it was stopped by SIGTERM"]
