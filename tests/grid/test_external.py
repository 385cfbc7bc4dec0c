import numba
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import tricore as tc
from tests import jobs


@tc.external(reach=1, writes="new")
@numba.njit(parallel=True)
def window_maximum(new, u, fade):
    for i in numba.prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            new[i - 1, j - 1] = fade * max(u[i - 1, j - 1], u[i + 1, j + 1], u[i, j], u[i - 1, j + 1], u[i + 1, j - 1])


@tc.kernel
def negate(u):
    u[...] = 1 - u


@pytest.mark.ranks(1, 2, campaign=[4])
def test_a_numba_function_gets_halos_and_corners_under_every_strategy():
    for strategy in ("plain", "edges-first", "streams"):
        grid = tc.Grid((19, 17), periodic=True, strategy=strategy)
        u, new = grid.fields("u", "new")
        expected = np.random.default_rng(0).random(grid.shape)
        u.set(expected)
        with grid.batch():
            for _ in range(3):
                window_maximum(new, u, 0.5)
                negate(new)
                u, new = new, u
                windows = sliding_window_view(np.pad(expected, 1, "wrap"), (3, 3)).reshape(19, 17, 9)
                expected = 1 - 0.5 * windows[..., ::2].max(axis=-1)
        assert_array_equal(u.gather(), expected)
    assert "window_maximum" in [kernel.name for kernel in tc.summary().kernels]


@pytest.mark.parametrize("layer", ["workqueue", pytest.param("omp", marks=pytest.mark.campaign)])
def test_it_works_under_each_of_numbas_threading_layers(layer):
    test = "test_a_numba_function_gets_halos_and_corners_under_every_strategy"
    script = f"import numba, runpy; runpy.run_path({__file__!r})[{test!r}](); print(numba.threading_layer())"
    job = jobs.python("-c", script, ranks=2, NUMBA_THREADING_LAYER=layer)
    if "No threading layer could be loaded" in job.stderr:
        pytest.skip(f"needs the system library behind Numba's {layer} layer")
    assert (job.returncode, job.stdout.count(layer)) == (0, 2), job.stderr


def test_over_chooses_points_and_fields_not_declared_written_are_read_only():
    @tc.external(reach=0, writes="a")
    def fill(a, b, also_b):
        a[...] = 1
        if also_b:
            b[...] = 1

    a, b = tc.Grid(6).fields("a", "b")
    fill(a, b, False, over=np.s_[2:4])
    assert a.gather().tolist() == [0, 0, 1, 1, 0, 0]
    with pytest.raises(ValueError, match="read-only"):
        fill(a, b, True)


def test_declarations_that_cannot_be_right_are_refused():
    u = tc.Grid((4, 4)).field("u")
    with pytest.raises(tc.KernelError, match=r"test_external.py:\d+.*passed as 'new' and as 'u'"):
        window_maximum(u, u, 1)
    with pytest.raises(tc.KernelError, match="Name one or more of: a, b"):
        tc.external(reach=1, writes="c")(lambda a, b: None)
