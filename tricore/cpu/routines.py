"""The small routines that run in tiles beside kernels: copies for halos, and sources and receivers."""

from collections.abc import Callable
from functools import cache

from tricore.compiler.cache import emitted
from tricore.compiler.llvm.builder import BIT, DOUBLE, REALS, VOID, Routine, Value, Word, dot
from tricore.compiler.llvm.jit import Library
from tricore.device.routine_tables import TAPS, CopyRow, PointsRow, StampRow


def copy(itemsize: int) -> str:
    code = Routine()
    table, field, lo, hi = code.table, code.operands[0], code.lo, code.hi
    to, to_strides = table[CopyRow.TO] + field * table[CopyRow.TO_IN_FIELD], table.vector(CopyRow.TO + 1)
    source = table[CopyRow.FROM] + field * table[CopyRow.FROM_IN_FIELD]
    source_strides = table.vector(CopyRow.FROM + 1)
    count = hi[2] - lo[2]
    in_one_piece = (to_strides[2] == itemsize) & (source_strides[2] == itemsize) & (count > 1)
    with code.loop(lo[0], hi[0]) as x, code.loop(lo[1], hi[1]) as y:
        row, source_row = to + dot([x, y, lo[2]], to_strides), source + dot([x, y, lo[2]], source_strides)
        with code.builder.if_else(in_one_piece.value) as (whole, by_value):
            with whole:
                size = (count * itemsize).value
                code.call("llvm.memcpy.p0.p0.i64", VOID, row.pointer, source_row.pointer, size, BIT(0))
            with by_value, code.loop(0, count) as z:
                (row + z * to_strides[2]).store((source_row + z * source_strides[2]).load(REALS[itemsize]))
    return code.text()


class _Points(Routine):
    """Its operands are the address of one value for each point, the field, and the scale."""

    def __init__(self, itemsize: int) -> None:
        super().__init__()
        self.itemsize = itemsize

    def stamps(self, x: Word, visit: Callable[[Word], None]) -> None:
        first, members = (self.table + 8 * self.table[column] for column in (PointsRow.FIRST, PointsRow.MEMBERS))
        with self.loop(first[x], first[x + 1]) as member:
            visit(self.table + 8 * members[member])

    def weight(self, stamp: Word, axis: int, index: Word) -> Value:
        return (stamp + 8 * (index - stamp[StampRow.LO + axis] + (StampRow.WEIGHTS + axis * TAPS))).load(DOUBLE)

    def place(self, operand: int, column: int, point: list[Word]) -> Word:
        return self.operands[operand] + self.table[column] + dot(point, self.table.vector(column + 1))

    def value(self, stamp: Word) -> Word:
        return self.operands[0] + stamp[StampRow.POINT] * self.itemsize

    def read(self, place: Word) -> Value:
        return self.builder.fpext(place.load(REALS[self.itemsize]), DOUBLE)

    def write(self, place: Word, value: Value) -> None:
        place.store(self.builder.fptrunc(value, REALS[self.itemsize]))


def inject(itemsize: int) -> str:
    """Add the taps that lie in the box. A stamp is listed under each of its planes, in point order."""
    code = _Points(itemsize)
    builder, scale = code.builder, code.cell(DOUBLE)

    def visit(stamp: Word) -> None:
        lo = [code.most(code.lo[axis], stamp[StampRow.LO + axis]) for axis in range(3)]
        hi = [code.least(code.hi[axis], stamp[StampRow.HI + axis]) for axis in range(3)]
        with code.loop(lo[1], hi[1]) as y, code.loop(lo[2], hi[2]) as z:
            builder.store(DOUBLE(1), scale)
            with code.when(code.table[PointsRow.SCALED] != 0):
                builder.store(code.read(code.place(2, PointsRow.SCALE, [x, y, z])), scale)
            term = builder.fmul(code.read(code.value(stamp)), builder.load(scale))
            for axis, index in enumerate((x, y, z)):
                term = builder.fmul(term, code.weight(stamp, axis, index))
            place = code.place(1, PointsRow.FIELD, [x, y, z])
            code.write(place, builder.fadd(code.read(place), term))

    with code.loop(code.lo[0], code.hi[0]) as x:
        code.stamps(x, visit)
    return code.text()


def record(itemsize: int) -> str:
    """Sum all taps of the stamps anchored in the box. One thread of one rank does so, always in one order."""
    code = _Points(itemsize)
    builder, total = code.builder, code.cell(DOUBLE)

    def visit(stamp: Word) -> None:
        lo, hi, (_, y, z) = (
            stamp.vector(StampRow.LO),
            stamp.vector(StampRow.HI),
            stamp.vector(StampRow.ANCHOR),
        )
        with code.when((y >= code.lo[1]) & (y < code.hi[1]) & (z >= code.lo[2]) & (z < code.hi[2])):
            builder.store(DOUBLE(0), total)
            with code.loop(lo[0], hi[0]) as i, code.loop(lo[1], hi[1]) as j:
                across = builder.fmul(code.weight(stamp, 0, i), code.weight(stamp, 1, j))
                with code.loop(lo[2], hi[2]) as k:
                    weight = builder.fmul(across, code.weight(stamp, 2, k))
                    term = builder.fmul(weight, code.read(code.place(1, PointsRow.FIELD, [i, j, k])))
                    builder.store(builder.fadd(builder.load(total), term), total)
            code.write(code.value(stamp), builder.load(total))

    with code.loop(code.lo[0], code.hi[0]) as x:
        code.stamps(x, visit)
    return code.text()


@cache
def compiled(routine: Callable[[int], str], itemsize: int) -> Library:
    return Library(emitted((routine.__module__, routine.__name__, itemsize), lambda: routine(itemsize)))
