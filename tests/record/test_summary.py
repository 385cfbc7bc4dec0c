import time

import pytest

import tricore as tc
from tricore_instrumentation.record.sites import Total, Totals
from tricore_instrumentation.record.summary import summarise


@tc.kernel
def blend(new, u, v):
    new[...] = u[1, 0] + 3 * v


@tc.kernel
def heavy(u):
    u[...] = tc.exp(tc.sin(tc.cos(u)))


def kernel_row(name):
    return next(kernel for kernel in tc.summary().kernels if kernel.name == name)


@pytest.mark.ranks(2)
def test_points_bytes_and_flops_are_counted_exactly():
    grid = tc.Grid((41, 30), dtype="float32")
    fields = grid.fields("new", "u", "v")
    for _ in range(5):
        blend(*fields, over=(slice(1, None, 2), slice(0, 10)))
    row, points = kernel_row("blend"), 5 * 20 * 10
    work = [rate * row.seconds * 1e9 for rate in (row.gpts_per_second, row.gb_per_second, row.gflops_per_second)]
    assert (row.calls, work) == (5, pytest.approx([points, 12 * points, 2 * points]))


@pytest.mark.ranks(2)
def test_a_planted_delay_shows_as_the_other_ranks_waiting():
    grid = tc.Grid((40, 30), periodic=True)
    new, u, v = grid.fields("new", "u", "v")
    blend(new, u, v)
    u.set(1)
    tc.summary()
    before = tc.summary().time
    time.sleep(2.0 * grid.rank)
    blend(new, u, v)
    after = tc.summary().time
    assert after["waiting"] - before["waiting"] == pytest.approx(2.0 / 2, abs=0.4)
    assert after["packing"] > before["packing"]


def test_queued_work_is_charged_to_the_region_that_issued_it():
    @tc.region("dear")
    def dear():
        heavy(u)

    grid = tc.Grid((700, 700))
    new, u, v = grid.fields("new", "u", "v")
    with tc.region("loop"), grid.batch():
        for _ in range(4):
            dear()
            with tc.region("cheap"):
                blend(new, u, v)
        tc.counter("answer", 42)
    summary = tc.summary()
    compute = {region.path: region.compute for region in summary.regions}
    assert compute["loop", "dear"] > compute["loop", "cheap"] > 0
    assert compute["loop",] == pytest.approx(compute["loop", "dear"] + compute["loop", "cheap"])
    assert summary.counters["answer"] == 42


def test_tricores_own_mpi_calls_are_not_listed_as_the_programs():
    root = Total(0, 0, "region", "", "", 0, 0, 0, 0, 0, 0)
    own = Total(1, 0, "mpi", "Testsome", "/lib/tricore/cluster/communicator.py", 124, 10**9, 4000, 0, 0, 0)
    users = Total(2, 0, "mpi", "Testsome", "solver.py", 7, 10**6, 3, 0, 0, 0)
    summary = summarise([Totals([root, own, users], {}, {})])
    assert [(call.calls, call.seconds) for call in summary.calls] == [(3, 0.001)]
    assert summary.time["mpi"] == 0.001
