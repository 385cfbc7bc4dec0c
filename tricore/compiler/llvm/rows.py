"""Emit the innermost loop: some expressions along one row, a vector at a time.

Vectors start at global indices that are multiples of their length, where every field is aligned.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tricore.compiler.llvm.builder import BYTE, DOUBLE, Routine, Value, Word
from tricore.compiler.llvm.carried_vectors import CarriedVectors, carried_spans
from tricore.compiler.llvm.loop_body import READS, Iteration, Row, source
from tricore.compiler.llvm.memory_access import PASSING, Lanes, MemoryAccess, Place
from tricore.compiler.llvm.ordering import staged_order
from tricore.compiler.llvm.transformations import unrolling
from tricore.compiler.llvm.vectors import Vectors
from tricore.compiler.stencil import Stencil
from tricore.language.graph import Array, Node, walk

#: Hardware prefetchers follow this many rows at once. A loop over more prefetches its new rows itself, if they are few
#: enough. The loops of a staged kernel are told what to prefetch.
_MOST_STREAMS, _PREFETCH_BYTES = 24, 256
#: How far ahead the ends of streamed rows are fetched, and the bytes of a cache line.
_ROWS_AHEAD, _LINE = 16, 64
#: Streamed rows are read from main memory, so short ones are fetched so many bytes ahead.
_PASSING_BYTES = 4096
#: A base with this many loads gets a register of its own. The others share one index.
_FEWEST_FOR_A_CURSOR = 6


@dataclass(frozen=True)
class Ring:
    """Where a stage's planes lie. Point (0, 0) of its plane 0 would be `start` bytes after `origin`."""

    origin: Word
    start: int
    planes: int
    plane_bytes: int
    row_bytes: int


class Prefetch(NamedTuple):
    """A row that a loop fetches into the first or the second cache, for later."""

    row: Row
    level: int


def _fronts(rows: Collection[Row], planes: int) -> list[Row]:
    """The rows worth prefetching: the last of each array's leading planes, which no earlier pass has touched."""
    last = {(row.holder, row.dx): row for row in sorted(rows, key=lambda row: row.dy) if isinstance(row.holder, Array)}
    leading = dict(sorted(last))
    return [row for (holder, dx), row in last.items() if dx > leading[holder] - planes]


class Rows:
    def __init__(self, code: Routine, vectors: Vectors, roots: Sequence[Node], stencil: Stencil) -> None:
        """Emit the loads of the operands, and the values that are the same at every point."""
        self.rings: dict[int, Ring] = {}
        self.in_strips = False
        self._code, self._vectors = code, vectors
        self._strides, self._unroll = stencil.strides, unrolling(stencil, list(roots), stencil.unroll).factor
        # Short rows fill few whole cache lines, and only those can go past the caches.
        self._streamed = frozenset() if stencil.has_short_rows else stencil.streamed
        self._passing, self._has_short_rows = stencil.streamed, stencil.has_short_rows
        self._is_plane = stencil.block[1] == 1
        self._memory, self._trace = MemoryAccess(vectors), stencil.trace
        self._fields = [code.operands[stencil.numbers + slot] for slot in range(len(stencil.strides))]
        self._constants: dict[Node, Value] = {}
        for n in walk(roots):
            if n.op == "const":
                with np.errstate(over="ignore"):
                    value = np.array(n.value, f"f{vectors.itemsize}").item() if n.kind == "real" else n.value
                self._constants[n] = vectors.constant(value, n.kind)
            elif n.op == "number" and n.kind == "int":
                self._constants[n] = vectors.splat(code.operands[n.value].value)
            elif n.op == "number":
                number = (code.operands + 8 * n.value).load(DOUBLE)
                self._constants[n] = vectors.splat(code.builder.fptrunc(number, vectors.real.element))
            else:
                self._compute_if_ready(n, self._constants)

    def iterations(
        self,
        roots: Sequence[Node],
        outputs: Sequence[Row],
        x: Word,
        y: Word,
        lo: Word,
        hi: Word,
        used: Lanes = (),
        ahead: Sequence[Prefetch] = (),
    ) -> Iterator[Iteration]:
        """Loop over the vectors that have a point from `lo` up to `hi`. Only the `used` lanes matter.

        The caller emits the body of each iteration that is yielded: one, or several if the loop is unrolled.
        """
        code, vectors, lanes = self._code, self._vectors, self._vectors.lanes
        nodes = walk(roots)
        loads = Counter(source(n)[0] for n in nodes if n.op in READS)
        starts = {row: self._start(row, x, y) for row in (*loads, *outputs, *(row for row, _ in ahead))}

        # Leave out profiles that are constant along the row: prefetching beyond one may hit an unmapped page, slowly.
        touched = dict.fromkeys([*loads, *outputs])
        streams = [row for row in touched if not isinstance(row.holder, Array) or self._strides[row.holder.slot][1][2]]

        values = dict(self._constants)
        for n in nodes:  # What does not vary along the row is computed before it.
            if n.op == "load" and not n.value.axes[2]:
                start, offset = starts[row := source(n)[0]]
                values[n] = self._memory.load_one(start + offset, self._dtype(row))
            elif n.op == "index" and n.value[0] < 2:
                values[n] = vectors.splat(((x, y)[n.value[0]] + n.value[1]).value)
            elif n not in values:
                self._compute_if_ready(n, values)
        bases = {self._base(row): (code.opaque(start.pointer), self._step(row)) for row, (start, _) in starts.items()}

        accesses = Counter(self._base(row) for row in loads.elements())
        order = staged_order(roots, values) if self.rings else walk

        def addresses(z: Word) -> Callable[[Row, int], Place]:
            # Left to itself, LLVM spends an instruction on each row's address.
            along = Word(code, code.opaque(z.value))
            cursors = {
                key: code.builder.gep(base, [(along * step).value], source_etype=BYTE)
                for key, (base, step) in bases.items()
            }
            cursors |= {
                key: code.opaque(cursors[key]) for key, count in accesses.items() if count >= _FEWEST_FOR_A_CURSOR
            }

            def address(row: Row, dz: int) -> Place:
                dtype = self._dtype(row)
                itemsize = self._memory.itemsize(dtype)
                group = self._step(row) // itemsize
                component = row.holder.component if isinstance(row.holder, Array) and group > 1 else 0
                offset = starts[row][1] + (dz * group - component) * itemsize
                return Place(cursors[self._base(row)], offset, group, component, dtype, self._is_streamed(row))

            return address

        carries = self._unroll > 1 and vectors.shuffles_well and not self.rings
        spans = carried_spans(nodes, outputs, lanes, self._is_plain) if carries else {}
        carried = CarriedVectors(vectors, spans, addresses(lo & -lanes))

        def iteration(z: Word, is_whole: bool) -> Iteration:
            address = addresses(z)
            self._prefetch(streams, outputs, address)
            for row, level in ahead:
                self._memory.prefetch(address(row, 0), level)
            return Iteration(vectors, z, address, loads, outputs, used, values, is_whole, order, carried.step(address))

        self._prefetch_part_lines(starts, outputs, lo, hi)
        position = code.variable(lo & -lanes)
        with code.forever() as leave_if:
            if self._unroll > 1:
                with code.forever() as leave_unrolled_if:
                    z = Word(code, position.value)
                    leave_unrolled_if((z < lo) | (z + self._unroll * lanes > hi))
                    for k in range(self._unroll):
                        yield iteration(z + k * lanes, is_whole=True)
                    position.set(z + self._unroll * lanes)
            z = Word(code, position.value)
            leave_if(z >= hi)
            yield iteration(z, is_whole=False)
            position.set(z + lanes)

    def _prefetch_part_lines(
        self, starts: Mapping[Row, tuple[Word, int]], outputs: Collection[Row], lo: Word, hi: Word
    ) -> None:
        """Fetch, some rows ahead, the lines of streamed fields that cannot pass the caches: those at a row's ends."""
        for row, (start, offset) in starts.items():
            is_passing = isinstance(row.holder, Array) and row.holder.slot in self._passing
            if not (is_passing and (self._has_short_rows or row in outputs)):
                continue
            assert isinstance(row.holder, Array)
            across, along, step = self._strides[row.holder.slot][1]
            ahead = offset + _ROWS_AHEAD * (across if self._is_plane else along)
            if self._has_short_rows:
                with self._code.loop(lo * step & -_LINE, hi * step, _LINE) as byte:
                    self._memory.prefetch(Place((start + byte).pointer, ahead), level=2)
                continue
            for end in (lo * step, hi * step):
                with self._code.when(end & (_LINE - 1) != 0):
                    self._memory.prefetch(Place((start + end).pointer, ahead), level=2)

    def _prefetch(self, streams: Sequence[Row], outputs: Sequence[Row], address: Callable[[Row, int], Place]) -> None:
        def next_row(row: Row) -> Place:
            assert isinstance(row.holder, Array)
            place = address(row, 0)
            return place._replace(offset=place.offset + self._strides[row.holder.slot][1][1])

        planes = len({row.dx for row in outputs}) or 1
        for row in (row for row in streams if self._is_streamed(row) and row not in outputs):
            assert isinstance(row.holder, Array)
            place, (across, along, _) = address(row, 0), self._strides[row.holder.slot][1]
            row_bytes, rows = (across, planes) if self._is_plane else (along, 2)
            distance = max(rows, _PASSING_BYTES // (row_bytes or 1)) * row_bytes
            self._memory.prefetch(place._replace(offset=place.offset + distance), level=PASSING)
        fronts = _fronts(streams, planes)
        if self.in_strips:  # Further along the row lies the next strip, which is not wanted yet.
            for row in fronts:
                self._memory.prefetch(next_row(row))
        elif not self.rings and len(streams) > max(_MOST_STREAMS, 2 * len(fronts)):
            for row in fronts:
                self._memory.prefetch(address(row, _PREFETCH_BYTES // self._vectors.itemsize))

    def _compute_if_ready(self, n: Node, values: dict[Node, Value]) -> None:
        if n.args and all(arg in values for arg in n.args):
            values[n] = self._vectors.apply(n.op, *(values[arg] for arg in n.args))

    def _is_streamed(self, row: Row) -> bool:
        return isinstance(row.holder, Array) and row.holder.slot in self._streamed

    def _is_plain(self, row: Row) -> bool:
        """Whether a row's values are reals that lie side by side."""
        return not self._dtype(row) and self._step(row) == self._vectors.itemsize

    def _base(self, row: Row) -> object:
        """A key that is equal for rows that lie a constant distance apart, and so can share a base address."""
        if isinstance(row.holder, Array):
            return row.holder.slot
        ring = self.rings[row.holder]
        return ring.origin.value, ring.planes, ring.plane_bytes, row.dx % ring.planes

    def _dtype(self, row: Row) -> str | None:
        return self._trace.integer_dtype(row.holder.slot) if isinstance(row.holder, Array) else None

    def _step(self, row: Row) -> int:
        """The bytes of the values that lie together at each point of a row."""
        along = self._strides[row.holder.slot][1][2] if isinstance(row.holder, Array) else 0
        return along or self._memory.itemsize(self._dtype(row))

    def _start(self, row: Row, x: Word, y: Word) -> tuple[Word, int]:
        """Where a row's point 0 would lie: an address that its neighbours share, and a constant beyond it."""
        if isinstance(row.holder, Array):
            slot, component = row.holder
            between, (sx, sy, _) = self._strides[slot]
            return self._fields[slot] + x * sx + y * sy, component * between + row.dx * sx + row.dy * sy
        ring = self.rings[row.holder]
        plane = ((x + row.dx) % ring.planes + ring.planes) % ring.planes if ring.planes > 1 else 0
        return ring.origin + y * ring.row_bytes + plane * ring.plane_bytes, ring.start + row.dy * ring.row_bytes
