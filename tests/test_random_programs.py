"""Any program agrees with NumPy, and has the same bits however it is run.

TEST_SEEDS=first:end runs a longer campaign.
"""

import os
import random
from contextlib import nullcontext
from itertools import product
from math import prod
from unittest import mock

import numpy as np
import pytest

import tricore as tc
from tests import programs
from tricore.cluster.communicator import communicator
from tricore.schedule.tiles import Tiling

pytestmark = pytest.mark.filterwarnings("ignore:.*threads will share")


def seeds(ranks):
    first, end = map(int, os.environ.get("TEST_SEEDS", "0:12" if ranks == 1 else "0:4").split(":"))
    return range(first + 1000 * ranks, end + 1000 * ranks)


def run_in_a_random_layout(program, rng, ranks, in_patches=False):
    """Tiny tiles, strips, rings and slabs give a small grid all the seams of a large one.

    Patches and groups need several steps, tiles and threads at once, which few draws have. `in_patches` makes sure of
    those, and keeps the draws that change the machine code, so that it compiles little anew.
    """
    topologies = [t for t in product(range(1, ranks + 1), repeat=len(program.shape)) if prod(t) == ranks]
    layout = {
        "batched": rng.random() < 0.75,
        "topology": rng.choice(topologies),
        "threads": rng.randint(1, 3),
        "strategy": rng.choice(["plain", "edges-first", "streams"]),
        "orders": programs.storage_orders(rng),
    }
    tiling = Tiling(rng.randint(1, 7), rng.choice([1, 3, 8, 16, 100]), rng.choice([1, 2, 3, 8, 100]))
    tiling = tiling._replace(in_time=rng.random() < 0.7)
    if in_patches:
        layout |= {"batched": True, "threads": layout["threads"] + 1}
        width, depth = 2 * min(tiling.width, 16), min(tiling.depth, 4)
        tiling = Tiling(tiling.steps + 1, width, depth, patch=8, in_groups=tiling.steps % 3 > 0)
    knobs = {"TRICORE_UNROLL": rng.choice(["", "", "", "2", "3"]), "TRICORE_JAM": rng.choice(["", "", "", "1", "3"])}
    with (
        mock.patch("tricore.cpu.tilings.first_guess", return_value=tiling),
        mock.patch("tricore.cpu.task_table._LATEST_POLL", rng.choice([1, 10**6])),
        mock.patch("tricore.schedule.tiles._FEWEST_PIPELINED", rng.choice([1, 1, 100])),
        mock.patch("tricore.schedule.tiles._SMALLEST_SHARE", 16) if in_patches else nullcontext(),
        mock.patch("tricore.cpu.tasks.last_cache_size", return_value=[0, 1 << 30][program.steps % 2]),
        mock.patch("tricore.cpu.contiguous_halos._MOST_GAPS", rng.choice([0, 1000, 1000])),
        mock.patch("tricore.compiler.llvm.transformations.SMALLEST_JAMMED_BLOCK", 0),
        mock.patch.multiple("tricore.compiler.llvm.stage_loops", _SMALLEST_BLOCK=0, _MOST_ROWS=4, _FEWEST_ROWS=2),
        mock.patch("tricore.compiler.llvm.staged_sweep._BAND", [1, 3, 8][program.steps % 3]),
        mock.patch.dict(os.environ, knobs),
        mock.patch.multiple(
            "tricore.compiler.llvm.emitter",
            RING_ROWS=rng.choice([2, 32]),
            RING_COLUMNS=rng.choice([16, 512]),
            _MANY_OUTPUTS=rng.choice([1, 8]),
            strip_columns=mock.Mock(return_value=rng.choice([None, 16])),
        ),
    ):
        return programs.with_tricore(program, stage=True, **layout), f"{layout}, {tiling}, {knobs}"


@pytest.mark.ranks(1, 2, 4, campaign=[3, 6])
def test_random_programs_agree_with_numpy_and_have_the_same_bits_in_any_layout():
    ranks = communicator().size
    alone = pytest.importorskip("mpi4py.MPI").COMM_SELF if ranks > 1 else None
    for seed in seeds(ranks):
        program = programs.draw(seed)
        runs = [run_in_a_random_layout(program, random.Random(seed), ranks, in_patches) for in_patches in (False, True)]
        if seed % ranks != tc.Grid(1).rank:
            continue  # The ranks share out the checking.
        expected, expected_reduced = programs.with_numpy(program)
        simplest, _ = programs.with_tricore(program, batched=False, stage=False, comm=alone, threads=1)
        tolerance, points = 200 * np.finfo(program.dtype).eps, prod(program.shape)
        for (arrays, reduced), layout in runs:
            case = f"seed {seed}: {layout}"
            for array, same, near in zip(arrays, simplest, expected, strict=True):
                np.testing.assert_allclose(array, near, tolerance, tolerance, err_msg=case)
                assert array.tobytes() == same.tobytes(), case
            np.testing.assert_allclose(reduced, expected_reduced, tolerance, tolerance * points, err_msg=case)
