import numpy as np
import pytest

import tricore as tc
from tricore_instrumentation.record import totals


@tc.kernel
def shift(new, u):
    new[...] = u[2, 0, 0] - u[-1, 1, 0] + u[0, 0, -1]


@pytest.mark.ranks(3)
def test_whole_planes_travel_unpacked_unless_another_axis_has_halos():
    values = np.random.default_rng(0).integers(-9, 9, (12, 160, 400)).astype("float32")
    for periodic in (False, True):
        grid = tc.Grid(values.shape, periodic=(False, False, periodic), dtype="float32", topology=(3, 1, 1))
        u, new = grid.fields("u", "new")
        u.set(values)
        expected = values
        with tc.region(str(periodic)), grid.batch():
            for _ in range(5):
                shift(new, u)
                u, new = new, u
                wide = np.pad(np.pad(expected, [(2, 2), (1, 1), (0, 0)]), [(0, 0), (0, 0), (1, 0)], "wrap")
                wide[..., 0] *= periodic
                expected = wide[4:, 1:-1, 1:] - wide[1:-3, 2:, 1:] + wide[2:-2, 1:-1, :-1]
        np.testing.assert_array_equal(u.gather(), expected)
        sites = totals().sites
        work = {site.name for site in sites if sites[site.parent].name == str(periodic)}
        assert "send" in work
        assert ("pack" in work) == periodic


@pytest.mark.ranks(2)
def test_whole_rows_of_a_plane_travel_unpacked():
    @tc.kernel
    def slope(new, u):
        new[...] = u[2, 0] - u[-1, 1]

    u, new = tc.Grid((12, 400), topology=(2, 1)).fields("u", "new")
    u.set(values := np.random.default_rng(0).random(u.shape))
    with tc.region("rows"):
        slope(new, u)
    wide = np.pad(values, [(1, 2), (0, 1)])
    np.testing.assert_array_equal(new.gather(), wide[3:, :-1] - wide[:-3, 1:])
    sites = totals().sites
    assert {site.name for site in sites if sites[site.parent].name == "rows"} & {"send", "pack"} == {"send"}
