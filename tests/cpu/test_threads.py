import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

import tricore as tc
from tests import jobs
from tricore.cluster.placement import Placement, place
from tricore.machine import cpu_quota

pytestmark = pytest.mark.filterwarnings("ignore:.*threads will share")
EIGHT = tuple((cpu, cpu + 8) for cpu in range(8))


@tc.kernel
def diffuse(new, u):
    new[...] = u + 0.1 * tc.laplacian(u, order=4)


def diffused(threads, shape=(40, 70, 64)):
    grid = tc.Grid(shape, threads=threads)
    u, new = grid.fields("u", "new")
    u.set(np.random.default_rng(0).random(shape))
    with grid.batch():
        for _ in range(40):
            diffuse(new, u)
            u, new = new, u
    return u.gather().tobytes()


@pytest.mark.parametrize("shape", [(40, 70, 64), (300, 500), (100_000,)])
def test_any_number_of_threads_gives_the_same_bits(shape):
    assert len({diffused(threads, shape) for threads in (1, 2, 3, 7)}) == 1


def test_grids_may_be_used_from_several_python_threads():
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(diffused, [2] * 6)) == {diffused(1)}


@pytest.mark.parametrize("batched", [False, True])
def test_python_threads_take_turns_on_one_grid(batched):
    @tc.kernel
    def grow(new, u, amount, *, reach):
        new[...] = amount + (u[reach, 0] + u[-reach, 0]) / 2

    def work(amount):
        u, new = grid.fields("u", "new")
        for reach in (1, 4 + amount):  # The second widens the halos, under the other threads.
            with grid.batch() if batched else nullcontext():
                for _ in range(200):
                    grow(new, u, amount, reach=reach)
                    u, new = new, u
                    shared.record(u)
        return np.unique(u.local()).tolist()

    grid = tc.Grid((64, 200), periodic=True)
    shared = grid.points([(1, 1)])
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, [1, 2, 3])) == [[400], [800], [1200]]
    assert sorted(shared.traces()[0]) == sorted(np.outer([1, 2, 3], np.arange(1, 401)).flat)


@pytest.mark.ranks(2)
def test_ranks_may_hand_a_grid_from_thread_to_thread_and_give_threads_their_own_communicators():
    from mpi4py import MPI

    def count(grid):
        u = grid.field("u")
        u.set(1)
        return sum(total(u) for _ in range(30))

    total, grid = tc.kernel(lambda u: tc.sum(u[1, 0])), tc.Grid((8, 8))
    with grid.batch():
        for _ in range(3):
            with ThreadPoolExecutor(1) as pool:
                assert pool.submit(count, grid).result() == count(grid) == 30 * 56
    comms = [MPI.COMM_WORLD.Dup() for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda comm: count(tc.Grid((8, 8), comm=comm)), comms)) == [30 * 56] * 2


def test_two_threads_at_once_on_the_same_ranks_end_the_job():
    program = """
from concurrent.futures import ThreadPoolExecutor
import tricore as tc
def work(size):
    while True:
        tc.Grid(size).field("u").gather()
list(ThreadPoolExecutor(2).map(work, [8, 8]))
"""
    job = jobs.python("-c", program, ranks=2, timeout=60)
    assert (job.returncode, job.stderr.count("two Python threads")) == (2, 1), job.stderr


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_computes_without_its_parents_threads():
    expected = diffused(2)
    if not (child := os.fork()):
        os._exit(0 if diffused(2) == expected else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_idle_threads_sleep():
    diffused(3)
    time.sleep(0.05)
    before = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - before < 0.1


def test_denormals_are_flushed_in_kernels_and_not_afterwards():
    @tc.kernel
    def shrink(u):
        u[...] *= 1e-10

    u = tc.Grid((400, 400), dtype="float32", threads=2).field("u")
    u.set(1e-30)
    shrink(u)
    assert not u.gather().view(np.int32).any()
    assert (np.float32(1e-30) * np.float32(1e-10)).view(np.int32) > 0


@pytest.mark.parametrize(
    ("allowed", "others", "quota", "threads", "expected"),
    [
        pytest.param([EIGHT] * 2, 0, None, None, Placement(4, EIGHT[4:]), id="unbound ranks share the cores"),
        pytest.param([EIGHT[:4], EIGHT[4:]], 0, None, None, Placement(4, EIGHT[4:]), id="a socket each"),
        pytest.param([EIGHT[:1], EIGHT[1:2]], 0, None, None, Placement(1, EIGHT[1:2]), id="a core each"),
        pytest.param([EIGHT] * 2, 0, None, 2, Placement(2, ()), id="spare cores are not pinned"),
        pytest.param([EIGHT] * 2, 0, 4.0, None, Placement(2, ()), id="a quota"),
        pytest.param([EIGHT] * 9, 0, None, None, Placement(1, ()), id="more ranks than cores"),
        pytest.param([EIGHT] * 2, 2, None, None, Placement(2, ()), id="ranks of other communicators"),
    ],
)
def test_placement(allowed, others, quota, threads, expected):
    assert place(allowed, 1, others, quota, threads) == expected


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"proc": "0::/a/b", "a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2.5),
        (
            {"proc": "4:cpu,cpuacct:/x", "cpu,cpuacct/cpu.cfs_quota_us": "50", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            0.5,
        ),
        ({"proc": "4:cpu:/", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_quota_is_read_from_both_versions_of_control_groups(tmp_path, files, cores):
    for name, text in files.items():
        path = tmp_path / ("proc/self/cgroup" if name == "proc" else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert cpu_quota(tmp_path) == cores


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs a system with CPU affinities")
def test_a_launchers_binding_is_kept_and_crowding_it_gives_a_warning():
    script = """
import os, tricore as tc
cpu = max(os.sched_getaffinity(0))
os.sched_setaffinity(0, [cpu])
assert tc.Grid(8).threads == 1
tc.Grid(8, threads=3)
assert all(os.sched_getaffinity(int(thread)) == {cpu} for thread in os.listdir("/proc/self/task"))
"""
    job = jobs.python("-c", script)
    assert job.returncode == 0, job.stderr
    assert "3 threads will share 1 CPU" in job.stderr


def test_ranks_that_share_a_node_hold_blas_to_their_own_threads(monkeypatch):
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    program = """
import numpy, threadpoolctl, tricore
threadpoolctl.threadpool_limits(7)
grid = tricore.Grid(4)
assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"} == {grid.threads}
"""
    job = jobs.python("-c", program, ranks=2)
    assert job.returncode == 0, job.stderr
