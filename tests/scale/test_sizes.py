"""Beyond 32 bits, and for a million steps."""

import numpy as np
import pytest

import tricore as tc
from tests import records
from tricore.cluster.communicator import communicator
from tricore.machine import total_memory

pytestmark = pytest.mark.campaign
needs_memory = pytest.mark.skipif(total_memory() < 16 << 30, reason="needs 16 GiB of memory")


@needs_memory
@pytest.mark.parametrize("shape", [(2**31 + 1001,), (1031, 1021, 2048)])
def test_a_field_of_more_than_2_to_the_31_points(shape):
    grid = tc.Grid(shape, dtype="float32")
    u, points = grid.field("u"), int(np.prod(shape))
    assert points > 2**31

    @tc.kernel
    def mark(u):
        u[...] = tc.where(tc.index(0) == shape[0] - 1, 3, 1)

    mark(u)
    last = points // shape[0]
    below = tc.kernel(lambda u: (tc.sum(u), tc.sum(u[(1, *[0] * (len(shape) - 1))])))
    assert below(u) == (points + 2 * last, points + last)
    corner = grid.points([np.subtract(shape, 1)])
    corner.inject(u, [4.0])
    corner.record(u)
    assert corner.traces().item() == 7
    with u.edit() as block:
        assert (block.flat[0], block[tuple(n - 1 for n in shape)]) == (1, 7)


@needs_memory
@pytest.mark.ranks(2)
def test_a_gather_of_blocks_of_more_than_2_gib():
    grid = tc.Grid((1026, 2**19), topology=(2, 1))
    u = grid.field("u")

    @tc.kernel
    def number(u):
        u[...] = tc.index(0) * 2**19 + tc.index(1)

    number(u)
    whole = u.gather(root=0)
    if grid.rank == 0:
        assert whole.nbytes // 2 > 2**31
        assert all(np.array_equal(row, k * 2**19 + np.arange(2**19)) for k, row in enumerate(whole))


@needs_memory
@pytest.mark.ranks(2)
def test_a_message_of_more_than_2_gib():
    ranks, values = communicator(), np.zeros(2**28 + 3)
    values[[0, -1]] = ranks.rank + 1
    start = ranks.receive if ranks.rank else ranks.send
    ranks.finished([start(values.view(np.uint8), 1 - ranks.rank)], wait=True)
    assert (values[0], values[-1]) == (1, 1)


STEPS = """
import sys
import tricore as tc
from tricore.machine import resident_memory

@tc.kernel
def smooth(new, u):
    new[0] = (u[-1] + u[1]) / 2

grid = tc.Grid(64, periodic=True)
u, new = grid.fields("u", "new")
total, used = tc.kernel(lambda u: tc.sum(u)), []
for stretch in range(1000):
    with tc.region("stretch"), grid.batch() if stretch % {unbatched_every} else tc.region("unbatched"):
        for step in range(1000):
            smooth(new, u)
            u, new = new, u
    tc.counter("total", total(u))
    used.append(resident_memory())
growth = min(used[-100:]) - min(used[200:300])
print(f"rank {{grid.rank}} grew by {{growth}} bytes")
assert growth < 2**20
"""


@pytest.mark.parametrize(("ranks", "unbatched_every"), [(1, 2), (2, 10)])
def test_a_million_recorded_steps_leak_no_memory(tmp_path, ranks, unbatched_every):
    """A mebibyte over the last 700,000 steps would be a byte and a half for each."""
    job = records.run_recorded(
        tmp_path, STEPS.format(unbatched_every=unbatched_every), "--threads", 1, ranks=ranks, timeout=1800
    )
    print(job.stdout)
    assert job.returncode == 0, job.stderr
    assert "1,000,000" in job.stderr
    assert (tmp_path / "record/rank-0.tcr").stat().st_size > 10**6
