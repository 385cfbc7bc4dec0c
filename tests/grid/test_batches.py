import weakref

import numpy as np
import pytest

import tricore as tc


@tc.kernel
def add(u, amount):
    u[...] += amount


def test_calls_that_need_values_see_the_queued_work():
    grid = tc.Grid(10)
    u = grid.field("u")
    with grid.batch():
        add(u, 1)
        assert tc.kernel(lambda u: tc.max(u))(u) == 1
        add(u, 1)
        assert u.gather()[0] == 2
        add(u, 1)
        u.set(10)
        with grid.batch():
            add(u, 1)
        with u.edit() as block:
            block *= 2
        with pytest.raises(tc.TricoreError, match="batch"):
            u.local()
        add(u, 1)
    assert u.local()[0] == 23


def test_an_exception_discards_the_queue_and_its_samples():
    grid = tc.Grid(10)
    u, points = grid.field("u"), grid.points([3])
    points.record(u)

    def interrupted():
        with grid.batch():
            add(u, 1)
            points.record(u)
            raise KeyError

    with pytest.raises(KeyError):
        interrupted()
    add(u, 5)
    points.record(u)
    assert points.traces().tolist() == [[0, 5]]


def test_a_long_batch_runs_as_it_goes():
    grid = tc.Grid(10)
    u = grid.field("u")
    with tc.region("long batch"), grid.batch():
        for _ in range(5000):
            add(u, 1)
        [region] = [region for region in tc.summary().regions if region.path == ("long batch",)]
        assert region.compute > 0
    assert u.gather()[0] == 5000


def test_cached_plans_keep_no_field_alive():
    grid = tc.Grid(10)
    u = grid.field("u")
    with grid.batch():
        add(u, 1)
    memory = weakref.ref(u._storage)
    del u
    assert memory() is None


def test_a_number_is_taken_at_the_call():
    grid, time = tc.Grid(2), np.array(0.0)
    u = grid.field("u")
    with grid.batch():
        for _ in range(4):
            time += 1
            add(u, time)
    assert u.gather()[0] == 10


def test_kernels_called_while_editing_see_each_edit():
    @tc.kernel
    def shift(out, u):
        out[0] = u[1]

    grid = tc.Grid(4, periodic=True)
    out, u = grid.fields("out", "u")
    with grid.batch(), u.edit() as block:
        for value in (1, 2):
            block[:] = value
            shift(out, u)
        block[:] = 3
    assert out.gather().tolist() == [2] * 4


@pytest.mark.parametrize("threads", [1, 2])
def test_a_write_waits_for_the_reads_of_a_strided_sweep_in_place(threads):
    @tc.kernel
    def relax(u):
        u[...] = (u[1, 0] + u[-1, 0]) / 2

    @tc.kernel
    def double(u):
        u[...] *= 2

    u = tc.Grid((400, 1000), threads=threads).field("u")
    u.set(values := np.random.default_rng(0).random(u.shape))
    with u.grid.batch():
        relax(u, over=np.s_[::2])
        double(u)
    wide = np.pad(values, [(1, 1), (0, 0)])
    values[::2] = (wide[2::2] + wide[:-2:2]) / 2
    np.testing.assert_array_equal(u.gather(), 2 * values)
