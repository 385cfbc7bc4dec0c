"""The routines that run in tiles beside kernels: halo copies, restriction and prolongation."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import product

from llvmlite import ir

from tricore.compiler.cache import emitted
from tricore.compiler.llvm.builder import BIT, INT, REALS, VOID, Routine, Value, Word, dot
from tricore.compiler.llvm.jit import Library
from tricore.compiler.llvm.target import host
from tricore.device.layout import Layout
from tricore.device.routine_tables import (
    COPIED_SIZES,
    CopyRow,
    ResampleRow,
    resampling_strides,
)
from tricore.schedule.resampling import ResampleAction, Taps

_MOST_COLUMNS = 4


def copy(_: int) -> str:
    """Copy values of any of `COPIED_SIZES`. The size is in the table, since one message can hold fields of each."""
    code = Routine()
    for itemsize in COPIED_SIZES:
        with code.when(code.table[CopyRow.ITEMSIZE] == itemsize):
            _copy_values(code, itemsize)
    return code.text()


def _copy_values(code: Routine, itemsize: int) -> None:
    table, field, lo, hi = code.table, code.operands[0], code.lo, code.hi
    to, to_strides = table[CopyRow.TO] + field * table[CopyRow.TO_IN_FIELD], table.vector(CopyRow.TO + 1)
    source = table[CopyRow.FROM] + field * table[CopyRow.FROM_IN_FIELD]
    source_strides = table.vector(CopyRow.FROM + 1)
    count = hi[2] - lo[2]
    in_one_piece = (to_strides[2] == itemsize) & (source_strides[2] == itemsize) & (count > 1)
    # The columns of a plane's halo are copied one by one, since its rows are too short to repay a loop.
    is_column = (hi[1] - lo[1] == 1) & (count <= _MOST_COLUMNS)
    with code.when(is_column), code.loop(lo[2], hi[2]) as z, code.loop(lo[0], hi[0]) as x:
        value = (source + dot([x, lo[1], z], source_strides)).load(ir.IntType(8 * itemsize))
        (to + dot([x, lo[1], z], to_strides)).store(value)
    with code.loop(lo[0], code.choose(is_column, lo[0], hi[0])) as x, code.loop(lo[1], hi[1]) as y:
        row, source_row = to + dot([x, y, lo[2]], to_strides), source + dot([x, y, lo[2]], source_strides)
        with code.builder.if_else(in_one_piece.value) as (whole, by_value):
            with whole:
                size = (count * itemsize).value
                code.call("llvm.memcpy.p0.p0.i64", VOID, row.pointer, source_row.pointer, size, BIT(0))
            with by_value, code.loop(0, count) as z:
                (row + z * to_strides[2]).store((source_row + z * source_strides[2]).load(ir.IntType(8 * itemsize)))


@cache
def compiled(routine: Callable[[int], str], itemsize: int) -> Library:
    return Library(emitted((routine.__module__, routine.__name__, itemsize), lambda: routine(itemsize)))


def resampling(action: ResampleAction, layout: Layout) -> Library:
    is_contiguous = all(strides[-1] == layout.itemsize for strides in resampling_strides(action, layout))
    lanes = host().vector_bytes // layout.itemsize if is_contiguous else 1
    pattern = action.patterns
    return _resampling(pattern, action.adds, bool(action.fields[1].walls), layout.itemsize, lanes)


@cache
def _resampling(pattern: tuple[Taps, ...], adds: bool, has_walls: bool, itemsize: int, lanes: int) -> Library:
    arguments = pattern, adds, has_walls, itemsize, lanes
    return Library(emitted(("resample", arguments), lambda: _Resample(*arguments).text()))


class _Resample(Routine):
    """Restriction or prolongation, one axis after another. Strides come from its table, so it serves every level."""

    def __init__(self, pattern: Sequence[Taps], adds: bool, has_walls: bool, itemsize: int, lanes: int) -> None:
        super().__init__()
        self._pattern, self._adds, self._itemsize, self._lanes = pattern, adds, itemsize, lanes
        self._real, self._has_walls = ir.VectorType(REALS[itemsize], lanes), has_walls
        lo, hi = ([self._target_bound(axis, end[axis]) for axis in range(3)] for end in (self.lo, self.hi))
        with (
            self.loop(0, self.table[ResampleRow.COMPONENTS]) as component,
            self.loop(lo[0], hi[0]) as x,
            self.loop(lo[1], hi[1]) as y,
        ):
            self._row(component, x, y, lo[2], hi[2])

    def _target_bound(self, axis: int, bound: Word) -> Word:
        """Convert a bound on the finer grid into one on the target, as `ResampleAction.targets` does."""
        if self._pattern[axis].pace <= 1:
            return bound
        is_end = bound == self.table[ResampleRow.SOURCE_LENGTH + axis]
        return self.choose(is_end, self.table[ResampleRow.TARGET_LENGTH + axis], (bound + 1) // 2)

    def _first_tap(self, axis: int, index: Word) -> Word:
        pace, offset, _ = self._pattern[axis]
        return index * pace.numerator // pace.denominator + offset

    def _weights(self, axis: int) -> list[Word]:
        """For each tap, the address of the weight of point 0."""
        start, pitch = self.table[ResampleRow.WEIGHTS + axis], self.table[ResampleRow.PITCH + axis]
        return [self.table + (start + pitch * k) * self._itemsize for k in range(self._pattern[axis].number)]

    def _start(self, operand: int, column: int, indices: Sequence[Word]) -> Word:
        return sum((i * self.table[column + k] for k, i in enumerate(indices)), self.operands[operand])

    def _row(self, component: Word, x: Word, y: Word, lo: Word, hi: Word) -> None:
        builder, lanes, itemsize = self.builder, self._lanes, self._itemsize
        across = [
            [
                (self._first_tap(axis, index) + k, (weights + index * itemsize).load(self._real.element))
                for k, weights in enumerate(self._weights(axis))
            ]
            for axis, index in enumerate((x, y))
        ]
        rows = [self._start(1, ResampleRow.SOURCE, [component, i, j]) for (i, _), (j, _) in product(*across)]
        shares = [self.splat(builder.fmul(a, b), lanes) for (_, a), (_, b) in product(*across)]
        target, along = self._start(0, ResampleRow.TARGET, [component, x, y]), self._weights(2)
        target_stride = itemsize if lanes > 1 else self.table[ResampleRow.TARGET + 3]
        source_stride = itemsize if lanes > 1 else self.table[ResampleRow.SOURCE + 3]
        pace, _, count = self._pattern[2]
        firsts = [int(lane * pace) for lane in range(lanes)]

        with self.loop(lo & -lanes, hi, lanes) as z:
            first = self._first_tap(2, z)
            blend = [
                self._dot(shares, [self._load(row + (first + k) * source_stride) for row in rows])
                for k in range(0, firsts[-1] + count, lanes)
            ]
            tapped = [self._pick(blend, [first + k for first in firsts]) for k in range(count)]
            value = self._dot([self._load(weights + z * itemsize) for weights in along], tapped)
            place = target + z * target_stride
            self._store(builder.fadd(self._load(place), value) if self._adds else value, place, lo - z, hi - z)

    def _load(self, place: Word) -> Value:
        return place.load(self._real, self._itemsize)

    def _store(self, value: Value, place: Word, first: Word, end: Word) -> None:
        """Store the lanes from `first` up to `end`."""
        builder = self.builder
        with builder.if_else(((first <= 0) & (end >= self._lanes)).value, likely=True) as (whole, part):
            with whole:
                place.store(value, self._itemsize)
            with part:
                lo, hi = self.splat(first.value, self._lanes), self.splat(end.value, self._lanes)
                lane = lo.type(list(range(self._lanes)))
                mask = builder.and_(builder.icmp_signed(">=", lane, lo), builder.icmp_signed("<", lane, hi))
                name = f"llvm.masked.store.v{self._lanes}{self._real.element.intrinsic_name}.p0"
                self.call(name, VOID, value, place.pointer, INT(self._itemsize), mask)

    def _dot(self, weights: Sequence[Value], values: Sequence[Value]) -> Value:
        builder, zero = self.builder, self._real(None)
        terms = list(map(builder.fmul, weights, values))
        if self._has_walls:  # A tap beyond a wall has no weight, but may hold a NaN that a kernel left there.
            is_unused = (builder.fcmp_ordered("==", weight, zero) for weight in weights)
            terms = [builder.select(unused, zero, term) for unused, term in zip(is_unused, terms, strict=True)]
        return reduce(builder.fadd, terms)

    def _pick(self, vectors: Sequence[Value], lanes: Sequence[int]) -> Value:
        """Select lanes from the concatenation of some vectors."""
        if len(vectors) > 2:
            both = range(2 * vectors[0].type.count)
            return self._pick([self._pick(vectors[k : k + 2], both) for k in range(0, len(vectors), 2)], lanes)
        return self.builder.shuffle_vector(vectors[0], vectors[-1], ir.VectorType(INT, len(lanes))(list(lanes)))
