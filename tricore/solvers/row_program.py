"""A solver for one rank, written as data: a list of sparse row operations, and the machine code that runs such lists.

Rows run in order, and a row may read what earlier ones wrote. So one kind of stage serves for a product, a sweep of
Gauss–Seidel and a triangular solve.
"""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from tricore.compiler.cache import emitted
from tricore.compiler.llvm.builder import DOUBLE, INT, ROUTINE_NAME, Routine, Word
from tricore.compiler.llvm.jit import Library
from tricore.solvers.array_routines import Items, Real, RealVariable
from tricore.solvers.csr import Csr, Indices, Values

_REAL, _PLACE, _INDEX = map(np.dtype, (np.float64, np.int64, np.int32))
_STAGE_WORDS, _LANES = 13, 16


class Stage(NamedTuple):
    """For each row i in turn, `target[i] = scale[i] * base[i] + Σ entries[k] * source[columns[k]]`.

    k runs from `starts[i]` up to `ends[i]`. The vectors may be one and the same, and `scale` and `base` may have one
    value for all rows. With `repeats`, it is done so many times, each on a source that starts one value later,
    and a target that follows the last one.
    """

    target: Values
    scale: Values
    base: Values
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    columns: Indices
    entries: Values
    source: Values
    is_backward: bool = False
    repeats: int = 1


class RowProgram(NamedTuple):
    """Stages that turn the values of `rhs` into those of `solution`."""

    rhs: Values
    solution: Values
    stages: Sequence[Stage]


def product(target: Values, matrix: Csr, source: Values, base: Values | None = None, scale: Any = 1.0) -> Stage:
    """The stage `target = scale * base + matrix @ source`."""
    scales, rows = np.atleast_1d(0.0 if base is None else scale), (matrix.starts[:-1], matrix.starts[1:])
    return Stage(target, scales, scales if base is None else base, *rows, matrix.columns, matrix.entries, source)


class RowMachine:
    """Runs whichever program is loaded, on a right-hand side and a solution in the grid's type of reals."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._header = np.zeros(7, np.int64)
        #: The routine, whose table holds this word, and the addresses of the right-hand side and the solution.
        self.native = _library(dtype), self._header.ctypes.data
        self._routine = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 10)(self.native[0].address(ROUTINE_NAME))

    def load(self, program: RowProgram, groups: Indices | None = None) -> None:
        """`groups` has the program's unknown that stands for each point, or -1. By default each point has its own."""
        groups = np.arange(len(program.rhs), dtype=np.int32) if groups is None else groups
        rows = [
            [len(s.target), len(s.scale) > 1, len(s.base) > 1, *s[-2:], *(array.ctypes.data for array in s[:-2])]
            for s in program.stages
        ]
        self._loaded, self._table = (program, groups), np.array(rows, np.int64)
        vectors = (array.ctypes.data for array in (groups, program.rhs, program.solution))
        self._header[:] = len(groups), len(program.rhs), *vectors, len(rows), self._table.ctypes.data

    def run(self, rhs: int, solution: int) -> None:
        table = np.array([self.native[1], rhs, solution], np.int64)
        self._routine(0, table.ctypes.data, *[0] * 8)


@cache
def _library(dtype: np.dtype[Any]) -> Library:
    return Library(emitted((__name__, dtype.str), lambda: _emit(dtype)))


def _emit(dtype: np.dtype[Any]) -> str:
    code = Routine()
    header, *ends = code.table.vector(0)
    points, size, count, stages = header[0], header[1], header[5], header[6]
    given, found = (Items(end, points, dtype) for end in ends)
    groups, rhs, solution = Items(header[2], points, _INDEX), *(Items(header[k], size, _REAL) for k in (3, 4))
    with code.loop(0, size) as i:
        rhs[i] = 0.0
    with code.loop(0, points) as i, code.when((group := groups[i]) >= 0):
        rhs[group] += given[i]
    with code.loop(0, count) as stage:
        _emit_stage(code, stages + stage * (8 * _STAGE_WORDS))
    with code.loop(0, points) as i:
        group, value = groups[i], RealVariable(code, 0.0)
        with code.when(group >= 0):
            value.set(solution[group])
        found[i] = value
    return code.text()


def _emit_stage(code: Routine, stage: Word) -> None:
    rows, scale_step, base_step, is_backward, repeats, *addresses, source = (stage[k] for k in range(_STAGE_WORDS))
    dtypes = _REAL, _REAL, _REAL, _PLACE, _PLACE, _INDEX, _REAL
    target, scale, base, starts, ends, columns, entries = map(Items, addresses, [rows] * len(dtypes), dtypes)

    def emit_rows(repeat: Word, lanes: int) -> None:
        """Do so many repeats at once, each in a lane of a vector."""
        builder, vector = code.builder, ir.VectorType(DOUBLE, lanes)

        with code.loop(0, rows) as turn:
            i, total = code.choose(is_backward != 0, rows - turn - 1, turn), code.cell(vector)
            builder.store(code.splat((scale[i * scale_step] * base[i * base_step]).value, lanes), total)
            with code.loop(starts[i], ends[i]) as k:
                entry = code.splat(entries[k].value, lanes)
                term = builder.fmul(entry, (source + 8 * (columns[k] + repeat)).load(vector, 8))
                builder.store(builder.fadd(builder.load(total), term), total)
            for lane in range(lanes):
                target[(repeat + lane) * rows + i] = Real(code, builder.extract_element(builder.load(total), INT(lane)))

    whole = repeats - repeats % _LANES
    with code.loop(0, whole, _LANES) as repeat:
        emit_rows(repeat, _LANES)
    with code.loop(whole, repeats) as repeat:
        emit_rows(repeat, 1)
