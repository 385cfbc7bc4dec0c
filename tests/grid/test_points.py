import tracemalloc
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tricore as tc


@pytest.mark.ranks(1, 4)
def test_receivers_interpolate_a_wave_and_come_back_in_the_users_order():
    def wave(x, y):
        return np.sin(2 * np.pi * (x / 10 + y / 20))

    grid = tc.Grid((20, 40), spacing=(1, 0.5), periodic=True)
    u, positions = grid.field("u"), np.random.default_rng(0).uniform(-5, 25, (50, 2))
    u.set(wave)
    receivers = grid.points(positions)
    receivers.record(u)
    assert_allclose(receivers.traces()[:, 0], wave(*positions.T), atol=2e-3)


@pytest.mark.ranks(1, 2, 4)
def test_a_source_on_a_rank_boundary_is_injected_once_and_exactly():
    grid = tc.Grid((8, 8), spacing=0.1)
    u, scale = grid.fields("u", "scale")
    scale.set(3)
    values = np.array([1.0, 2, 4])
    with grid.batch():
        grid.points([(0.4, 0.4), (0.3, 0.3), (0.4, 0.4)]).inject(u, values, scale)
        values[:] = 0
    expected = np.zeros((8, 8))
    expected[4, 4], expected[3, 3] = 15, 6
    assert_array_equal(u.gather(), expected)


@pytest.mark.ranks(1, 3)
def test_injection_is_the_transpose_of_recording():
    grid, rng = tc.Grid((12, 9, 10), periodic=(False, True, False)), np.random.default_rng(1)
    u, spread = grid.fields("u", "spread")
    points, values = grid.points(rng.uniform(0, 8, (6, 3))), rng.random(6)
    u.set(rng.random(grid.shape))
    points.record(u)
    points.inject(spread, values)
    assert_allclose(values @ points.traces()[:, 0], (u.gather() * spread.gather()).sum(), rtol=1e-13)


def test_values_are_added_in_point_order():
    grid = tc.Grid(4, dtype="float32")
    u = grid.field("u")
    grid.points([1, 1, 1]).inject(u, [1e8, -1e8, 1])
    grid.points([2, 2, 2]).inject(u, [1, 1e8, -1e8])
    assert u.gather().tolist() == [0, 1, 0, 0]


@pytest.mark.ranks(1, 2)
def test_traces_grow_until_cleared_and_there_may_be_no_points():
    grid = tc.Grid((6, 6))
    u, one, none = grid.field("u"), grid.points((5, 5)), grid.points([])
    with grid.batch():
        for _ in range(3000):
            one.inject(u, 1), none.inject(u, [])
            one.record(u), none.record(u)
    assert_array_equal(one.traces(), [np.arange(1, 3001)])
    assert none.traces().shape == (0, 3000)
    one.clear()
    assert one.traces().shape == (1, 0)


def test_mistakes_are_named():
    grid = tc.Grid((6, 6), spacing=10)
    points = grid.points([(1, 1), (2, 2)])
    for mistake, cause in [
        (lambda: grid.points([(1, 1), (20, 51)]), r"Point 1, at \(20.0, 51.0\).*axis 1 runs from 0 to 50"),
        (lambda: grid.points([(1, np.nan)]), "outside"),
        (lambda: grid.points([(1, 2, 3)]), r"\(points, 2\)"),
        (lambda: points.inject(grid.field("u"), [1, 2, 3]), "2 points"),
        (lambda: points.inject(grid.field("u"), None), "2 points"),
        (lambda: points.record(grid.field("u", components=2)), "needs a component"),
        (lambda: points.record(tc.Grid((6, 6)).field("u")), "own grid"),
    ]:
        with pytest.raises(tc.TricoreError, match=cause):
            mistake()


@pytest.mark.ranks(2)
def test_ranks_that_pass_different_points_are_told():
    grid = tc.Grid(8)
    with pytest.raises(tc.TricoreError, match=r"new points: the checksum of the coordinates is .* on rank 1"):
        grid.points([grid.rank])


@pytest.mark.ranks(1, 2)
def test_points_by_a_mirror_see_the_odd_continuation_of_a_field():
    grid = tc.Grid((20, 20), topology=(1, tc.Grid(2).ranks))
    u, injected = grid.fields("u", "injected")
    u.set(lambda x, z: np.cos(0.3 * x) * np.sin(0.8 * z))
    x, z = np.array([(9.5, 0), (8, 0.3), (7.2, 1), (10, 1.6), (11, 2.5), (9, 3.5)]).T
    points = grid.points(np.column_stack([x, z]), mirror=-1)
    points.record(u)
    points.inject(injected, x)
    np.testing.assert_allclose(points.traces()[:, 0], np.cos(0.3 * x) * np.sin(0.8 * z), atol=2e-3)
    assert (injected.gather() * u.gather()).sum() == pytest.approx(x @ points.traces()[:, 0])
    assert not injected.gather()[:, 0].any()
    with pytest.raises(tc.TricoreError, match="mirror is 2"):
        grid.points([(1, 1)], mirror=2)


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize(
    ("shape", "periodic"),
    [((30,), False), ((2, 9), False), ((12, 3), (False, True)), ((5, 20, 8), (True, False, False))],
)
def test_a_constant_is_sampled_exactly_and_all_that_is_injected_arrives(shape, periodic):
    grid, rng = tc.Grid(shape, periodic=periodic), np.random.default_rng(2)
    ones, injected = grid.fields("ones", "injected")
    ones.set(1)
    positions = rng.uniform(0, np.subtract(shape, 1) + grid.periodic, (200, grid.ndim))
    points, values = grid.points(positions), rng.random(200)
    points.record(ones)
    points.inject(injected, values)
    assert_allclose(points.traces(), 1, rtol=1e-13)
    assert injected.gather().sum() == pytest.approx(values.sum(), rel=1e-13)
    for axis in np.flatnonzero(np.logical_not(grid.periodic)):
        assert (injected.gather() * np.indices(shape)[axis]).sum() == pytest.approx(values @ positions[:, axis], 1e-9)


@pytest.mark.parametrize("wavelength", [3, 4, 5, 6, 8, 12, 20, 50])
def test_waves_are_sampled_as_well_as_by_a_windowed_sinc_and_to_a_hundredth_at_a_rim(wavelength):
    def wave(x):
        return np.exp(2j * np.pi * x / wavelength)

    grid, x = tc.Grid(20), np.linspace(0, 19, 400)
    u, points = grid.field("u"), grid.points(x)
    for part in (np.real, np.imag):
        u.set(part(wave(np.arange(20))))
        points.record(u)
    errors = abs(points.traces() @ [1, 1j] - wave(x))
    distances = np.arange(-3, 5) - x[:, None] % 1
    hicks = np.sinc(distances) * np.i0(6.31 * np.sqrt(1 - (distances / 4) ** 2)) / np.i0(6.31)
    assert errors[(x > 3) & (x < 16)].max() < abs((hicks * wave(distances)).sum(axis=1) - 1).max()
    assert wavelength < 4 or errors.max() < 0.011


@pytest.mark.ranks(1, 2)
@pytest.mark.parametrize("length", [2, 3, 4, 5, 7, 12])
def test_a_slope_through_a_mirror_is_sampled_exactly_on_an_axis_of_any_length(length):
    grid, z = tc.Grid(length), np.linspace(0, length - 1, 40)
    u, points = grid.field("u"), grid.points(z, mirror=0)
    u.set(np.arange(length))
    points.record(u)
    assert_allclose(points.traces()[:, 0], z, atol=1e-9)


def test_the_memory_of_receivers_follows_the_length_of_their_record():
    grid, count = tc.Grid((50, 50)), 20_000
    u, positions = grid.field("u"), np.random.default_rng(0).uniform(0, 49, (count, 2))
    u.set(1)
    grid.points(positions[:1]).record(u)
    with mock.patch.object(grid.runtime.device, "memory", wraps=grid.runtime.device.memory) as mapped:
        tracemalloc.start()
        points = grid.points(positions)
        for _ in range(10):
            points.record(u)
        assert_allclose(points.traces(), np.ones((count, 10)))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert sum(call.args[0] for call in mapped.call_args_list) <= 1.5 * 10 * 8 * count
    assert peak < 1500 * count
