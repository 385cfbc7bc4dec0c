"""NVRTC compiles the real thing, with no driver."""

import re
from functools import cache
from unittest import mock

import pytest

import tricore as tc
from benchmarks.test_gpu import hand_written_source
from tests import programs
from tests.cuda import simulated
from tests.cuda.cards import needs_cuda_packages, needs_simulation
from tricore.cli.main import main
from tricore.compiler import cuda_stencil, nvrtc
from tricore.cuda import device, kernels

pytestmark = [needs_cuda_packages, needs_simulation]


@cache
def bundled():
    """The sources of everything that the apps and the example launch, in every block shape; and those launches."""
    sources, launches, emit = set(), {}, cuda_stencil.emit

    def in_all_shapes(stencil, columns, rows, most_shared):
        shapes = next(options for options in device.BLOCK_SHAPES.values() if (columns, rows) in options)
        sources.update(emit(stencil, *shape, most_shared).source for shape in shapes)
        return emit(stencil, columns, rows, most_shared)

    def note(launch, stream, launch_on=simulated.Card.launch):
        launches[launch.function[0]] = launch
        launch_on(card, launch, stream)

    with (
        simulated.installed() as card,
        mock.patch.object(cuda_stencil, "emit", in_all_shapes),
        mock.patch.object(card, "launch", note),
        mock.patch.dict("os.environ"),
        mock.patch("warnings.showwarning"),
    ):
        for shape in ("10,10", "9,9,9"):
            for options in ("--absorb 0", "--absorb 2", "--order 2", "--order 16 --dtype float64"):
                main(f"wave --device cuda --steps 1 --absorb 2 --shape {shape} {options}".split())
    return sorted(sources | {kernels.routines_source(4), kernels.routines_source(8)}), launches


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_every_bundled_kernel_compiles_without_spills(target):
    sources, _ = bundled()
    assert len(sources) > 30
    for source in sources:
        cubin, log = nvrtc.compile(source, target, "--ptxas-options=-v")
        assert cubin.startswith(b"\x7fELF")
        assert set(re.findall(r"(\d+) bytes (?:spill|stack)", log)) == {"0"}, log + source


def test_spills_would_be_seen():
    source = next(source for source in bundled()[0] if "double real" in source and "q1_0_16" in source)
    _, log = nvrtc.compile(
        re.sub(r"__launch_bounds__\(\d+\)", "", source), "sm_90", "--ptxas-options=-v", "--maxrregcount=24"
    )
    assert set(re.findall(r"(\d+) bytes spill", log)) != {"0"}


def test_launch_arguments_fit_the_ptx_parameters_and_nothing_is_contracted():
    sources, launches = bundled()
    parameters = {}
    for source in (sources[0], next(s for s in sources if "stencil(" in s), kernels.routines_source(4)):
        ptx = nvrtc.compile(source, "compute_90", product="PTX")[0].decode()
        for name, listed in re.findall(r"\.entry (\w+)\((.*?)\)", ptx, re.S):
            parameters[name] = re.findall(r"\.param \.(\w+)", listed)
    assert "fma" not in ptx  # The routines have products and sums, but the graph chose no multiply-add for them.
    assert {name: ["u64"] * len(launch.arguments) for name, launch in launches.items()} == parameters


def test_random_kernels_compile_too():
    with simulated.installed() as card:
        before = len(card.sources)
        for seed in range(500, 512):
            programs.with_tricore(programs.draw(seed), batched=False, stage=True, device="cuda")
    assert len(card.sources) > before + 10
    for source in card.sources[before:]:
        assert nvrtc.compile(source, "sm_90")[0]


def test_a_wide_stencil_has_a_queue_a_tile_and_one_barrier_a_plane():
    with simulated.installed() as card:
        tc.kernel(lambda a, b: a.__setitem__(..., 3.25 * tc.laplacian(b, 8)))(
            *tc.Grid((9, 9, 9), device="cuda").fields("a", "b")
        )
    source = card.sources[-1]
    assert (source.count("__syncthreads"), len(re.findall(r"real q1_0_\d", source))) == (1, 9)
    assert len(re.findall(r"const real v\d+ = shared", source)) == 16


def test_cubins_are_kept_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("TRICORE_CACHE", str(tmp_path))
    source = kernels.routines_source(4)
    first = nvrtc.cubin(source, 80)
    assert nvrtc.cubin(source, 90) != first
    monkeypatch.setattr(nvrtc, "compile", None)
    assert nvrtc.cubin(source, 80) == first


def test_the_benchmarks_hand_written_kernel_compiles():
    assert nvrtc.compile(hand_written_source(512, 128), "sm_90")[0]
