"""Load kernels onto a GPU, and choose the grid of thread blocks for each launch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any
from weakref import proxy

import numpy as np
from numpy.typing import NDArray

from tricore.axes import Vector
from tricore.box import Box
from tricore.compiler.cuda import emitter, nvrtc
from tricore.compiler.cuda.expressions import prelude
from tricore.compiler.stencil import Stencil
from tricore.cuda.adapter import Gpu, Launch, launch_of
from tricore.device import routine_tables
from tricore.device.layout import Memory
from tricore.device.routine_tables import TAPS, PointsRow, ResampleRow
from tricore.schedule.resampling import ResampleAction
from tricore.schedule.tiles import Tiling

_THREADS = 256
#: Axis 0 is cut into chunks until there are about this many blocks, which fills any card several times over.
_BLOCKS = 2000
#: Stream priority cannot preempt a running block. So background blocks are kept short, to let urgent work in soon.
_LONGEST_YIELDING_CHUNK = 32
_MOST_BLOCKS_PER_PIECE = 1024


def _ceiling(a: int, b: int) -> int:
    return -(-a // b)


@cache
def routines_source(itemsize: int, file: str = "routines.cu") -> str:
    columns = {
        f"{row.__name__}_{name}": value
        for row in (routine_tables.CopyRow, routine_tables.PointsRow, routine_tables.StampRow, ResampleRow)
        for name, value in vars(row).items()
        if name.isupper() and isinstance(value, int)
    }
    definitions = "".join(f"#define {name} {value}\n" for name, value in {"TAPS": TAPS, **columns}.items())
    return prelude(itemsize) + definitions + files("tricore.cuda").joinpath(file).read_text()


@cache
def loaded(gpu: Gpu, source: str, name: str) -> Any:
    """A kernel of some source, which is compiled and loaded once for the life of the process."""
    return gpu.load(nvrtc.cubin(source, gpu.architecture).code, name)


def routine(gpu: Gpu, name: str, itemsize: int) -> Any:
    return loaded(gpu, routines_source(itemsize), name)


def pieces_table(
    rows: Sequence[NDArray[np.int64]], fields: Sequence[int], shapes: Sequence[Vector]
) -> NDArray[np.int64]:
    """The table for the `copy` kernel. `fields` has the index in the frame of each piece's field."""
    return np.column_stack([rows, fields, shapes])


def copy_launch(gpu: Gpu, itemsize: int, frame: int, table: int, shapes: Sequence[Vector]) -> Launch:
    share = min(_MOST_BLOCKS_PER_PIECE, _ceiling(int(np.prod(shapes, axis=1).max()), _THREADS))
    return launch_of(routine(gpu, "copy", itemsize), share * len(shapes), _THREADS, 0, (frame, table, share))


def stencil_code(stencil: Stencil, tiling: Tiling, architecture: int, most_shared: int) -> emitter.CudaSource:
    """The first form of a kernel that keeps its values in registers, or else the one that spills least."""
    spills = {}
    for code in emitter.forms(stencil, tiling.width, tiling.depth, most_shared):
        spills[code] = nvrtc.cubin(code.source, architecture).spilled
        if not spills[code]:
            break
    return min(spills, key=spills.__getitem__)


class StencilKernel:
    def __init__(self, gpu: Gpu, stencil: Stencil, tiling: Tiling) -> None:
        self._code = code = stencil_code(stencil, tiling, gpu.architecture, gpu.most_shared)
        self._function = loaded(gpu, code.source, emitter.NAME)
        gpu.allow_shared(self._function, code.shared)

    def _cut(self, box: Box, yields: bool) -> tuple[int, int]:
        """The blocks of a launch, and the planes that each marches through."""
        code, (planes, rows, _) = self._code, box.shape
        across = _ceiling(rows, code.rows) * _ceiling(box.hi[2] - (box.lo[2] & -emitter.WARP), code.columns)
        # A chunk must first read the planes before it, so a short chunk wastes much of its work.
        chunk = _ceiling(planes, _ceiling(_BLOCKS, across))
        chunk = max(min(chunk, _LONGEST_YIELDING_CHUNK) if yields else chunk, 2 * code.warm_up)
        return across * _ceiling(planes, chunk), chunk

    def blocks(self, box: Box, yields: bool) -> int:
        return self._cut(box, yields)[0]

    def launch(self, operands: int, totals: int, box: Box, yields: bool) -> Launch:
        code, (blocks, chunk) = self._code, self._cut(box, yields)
        arguments = (operands, totals, *box.lo, *box.hi, chunk)
        return launch_of(self._function, blocks, code.columns * code.rows, code.shared, arguments)


@dataclass(frozen=True)
class PointsKernel:
    function: Any
    records: bool
    table: NDArray[np.int64]
    on_card: Memory

    def launch(self, operands: int, box: Box) -> Launch:
        """The launch has no blocks if no point has taps in the box's planes."""
        begin, end = (int(self.table[self.table[PointsRow.FIRST] + x]) for x in (box.lo[0], box.hi[0]))
        start, bounds = (operands, self.on_card.address), (*box.lo[1:], *box.hi[1:])
        if self.records:
            return launch_of(self.function, _ceiling(end - begin, _THREADS), _THREADS, 0, (*start, begin, end, *bounds))
        return launch_of(self.function, box.shape[0] * (begin < end), TAPS * TAPS, 0, (*start, box.lo[0], *bounds))


class ResampleKernel:
    def __init__(self, gpu: Gpu, itemsize: int, action: ResampleAction, table: Memory) -> None:
        self._function = loaded(gpu, routines_source(itemsize, "resampling.cu"), "resample")
        # The device keeps this for as long as the action lives, so it must not keep the action alive.
        self._action, self._table = proxy(action), table

    def launch(self, operands: int, box: Box) -> Launch:
        points = self._action.targets(box)
        arguments = (operands, self._table.address, int(self._action.adds), *points.lo, *points.shape)
        return launch_of(self._function, _ceiling(points.size, _THREADS), _THREADS, 0, arguments)
