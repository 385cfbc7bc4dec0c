import json
import time
from pathlib import Path

import numpy as np
import pytest

from tests import jobs
from tests.cuda.cards import needs_cuda_packages, on_both, using
from tricore.compiler.cuda import nvrtc
from tricore.compiler.llvm.target import host
from tricore.cuda import adapter
from tricore.probes import cpu, gpu, loops, saved_probes, timing


@pytest.mark.parametrize("itemsize", [4, 8])
def test_the_peak_loop_does_every_multiply_add_that_it_is_credited_with(itemsize):
    vectors = np.full((loops.CHAINS + 1, host().vector_bytes // itemsize), 3, f"f{itemsize}")
    loops.loop(f"multiply_adds_{itemsize}")(100, vectors.ctypes.data, 0, 0)
    assert (vectors[:-1] == 3 + 100 * 9).all()


@pytest.mark.parametrize("stride", cpu.STRIDES)
def test_a_triad_touches_the_values_of_its_stride(stride):
    values = np.array([[0.0], [1], [2]]).repeat(cpu.sizes(1)[0] // 24, axis=1)
    arrays = np.array([row.ctypes.data for row in values])
    loops.loop("triad" if stride == 1 else "strided_triad")(1, arrays.ctypes.data, values[0].nbytes, 8 * stride)
    assert values[0].tolist() == [5 * (k % stride == 0) for k in range(values.shape[1])]


def test_random_updates_are_all_made_and_spread_evenly():
    table = np.zeros(64, np.int64)
    loops.loop("scatter")(64_000, table.ctypes.data, 63, 1)
    assert (table.sum(), table.min() > 850, table.max() < 1150) == (64_000, True, True)


def test_a_rate_adds_up_the_threads():
    assert timing.rate(lambda: lambda repeats: time.sleep(0.1 * repeats), threads=3) == pytest.approx(30, rel=0.25)


def test_the_command_measures_everything_once_and_then_uses_the_cache(tmp_path):
    small = "from tricore.probes import cpu, network\ncpu.sizes = lambda _: [12 << 10]\n"
    small += "cpu._MATRIX = 64\nnetwork._SIZES[2:] = []\n"
    (tmp_path / "quick.py").write_text(f"{small}from tricore.commands.main import main\nmain()")
    first = jobs.python(tmp_path / "quick.py", "probe", "--json", ranks=2, TRICORE_CACHE=tmp_path)
    found = json.loads(first.stdout)
    assert found.pop("warnings") == []
    assert {row["stride"] for row in found["bandwidth"]} == set(cpu.STRIDES)
    assert min(row[key] for row in found["flops"] for key in ("peak_gflops", "blas_gflops")) > 0
    assert [row["bytes"] for row in found["network"]["within_node"]] == [8, 64]
    assert (found["network"]["between_nodes"], found["gpu"], found["version"]) == (None, None, 1)
    again = jobs.tricore("probe", "--output", tmp_path / "probe.json", TRICORE_CACHE=tmp_path)
    assert ("--refresh" in again.stdout, json.loads((tmp_path / "probe.json").read_text())) == (True, found)


@on_both
def test_a_cards_rates_are_measured(card, monkeypatch):
    if card == "simulated":
        monkeypatch.setattr(gpu, "_BLOCKS", 1)
        monkeypatch.setattr(gpu, "_COPIED", 1 << 16)
    with using(card):
        found = gpu.probe(adapter.connect(0))
    assert min(*found["peak_gflops"].values(), found["memory_gb_per_second"], found["to_card_gb_per_second"]) > 0


@needs_cuda_packages
@pytest.mark.parametrize("itemsize", [4, 8])
def test_the_cards_peak_loop_keeps_all_its_multiply_adds(itemsize):
    ptx, _ = nvrtc.compile(gpu.source(itemsize), "compute_90", product="PTX")
    assert ptx.count(b"fma.rn") in range(gpu._CHAINS * gpu._UNROLL, 10_000, gpu._CHAINS * gpu._UNROLL)


def test_a_probe_of_version_1_is_still_read():
    """This file is never made again. A new version gets one of its own."""
    found = saved_probes.read(Path(__file__).with_name("version-1.json"))
    assert [row["bytes"] for row in found["network"]["within_node"]] == [8, 64]
    assert {row["dtype"] for row in found["flops"]} == {"float32", "float64"}
