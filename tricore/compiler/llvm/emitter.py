"""Emit a kernel as a routine: loops over a box, masks at the ends of rows, rings and reductions.

A row's first and last vector are computed whole and stored under a mask, so a point's bits do not depend on
the box that it was computed in.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from llvmlite import ir

from tricore.axes import along
from tricore.compiler import cache
from tricore.compiler.llvm.builder import BIT, DOUBLE, INT, Routine, Value, Word
from tricore.compiler.llvm.loop_body import READS, Iteration, Row, source
from tricore.compiler.llvm.memory_access import MemoryAccess
from tricore.compiler.llvm.rows import Prefetch, Rows
from tricore.compiler.llvm.stage_loops import with_fission, with_narrow_loops
from tricore.compiler.llvm.staged_sweep import Corner, StagedSweep
from tricore.compiler.llvm.target import Target
from tricore.compiler.llvm.transformations import jamming, strip_columns
from tricore.compiler.llvm.vectors import Vectors, is_magnitude
from tricore.compiler.llvm.walls import Walls
from tricore.compiler.passes import Stage, with_shared_loads
from tricore.compiler.shared_work import with_shared_work
from tricore.compiler.stencil import IDENTITIES, Stencil, lowered
from tricore.language.graph import Node, moved, walk
from tricore.language.trace import Reduction

#: A staged kernel works on at most this many rows and columns at a time, which bounds its rings.
RING_ROWS, RING_COLUMNS = 32, 1024
#: With at least this many outputs, registers run out, so each output is stored as soon as it is computed.
_MANY_OUTPUTS = 8


def emitted(stencil: Stencil, target: Target) -> tuple[str, int]:
    """`emit`, with its result kept in the disk cache."""
    description = vars(stencil) | {"trace": stencil.trace.description, "target": target}
    text, scratch = cache.emitted(description, lambda: emit(stencil, target))
    return text, scratch


def emit(stencil: Stencil, target: Target) -> tuple[str, int]:
    """A kernel's routine as LLVM IR, and the bytes of scratch memory that it needs for each thread."""
    emitter = _Emitter(stencil, target)
    return emitter.code.text(), emitter.scratch_bytes


class _Emitter:
    def __init__(self, stencil: Stencil, target: Target) -> None:
        stencil = replace(stencil, trace=stencil.walls.without_held(stencil.trace))
        self.stencil, self.trace = stencil, stencil.trace
        self.code = Routine()
        self.vectors = Vectors(self.code, stencil.itemsize, target)
        self.lanes = self.vectors.lanes
        self.memory = MemoryAccess(self.vectors)
        self.scratch_bytes = 0

        stages, roots = lowered(stencil, target.has_fma)
        stages, roots = with_shared_loads(with_shared_work(stages), roots)
        stages, roots = with_narrow_loops(stencil, with_fission(stencil, stages), roots)
        bodies = [body for stage in stages for body in stage.rings.values()]
        self.rows = Rows(self.code, self.vectors, bodies + roots, stencil)
        self.partials = [self._start_reduction(reduction) for reduction in self.trace.reductions]
        walls = Walls(self.code, stencil, self.lanes)
        walls.fill()
        if stages:
            self._staged_sweep(stages, roots)
        elif roots:
            self._sweep(roots, target)
        walls.hold()
        if any(array.slot in stencil.streamed for array, _ in self.trace.stores):
            self.code.builder.fence("seq_cst")
        self._finish_reductions()

    def _first(self, axis: int, lo: Word) -> Word:
        """The lattice's first index from `lo` on."""
        residue, stride = self.stencil.lattice[axis]
        return lo if stride == 1 else lo + (lo * (stride - 1) + residue) % stride

    def _sweep(self, roots: list[Node], target: Target) -> None:
        code, stride = self.code, self.stencil.lattice[0][1]
        x = code.variable(self._first(0, code.lo[0]))
        jam = jamming(self.stencil, roots, self.stencil.jam).factor
        columns = strip_columns(self.stencil, roots, jam, target)
        self.rows.in_strips = columns is not None
        for planes in sorted({jam, 1}, reverse=True):
            with code.forever() as leave_if:
                leave_if(x + (planes - 1) >= code.hi[0])
                first = Word(code, x.value)
                for lo, hi in self._strips(columns):
                    self._planes(roots, first, planes, lo, hi)
                x.set(x + planes * stride)

    def _strips(self, columns: int | None) -> Iterator[tuple[Corner, Corner]]:
        """Loop over the box in strips of so many columns, or take it whole. The caller emits the body."""
        code = self.code
        if columns is None:
            yield code.lo, code.hi
            return
        with code.loop(code.lo[2] & -self.lanes, code.hi[2], columns) as z:
            yield [*code.lo[:2], code.most(z, code.lo[2])], [*code.hi[:2], code.least(z + columns, code.hi[2])]

    def _staged_sweep(self, stages: list[Stage], roots: list[Node]) -> None:
        def outputs(lo: Corner, hi: Corner, ahead: list[Prefetch]) -> None:
            with self.code.when(self._first(0, lo[0]) == lo[0]):
                self._planes(roots, lo[0], 1, lo, hi, ahead)

        sweep = StagedSweep(self.code, self.vectors, self.rows, self.stencil, stages, RING_ROWS, RING_COLUMNS)
        for lo, hi in self._strips(sweep.columns):
            sweep.emit(lo, hi, roots, outputs)
        self.scratch_bytes = sweep.scratch_bytes

    def _planes(
        self, roots: list[Node], x: Word, planes: int, lo: Corner, hi: Corner, ahead: Sequence[Prefetch] = ()
    ) -> None:
        """Emit the loops that compute the kernel's outputs, on `planes` planes at once."""
        code, stores = self.code, self.trace.stores
        copies = [roots] + [[moved(root, along(0, dx)) for root in roots] for dx in range(1, planes)]
        values = [root for copy in copies for root in copy[: len(stores)]]
        terms = [root for copy in copies for root in copy[len(stores) :]]
        outputs = [Row(array, dx) for dx in range(planes) for array, _ in stores]
        residue, every = self.stencil.lattice[2]
        used = range(residue, self.lanes, every) if every > 1 and self.lanes % every == 0 else ()
        whole_starts = code.most(hi[2] - lo[2] - (self.lanes - 1), 0)
        with code.loop(self._first(1, lo[1]), hi[1], self.stencil.lattice[1][1]) as y:
            for iteration in self.rows.iterations(values + terms, outputs, x, y, lo[2], hi[2], used, ahead):
                is_crowded = len(stores) >= _MANY_OUTPUTS and not used and all(p.group == 1 for p in iteration.places)
                if every > 1 and (self.vectors.masks_well or not used):
                    self._store(iteration, values, terms, self._mask(iteration.z, lo[2], hi[2]))
                    continue
                if iteration.is_whole:
                    self._store_whole(iteration, values, terms, is_crowded)
                    continue
                if not is_crowded:
                    iteration.values(values + terms)  # Once, for both branches.
                inside = code.builder.icmp_unsigned("<", (iteration.z - lo[2]).value, whole_starts.value)
                with code.builder.if_else(inside, likely=True) as (whole, part):
                    with whole:
                        self._store_whole(iteration, values, terms, is_crowded)
                    with part:
                        self._store(iteration, values, terms, self._mask(iteration.z, lo[2], hi[2]))

    def _store(self, iteration: Iteration, values: list[Node], terms: list[Node], mask: Value | None) -> None:
        """Store `values` to the outputs, and add `terms` to the reductions."""
        results = iteration.values(values + terms)
        self.memory.store(results[: len(values)], iteration.places, mask, iteration.used)
        if mask is None and iteration.used:
            mask = ir.VectorType(BIT, self.lanes)([lane in iteration.used for lane in range(self.lanes)])
        for k, term in enumerate(results[len(values) :]):
            self._accumulate(k % len(self.partials), term, mask)

    def _store_whole(self, iteration: Iteration, values: list[Node], terms: list[Node], one_by_one: bool) -> None:
        """`_store` for a vector that needs no mask. With `one_by_one`, each value is stored once it is computed."""
        if not one_by_one:
            self._store(iteration, values, terms, None)
            return
        iteration = iteration.restarted()
        iteration.values([n for n in walk(values + terms) if n.op in READS and source(n)[0] in iteration.outputs])
        for value, place in zip(values, iteration.places, strict=True):
            self.memory.store(iteration.values([value]), [place], None)
            iteration.release_inputs()
        for k, term in enumerate(iteration.values(terms)):
            self._accumulate(k % len(self.partials), term, None)

    def _mask(self, z: Word, lo: Word, hi: Word) -> Value:
        """The mask of the lanes that lie between `lo` and `hi`, and on the call's lattice."""
        code, apply, splat = self.code, self.vectors.apply, self.vectors.splat
        z = Word(code, code.opaque(z.value))  # Stop LLVM from computing part of the mask for every vector.
        if self.stencil.lattice[2][1] == 1:  # A lane before `lo` wraps round to a large number, so one test serves.
            places = self.vectors.ramp(code.builder.trunc((z - lo).value, INT))
            return code.builder.icmp_unsigned("<", places, splat(code.builder.trunc((hi - lo).value, INT)))
        bounds = self._first(2, code.most(z, lo)) - z, hi - z
        first, end = (splat(code.builder.trunc(code.least(b, self.lanes).value, INT)) for b in bounds)
        lane = self.vectors.ramp(INT(0))
        mask = apply("and", apply("greater_equal", lane, first), apply("less", lane, end))
        if (stride := self.stencil.lattice[2][1]) > 1:
            rest = code.builder.urem(apply("subtract", lane, first), splat(INT(min(stride, self.lanes))))
            mask = apply("and", mask, apply("equal", rest, splat(INT(0))))
        return mask

    # Each reduction has a vector of partial results, which is folded into the tile's total at the end.

    def _start_reduction(self, reduction: Reduction) -> Value:
        is_wide = reduction.op == "add" or reduction.term.kind == "int"
        start = self.vectors.splat((DOUBLE if is_wide else self.vectors.real.element)(IDENTITIES[reduction.op]))
        cell = self.code.cell(start.type)
        self.code.builder.store(start, cell)
        return cell

    def _accumulate(self, k: int, term: Value, mask: Value | None) -> None:
        builder, op = self.code.builder, self.trace.reductions[k].op
        if isinstance(term.type.element, ir.IntType):
            term = builder.sitofp(term, ir.VectorType(DOUBLE, self.lanes))
        if mask is not None:
            term = builder.select(mask, term, self.vectors.splat(term.type.element(IDENTITIES[op])))
        partial = builder.load(self.partials[k])
        if op == "maximum" and is_magnitude(self.trace.reductions[k].term):
            op = "larger_magnitude"  # The bits of minus infinity, with which it starts, are below all magnitudes' too.
        # With the term first, a maximum's test for NaN need not wait for the iteration before.
        builder.store(self.vectors.apply(op, builder.fpext(term, partial.type), partial), self.partials[k])

    def _finish_reductions(self) -> None:
        builder = self.code.builder
        for k, reduction in enumerate(self.trace.reductions):
            partial, place = builder.load(self.partials[k]), self.code.totals + 8 * k
            total = place.load(DOUBLE)
            for lane in range(self.lanes):
                term = builder.fpext(builder.extract_element(partial, INT(lane)), DOUBLE)
                total = self.vectors.apply(reduction.op, total, term)
            place.store(total)
