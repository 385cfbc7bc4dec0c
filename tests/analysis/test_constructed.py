"""Records small enough to work out by hand. Times are in milliseconds."""

import json

import pytest

from tests import constructed
from tricore_instrumentation import analyze


def ms(value):
    return pytest.approx(value / 1000, abs=1e-7)


def causes(analysis):
    return [(cause.rank, cause.region, cause.seconds, cause.direct_seconds) for cause in analysis.root_causes]


@pytest.fixture
def run(tmp_path):
    return lambda ranks, probe=None: analyze(constructed.stored(tmp_path / "record", ranks), probe)


def test_a_chain_passes_a_delay_on(run):
    """
    0  |== a 10 ==|== slow 30 ==|send 1|== a 9 ==|
    1  |== a 10 ==|~~~~~ recv ~~~~~ 2 ~|= b 8 =|send 1|
    2  |==== a 20 ====|~~~~~~~~~ recv ~~~~~~~~~~~~ 2 ~|== c 18 ==|
    """
    zero, one, two = ranks = constructed.ranks(3)
    zero.work("a", 10), zero.work("slow", 40), zero.send(1, 41), zero.work("a", 50)
    one.work("a", 10), one.receive(0, 42), one.work("b", 50), one.send(2, 51)
    two.work("a", 20), two.receive(1, 52), two.work("c", 70)
    analysis = run(ranks)
    assert analysis.waits == {"late_sender": ms(30 + 30), "collective": 0, "late_receiver": 0}
    # Rank 2's 30 are shared by rank 1's wait of 30, its b of 8 and its transfer of 2.
    assert causes(analysis) == [
        (0, "slow", ms(30 + 22.5), ms(30)),
        (1, "b", ms(6), ms(6)),
        (1, "Recv", ms(1.5), ms(1.5)),
    ]
    assert analysis.wait_states["passed_on"].tolist() == [-1, 0]
    assert "chief cause is rank 0 in 'slow'" in analysis.headlines[3]

    path = analysis.critical_path
    assert (path.seconds, path.ranks) == (ms(70), {0: ms(40), 1: ms(10), 2: ms(20)})
    assert [(share.region, share.seconds, share.imbalance) for share in path.regions] == [
        ("slow", ms(30), ms(20)),
        ("c", ms(18), ms(12)),
        ("a", ms(10), 0),
        ("b", ms(8), ms(8 - 8 / 3)),
        ("Recv", ms(4), ms(4 - 4 / 3)),
    ]
    # Useful times are 49, 18 and 38. With a perfect network, the run would take 40 + 8 + 18.
    assert vars(analysis.efficiency.ranks) == pytest.approx(
        {
            "parallel": 35 / 70,
            "load_balance": 35 / 49,
            "communication": 49 / 70,
            "serialisation": 49 / 66,
            "transfer": 66 / 70,
        }
    )
    [a] = [entry for entry in analysis.profile if entry.name == "a"]
    assert (a.calls, a.seconds, a.most_seconds, a.slowest_rank, a.imbalance) == (4, ms(49 / 3), ms(20), 2, ms(11 / 3))


def test_a_wait_on_several_takes_the_largest_and_an_eager_send_waits_for_nobody(run):
    zero, one, two = ranks = constructed.ranks(3)
    zero.send(2, 1, tag=5)
    zero.wait(zero.receive(1, 2, blocks=False) + zero.receive(2, 3, blocks=False), 31)
    zero.send(1, 61, size=10**6)
    one.work("w", 20), one.send(0, 21), one.work("busy", 55), one.receive(0, 61, size=10**6)
    two.work("w", 30), two.send(0, 31), two.receive(0, 32, tag=5)
    analysis = run(ranks)
    assert analysis.waits == {"late_sender": ms(27), "collective": 0, "late_receiver": ms(24)}
    assert analysis.messages.bytes.tolist() == [[0, 10**6, 8], [8, 0, 0], [8, 0, 0]]
    assert analysis.messages.sizes == {8: 3, 1 << 20: 1}


@pytest.mark.parametrize(
    ("name", "root", "ends", "waited"),
    [
        ("Allreduce", -1, (41, 41, 41), 30 + 20),
        ("Bcast", 1, (21, 21, 41), 10),
        ("Reduce", 1, (11, 41, 41), 20),
        ("Scan", -1, (11, 21, 41), 0),
    ],
)
def test_who_waits_at_a_collective_depends_on_its_kind(run, name, root, ends, waited):
    ranks = constructed.ranks(3)
    for rank, arrival, end in zip(ranks, (10, 20, 40), ends, strict=True):
        rank.work("w", arrival), rank.collective(name, end, root)
    analysis = run(ranks)
    assert analysis.waits["collective"] == ms(waited)
    assert sum(cause.seconds for cause in analysis.root_causes) == ms(waited)
    # The rank that ends last does so after 40 of work: its own, or what it waits for.
    assert analysis.efficiency.ranks.transfer == pytest.approx(40 / 41)
    assert [(collective.operation, collective.count) for collective in analysis.collectives] == [(name, 1)]


def test_collectives_add_up_the_slowest_rank_of_each_phase(run):
    ranks = constructed.ranks(3)
    for rank in ranks:
        for phase in range(3):
            (
                rank.work("w", 25 * phase + (20 if phase == rank.rank else 5)),
                rank.collective("Allreduce", 25 * phase + 25),
            )
    efficiency = run(ranks).efficiency.ranks
    assert (efficiency.serialisation, efficiency.transfer) == pytest.approx((30 / 60, 60 / 75))


def test_only_what_happened_since_two_ranks_last_met_is_blamed(run):
    zero, one = ranks = constructed.ranks(2)
    (
        zero.work("first", 50),
        zero.collective("Barrier", 51),
        zero.work("same", 60),
        zero.work("second", 70),
        zero.send(1, 71),
    )
    one.collective("Barrier", 51), one.work("same", 60), one.receive(0, 71)
    assert causes(run(ranks)) == [(0, "first", ms(50), ms(50)), (0, "second", ms(10), ms(10))]


def test_ranks_that_take_turns_are_balanced_but_serialised(run):
    zero, one = ranks = constructed.ranks(2)
    zero.work("w", 40), zero.send(1, 45), zero.receive(1, 100)
    one.receive(0, 50), one.work("w", 90), one.send(0, 95)
    assert vars(run(ranks).efficiency.ranks) == pytest.approx(
        {"parallel": 0.4, "load_balance": 1, "communication": 0.4, "serialisation": 0.5, "transfer": 0.8}
    )


def test_threads_and_gpus_have_their_efficiencies(run):
    zero, one = ranks = constructed.ranks(2)
    zero.facts["layout"] = {"threads": 3}
    zero.aside("team", "team 0", "k", 0, 60), zero.aside("team", "team 1", "k", 0, 30)
    zero.work("k", 80, "compute"), zero.work("python", 100)
    for rank, (main, edge, copy) in zip(
        ranks, [((0, 40), (30, 50), (50, 80)), ((0, 30), (0, 10), (0, 5))], strict=True
    ):
        rank.aside("stream", "main", "g", *main), rank.aside("stream", "edge", "g", *edge)
        rank.aside("stream", "copies", "copy up", *copy, kind="copy")
    one.work("python", 100)
    efficiency = run(ranks).efficiency
    assert vars(efficiency.threads) == pytest.approx(
        {"parallel": 0.3, "load_balance": 0.5, "communication": 0.75, "orchestration": 0.8}
    )
    assert vars(efficiency.gpu) == pytest.approx(
        {"parallel": 0.4, "load_balance": 0.8, "communication": 50 / 80, "orchestration": 0.8}
    )


def test_overlap_is_the_work_done_while_messages_fly(run):
    ranks = constructed.ranks(2)
    for rank in ranks:
        requests = rank.receive(1 - rank.rank, 0.000001, blocks=False) + rank.send(1 - rank.rank, 1, blocks=False)
        rank.work("middle", 21), rank.wait(requests, 30), rank.work("edge", 40)
    seen = {"in_flight": ms(30), "in_flight_while_working": ms(20), "in_mpi": ms(10)}
    assert vars(run(ranks).overlap) == seen | {"exposed": ms(10), "stalled": 0}


PROBE = {
    "layout": {"threads": 4},
    "machine": {"cache_bytes": [1 << 19, 1 << 22]},
    "flops": [{"threads": n, "dtype": "float64", "peak_gflops": 10.0 * n} for n in (1, 4)],
    "bandwidth": [
        {"threads": n, "stride": 1, "bytes": size, "gb_per_second": rate}
        for n, size, rate in [(1, 10**8, 8.0), (4, 10**8, 12.0), (1, 10**4, 90.0), (4, 10**4, 360.0)]
    ],
    "random_access": [
        {"bytes": size, "latency_ns": ns} for size, ns in [(1 << 14, 2), (1 << 18, 5), (1 << 20, 20), (1 << 28, 100)]
    ],
}


def test_kernels_are_placed_under_the_roofs_of_the_cores_in_use(run):
    ranks = constructed.ranks(2)
    for rank in ranks:
        rank.work("stream", 1000, "compute", flops=10**9, bytes=4 * 10**9)
        rank.work("dense", 1500, "compute", flops=4 * 10**9, bytes=10**8)
    roofline = run(ranks, PROBE).roofline
    assert (roofline.peak_gflops, roofline.gb_per_second) == (20, 12)
    assert [tuple(vars(point).values()) for point in roofline.kernels] == [
        ("stream", 1, 0.25, 2, 3, pytest.approx(2 / 3), "memory"),
        ("dense", 0.5, 40, 16, 20, 0.8, "compute"),
    ]
    assert run(ranks).roofline.kernels[0].share_of_roof is None


@pytest.mark.parametrize("tiling", [{"applied": True}, {"applied": False, "stays_in_cache": True}])
def test_a_kernel_that_is_tiled_in_time_or_small_is_held_against_the_cache(run, tiling):
    [rank] = ranks = constructed.ranks(1)
    rank.work("tiled", 1000, "compute", flops=45 * 10**8, bytes=45 * 10**9)
    rank.facts["kernels"] = [{"name": "tiled", "points": 1, "transformations": {"time_tiling": tiling}}]
    [point] = run(ranks, PROBE).roofline.kernels
    assert (point.roof_gflops, point.share_of_roof, point.bound) == (9, 0.5, "cache")


def test_lcpi_gives_each_bound_that_has_its_counters(run):
    [rank] = ranks = constructed.ranks(1)
    counts = {"cycles": 2e9, "instructions": 1e9, "L1 data accesses": 4e8, "L1 data misses": 1e7, "cache misses": 1e6}
    counts |= {
        "data TLB misses": 1e6,
        "branches": 1e8,
        "branch misses": 2e6,
        "adds": 1e8,
        "multiplies": 1e8,
        "divides": 1e7,
        "CPU seconds": 1,
    }
    for turn, name in enumerate(["", "hot", "cold"]):
        if name:
            rank.work(name, 1000 * turn)
        for counter, amount in counts.items():
            rank.sample(
                f"thread/MainThread/{counter}",
                amount * min(turn, 1) + 1e8 * (name == "cold" and counter in ("cycles", "instructions")),
            )
    whole, hot, cold = run(ranks).lcpi
    assert (whole.overall, hot.region, hot.overall, cold.overall) == (pytest.approx(21 / 11), "hot", 2, 1)
    bounds = {"data_access": 1.2 + 0.24 + 0.3, "data_tlb": 0.04, "branches": 0.13, "floating_point": 1.0}
    assert hot.bounds == pytest.approx(bounds | {"instruction_access": None, "instruction_tlb": None})
    assert run(ranks, PROBE).lcpi[1].bounds["data_access"] == pytest.approx(2.1 * (0.4 * 2 + 0.01 * 5 + 0.001 * 100))


@pytest.mark.parametrize("in_turn", [True, False])
def test_small_and_serialised_io_is_pointed_out(run, in_turn):
    ranks = constructed.ranks(2)
    for rank in ranks:
        rank.work("idle", 200 * rank.rank * in_turn)
        for _ in range(200):
            rank.write("out.h5", rank.now / constructed.MS + 1, 100)
    analysis = run(ranks)
    [file] = analysis.io
    assert (file.writes, file.bytes_written, file.small, file.ranks, file.serialised) == (400, 40_000, 400, 2, in_turn)
    assert ("one rank at a time" in analysis.headlines[-1], "under 64 KiB" in analysis.headlines[-1]) == (in_turn, True)


def test_a_slow_rank_is_found_in_a_long_noisy_ring_and_none_in_an_even_one(tmp_path):
    from tricore_instrumentation import read_record

    constructed.generate(tmp_path / "slow", 8, 200, slow=5)
    analysis = analyze(read_record(tmp_path / "slow"))
    top, total = analysis.root_causes[0], sum(analysis.waits.values())
    assert (top.rank, top.path, analysis.untraced_seconds) == (5, ("step", "physics"), 0)
    assert top.seconds > 0.75 * total > 0.75 * 7 * 200 * 0.0017
    assert json.loads(json.dumps(analysis.as_json()))["messages"]["count"][0][:3] == [0, 200, 0]

    constructed.generate(tmp_path / "even", 8, 200, slow=-9)
    assert "well balanced" in analyze(read_record(tmp_path / "even")).headlines[2]
