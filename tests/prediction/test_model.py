"""Predictions that can be worked out by hand."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from tests.prediction.probes import probe
from tricore.planning.planner import planner_of
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.prediction import sustained
from tricore_instrumentation.prediction.convolution import Model
from tricore_instrumentation.prediction.machines import Link, Machine, RankRates, parse_rate
from tricore_instrumentation.prediction.prediction import predict
from tricore_instrumentation.prediction.ratios import parse_weights
from tricore_instrumentation.prediction.recorded_run import Kernel, Layout, RecordedRun
from tricore_instrumentation.prediction.simulation import simulate
from tricore_instrumentation.record.plans import Task

#: 100 unbatched steps of a five-point stencil on 20,000² float64 points, with periodic sides.
FACTS = {"work": json.loads(Path(__file__).with_name("work-1.json").read_text()), "layout": {"device": "cpu"}}
SIDE, STEPS = 20_000, 100
POINTS = STEPS * SIDE**2
HOME = Machine(probe())


def heat(flops=5, seconds=100.0, name="heat.py"):
    """Recorded on one thread."""
    time = dict.fromkeys(("packing", "waiting", "mpi", "io"), 0.0) | {"compute": seconds}
    kernels, layout = (
        {"heat": Kernel(seconds, flops * POINTS, 16 * POINTS, 1)},
        Layout(HOME, 1, 1, "plain", (SIDE,) * 2),
    )
    return RecordedRun(
        (name,), None, layout, "float64", seconds, time, kernels, planner_of(FACTS, None), (0, 0, 0), False
    )


def seconds(run, **changes):
    return predict([run], run.moved(**changes)).time.seconds


def test_background_work_hides_a_message_until_the_link_is_slower():
    tasks = [
        Task("send", bytes=100),
        Task("receive", bytes=100),
        Task("compute", (1,)),
        Task("compute", background=True),
    ]
    costs = [0, 0, 1, 5]
    assert simulate(tasks, costs, Link(1, 50)) == 6
    assert simulate(tasks, costs, Link(1, 10)) == 1 + 10 + 1
    assert simulate(tasks, costs, Link(1, 10, is_duplex=False)) == 1 + 20 + 1
    assert simulate(tasks, costs, Link(1, 10, burst=40)) == 1 + 6 + 1
    assert simulate([*tasks[:3], Task("compute", (1,))], costs, Link(1, 50)) == 1 + 2 + 6


def test_link_is_read_from_a_probe():
    rows = [
        {"bytes": 8, "seconds": 2e-5},
        {"bytes": 1 << 18, "seconds": 2.0, "rested_seconds": 0.5},
        {"bytes": 1 << 20, "seconds": 8.0, "exchange_seconds": 16.0},
    ]
    assert Link.probed(rows, False) == Link(2e-5, 1 << 17, is_duplex=False, burst=3 << 16)


def test_bandwidth_follows_the_working_set_the_stride_and_the_busy_cores():
    alone, shared = RankRates(HOME, 1, 1), RankRates(HOME, 1, 2)
    found = [alone.bandwidth(1e5), alone.bandwidth(1e10), alone.bandwidth(1e10, 8), shared.bandwidth(1e10)]
    assert found == pytest.approx([100e9, 10e9, 1.25e9, 7.5e9])
    assert 1e9 / alone.bandwidth(2 << 20) == pytest.approx((1 / 100 + 1 / 10) / 2, rel=0.01)  # Half is in the cache.


def test_recorded_run_recalibrates_each_kernel():
    modelled = POINTS * (5 / 10e9 + 16 / 10e9)
    assert Model(heat()).factors["heat"] == pytest.approx(100 / modelled)
    assert seconds(heat()) == pytest.approx(100, rel=1e-3)
    assert seconds(heat(), machine=Machine(probe(speed=4))) == pytest.approx(25, rel=1e-3)
    assert seconds(heat(), shape=(2 * SIDE,)) == pytest.approx(400, rel=1e-3)


def test_second_thread_helps_arithmetic_more_than_memory():
    assert seconds(heat(flops=0.001), threads=2) == pytest.approx(100 / 1.5, rel=1e-3)
    assert seconds(heat(flops=1e6), threads=2) == pytest.approx(100 / 2, rel=1e-3)


def test_slow_link_adds_to_plain_and_hides_behind_streams():
    machine, sending = Machine(probe(link=1e9), bandwidth=1e6), STEPS * 2 * SIDE * 8 / 1e6
    free = seconds(heat(), machine=replace(machine, bandwidth=1e15), ranks=2)
    assert seconds(heat(), machine=machine, ranks=2, strategy="plain") == pytest.approx(free + sending, rel=1e-3)
    assert seconds(heat(), machine=machine, ranks=2) == pytest.approx(free, rel=1e-3)
    assert seconds(heat(), machine=replace(machine, bandwidth=1e5), ranks=2) == pytest.approx(10 * sending, rel=1e-3)


def test_ratios_and_their_weighted_sum():
    run = heat()
    ratios = predict([run], run.moved(threads=2), parse_weights("flops=1, stream=3")).ratios
    expected = {"flops": 50, "stream": 100 / 1.5, "random": 50, "network": None, "weighted": 50 / 4 + 50}
    assert ratios == pytest.approx(expected)
    with pytest.raises(TricoreError, match="names network"):
        predict([run], run.layout, {"network": 1})


def test_nearest_records_are_used_and_of_them_the_median():
    far = replace(heat(seconds=1), layout=replace(heat().layout, threads=2))
    runs = [far, heat(seconds=300), heat(seconds=100), heat(seconds=110)]
    assert predict(runs, heat().layout).run.seconds == 110
    with pytest.raises(TricoreError, match="of one program"):
        predict([heat(), heat(name="other.py")], heat().layout)


def test_time_outside_kernels_is_not_scaled_and_a_note_says_so():
    run = replace(heat(), seconds=200)
    larger = predict([run], run.moved(shape=(2 * SIDE,)))
    assert larger.time.seconds == pytest.approx(4 * 100 + 100, rel=1e-3)
    assert [note[:24] for note in larger.notes] == ["50% of the recorded time"]


def test_curves_reach_100000_ranks():
    run = heat()
    curves = predict([run], run.moved(Machine(probe(link=1e9))), most_ranks=100_000).scaling
    strong, weak = curves["strong"][-1], curves["weak"][-1]
    assert (strong.ranks, strong.shape, weak.ranks) == (100_000, (SIDE, SIDE), 100_000)
    assert weak.shape[0] == pytest.approx(SIDE * 100_000**0.5, abs=1)
    # Two ranks share a node's memory, and their halos are hidden.
    assert weak.seconds == pytest.approx(100 * (5 / 10 + 16 / 7.5) / (5 / 10 + 16 / 10), rel=0.01)
    assert strong.messages > 10 * strong.compute


def test_sustained_performance_is_cores_times_the_geometric_mean():
    runs = [heat(flops=5, name="a.py"), heat(flops=20, name="b.py")]
    here, there = sustained.scores(runs, [Machine(probe("b", speed=3, cores=1))], nodes=10)
    assert (here.modelled, here.cores, here.gflops_per_core) == (False, 20, pytest.approx({"a.py": 2, "b.py": 8}))
    assert here.sustained_gflops == pytest.approx(20 * 4)
    assert (there.modelled, there.sustained_gflops) == (True, pytest.approx(10 * 4 * 3, rel=1e-3))


def test_rates_are_read_in_bits_and_in_bytes():
    assert [parse_rate(text) for text in ("2gbit", "100 Mbit/s", "12.5GB/s")] == [2.5e8, 1.25e7, 1.25e10]


def test_newer_description_of_work_is_refused():
    with pytest.raises(TricoreError, match="newer tricore"):
        planner_of({"work": {"version": 2}}, None)
