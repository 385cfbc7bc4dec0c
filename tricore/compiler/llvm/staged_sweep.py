"""Emit the loops of a staged kernel, which marches along axis 0 and keeps its inner expressions in rings.

    for each part of the box that fits the rings:
        for each plane, or pair of planes:
            for each band of rows:
                each stage, as many planes and rows ahead as its readers need
                the kernel's outputs

A band is so small that what one loop stores or loads is still in the core's caches for the next.
"""

from collections.abc import Callable, Sequence

from tricore.axes import along
from tricore.compiler.llvm.builder import Routine, Word
from tricore.compiler.llvm.loop_body import Row
from tricore.compiler.llvm.memory_access import MemoryAccess
from tricore.compiler.llvm.rows import Prefetch, Ring, Rows
from tricore.compiler.llvm.stage_loops import copies, jammed_axis, prefetches
from tricore.compiler.llvm.vectors import Vectors
from tricore.compiler.passes import Stage
from tricore.compiler.stencil import Stencil
from tricore.language.graph import Node

#: The rows of a band.
_BAND = 8
_LINE = 64

Corner = Sequence[Word]


class StagedSweep:
    def __init__(
        self,
        code: Routine,
        vectors: Vectors,
        rows: Rows,
        stencil: Stencil,
        stages: Sequence[Stage],
        height: int,
        width: int,
    ) -> None:
        """The rings hold at most `height` rows and `width` columns, and their margins."""
        self._code, self._rows, self._stencil, self._stages = code, rows, stencil, stages
        self._lanes, self._memory = vectors.lanes, MemoryAccess(vectors)
        self._axes = [jammed_axis(stencil, stage, vectors.registers) for stage in stages]
        self._planes, self._height = 1 + (0 in self._axes), min(height, stencil.block[1])
        #: The most columns that `emit` may be given, from the start of a vector.
        self.columns = self._whole_vectors(min(width, stencil.block[2] + self._lanes))
        #: The bytes that the rings take. `emit` sets it.
        self.scratch_bytes = 0

    def emit(
        self, lo: Corner, hi: Corner, roots: Sequence[Node], outputs: Callable[[Corner, Corner, list[Prefetch]], None]
    ) -> None:
        """Loop over a box. `outputs` emits the last loop on a band of one plane, with the given prefetches."""
        code, warm_up = self._code, max(stage.around.shape[0] - 1 for stage in self._stages)
        *ahead, last_ahead = prefetches(self._stencil, self._stages, roots, self._planes)
        with code.loop(lo[1], hi[1], self._height) as top, code.loop(lo[0] - warm_up, hi[0], self._planes) as first:
            bottom = code.least(top + self._height, hi[1])
            with code.loop(top, bottom, _BAND) as y:
                self._place_rings(top, y, lo[2] & -self._lanes)
                end = [code.least(first + self._planes, hi[0]), code.least(y + _BAND, bottom), hi[2]]
                for stage, axis, fetched in zip(self._stages, self._axes, ahead, strict=True):
                    # The first planes and the first band also compute what lies behind them.
                    behind, leads = stage.around.lo, [offset - 1 for offset in stage.around.hi]
                    start = [
                        code.most(first + leads[0], lo[0] + behind[0]),
                        y + code.choose(y == top, behind[1], leads[1]),
                        lo[2] + behind[2],
                    ]
                    self._stage(stage, axis, fetched, start, [e + lead for e, lead in zip(end, leads, strict=True)])
                with code.loop(code.most(first, lo[0]), end[0]) as x:
                    outputs([x, y, lo[2]], end, last_ahead)

    def _stage(self, stage: Stage, axis: int | None, ahead: Sequence[Prefetch], lo: Corner, hi: Corner) -> None:
        """Fill a box of a stage's rings, in pairs of rows along `axis` if there is one, and then singly."""
        code, inner = self._code, 0 if axis == 0 else 1
        with code.loop(lo[1 - inner], hi[1 - inner]) as outer:
            position = code.variable(lo[inner])
            for count in (1,) if axis is None else (2, 1):
                offsets = [along(inner, k) for k in range(count)]
                values, outputs = copies(stage, offsets)
                fetched = [
                    Prefetch(Row(row.holder, row.dx + dx, row.dy + dy + inner * (count - 1)), level)
                    for row, level in ahead
                    for dx, dy, _ in offsets
                ]
                with code.forever() as leave_if:
                    index = Word(code, position.value)
                    leave_if(index + count > hi[inner])
                    x, y = (outer, index) if inner else (index, outer)
                    for iteration in self._rows.iterations(values, outputs, x, y, lo[2], hi[2], ahead=fetched):
                        self._memory.store(iteration.values(values), iteration.places, None)
                    position.set(index + count)

    def _whole_vectors(self, count: int) -> int:
        return -(-count // self._lanes) * self._lanes

    def _place_rings(self, top: Word, band: Word, z: Word) -> None:
        """A ring that is read only within its own row holds one band. The others hold all the rows from `top`."""
        itemsize, arounds = self._stencil.itemsize, [stage.around for stage in self._stages]
        margin = self._whole_vectors(max(max(-around.lo[2], around.hi[2]) for around in arounds)) + self._lanes
        row, self.scratch_bytes = (self.columns + 2 * margin) * itemsize, 0
        band_origin, top_origin = (self._code.scratch - y * row - z * itemsize for y in (band, top))
        tallest = self._height + max(around.shape[1] for around in arounds) - 1
        for stage in self._stages:
            depth, height, _ = stage.around.shape
            is_local = depth == height == 1
            origin, rows = (band_origin, min(_BAND, self._height)) if is_local else (top_origin, tallest)
            plane = (-(-rows * row // _LINE) | 1) * _LINE  # An odd number of cache lines.
            for number in stage.rings:
                start = self.scratch_bytes - stage.around.lo[1] * row + margin * itemsize
                self._rows.rings[number] = ring = Ring(origin, start, depth + self._planes - 1, plane, row)
                self.scratch_bytes += ring.planes * plane
