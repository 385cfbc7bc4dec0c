"""Blame by function and line, for programs with no annotations."""

import json
import sys
from contextlib import nullcontext

import pytest

from tests import constructed, jobs, records
from tests.constructed import MS
from tricore_instrumentation import analyze
from tricore_instrumentation.record.timeline import Mark


def run_line(rank, end, *stack):
    """The rank stays in one line until `end`, and is sampled every millisecond. Frames are a function and a line."""
    frame = -1
    for function, line in stack:
        frame = rank._text(json.dumps([frame, function, "solver.py", line, not function.startswith("numpy")]))
    for time in range(rank.now + MS // 2, end * MS, MS):
        rank._mark(Mark.STACK, time, 0, frame, MS)
    rank.now = end * MS


def uneven_loop(folder, region=None):
    """Both ranks smooth for longest. In each pass rank 1 also spends 30 ms in chemistry, and 10 ms more on physics."""
    ranks = constructed.ranks(2)
    for rank in ranks:
        run_line(rank, 5000, ("main", 20), ("read_mesh", 3))
        for start in range(5000, 7000, 200):
            with rank.region(region) if region else nullcontext():
                run_line(rank, start + 100, ("main", 22), ("smooth", 7))
                run_line(rank, start + 150 + 10 * rank.rank, ("main", 23), ("physics", 10))
                if rank.rank:
                    run_line(rank, start + 190, ("main", 24), ("chemistry", 14), ("numpy.solve", 400))
            rank.collective("Allreduce", start + 200)
    return constructed.stored(folder, ranks)


def test_each_function_is_charged_with_its_excess_and_not_with_its_time(tmp_path):
    record = uneven_loop(tmp_path)
    analysis = analyze(record)
    causes = [(c.rank, c.function, c.file, c.line, c.seconds) for c in analysis.root_causes]
    assert causes == [
        (1, "chemistry", "solver.py", 14, pytest.approx(0.3)),
        (1, "physics", "solver.py", 10, pytest.approx(0.1)),
    ]
    assert any("The chief cause is rank 1 in 'chemistry' (solver.py:14)" in line for line in analysis.headlines)


def test_a_region_keeps_its_name_and_gains_its_lines(tmp_path):
    [cause] = analyze(uneven_loop(tmp_path, "step")).root_causes
    assert (cause.region, cause.seconds) == ("step", pytest.approx(0.4))
    lines = [(line.function, line.line, line.seconds) for line in cause.lines]
    assert lines == [("chemistry", 14, pytest.approx(0.3)), ("physics", 10, pytest.approx(0.1))]


SOLVER = """
import sys, time
import numpy as np
from mpi4py import MPI

def set_up():
    time.sleep(3)

def smooth():
    time.sleep(0.02)

def chemistry(how):
    end, values = time.perf_counter() + 0.1, np.random.rand(100_000)
    if how == "sleep":
        time.sleep(0.1)  # sleep
    while how == "numpy" and time.perf_counter() < end:
        np.sort(values)  # numpy
    while how == "python" and time.perf_counter() < end:
        sum(k * k for k in range(10_000))  # python

set_up()
for step in range(15):
    smooth()
    if MPI.COMM_WORLD.rank == 1:
        chemistry(HOW)
    MPI.COMM_WORLD.allreduce(1.0)
"""


@pytest.mark.parametrize("how", ["sleep", "numpy", "python"])
def test_advice_names_the_slow_line_first_and_not_the_one_that_waits(tmp_path, how):
    records.recorded(tmp_path, SOLVER.replace("HOW", repr(how)), ranks=2)
    slow = str(tmp_path / "program.py"), 1 + [line.endswith(f"# {how}") for line in SOLVER.splitlines()].index(True)
    findings = json.loads(jobs.here("advise", tmp_path / "record", "--json").stdout)["findings"]
    # A slow Python loop costs exactly as much as the imbalance that it causes, so either finding may come first.
    for finding in (findings[0], next(finding for finding in findings if finding["rule"] == "load-imbalance")):
        assert (finding["file"], finding["line"]) == slow
        assert finding["function"].startswith("chemistry")
    cause = json.loads(jobs.here("analyze", tmp_path / "record", "--json").stdout)["root_causes"][0]
    assert (cause["rank"], cause["file"], cause["line"]) == (1, *slow)


INTERVALS = """
import sys, threading, time

def after_some_samples():
    time.sleep(1)
    print(round(sys.getswitchinterval(), 5))

after_some_samples()
threading.Thread(target=time.sleep, args=[9], daemon=True).start()
after_some_samples()
sys.setswitchinterval(0.02)
after_some_samples()
"""


def test_the_sampler_gets_the_gil_promptly_unless_the_program_has_threads_or_its_own_interval(tmp_path):
    assert list(map(float, records.run_recorded(tmp_path, INTERVALS).stdout.split())) == [0.00005, 0.001, 0.02]


def test_sampling_can_be_turned_off(tmp_path):
    job = records.run_recorded(tmp_path, "import sys\nprint(sys.getswitchinterval())", "--record-stacks", "off")
    assert (records.read_record(tmp_path / "record").frames, float(job.stdout)) == ([], sys.getswitchinterval())
