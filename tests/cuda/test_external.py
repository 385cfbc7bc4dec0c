"""Users' own functions on a GPU's fields."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tricore as tc
from tests.cuda import simulated
from tests.cuda.cards import REAL, needs_simulation, on_both, using


@tc.kernel
def halve(u):
    u[...] /= 2


def check(function):
    """`function` adds each point's two diagonal neighbours."""
    for strategy in ("plain", "edges-first", "streams"):
        grid = tc.Grid((19, 17), periodic=True, device="cuda", strategy=strategy)
        u, new = grid.fields("u", "new")
        expected = np.random.default_rng(0).random(grid.shape)
        u.set(expected)
        with grid.batch():
            for _ in range(3):
                function(new, u)
                halve(new)
                u, new = new, u
                expected = (np.roll(expected, (1, 1), (0, 1)) + np.roll(expected, (-1, -1), (0, 1))) / 2
        assert_allclose(u.gather(), expected)


plug_in = tc.external(reach=1, writes="new")


@on_both
@pytest.mark.ranks(1, 2, campaign=[4])
def test_a_function_on_arrays_gets_the_devices_own(card):
    @plug_in
    def diagonals(new, u):
        assert hasattr(new, "__cuda_array_interface__") == (card == "real")
        new[...] = u[:-2, :-2] + u[2:, 2:]

    with using(card):
        check(diagonals)


@on_both
@pytest.mark.ranks(1, 2)
def test_a_numba_function_for_the_cpu_still_works_and_warns(card):
    @plug_in
    @numba.njit
    def diagonals(new, u):
        for i, j in np.ndindex(new.shape):
            new[i, j] = u[i, j] + u[i + 2, j + 2]

    with using(card), pytest.warns(RuntimeWarning, match="compiled for the CPU"):
        check(diagonals)


@pytest.mark.parametrize("card", [pytest.param("real", marks=REAL)])
@pytest.mark.ranks(1, 2)
def test_a_cupy_kernel(card):
    import cupy

    add = cupy.ElementwiseKernel("T a, T b", "T c", "c = a + b", "add")
    check(plug_in(lambda new, u: add(u[:-2, :-2], u[2:, 2:], new)))


@pytest.mark.parametrize("card", [pytest.param("real", marks=REAL)])
@pytest.mark.ranks(1, 2)
def test_a_numba_cuda_kernel(card):
    from numba import cuda

    @cuda.jit
    def add(new, u):
        i, j = cuda.grid(2)
        if i < new.shape[0] and j < new.shape[1]:
            new[i, j] = u[i, j] + u[i + 2, j + 2]

    check(plug_in(lambda new, u: add[(2, 2), (16, 16)](new, u)))


@needs_simulation
def test_a_function_is_ordered_both_ways_with_the_users_own_work():
    """Copies on the null stream stand for CuPy's work on an array of the user's own."""
    with simulated.installed() as card:
        first, second, third = (card.zeros(64, simulated.USER).address for _ in range(3))

        @tc.external(reach=0, writes="u")
        def use_own_array(u):
            card.copy(second, first, 64, card.users_stream())

        u = tc.Grid(4, device="cuda").field("u")
        for _ in range(3):
            card.copy(first, third, 64, simulated.USER)
            use_own_array(u)
            card.copy(third, second, 64, simulated.USER)
        u.grid.runtime.device.wait()
        assert [stream for name, stream in card.log if name == "memcpy"].count(simulated.USER) >= 6
