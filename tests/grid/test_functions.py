"""`set` takes pointwise functions, and refuses any other at every size."""

import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RegularGridInterpolator

import tricore as tc


def others(shape):
    rng, whole = np.random.default_rng(0), np.arange(math.prod(shape), dtype=float).reshape(shape)
    return [
        lambda x, y: x - x.mean(),
        lambda x, y: y / np.max(y),
        lambda x, y: (abs(x - x.mean() - 0.3 * shape[0]) < 1) & (y == 3),
        lambda x, y: np.exp(-(x**2 + y**2)) / np.exp(-(x**2 + y**2)).sum(),
        lambda x, y: (x.max() <= x - 0.3 * shape[0]) & (y == 3),
        lambda x, y: x / top if (top := x.max()) > 0 else x,
        lambda x, y: (x + y >= 2) / (x + y >= 2).sum(),
        lambda x, y: x - np.asarray(x).mean(),
        lambda x, y: x - np.median(x),
        lambda x, y: x - x[0],
        lambda x, y: x > x[0] + 0.9 * (shape[0] - 1),
        lambda x, y: np.hypot(x - x[0] - 0.97 * shape[0], y - y[0, 0] - 3) < 2,
        lambda x, y: x == x[-1],
        lambda x, y: x[::-1],
        lambda x, y: x / len(x),
        lambda x, y: np.sin(2 * np.pi * y / y.shape[1]),
        lambda x, y: np.linspace(0, 1, x.size)[:, None],
        lambda x, y: np.gradient(x**2, axis=0),
        lambda x, y: np.cumsum(1 + 0 * x, axis=0),
        lambda x, y: np.roll(x, 1, axis=0),
        lambda x, y: np.fft.fft(x + y, axis=0).real,
        lambda x, y: rng.random(np.broadcast(x, y).shape),
        lambda x, y: np.random.default_rng(1).random(np.broadcast(x, y).shape),
        lambda x, y: x + rng.random(),
        lambda x, y: whole * x,
        lambda x, y: whole,
        lambda x, y: whole[0] + x,
    ]


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("shape", [(4, 5), (40, 30), (2200, 500)])
def test_a_function_that_uses_other_points_is_refused_at_every_size(shape):
    u = tc.Grid(shape).field("u")
    for function in others(shape):
        with pytest.raises(tc.TricoreError, match="function for 'u' is not pointwise"):
            u.set(function)


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("shape", [(2200, 500), (3, 1000, 600)])
def test_a_small_body_that_is_placed_by_the_slab_is_refused_on_a_sloping_background(shape):
    u = tc.Grid(shape, topology=(tc.Grid(1).ranks, 1, 1)[: len(shape)]).field("u")
    for centre in (lambda x: np.asarray(x)[len(x) // 2], lambda x: x.flat[0], np.median, lambda x: len(x) - 1):

        def velocity(x, *others, centre=centre):
            return 1500 + sum(others) + 9 * ((abs(x - centre(x)) < 0.7) & (abs(others[-1] - 111) < 2))

        with pytest.raises(tc.TricoreError, match="not pointwise"):
            u.set(velocity)


def test_a_function_that_is_refused_leaves_the_field_as_it_was():
    u = tc.Grid((2200, 500)).field("u")
    u.set(7)
    with pytest.raises(tc.TricoreError, match=r"at the index \[\d+, \d+\] it gave"):
        u.set(lambda x, y: x - np.median(x))
    assert (u.gather() == 7).all()


def masked(x, y):
    x, y = np.broadcast_arrays(x, y)
    assert (x >= 0).all()
    values = np.zeros(x.shape)
    values[x > y] = np.sqrt(x - y, where=x > y, out=np.zeros(x.shape))[x > y]
    return values


def in_place(x, y):
    x += 1
    total = x * y
    total *= 2
    return total


def within_range(x, y):
    assert x.min() >= 0
    assert np.max(y) < 9
    return x + y


def kepler(x, y):
    """Newton's method, until all points have converged."""
    angle, change = x + y, np.inf
    while np.abs(change).max() > 1e-13:
        change = (angle - 0.3 * np.sin(angle) - x - y) / (1 - 0.3 * np.cos(angle))
        angle = angle - change
    return angle


def halvings(x, y):
    left, count = x + y, 0
    while (left > 0.1).sum():
        left, count = left / 2, count + (left > 0.1)
    return count


def by_point(x, y):
    return np.array([[(np.arange(3) * x[i, 0] + y[0, j]).sum() for j in range(y.size)] for i in range(len(x))])


@pytest.mark.ranks(1, 3)
def test_pointwise_functions_of_every_style_are_taken():
    table, modes = np.random.default_rng(0).random((13, 9)), np.arange(1, 30)
    smooth = RegularGridInterpolator((np.arange(13), np.arange(9)), table)
    u = tc.Grid((13, 9)).field("u")
    for function in [
        masked,
        in_place,
        by_point,
        within_range,
        kepler,
        halvings,
        np.hypot,
        np.vectorize(math.atan2),
        lambda x, y: x == 0,
        lambda x, y: np.where(x > 3, np.nan, np.where(y > 3, np.inf, x)),
        lambda x, y: table[x.astype(int), y.astype(int)],
        lambda x, y: smooth((x / 2, y / 2)),
        lambda x, y: np.interp(y, [0, 8], [1, 2]) * np.ones_like(x),
        lambda x, y: np.linalg.norm(np.stack(np.broadcast_arrays(x, y)), axis=0),
        lambda x, y: np.sin((x + y)[..., None] * modes).sum(axis=-1),
        lambda x, y: np.sin((x + y)[..., None] * modes) @ (1 / modes),
        lambda x, y: np.float32(x) / 3,
    ]:
        u.set(function)
        assert_allclose(u.gather(), np.broadcast_to(function(*np.ogrid[0.0:13, 0.0:9]), u.shape), atol=1e-14)


@pytest.mark.ranks(2)
def test_a_function_may_be_defined_on_a_ranks_own_block_alone():
    grid = tc.Grid(10)
    u, own = grid.field("u"), {float(i): i**2 for i in range(10)[grid.block[0]]}
    u.set(lambda x: np.array([own[i] for i in x]))
    assert_array_equal(u.gather(), np.arange(10) ** 2)


def test_a_function_needs_far_less_memory_than_its_field():
    u = tc.Grid((4096, 4096), dtype="float32").field("u")
    u.set(0)
    tracemalloc.start()
    u.set(lambda x, y: x + y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4096 * 4096 * 4 / 2
    assert u.sum() == 4095 * 4096**2


def test_values_that_np_vectorize_cuts_to_whole_numbers_are_refused_with_the_cure():
    def ramp(x):
        return max(0, x - 1)

    u = tc.Grid(20, spacing=0.3).field("u")
    with pytest.raises(tc.TricoreError, match=r"otypes=\[float\]"):
        u.set(np.vectorize(ramp))
    u.set(np.vectorize(ramp, otypes=[float]))
    assert_allclose(u.gather(), np.maximum(0, 0.3 * np.arange(20) - 1))


def test_masked_values_are_not_taken_for_numbers():
    u = tc.Grid(3).field("u")
    for value in (np.ma.masked_equal([1, -999, 3], -999), lambda x: np.ma.log(x)):
        with pytest.raises(tc.TricoreError, match="masked"):
            u.set(value)
    with pytest.raises(tc.TricoreError, match="masked"):
        u.grid.points([0, 1]).inject(u, np.ma.masked_equal([1, -999], -999))
    with pytest.raises(tc.TricoreError, match="masked"):
        u.grid.points(np.ma.masked_equal([0, 1], 0))
