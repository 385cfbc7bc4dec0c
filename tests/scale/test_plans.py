"""Jobs of 100,000 ranks, on paper."""

import cProfile
import pstats
import random
import tracemalloc
from collections import Counter
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.schedule.test_plans import STRATEGIES, messages, swapping
from tricore.schedule import halo
from tricore.schedule.decomposition import Axis, Decomposition, best_topology
from tricore.schedule.strategies import plan

RANKS = 100_000
CORNERS = list(product((-2, 2), repeat=3))
STAR = [(4, 0, 0), (-4, 0, 0), (0, 4, 0), (0, -4, 0), (0, 0, 4), (0, 0, -4)]
SHAPE = 20_011, 10_007, 30_013


def axes_of(shape, ranks, levels=0):
    parts = best_topology(shape, ranks, tuple(n > 1 for n in shape))
    axes = tuple(map(Axis, shape, parts, (True, False, False)))
    for _ in range(levels):
        axes = tuple(axis.coarser() for axis in axes)
    return axes


@pytest.mark.parametrize(
    ("strategy", "shape", "levels"),
    [
        *((strategy, SHAPE, 0) for strategy in STRATEGIES),
        ("plain", (10**11 + 3, 1, 1), 0),
        ("plain", (300_001, 1, 1), 3),
    ],
)
def test_sampled_ranks_and_all_their_peers_agree_on_every_message(strategy, shape, levels):
    axes = axes_of(shape, RANKS, levels)
    round = swapping(axes, CORNERS if strategy == "plain" else STAR, steps=2)
    for rank in [0, RANKS - 1, random.Random(0).randrange(RANKS)]:
        mine = plan(strategy, round, Decomposition(axes, rank)).tasks
        peers = {task.peer for task in mine if task.kind in ("send", "receive")}
        assert peers or levels
        for peer in peers:
            theirs = plan(strategy, round, Decomposition(axes, peer)).tasks
            assert messages(mine, "send", peer) == messages(theirs, "receive", rank)
            assert messages(mine, "receive", peer) == messages(theirs, "send", rank)


@pytest.mark.campaign
@pytest.mark.parametrize("part", range(4))
def test_every_send_of_every_rank_has_its_receive(part):
    """Each part takes the messages that a quarter of the ranks send."""
    axes = axes_of(SHAPE, RANKS)
    round, senders = swapping(axes, STAR, steps=1), range(part * RANKS // 4, (part + 1) * RANKS // 4)
    plane, balance, sends = axes[1].parts * axes[2].parts, Counter(), 0
    for rank in (rank % RANKS for rank in range(senders.start - plane, senders.stop + plane)):
        for task in plan("plain", round, Decomposition(axes, rank)).tasks:
            if task.kind == "send" and rank in senders:
                balance[rank, task.peer, hash(task.pieces)] += 1
                sends += 1
            elif task.kind == "receive" and task.peer in senders:
                balance[task.peer, rank, hash(task.pieces)] -= 1
    assert sends > 5.8 * len(senders)
    assert not any(balance.values())


def cost(parts, levels):
    """Function calls stand for time, which they follow without its noise."""
    halo._pieces.cache_clear()
    with cProfile.Profile() as profile:
        tracemalloc.start()
        axes = tuple(Axis(64 * n, n, True) for n in parts)
        for _ in range(levels):
            axes = tuple(axis.coarser() for axis in axes)
        decomposition = Decomposition(axes, Decomposition(axes, 0).rank_at(tuple(min(8, n - 1) for n in parts)))
        assert decomposition.largest_block.size
        plan("streams", swapping(axes, STAR, steps=2), decomposition)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return pstats.Stats(profile).total_calls, peak


@pytest.mark.parametrize(
    ("small", "large", "levels"),
    [((10, 10, 10), (50, 50, 40), 0), ((100, 1, 1), (RANKS, 1, 1), 0), ((100, 1, 1), (RANKS, 1, 1), 7)],
)
def test_a_ranks_planning_does_not_grow_with_the_job(small, large, levels):
    cost(small, levels)  # Whatever is done once is done now.
    (calls, memory), (more_calls, more_memory) = cost(small, levels), cost(large, levels)
    assert more_calls <= 1.05 * calls
    assert more_memory <= 1.25 * memory + 50_000


@given(st.integers(1, 60), st.integers(1, 20), st.booleans(), st.integers(1, 4))
def test_a_coarser_axis_knows_its_parts_without_listing_them(length, parts, periodic, levels):
    axis = Axis(length, parts, periodic)
    for _ in range(levels):
        axis = axis.coarser()
    spans = [range(axis.start(part), axis.start(part + 1)) for part in range(parts)]
    assert [part for part, span in enumerate(spans) for _ in span] == list(map(axis.owner, range(axis.length)))
    assert 0 <= axis.longest - max(map(len, spans)) <= 2
