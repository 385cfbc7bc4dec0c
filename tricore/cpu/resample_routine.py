"""The routine that restricts and prolongs. Strides come from its table, so one serves all the levels of a multigrid."""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import product

from llvmlite import ir

from tricore.compiler.cache import emitted
from tricore.compiler.llvm.builder import INT, REALS, VOID, Routine, Value, Word
from tricore.compiler.llvm.jit import Library
from tricore.compiler.llvm.target import host
from tricore.device.layout import Layout
from tricore.device.routine_tables import ResampleRow, resampling_strides
from tricore.schedule.resampling import ResampleAction, Taps, taps


def library(action: ResampleAction, layout: Layout) -> Library:
    is_contiguous = all(strides[-1] == layout.itemsize for strides in resampling_strides(action, layout))
    lanes = host().vector_bytes // layout.itemsize if is_contiguous else 1
    return _compiled(tuple(map(taps, action.target_axes, action.source_axes)), action.adds, layout.itemsize, lanes)


@cache
def _compiled(pattern: tuple[Taps, ...], adds: bool, itemsize: int, lanes: int) -> Library:
    arguments = pattern, adds, itemsize, lanes
    return Library(emitted(("resample", arguments), lambda: _Resample(*arguments).text()))


class _Resample(Routine):
    """For each row of the target, it blends the source's rows, and then the points along that blend."""

    def __init__(self, pattern: Sequence[Taps], adds: bool, itemsize: int, lanes: int) -> None:
        super().__init__()
        self._pattern, self._adds, self._itemsize, self._lanes = pattern, adds, itemsize, lanes
        self._real = ir.VectorType(REALS[itemsize], lanes)
        lo, hi = ([self._target_bound(axis, end[axis]) for axis in range(3)] for end in (self.lo, self.hi))
        with (
            self.loop(0, self.table[ResampleRow.COMPONENTS]) as component,
            self.loop(lo[0], hi[0]) as x,
            self.loop(lo[1], hi[1]) as y,
        ):
            self._row(component, x, y, lo[2], hi[2])

    def _target_bound(self, axis: int, bound: Word) -> Word:
        """The same as `ResampleAction.targets`."""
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
        shares = [self._splat(builder.fmul(a, b)) for (_, a), (_, b) in product(*across)]
        target, along = self._start(0, ResampleRow.TARGET, [component, x, y]), self._weights(2)
        target_step, source_step = (
            itemsize if lanes > 1 else self.table[column + 3] for column in (ResampleRow.TARGET, ResampleRow.SOURCE)
        )
        pace, _, count = self._pattern[2]
        firsts = [int(lane * pace) for lane in range(lanes)]

        with self.loop(lo & -lanes, hi, lanes) as z:
            first = self._first_tap(2, z)
            blend = [
                self._dot(shares, [self._load(row + (first + k) * source_step) for row in rows])
                for k in range(0, firsts[-1] + count, lanes)
            ]
            tapped = [self._pick(blend, [first + k for first in firsts]) for k in range(count)]
            value = self._dot([self._load(weights + z * itemsize) for weights in along], tapped)
            place = target + z * target_step
            self._store(builder.fadd(self._load(place), value) if self._adds else value, place, lo - z, hi - z)

    def _load(self, place: Word) -> Value:
        return place.load(self._real, self._itemsize)

    def _store(self, value: Value, place: Word, first: Word, end: Word) -> None:
        """The lanes from `first` up to `end`."""
        builder = self.builder
        with builder.if_else(((first <= 0) & (end >= self._lanes)).value, likely=True) as (whole, part):
            with whole:
                place.store(value, self._itemsize)
            with part:
                lo, hi = self._splat(first.value), self._splat(end.value)
                lane = lo.type(list(range(self._lanes)))
                mask = builder.and_(builder.icmp_signed(">=", lane, lo), builder.icmp_signed("<", lane, hi))
                name = f"llvm.masked.store.v{self._lanes}{self._real.element.intrinsic_name}.p0"
                self.call(name, VOID, value, place.pointer, INT(self._itemsize), mask)

    def _dot(self, weights: Sequence[Value], values: Sequence[Value]) -> Value:
        return reduce(self.builder.fadd, map(self.builder.fmul, weights, values))

    def _splat(self, scalar: Value) -> Value:
        alone = self.builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, INT(0))
        return self._pick([alone], [0] * self._lanes)

    def _pick(self, vectors: Sequence[Value], lanes: Sequence[int]) -> Value:
        """Some lanes of vectors that are laid end to end."""
        if len(vectors) > 2:
            both = range(2 * vectors[0].type.count)
            return self._pick([self._pick(vectors[k : k + 2], both) for k in range(0, len(vectors), 2)], lanes)
        return self.builder.shuffle_vector(vectors[0], vectors[-1], ir.VectorType(INT, len(lanes))(list(lanes)))
