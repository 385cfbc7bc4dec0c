"""On a large block, a staged kernel runs in bands, with narrow and jammed loops."""

from itertools import combinations

import numpy as np
import pytest

import tricore as tc

#: Odd lengths leave a last plane and a last row that have no partner.
SHAPE, WEIGHTS = (67, 45, 90), [4 / 5, -1 / 5, 4 / 105, -1 / 280]


def nested(u, k, d):
    """Rings with depth, with height and with both; and a last loop over more than forty rows."""
    crossed = sum(d(k * d(u, a), b) + d(d(u, b), a) for a, b in combinations(range(3), 2))
    return crossed + d(k, 0) * d(k, 1) + d(d(d(u, 2), 0) * k, 1)


def on_arrays(values, axis):
    return sum(w * (np.roll(values, -j, axis) - np.roll(values, j, axis)) for j, w in enumerate(WEIGHTS, start=1))


@pytest.mark.parametrize("over", [np.s_[:, :, :], np.s_[3:64:2, 2:43, 17:71]], ids=["whole", "part"])
def test_bands_and_jammed_stages_agree_with_numpy(over):
    @tc.kernel
    def add_nested(out, u, k):
        out[...] += nested(u, k, lambda e, axis: tc.d(e, axis, order=8))

    grid, start = tc.Grid(SHAPE, periodic=True, device="cpu"), np.random.default_rng(0).random((3, *SHAPE))
    fields = grid.fields("out", "u", "k")
    for field, values in zip(fields, start, strict=True):
        field.set(values)
    add_nested(*fields, over=over)
    expected = start[0].copy()
    expected[over] += nested(*start[1:], on_arrays)[over]
    np.testing.assert_allclose(fields[0].gather(), expected, atol=1e-13)
