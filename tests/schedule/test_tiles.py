import pytest

from tricore.box import Box
from tricore.language.graph import Array
from tricore.schedule.plan import Footprint
from tricore.schedule.tiles import skews, tiles


def swapping(shape, steps):
    box = Box((0, 0, 0), shape)
    return [Footprint(box, {Array(k % 2, 0): (3, 0, 3)}, {}, frozenset([Array(1 - k % 2, 0)])) for k in range(steps)]


def cut(shape, steps, threads):
    calls = swapping(shape, steps)
    return tiles([call.box for call in calls], skews(calls, 8), 2, 1 << 14, threads)


def test_tiles_meet_between_vectors_in_every_call():
    lags, tiled = skews(swapping((500, 1, 9001), 12), 8), cut((500, 1, 9001), 12, 3)
    assert [lag[0] for lag in lags] == list(range(0, 36, 3))
    assert len(tiled) == 3
    assert {(tile.box.lo[2] - lag[2]) % 8 for tile in tiled for lag in lags} == {0}


@pytest.mark.parametrize("threads", [2, 3, 5])
def test_a_relay_shares_the_calls_of_a_narrow_plane(threads):
    relay = cut((500, 1, 200), 32, threads)
    assert [call for tile in relay for call in tile.entries] == list(range(32))
    assert [tile.follows for tile in relay] == [False] + [True] * (threads - 1)
    assert len({tile.box for tile in relay}) == 1
    assert {len(tile.entries) for tile in relay} <= {32 // threads, 32 // threads + 1}


def test_too_few_calls_for_a_relay_are_tiled_side_by_side():
    assert [tile.entries for tile in cut((500, 1, 200), 3, 2)] == [range(3)] * 2
