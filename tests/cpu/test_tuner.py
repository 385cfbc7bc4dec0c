from contextlib import nullcontext
from math import log
from unittest import mock

import numpy as np
import pytest

import tricore as tc
from tricore.cpu import sweep, tilings
from tricore.cpu.tilings import first_guess
from tricore.grid.operation import Operation
from tricore.runtime.tile_tuner import TileTuner
from tricore.schedule.tiles import Tiling, TilingSearch, patches, turns


@tc.kernel
def diffuse(new, u):
    new[...] = u + 0.1 * tc.laplacian(u, order=8)


def tuner_for(shape):
    """No field is touched, so the grid may be large."""
    grid = tc.Grid(shape, dtype="float32", threads=1)
    fields = grid.fields("new", "u")
    action = diffuse._variant(Operation._binding(diffuse, grid.runtime, list(fields), fields, None, {}, []), []).action
    tuner = TileTuner(grid.runtime.communicator, grid.runtime.device.tiling_search([action], grid.strategy))
    return tuner, first_guess(grid.runtime.device, [action], batched=True), grid


@pytest.mark.ranks(1, 2)
def test_it_climbs_to_a_planted_optimum_despite_drift_and_remembers_it(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRICORE_CACHE", str(tmp_path))
        tuner, guess, grid = tuner_for((512, 512, 512))
        best = guess._replace(width=guess.width // 2, depth=4 * guess.depth)
        for round in range(100):
            cost = 1 + sum(abs(log(a / b)) for a, b in zip(tuner.tiling[:3], best[:3], strict=True))
            # Only the last rank is slow enough to matter.
            tuner.observe(int(1e9 * 1.01**round * cost * tuner.tiling.steps) if grid.rank == grid.ranks - 1 else 1)
        assert tuner.tiling == best
        assert tuner_for((512, 512, 512))[0].tiling == best
        other, other_guess, _ = tuner_for((512, 512, 300))
        assert other.tiling == other_guess


def test_rounds_too_short_to_time_are_not_tuned():
    tuner, guess, _ = tuner_for((32, 32))
    tuner.observe(1000)
    assert tuner.tiling == guess


@pytest.mark.parametrize(
    ("columns", "cost_of_strips", "chosen"), [(512, 0.8, True), (512, 1.1, False), (64, 0.8, False)]
)
def test_strips_are_chosen_only_where_rows_are_long_and_they_are_faster(
    columns, cost_of_strips, chosen, tmp_path, monkeypatch
):
    monkeypatch.setenv("TRICORE_CACHE", str(tmp_path))
    tuner, guess, _ = tuner_for((512, 512, columns))
    assert (tuner.is_timing, guess.strips) == (True, False)
    for _ in range(100):
        tuner.observe(int(1e9 * tuner.tiling.steps * (cost_of_strips if tuner.tiling.strips else 1)))
    assert tuner.tiling == guess._replace(strips=chosen)


@pytest.mark.parametrize(
    ("challenger_times", "wins"), [([9, 9, 11, 11, 11, 11], False), ([11, 9, 9, 9, 9, 9], True), ([9, 11] * 4, False)]
)
def test_a_few_lucky_or_unlucky_short_rounds_decide_nothing(challenger_times, wins, tmp_path, monkeypatch):
    monkeypatch.setenv("TRICORE_CACHE", str(tmp_path))
    guess, other, ranks = Tiling(1, 8, 4), Tiling(1, 16, 4), tc.Grid(8).runtime.communicator
    tuner = TileTuner(ranks, TilingSearch("key", guess, lambda best: [other] * (best == guess), True, patience=2))
    for time in challenger_times:
        assert tuner.is_timing
        tuner.observe(10), tuner.observe(time)
    assert (tuner.is_timing, tuner.best) == (False, other if wins else guess)


@pytest.mark.ranks(2)
def test_ranks_whose_threads_or_caches_differ_end_a_trial_together(tmp_path, monkeypatch):
    """A rank's patience follows from its own threads and caches. Here it would differ."""
    monkeypatch.setenv("TRICORE_CACHE", str(tmp_path))
    guess, other, ranks = Tiling(1, 8, 4), Tiling(2, 8, 4), tc.Grid(8).runtime.communicator
    tuner = TileTuner(ranks, TilingSearch("key", guess, lambda best: [other] * (best == guess), True, 1 + ranks.rank))
    for _ in range(2):
        tuner.observe(10), tuner.observe(10)
    assert (tuner.is_timing, tuner.best) == (False, other)


def test_strips_are_tried_again_once_the_tiles_fit_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRICORE_CACHE", str(tmp_path))
    tuner, guess, _ = tuner_for((512, 512, 512))
    best = guess._replace(width=guess.width // 2, strips=True)
    for _ in range(100):
        cost = {best: 0.6, best._replace(strips=False): 0.8}.get(tuner.tiling, 1)
        tuner.observe(int(1e9 * tuner.tiling.steps * cost))
    assert tuner.tiling == best


@pytest.mark.filterwarnings("ignore:.*threads will share")
@pytest.mark.parametrize("shape", [(300, 1001), (130, 2900)], ids=["pipeline", "side by side"])
def test_a_light_stencil_on_a_large_plane_runs_in_patches(shape, monkeypatch):
    @tc.kernel
    def smooth(new, u):
        new[...] = 0.25 * ((u[-1, 0] + u[1, 0]) + (u[0, -1] + u[0, 1]))

    monkeypatch.setattr(tilings, "first_cache_size", lambda: 48 << 10)
    monkeypatch.setattr(tilings, "cache_sizes", lambda: (1 << 19, 16 << 20))
    monkeypatch.setattr(sweep, "patches", cuts := mock.Mock(wraps=sweep.patches))
    grid, expected = tc.Grid(shape, threads=2), np.random.default_rng(0).random(shape)
    u, new = grid.fields("u", "new")
    u.set(expected), new.set(expected)
    with grid.batch():
        for _ in range(70):
            smooth(new, u, over=np.s_[1:-1, 1:-1])
            u, new = new, u
            along, across = expected[1:-1], expected[:, 1:-1]
            expected[1:-1, 1:-1] = 0.25 * ((across[:-2] + across[2:]) + (along[:, :-2] + along[:, 2:]))
    assert np.array_equal(u.gather(), expected)
    assert max(patches(*call.args)[0] for call in cuts.call_args_list) > 1


@pytest.mark.filterwarnings("ignore:.*threads will share")
@pytest.mark.parametrize("threads", [2, 3])
def test_threads_that_take_waves_from_a_group_of_tiles_give_the_bits_of_plain_calls(threads, monkeypatch):
    def stepped(context):
        grid = tc.Grid((40, 70, 64), dtype="float32", spacing=1.0, threads=threads)
        u, new = grid.fields("u", "new")
        u.set(np.random.default_rng(0).random(grid.shape))
        with context(grid):
            for _ in range(40):
                diffuse(new, u)
                u, new = new, u
        return u.gather()

    expected = stepped(nullcontext)
    monkeypatch.setattr(tilings, "first_guess", lambda *_, batched: Tiling(4, 12, 4, in_groups=True))
    monkeypatch.setattr(sweep, "turns", orders := mock.Mock(wraps=turns))
    assert np.array_equal(stepped(tc.Grid.batch), expected)
    assert threads + 1 in [call.args[2] for call in orders.call_args_list]
