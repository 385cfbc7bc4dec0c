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
from tricore.schedule.tiles import Tiling

pytestmark = [needs_cuda_packages, needs_simulation]


WAVE = "wave --steps 1 --absorb 2 --shape"
#: Between them, these commands launch every bundled kernel.
COMMANDS = [
    f"{WAVE} {shape} {options}"
    for shape in ("10,10", "9,9,9")
    for options in ("--absorb 0", "--absorb 2", "--order 2", "--order 16 --dtype float64")
]
#: What a block may ask for on an A100, and on an H100.
MOST_SHARED = {80: 163 << 10, 90: 227 << 10}


@cache
def bundled():
    """The apps' stencils with the block shapes that they may get, the other sources, and a launch of each name."""
    stencils, launches = {}, {}

    def code(stencil, tiling, *arguments, choose=kernels.stencil_code):
        stencils[stencil] = next(shapes for shapes in device.BLOCK_SHAPES.values() if tiling[1:] in shapes)
        return choose(stencil, tiling, *arguments)

    def note(launch, stream, launch_on=simulated.Card.launch):
        launches[launch.function[0]] = launch
        launch_on(card, launch, stream)

    with (
        simulated.installed() as card,
        mock.patch.object(kernels, "stencil_code", code),
        mock.patch.object(card, "launch", note),
        mock.patch.dict("os.environ"),
        mock.patch("warnings.showwarning"),
    ):
        for command in COMMANDS:
            main([*command.split(), "--device", "cuda"])
        sources = {source for source in card.sources if f" {cuda_stencil.NAME}(" not in source}
    return stencils, sorted(sources), launches


def spilled(stencil, shape, architecture):
    code = kernels.stencil_code(stencil, Tiling(1, *shape), architecture, MOST_SHARED[architecture])
    return nvrtc.cubin(code.source, architecture).spilled


@pytest.mark.parametrize("architecture", MOST_SHARED)
def test_every_bundled_kernel_compiles_without_spills(architecture):
    """Each stencil in the usual block shape, and in one of the others."""
    stencils, sources, _ = bundled()
    assert len(stencils) >= 10
    for number, (stencil, (usual, *others)) in enumerate(stencils.items()):
        for shape in (usual, others[(number + architecture // 10) % len(others)]):
            assert not spilled(stencil, shape, architecture), (shape, *stencil.trace.places.values())
    for source in sources:
        code, spills = nvrtc.cubin(source, architecture)
        assert code.startswith(b"\x7fELF")
        assert not spills, source


def test_a_kernel_that_spills_gets_fewer_threads_and_so_more_registers():
    @tc.kernel
    def crowded(out, u):
        values = [f[...] for f in u]
        total = sum(values)
        for k, value in enumerate(values):
            out[k] = value / total

    with simulated.installed(), mock.patch.object(kernels, "stencil_code", wraps=kernels.stencil_code) as choose:
        grid = tc.Grid((9, 9, 9), device="cuda")
        crowded(grid.field("out", 70), grid.field("u", 70))
    stencil = choose.call_args.args[0]
    assert nvrtc.cubin(cuda_stencil.emit(stencil, 64, 8, 0).source, 90).spilled
    assert not spilled(stencil, (64, 8), 90)


def test_launch_arguments_fit_the_ptx_parameters_and_nothing_is_contracted():
    stencils, sources, launches = bundled()
    parameters = {}
    for source in (cuda_stencil.emit(next(iter(stencils)), 64, 8, 0).source, *sources, kernels.routines_source(4)):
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
