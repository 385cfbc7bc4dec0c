"""Patches, groups of tiles and carried vectors serve only large grids. Here they are forced on small, awkward ones."""

import ctypes
import time
from contextlib import nullcontext
from itertools import product
from unittest import mock

import numpy as np
import pytest

import tricore as tc
from tricore.box import Box
from tricore.cpu import sweep, task_table, tilings
from tricore.cpu.memory import Workspace
from tricore.schedule import tiles

pytestmark = pytest.mark.filterwarnings("ignore:.*threads will share")


def stepped(shape, context, **layout):
    """Walls, a periodic axis, a box, a sweep in place, sources and receivers. Returns the bytes of the results."""
    between = (0,) * (len(shape) - 2)

    @tc.kernel
    def smooth(new, u):
        new[...] = 0.2 * (u[-1, *between, 1] + u[1, *between, -3] + u[(1,) * len(shape)] + u[0, *between, 17] + u)

    @tc.kernel
    def relax(u):
        u[...] = 0.5 * (u[0, *between, -1] + u[0, *between, 1])

    rng, axes = np.random.default_rng(0), "xyz"[: len(shape)]
    grid = tc.Grid(shape, spacing=1.0, periodic=[axis == "x" for axis in axes], **layout)
    u, new = (grid.field(name, outside=dict.fromkeys(axes[1:], "odd")) for name in ("u", "new"))
    u.set(rng.random(shape))
    points = grid.points(rng.uniform(0, np.subtract(shape, 1), (9, len(shape))))
    with context(grid):
        for step in range(9):
            smooth(new, u)
            u, new = new, u
            points.inject(u, np.cos(np.arange(9) + step))
            relax(u, over=(slice(2, -1),) * (len(shape) - 1) + (slice(5, -3, 2),))
            points.record(u)
    return u.gather().tobytes(), points.traces().tobytes()


@pytest.mark.ranks(1, 2)
@pytest.mark.parametrize("shape", [(70, 203), (70, 19, 50)], ids=["plane", "box"])
def test_they_keep_the_bits_of_plain_calls_though_they_pause_after_every_call(shape, monkeypatch):
    expected = stepped(shape, nullcontext, threads=1)
    monkeypatch.setenv("TRICORE_UNROLL", "smooth=3")
    monkeypatch.setattr(tiles, "_SMALLEST_SHARE", 16)
    monkeypatch.setattr(task_table, "_LATEST_POLL", 1)
    monkeypatch.setattr(sweep, "patches", cuts := mock.Mock(wraps=tiles.patches))
    monkeypatch.setattr(sweep, "turns", orders := mock.Mock(wraps=tiles.turns))
    for (threads, width), in_groups in product([(2, 100), (5, 7)], [False, True]):
        tiling = tiles.Tiling(3, width, 2, patch=16, in_groups=in_groups)
        with mock.patch.object(tilings, "first_guess", return_value=tiling):
            assert stepped(shape, tc.Grid.batch, threads=threads) == expected, f"{threads} threads, {tiling}"
    assert max(tiles.patches(*call.args)[0] for call in cuts.call_args_list) > 1
    assert {3, 7} <= {call.args[2] for call in orders.call_args_list}


@pytest.mark.parametrize("in_groups", [False, True])
def test_a_tile_waits_for_the_last_patch_of_a_slow_one_before_it(in_groups):
    """Each call counts its points. Their neighbours must all have had the call before it, and not the one after."""
    counts, too_soon = np.zeros((8, 192), int), []

    @ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 10)
    def count(call, table, scratch, totals, x0, y0, z0, x1, y1, z1):
        time.sleep(0.001 * (z0 < 48))
        around = counts[max(0, x0 - 1) : x1 + 1, max(0, z0 - 1) : z1 + 1]
        if not call <= around.min() <= around.max() <= call + 1:
            too_soon.append((call, x0, z0))
        counts[x0:x1, z0:z1] += 1

    library = mock.Mock(**{"address.return_value": ctypes.cast(count, ctypes.c_void_p).value})
    entries = [sweep.Entry(library, k, None, Box((0, 0, 0), (8, 1, 192)), skew=(k, 0, k)) for k in range(3)]
    tiling, threads = tiles.Tiling(3, 100, 2, patch=16, in_groups=in_groups), tc.Grid(8, threads=2).threads
    sweep.Sweep(entries, tiling, 2, Workspace(threads).scratch(0), weight=1000).run()
    assert not too_soon
    assert (counts == 3).all()
