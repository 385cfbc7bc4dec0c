"""Ranks that disagree, leave early or are late. None of them hangs the job in silence."""

import numpy as np
import pytest

import tricore as tc
from tests import jobs
from tricore.cluster.lines import Standing, is_hopeless

PROGRAM = """import os, sys, time
import tricore as tc
rank = int(os.environ.get("PMI_RANK") or os.environ["PMIX_RANK"])
{first}
u, new = tc.Grid((30, 30), topology=(2, 1)).fields("u", "new")
@tc.kernel
def smooth(new, u): new[...] = u[1, 0] + u[-1, 0]
total = tc.kernel(lambda u: tc.sum(u))
for _ in range(2): smooth(new, u); smooth(u, new); total(u)
{second}
smooth(new, u)
total(u)
print("finished")
"""


def run(tmp_path, *options, first="", second="", **environment):
    (tmp_path / "job.py").write_text(PROGRAM.format(first=first, second=second))
    if options:
        return jobs.tricore("run", "-n", 2, *options, "job.py", timeout=60, cwd=tmp_path, **environment)
    return jobs.python("job.py", ranks=2, timeout=60, cwd=tmp_path, **environment)


def later(*values):
    return pytest.param(*values, marks=pytest.mark.campaign)


@pytest.mark.parametrize(
    ("options", "first", "second", "waits_at"),
    [
        ((), "", "if rank == 0: sys.exit(0)", "the messages of 'smooth'"),
        ((), "", "total(u) if rank else sys.modules['mpi4py.MPI'].Finalize() or sys.exit()", "a reduction"),
        (("--record", "record"), "", "if rank == 0: sys.exit(0)", "the messages of 'smooth'"),
        (("--threads", 1), "if rank == 0: sys.exit(0)", "", "a new grid"),
        later(("--threads", 1), "", "if rank == 0: sys.exit(0)", "the messages of 'smooth'"),
        later(("--json",), "if rank == 0: sys.exit(0)", "", "a new grid"),
    ],
)
def test_a_rank_that_leaves_early_with_status_0_ends_the_job(tmp_path, options, first, second, waits_at):
    job = run(tmp_path, *options, first=first, second=second)
    assert (job.returncode, job.stdout) == (2, ""), job.stderr
    assert job.stderr.count(f"rank 0 has finished, while rank 1 waits for it, at {waits_at} (") == 1, job.stderr


def test_a_collective_on_one_rank_while_the_other_wants_halos_ends_the_job(tmp_path):
    job = run(tmp_path, second="if rank == 0: u.gather()")
    assert job.returncode == 2
    assert "rank 0 is at a gather (" in job.stderr
    assert "job.py:10), while rank 1 waits for it, at the messages of 'smooth' (" in job.stderr


def test_a_late_rank_is_named_and_the_job_goes_on(tmp_path):
    """Rank 1 stays away until it sees each warning, so no timing matters."""
    first = """
sys.stderr = open("log", "a")
def late(words):
    while rank == 1 and words not in open("log").read(): time.sleep(0.05)"""
    second = "late('messages'); smooth(new, u); late('reduction'); total(new)"
    job = run(tmp_path, first=first, second=second, TRICORE_PATIENCE=1)
    assert (job.returncode, job.stdout.count("finished")) == (0, 2)
    log = (tmp_path / "log").read_text()
    assert "warning: rank 0 has waited" in log
    assert "s for rank 1, at the messages of 'smooth' (" in log
    assert "s for rank 1, at a reduction (" in log


def test_a_timeout_ends_the_job_and_names_the_late_rank(tmp_path):
    second = "os.environ['TRICORE_TIMEOUT'] = '1'; time.sleep(600 * rank)"
    job = run(tmp_path, second=second)
    assert job.returncode == 1
    assert "for rank 1, at the messages of 'smooth'" in job.stderr


@pytest.mark.ranks(3)
def test_ranks_that_disagree_are_told_how():
    grid = tc.Grid((12, 12))
    is_odd = grid.rank == 2
    for name, usual, odd in [
        ("shape", (12, 12), (12, 13)),
        ("spacing", (1.0, 1.0), (1.0, 2.0)),
        ("periodic", (False, False), (True, False)),
        ("dtype", "float64", "float32"),
        ("topology", (3, 1), (1, 3)),
    ]:
        with pytest.raises(tc.TricoreError) as error:
            tc.Grid(**{"shape": (12, 12), name: odd if is_odd else usual})
        assert f"at a new grid: {name} is {usual} on rank 0, but {odd} on rank 2." in str(error.value)

    @tc.kernel
    def shift(new, u, *, by=1):
        new[...] = u[by, 0]

    @tc.kernel
    def scale(u, factor):
        u[...] = factor * u

    u, new = grid.fields("u", "new")
    for options in ({"by": 1 + is_odd}, {"over": np.s_[is_odd:]}):
        with pytest.raises(tc.TricoreError, match=r"disagree at the start of 'shift': .*constants.* on rank 2"):
            shift(new, u, **options)
    with pytest.raises(tc.TricoreError, match="rank 0 is at the start of 'scale', but rank 2 at a gather"):
        u.gather() if is_odd else scale(u, 2)

    for _ in range(2 + is_odd):  # It sends nothing, so only the next collective can tell.
        scale(u, 2)
    with pytest.raises(tc.TricoreError, match=r"rank 0 has run 2 call.*rank 2 has run 3 call.*last of 'scale'"):
        u.gather()

    u.set(1)
    scale(u, grid.rank)  # Run-time numbers may differ.
    assert set(u.gather().flat) == {0, 1, 2}


@pytest.mark.parametrize(
    ("waiter", "other", "is_expected"),
    [
        (("sum", 5, 2, 2, False), (None, 4, 2, 2, True), True),
        (("sum", 5, 2, 2, False), (None, 5, 2, 2, True), False),  # The other has done its part, and left.
        (("sum", 5, 2, 2, False), (None, 4, 3, 3, False), False),  # It is waiting for a third.
        (("sum", 5, 2, 2, False), ("gather", 5, 2, 2, False), True),
        (("sum", 5, 2, 2, False), ("gather", 6, 2, 2, False), False),  # The note is old.
        ((None, 4, 3, 3, False), (None, 4, 2, 2, True), True),
        ((None, 4, 3, 3, False), (None, 4, 3, 3, True), False),  # Its message is on a slow link.
        ((None, 4, 3, 3, False), ("sum", 5, 3, 2, False), True),
        ((None, 4, 3, 3, False), ("sum", 4, 2, 2, False), False),  # It has yet to get out of the last collective.
        (("end", 4, 3, 3, True), ("sum", 4, 3, 3, False), False),
    ],
)
def test_only_a_wait_that_can_never_end_is_hopeless(waiter, other, is_expected):
    assert is_hopeless(Standing(*waiter), Standing(*other)) == is_expected
