"""Compile for every kind of CPU, and run those that this one can."""

import random
import re
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import tricore as tc
from tests import programs
from tricore.compiler.llvm import emitter, jit
from tricore.compiler.llvm.target import Target, host
from tricore.cpu import executor, point_routines, routines
from tricore.schedule.tiles import Tiling

X86 = "x86_64-unknown-linux-gnu"
TARGETS = {
    "AVX-512": (Target(X86, "skylake-avx512", "+avx,+avx2,+fma,+avx512f"), r"vfn?m(add|sub)\w+\s.*%zmm"),
    "AVX2": (Target(X86, "haswell", "+avx,+avx2,+fma"), r"vfn?m(add|sub)\w+\s.*%ymm"),
    "SSE2": (Target(X86, "x86-64", "+sse2"), r"\bmulp[sd]\s.*%xmm"),
    "NEON": (Target("aarch64-unknown-linux-gnu", "generic", "+neon"), r"fml[as]\s+v\d+\.(4s|2d)"),
}


def assembly(text, target):
    machine = jit.machine(target)
    module = jit.optimised(text, machine)
    assert machine.emit_object(module.clone())
    return machine.emit_assembly(module)


@tc.kernel
def everything(new, u, c):
    new[...] = 2 * u - new + c * tc.laplacian(u, 8) + tc.d(tc.d(u, 0, 4), 2, 4)
    return tc.max(new), tc.sum(tc.where(tc.index(2) % 2 == 0, tc.exp(new), 0))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", TARGETS)
def test_kernels_use_the_targets_widest_vectors(name, dtype, monkeypatch):
    target, vector_instruction = TARGETS[name]
    emitted, emit = [], emitter.emit
    monkeypatch.setattr(emitter, "emitted", lambda baked, own: emitted.append(baked) or emit(baked, own))
    everything(*tc.Grid((9, 9, 40), dtype=dtype).fields("new", "u"), 0.5)
    code = assembly(emit(emitted[0], target)[0], target)
    assert re.search(vector_instruction, code)
    assert "vmaskmov" not in code, "AVX2's masked stores are slow"


@pytest.mark.parametrize("name", TARGETS)
def test_the_driver_and_the_small_routines_compile(name):
    target, _ = TARGETS[name]
    assert ("fpcr" if target.is_arm else "ldmxcsr") in assembly(executor.emit(target), target).lower()
    for routine in (routines.copy, point_routines.inject, point_routines.record):
        assert "routine:" in assembly(routine(4), target)


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
def test_each_vector_width_gives_the_same_bits(vector_bytes):
    """LLVM splits vectors that are too wide for this CPU, so its loops, shuffles and masks all really run."""
    for seed in range(vector_bytes // 4, vector_bytes // 4 + 5):
        program = programs.draw(seed)
        native, _ = programs.with_tricore(program, batched=True, stage=True)
        with (
            mock.patch.object(Target, "vector_bytes", vector_bytes),
            mock.patch.object(emitter, "emitted", emitter.emit),
            mock.patch("tricore.compiler.llvm.transformations.SMALLEST_JAMMED_BLOCK", 0),
        ):
            other, _ = programs.with_tricore(program, True, True, programs.storage_orders(random.Random(seed)))
        assert [a.tobytes() for a in native] == [a.tobytes() for a in other], seed


@pytest.mark.parametrize(
    ("cache", "order", "columns", "strip"),
    [(48 << 10, 8, 384, 192), (48 << 10, 16, 380, 96), (48 << 10, 8, 200, None), (0, 8, 384, None)],
)
def test_rows_that_overflow_the_first_cache_are_cut_into_strips_with_the_same_bits(cache, order, columns, strip):
    """The loops are shaped for AVX-512 and that cache, and compiled for this CPU."""
    target, strips, choose = TARGETS["AVX-512"][0], [], emitter.strip_columns

    def chosen(baked, roots, planes, _):
        strips.append(choose(replace(baked, strip_cache=cache), roots, planes, target))
        return strips[-1]

    def stepped(choice):
        @tc.kernel
        def wave(new, u, c):
            new[...] = 2 * u - new + c * tc.laplacian(u, order)

        new, u, c = tc.Grid((27, 27, columns), dtype="float32").fields("new", "u", "c")
        u.set(lambda x, y, z: np.sin(x + 2 * y + 3 * z)), new.set(1), c.set(0.1)
        with mock.patch.multiple(emitter, emitted=emitter.emit, strip_columns=choice):
            wave(new, u, c, over=np.s_[:, :, 5:-3])
            return new.gather().tobytes()

    assert stepped(chosen) == stepped(mock.Mock(return_value=None))
    assert strips == [strip]


def test_llvm_contracts_nothing_by_itself():
    """A product that is used twice is not fused on the graph, so it must be rounded."""

    @tc.kernel
    def residue(out, kept, a, b):
        kept[...] = a * a
        out[...] = kept - b

    out, kept, a, b = tc.Grid(20).fields("out", "kept", "a", "b")
    x = 1 + 2.0**-30
    a.set(x), b.set(x * x)
    residue(out, kept, a, b)
    assert not out.gather().any()
    tc.kernel(lambda out, a, b: out.__setitem__(..., a * a - b))(out, a, b)
    assert (out.gather() == (2.0**-60 if host().has_fma else 0)).all()


def test_a_tiling_with_strips_compiles_them_and_has_the_same_bits():
    def stepped(strips):
        @tc.kernel
        def wave(new, u):
            new[...] = u + 0.1 * tc.laplacian(u, 8)

        new, u = tc.Grid((12, 12, 1000), dtype="float32").fields("new", "u")
        u.set(lambda x, y, z: np.sin(x + 2 * y + 3 * z))
        with (
            mock.patch("tricore.cpu.tilings.first_guess", return_value=Tiling(1, 8, 4, strips)),
            mock.patch.object(emitter, "emitted", wraps=emitter.emitted) as emitted,
        ):
            wave(new, u)
        return new.gather().tobytes(), emitter.emitted(*emitted.call_args.args)[0]

    (whole, code), (cut, code_with_strips) = stepped(False), stepped(True)
    assert whole == cut
    assert code != code_with_strips
