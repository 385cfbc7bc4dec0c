import numpy as np
import pytest

import tricore as tc


@tc.kernel
def accumulate(total, u):
    total[0][...] = total[0] + u[0, 1, 0]
    total[1][...] = total[1] - u[0, 0, 0]


@tc.kernel
def copy(new, u, *, offset):
    new[...] = u[offset]


@pytest.mark.ranks(1, 4)
def test_a_field_over_a_box_is_kept_there_and_is_zero_elsewhere():
    rng = np.random.default_rng(0)
    grid = tc.Grid((9, 8, 70))
    u, other = grid.fields("u", "other")
    values, start = rng.random(grid.shape), rng.random((2, *grid.shape))
    u.set(values)
    for box in (np.s_[:2, :, :], np.s_[:, 5:, :], np.s_[:, :, 45:61], np.s_[3:7, 2:3, 69:]):
        total = grid.field("total", components=2, over=box)
        total.set(start)
        accumulate(total, u, over=box)
        copy(other, u, offset=(0, 0, box[2].start or 1))  # This widens the halos, which moves every field.
        accumulate(total, u, over=box)
        expected = np.zeros_like(start)
        expected[0][box] = (start[0] + 2 * np.pad(values, ((0, 0), (0, 1), (0, 0)))[:, 1:])[box]
        expected[1][box] = (start[1] - 2 * values)[box]
        np.testing.assert_allclose(total.gather(), expected, rtol=0, atol=1e-15)


def test_a_thin_box_fits_where_its_grid_would_not():
    grid = tc.Grid((100, 100, 10**7))
    with pytest.raises(tc.TricoreError, match="GiB"):
        grid.field("whole").set(1)
    top = grid.field("top", over=np.s_[:, :, :20])
    top.set(1)
    assert tc.kernel(lambda f: tc.sum(f))(top, over=np.s_[:, :, :20]) == 200_000


def test_a_field_over_a_box_is_refused_where_it_has_no_memory():
    grid = tc.Grid((10, 10))
    u, part = grid.field("u"), grid.field("part", over=np.s_[:, :4])
    for misuse in (
        lambda: copy(u, part, offset=(0, 0)),
        lambda: copy(part, u, offset=(0, 0), over=np.s_[:, :5]),
        lambda: copy(u, part, offset=(1, 0), over=np.s_[:, :4]),
        lambda: grid.points([(1, 1)]).record(part),
        part.local,
    ):
        with pytest.raises(tc.TricoreError, match="'part' is stored only over a box"):
            misuse()
    for over in (np.s_[:4], np.s_[:, ::2], np.s_[:, 3], np.s_[:, 4:4], "top"):
        with pytest.raises(tc.TricoreError, match="a slice with points and no step for each axis"):
            grid.field("part", over=over)
