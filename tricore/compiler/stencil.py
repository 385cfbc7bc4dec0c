"""Emit a kernel as loops over explicit vectors.

Vectors start at global indices that are multiples of their length, where every field is aligned. A row's
first and last vector are computed whole and stored under a mask, so a point's bits do not depend on its box.
"""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, prod

import numpy as np
from llvmlite import ir

from tricore.axes import ZERO, Vector, along
from tricore.compiler.code import BYTE, DOUBLE, INT, Value, Word, dot
from tricore.compiler.passes import Stage, fused, staged
from tricore.compiler.routine import Routine
from tricore.compiler.target import Target
from tricore.compiler.vectors import Vectors
from tricore.language.graph import Array, Node, inlined, moved, walk
from tricore.language.trace import Trace

IDENTITIES = {"add": 0.0, "maximum": -inf, "minimum": inf}

#: A staged kernel works on at most this many rows and columns at a time, which bounds its rings.
_RING_ROWS, _RING_COLUMNS = 32, 512
#: Two planes at once share their column of loads, but larger kernels than this then run out of registers.
_LARGEST_PAIRED = 120


@dataclass(frozen=True)
class Stencil:
    """Everything that is baked into a kernel's machine code."""

    trace: Trace
    numbers: int
    itemsize: int
    strides: tuple[tuple[int, Vector], ...]
    """For each field, in bytes: between components, and along each axis."""
    lattice: tuple[tuple[int, int], ...]
    """For each axis, (r, s): the kernel works at the indices that leave r when divided by s."""
    block: Vector
    stage: bool


@dataclass(frozen=True)
class _Ring:
    """Where in the scratch memory a stage's planes lie, in bytes."""

    start: int
    planes: int
    plane: int
    row: int


_Row = tuple[Array | int, int, int]
"""A field's array or a ring's number, with offsets along the two slower axes."""


def emit(stencil: Stencil, target: Target) -> tuple[str, int]:
    """A kernel's routine as LLVM IR, and the bytes of scratch memory that it needs for each thread."""
    emitter = _Emitter(stencil, target)
    return emitter.code.text(), emitter.scratch_bytes


def _source(leaf: Node) -> tuple[_Row, int]:
    """The row that a load or ring leaf reads, and its offset in that row."""
    holder, (x, y, z) = leaf.value[:2]
    return (holder, x, y), z


class _Emitter:
    def __init__(self, stencil: Stencil, target: Target) -> None:
        self.stencil, self.trace = stencil, stencil.trace
        self.code = code = Routine()
        self.lanes = target.vector_bytes // stencil.itemsize
        self.vectors = Vectors(code, stencil.itemsize, self.lanes)
        self.fields = [code.operands[stencil.numbers + slot] for slot in range(len(stencil.strides))]
        self.rings: dict[int, _Ring] = {}
        self.scratch_bytes = 0

        roots = fused(self.trace.roots) if target.has_fma else self.trace.roots
        self.constants = self._invariants(roots)
        self.partials = [self._start_reduction(reduction.op) for reduction in self.trace.reductions]
        stages, roots = staged(roots if stencil.stage else inlined(roots))
        if stages:
            self._staged_sweep(stages, roots)
        else:
            self._sweep(roots)
        self._finish_reductions()

    # Loops

    def _first(self, axis: int, lo: Word) -> Word:
        """The lattice's first index from `lo` on."""
        residue, step = self.stencil.lattice[axis]
        return lo if step == 1 else lo + (lo * (step - 1) + residue) % step

    def _sweep(self, roots: list[Node]) -> None:
        code, step = self.code, self.stencil.lattice[0][1]
        x = code.variable(self._first(0, code.lo[0]))
        nodes = walk(roots)
        columns = Counter((n.value.array, n.value.offset[1:]) for n in nodes if n.op == "load")
        paired = step == 1 and len(nodes) <= _LARGEST_PAIRED and max(columns.values(), default=0) > 1
        for planes in (int(os.environ.get("JAM", 2)), 1) if paired else (1,):
            with code.forever() as leave_if:
                leave_if(x + (planes - 1) >= code.hi[0])
                self._output_rows(roots, Word(code, x.value), planes, code.lo, code.hi)
                x.set(x + planes * step)

    def _staged_sweep(self, stages: list[Stage], roots: list[Node]) -> None:
        """March along axis 0. Each stage runs as many planes ahead as its readers look."""
        code, itemsize = self.code, self.stencil.itemsize
        rows = min(_RING_ROWS, self.stencil.block[1])
        columns = self._whole_vectors(min(_RING_COLUMNS, self.stencil.block[2] + self.lanes))
        margin = self._whole_vectors(max(max(-s.around.lo[2], s.around.hi[2]) for s in stages)) + self.lanes
        row = (columns + 2 * margin) * itemsize
        for stage in stages:
            planes, plane = stage.around.shape[0], (rows + stage.around.shape[1] - 1) * row
            plane += 64 * (plane // 64 % 2 == 0)  # Spread the planes over the cache's sets.
            for number in stage.rings:
                start = self.scratch_bytes - stage.around.lo[1] * row + margin * itemsize
                self.rings[number] = _Ring(start, planes, plane, row)
                self.scratch_bytes += planes * plane

        warm_up = max(stage.around.shape[0] - 1 for stage in stages)
        with (
            code.loop(code.lo[2] & -self.lanes, code.hi[2], columns) as z,
            code.loop(code.lo[1], code.hi[1], rows) as y,
            code.loop(code.lo[0] - warm_up, code.hi[0]) as x,
        ):
            self.corner = (y, z)
            lo = [x, y, code.most(z, code.lo[2])]
            hi = [x, code.least(y + rows, code.hi[1]), code.least(z + columns, code.hi[2])]
            for stage in stages:
                with code.when(x + (stage.around.shape[0] - 1) >= code.lo[0]):
                    self._stage_rows(stage, lo, hi)
            with code.when(x >= code.lo[0]), code.when(self._first(0, x) == x):
                self._output_rows(roots, x, 1, lo, hi)

    def _whole_vectors(self, count: int) -> int:
        return -(-count // self.lanes) * self.lanes

    def _stage_rows(self, stage: Stage, lo: Sequence[Word], hi: Sequence[Word]) -> None:
        lo = [index + offset for index, offset in zip(lo, stage.around.lo, strict=True)]
        hi = [index + (offset - 1) for index, offset in zip(hi, stage.around.hi, strict=True)]

        def store(z: Word, values: list[Value], pointers: list[Value]) -> None:
            for value, pointer in zip(values, pointers, strict=True):
                self.code.builder.store(value, pointer, align=self.stencil.itemsize)

        with self.code.loop(lo[1], hi[1]) as y:
            outputs: list[_Row] = [(number, 0, 0) for number in stage.rings]
            self._row(list(stage.rings.values()), outputs, hi[0], y, lo[2], hi[2], store)

    def _output_rows(
        self, roots: list[Node], x: Word, planes: int, lo: Sequence[Word], hi: Sequence[Word]
    ) -> None:
        code, count = self.code, len(self.trace.stores)
        copies = [[moved(root, along(0, plane)) for root in roots] for plane in range(planes)]
        roots = [root for copy in copies for root in copy[:count]] + [
            r for copy in copies for r in copy[count:]
        ]
        outputs: list[_Row] = [(array, plane, 0) for plane in range(planes) for array, _ in self.trace.stores]

        def keep(values: list[Value], pointers: list[Value], mask: Value | None) -> None:
            for value, pointer in zip(values, pointers, strict=False):
                if mask is None:
                    code.builder.store(value, pointer, align=self.stencil.itemsize)
                else:
                    self.vectors.masked_store(value, pointer, mask)
            for k, term in enumerate(values[len(pointers) :]):
                self._accumulate(k % len(self.partials), term, mask)

        def store(z: Word, values: list[Value], pointers: list[Value]) -> None:
            if self.stencil.lattice[2][1] > 1:
                keep(values, pointers, self._mask(z, lo[2], hi[2]))
                return
            inside = (z >= lo[2]) & (z + self.lanes <= hi[2])
            with code.builder.if_else(inside.value, likely=True) as (whole, part):
                with whole:
                    keep(values, pointers, None)
                with part:
                    keep(values, pointers, self._mask(z, lo[2], hi[2]))

        with code.loop(self._first(1, lo[1]), hi[1], self.stencil.lattice[1][1]) as y:
            self._row(roots, outputs, x, y, lo[2], hi[2], store)

    def _mask(self, z: Word, lo: Word, hi: Word) -> Value:
        """The lanes that are points of the call."""
        code, vectors = self.code, self.vectors
        first, step = self._first(2, code.most(z, lo)) - z, self.stencil.lattice[2][1]
        bounds = [code.builder.trunc(code.least(b, self.lanes).value, INT) for b in (first, hi - z)]
        lane, first, end = vectors.ramp(INT(0)), vectors.splat(bounds[0]), vectors.splat(bounds[1])
        mask = vectors.apply(
            "and", vectors.apply("greater_equal", lane, first), vectors.apply("less", lane, end)
        )
        if step > 1:
            period = vectors.splat(INT(min(step, self.lanes)))
            rest = code.builder.urem(code.builder.sub(lane, first), period)
            mask = vectors.apply("and", mask, vectors.apply("equal", rest, vectors.splat(INT(0))))
        return mask

    # Values

    def _invariants(self, roots: list[Node]) -> dict[Node, Value]:
        """What is the same at every point."""
        values: dict[Node, Value] = {}
        for n in walk(roots):
            if n.op == "const":
                with np.errstate(over="ignore"):
                    value = (
                        np.array(n.value, f"f{self.stencil.itemsize}").item() if n.kind == "real" else n.value
                    )
                values[n] = self.vectors.constant(value, n.kind)
            elif n.op == "number":
                number = (self.code.operands + 8 * n.value).load(DOUBLE)
                values[n] = self.vectors.splat(self.code.builder.fptrunc(number, self.vectors.real.element))
            elif n.args and n.op != "shift" and all(arg in values for arg in n.args):
                values[n] = self.vectors.apply(n.op, *(values[arg] for arg in n.args))
        return values

    def _row(
        self,
        roots: list[Node],
        outputs: list[_Row],
        x: Word,
        y: Word,
        lo: Word,
        hi: Word,
        store: Callable[[Word, list[Value], list[Value]], None],
    ) -> None:
        """Compute the roots along one row, and hand each vector of them to `store` with the outputs' addresses."""
        code, vectors, builder = self.code, self.vectors, self.code.builder
        itemsize = self.stencil.itemsize
        values = dict(self.constants)
        nodes = walk(roots)
        reads = [n for n in nodes if n.op in ("load", "ring")]
        rows = {row: self._row_start(row, x, y) for row in [*(_source(n)[0] for n in reads), *outputs]}
        neighbours = Counter(_source(n)[0] for n in reads)

        for n in nodes:  # What does not vary along the row is computed before it.
            if n.op == "load" and not n.value.axes[2]:
                start, offset = rows[_source(n)[0]]
                pointer = builder.gep(start, [INT(offset)], source_etype=BYTE)
                values[n] = vectors.splat(builder.load(pointer, typ=vectors.real.element))
            elif n.op == "index" and n.value[0] < 2:
                values[n] = vectors.splat(((x, y)[n.value[0]] + n.value[1]).value)
            elif n not in values and n.args and all(arg in values for arg in n.args):
                values[n] = vectors.apply(n.op, *(values[arg] for arg in n.args))

        with code.loop(lo & -self.lanes, hi, self.lanes) as z:
            loaded: dict[tuple[_Row, int], Value] = {}

            def address(row: _Row, shift: int) -> Value:
                start, offset = rows[row]
                return builder.gep(
                    start, [(z * itemsize + (offset + shift * itemsize)).value], source_etype=BYTE
                )

            def load(row: _Row, shift: int) -> Value:
                if (row, shift) not in loaded:
                    lane = shift % self.lanes
                    if lane and neighbours[row] > int(
                        os.environ.get("SHUF", 3)
                    ):  # Shuffles cost less than that many unaligned loads.
                        pair = load(row, shift - lane), load(row, shift - lane + self.lanes)
                        loaded[row, shift] = vectors.window(*pair, lane)
                    else:
                        loaded[row, shift] = builder.load(
                            address(row, shift), typ=vectors.real, align=itemsize
                        )
                return loaded[row, shift]

            for n in nodes:
                if n in values:
                    continue
                if n.op in ("load", "ring"):
                    values[n] = load(*_source(n))
                elif n.op == "index":
                    values[n] = vectors.ramp((z + n.value[1]).value)
                else:
                    values[n] = vectors.apply(n.op, *(values[arg] for arg in n.args))
            store(z, [values[root] for root in roots], [address(row, 0) for row in outputs])

    def _row_start(self, row: _Row, x: Word, y: Word) -> tuple[Value, int]:
        """Where a row's point 0 would lie, as a pointer and a constant number of bytes beyond it."""
        holder, dx, dy = row
        if isinstance(holder, Array):
            component, (sx, sy, _) = self.stencil.strides[holder.slot]
            return (
                self.fields[holder.slot] + x * sx + y * sy
            ).pointer, holder.component * component + dx * sx + dy * sy
        ring, (y0, z0) = self.rings[holder], self.corner
        plane = ((x + dx) % ring.planes + ring.planes) % ring.planes
        start = self.code.scratch + plane * ring.plane + (y - y0) * ring.row - z0 * self.stencil.itemsize
        return start.pointer, ring.start + dy * ring.row

    # Reductions: a vector of partial results for each, folded into the tile's totals at the end.

    def _start_reduction(self, op: str) -> Value:
        start = self.vectors.splat((DOUBLE if op == "add" else self.vectors.real.element)(IDENTITIES[op]))
        cell = self.code.cell(start.type)
        self.code.builder.store(start, cell)
        return cell

    def _accumulate(self, k: int, term: Value, mask: Value | None) -> None:
        builder, op = self.code.builder, self.trace.reductions[k].op
        if mask is not None:
            term = builder.select(mask, term, self.vectors.constant(IDENTITIES[op], "real"))
        partial = builder.load(self.partials[k])
        if term.type != partial.type:
            term = builder.fpext(term, partial.type)
        builder.store(self.vectors.apply(op, partial, term), self.partials[k])

    def _finish_reductions(self) -> None:
        builder = self.code.builder
        for k, reduction in enumerate(self.trace.reductions):
            partial, place = builder.load(self.partials[k]), self.code.totals + 8 * k
            total = place.load(DOUBLE)
            for lane in range(self.lanes):
                term = builder.fpext(builder.extract_element(partial, INT(lane)), DOUBLE)
                total = self.vectors.apply(reduction.op, total, term)
            place.store(total)
