"""The decompositions that most often go wrong, each by name."""

from itertools import product

import numpy as np
import pytest

import tricore as tc

#: A shape, the axes that are periodic, and the stencil's reach.
CASES = {
    "both neighbours are one rank, or this one": ((6, 6), True, 1),
    "the middle is empty": ((7, 7), False, 2),
    "the halo is wider than a block": ((5, 6), (True, False), 4),
    "more ranks than points on an axis": ((1, 3), False, 1),
    "a periodic axis of length 1": ((9, 1), True, 2),
    "sizes that nothing divides": ((37, 67), (False, True), 1),
}


@tc.kernel
def corners(new, u, *, reach):
    new[...] = u[reach, reach] - u[-reach, reach] + 2 * u[reach, -reach] - 2 * u[-reach, -reach] + u[0, 1]


def with_numpy(values, periodic, reach):
    padded, (n, m) = values, values.shape
    for axis, wraps in enumerate(np.broadcast_to(periodic, 2)):
        padded = np.pad(padded, [(reach * (a == axis),) * 2 for a in range(2)], "wrap" if wraps else "constant")

    def at(i, j):
        return padded[reach + i : reach + i + n, reach + j : reach + j + m]

    return at(reach, reach) - at(-reach, reach) + 2 * at(reach, -reach) - 2 * at(-reach, -reach) + at(0, 1)


@pytest.mark.ranks(1, 4)
def test_a_stencil_with_corners_is_numpys_on_awkward_grids_under_every_strategy():
    topology = (2, 2) if tc.Grid(1).ranks == 4 else None
    for (name, (shape, periodic, reach)), strategy in product(CASES.items(), ("s1", "s2", "s3")):
        grid = tc.Grid(shape, periodic=periodic, topology=topology, strategy=strategy, threads=1)
        (u, new), expected = grid.fields("u", "new"), np.random.default_rng(0).integers(1, 99, shape)
        u.set(expected)
        with grid.batch():
            for _ in range(3):
                corners(new, u, reach=reach)
                u, new, expected = new, u, with_numpy(expected, periodic, reach)
        assert np.array_equal(u.gather(), expected), (name, strategy)


@pytest.mark.ranks(2)
def test_a_halo_that_one_rank_has_made_stale_is_stale_for_all_or_they_are_told():
    grid = tc.Grid(8)
    u, below = grid.field("u"), tc.kernel(lambda u: tc.sum(u[1]))
    assert below(u) == below(u) == 0
    with u.edit() as block:
        block[0] = grid.rank
    assert below(u) == 1

    if grid.rank == 1:
        with u.edit() as block:
            block[...] = 5
    with pytest.raises(tc.TricoreError, match="which fields were changed"):
        tc.kernel(lambda u: tc.sum(u[-1]))(u)


def test_an_index_over_2_to_the_31_is_exact():
    grid, last = tc.Grid(2**32 + 10), np.s_[-4:]
    u = grid.field("u", over=last)

    @tc.kernel
    def number(u):
        u[...] = tc.index(0)

    number(u, over=last)
    assert tc.kernel(lambda u: (tc.min(u), tc.max(u)))(u, over=last) == (2**32 + 6, 2**32 + 9)
