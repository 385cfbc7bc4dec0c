"""Storage order changes where values lie, and nothing that a user computes. The random programs vary it too."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tricore as tc
from tests import reference
from tests.cuda.cards import needs_simulation, using

on_both_devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_simulation)])


@tc.kernel
def stream(new, f, weights):
    for k in range(len(f)):
        new[k] = f[k][k % 3 - 1, k // 3 % 3 - 1] * weights[k % 2]


@tc.external(reach=1, writes="new")
def reverse(new, f):
    new[...] = f[::-1, 2:, :-2]


def test_an_interleaved_points_components_lie_side_by_side():
    grid = tc.Grid((4, 5), dtype="float32")
    field = grid.field("f", 3, storage_order="interleaved")
    with field.edit() as block:
        assert (block.shape, block.strides[0], block.strides[2]) == ((3, 4, 5), 4, 12)
    assert (field.storage_order, grid.field("g", 3).storage_order) == ("interleaved", "planar")
    assert field.local().flags.c_contiguous


def test_an_unknown_storage_order_is_refused():
    with pytest.raises(tc.TricoreError, match="'aos', but must be 'planar' or 'interleaved'"):
        tc.Grid(4).field("f", 2, storage_order="aos")


@on_both_devices
@pytest.mark.ranks(1, 4)
def test_kernels_functions_edits_and_widening_work_on_interleaved_fields(device):
    @tc.kernel
    def far(new, f):
        new[0] = f[1][0, 7]

    for count, dtype, profile_axis in ((2, "float64", 0), (3, "float32", 1), (19, "float64", 1)):
        values, along = np.random.default_rng(0).random((count, 14, 27)).astype(dtype), [1, 1]
        along[profile_axis] = values.shape[1 + profile_axis]
        factors = np.arange(2 * max(along), dtype=dtype).reshape(2, *along)
        with using("simulated" if device == "cuda" else "none"):
            grid = tc.Grid(values.shape[1:], periodic=True, dtype=dtype, device=device)
            f, new = (grid.field(name, count, storage_order="interleaved") for name in ("f", "new"))
            weights = grid.field("weights", 2, axes=(profile_axis,), storage_order="interleaved")
            f.set(values), weights.set(factors.reshape(2, -1))
            stream(new, f, weights)
            with new.edit() as block:
                block[1] *= 2
            reverse(f, new)
            far(new, f)
            results = f.gather(), new.gather()
        moved = np.stack(
            [reference.at(v, (k % 3 - 1, k // 3 % 3 - 1), True) * factors[k % 2] for k, v in enumerate(values)]
        )
        moved[1] *= 2
        turned = np.roll(moved[::-1], (-1, 1), (1, 2))
        moved[0] = np.roll(turned[1], -7, 1)
        assert_array_equal(results, (turned, moved))
