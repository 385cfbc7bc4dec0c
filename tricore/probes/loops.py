"""The probes' loops, as LLVM IR. Each takes four words, of which the first is how often to repeat."""

import ctypes
from collections.abc import Callable
from functools import cache

from llvmlite import ir

from tricore.compiler.llvm.builder import DOUBLE, REALS, WORD, FunctionBuilder, Word
from tricore.compiler.llvm.jit import Library
from tricore.compiler.llvm.target import host
from tricore.compiler.llvm.vectors import suffix

#: Independent chains of multiply-adds: enough to fill two pipelines, and few enough for 16 registers.
CHAINS = 12
#: Vectors in each turn of a triad's loop.
UNROLL = 4


def _multiply_adds(module: ir.Module, itemsize: int) -> None:
    """(repeats, vectors): the vectors hold the start of each chain, and get its end."""
    code, size = FunctionBuilder(module, f"multiply_adds_{itemsize}", 4), host().vector_bytes
    (repeats, vectors, _, _), builder = code.arguments, code.builder
    kind = ir.VectorType(REALS[itemsize], size // itemsize)
    cells, factor = [code.cell(kind) for _ in range(CHAINS)], (vectors + size * CHAINS).load(kind, 8)
    for k, cell in enumerate(cells):
        builder.store((vectors + size * k).load(kind, 8), cell)
    with code.loop(0, repeats):
        for cell in cells:
            builder.store(code.call(f"llvm.fmuladd.{suffix(kind)}", kind, factor, factor, builder.load(cell)), cell)
    for k, cell in enumerate(cells):
        (vectors + size * k).store(builder.load(cell), 8)
    code.finish()


def _triad(module: ir.Module, name: str, lanes: int) -> None:
    """(repeats, three arrays' addresses, their bytes, bytes from one value or vector to the next): a = b + c·c."""
    code = FunctionBuilder(module, name, 4)
    (repeats, arrays, size, stride), builder = code.arguments, code.builder
    kind, (a, b, c) = ir.VectorType(DOUBLE, lanes) if lanes > 1 else DOUBLE, arrays.vector(0)
    jump = stride if lanes == 1 else Word(code, WORD(8 * lanes))
    with code.loop(0, repeats), code.loop(0, size, jump * UNROLL) as start:
        for place in (start + jump * k for k in range(UNROLL)):
            factor = (c + place).load(kind, 8)
            (a + place).store(builder.fadd((b + place).load(kind, 8), builder.fmul(factor, factor)), 8)
    code.finish()


def _chase(module: ir.Module) -> None:
    """(steps, a word that holds an address): follow addresses from it, and leave the last one there."""
    code = FunctionBuilder(module, "chase", 4)
    steps, start, _, _ = code.arguments
    place = code.variable(start[0])
    with code.loop(0, steps):
        place.set(place[0])
    start[0] = place
    code.finish()


def _scatter(module: ir.Module) -> None:
    """(updates, a table of words, its length less one, a seed): add to words at random, many at a time."""
    code = FunctionBuilder(module, "scatter", 4)
    updates, words, mask, seed = code.arguments
    state = code.variable(seed)
    with code.loop(0, updates):
        state.set(state * 6364136223846793005 + 1442695040888963407)
        index = Word(code, code.builder.lshr(state.value, WORD(24))) & mask
        words[index] = words[index] + 1
    code.finish()


@cache
def _library() -> Library:
    module = ir.Module()
    for itemsize in REALS:
        _multiply_adds(module, itemsize)
    _triad(module, "triad", host().vector_bytes // 8)
    _triad(module, "strided_triad", 1)
    _chase(module)
    _scatter(module)
    return Library(str(module))


def loop(name: str) -> Callable[[int, int, int, int], None]:
    """One of the loops, as a function that releases the GIL."""
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(_library().address(name))
