"""The routines for sources and receivers. They run in tiles beside kernels."""

from collections.abc import Iterator

from llvmlite import ir

from tricore.compiler.llvm.builder import DOUBLE, INT, REALS, Routine, Value, Word, dot
from tricore.device.routine_tables import TAPS, PointsRow, StampRow


class _Points(Routine):
    """A routine for off-grid points. Its operands are the address of their values, the field, and the scale field."""

    def __init__(self, itemsize: int) -> None:
        super().__init__()
        self.itemsize = itemsize

    def stamps(self, lo: Word, hi: Word) -> Iterator[Word]:
        """Loop over the stamps of the planes from `lo` up to `hi`. The caller emits the body."""
        first, members = (self.table + 8 * self.table[column] for column in (PointsRow.FIRST, PointsRow.MEMBERS))
        with self.loop(first[lo], first[hi]) as member:
            yield self.table + 8 * members[member]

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
    """Add the taps that lie in the box. Each plane lists its points in order, so the sums have a fixed order."""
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
        for stamp in code.stamps(x, x + 1):
            visit(stamp)
    return code.text()


def record(itemsize: int) -> str:
    """Sum the taps of each point that is anchored in the box. One thread of one rank does so, in a fixed order.

    The rows are summed first, as vectors, and then the columns.
    """
    code = _Points(itemsize)
    builder, row_type = code.builder, ir.VectorType(REALS[itemsize], TAPS)
    total, columns = code.cell(DOUBLE), code.cell(ir.VectorType(DOUBLE, TAPS))
    field, strides = code.operands[1] + code.table[PointsRow.FIELD], code.table.vector(PointsRow.FIELD + 1)

    def sum_over_rows(stamp: Word, z: Word, cell: Value, type: Value) -> Value:
        """The weighted sum of the values of this type that start at `z` in each of the stamp's rows."""
        builder.store(cell.allocated_type(None), cell)
        lo, hi = stamp.vector(StampRow.LO), stamp.vector(StampRow.HI)
        with code.loop(lo[0], hi[0]) as i, code.loop(lo[1], hi[1]) as j:
            weight = builder.fmul(code.weight(stamp, 0, i), code.weight(stamp, 1, j))
            values = builder.fpext((field + dot([i, j, z], strides)).load(type, itemsize), cell.allocated_type)
            if type is row_type:
                weight = code.splat(weight, TAPS)
            builder.store(builder.fadd(builder.load(cell), builder.fmul(weight, values)), cell)
        return builder.load(cell)

    def add_column(stamp: Word, z: Word, column: Value) -> None:
        builder.store(builder.fadd(builder.load(total), builder.fmul(code.weight(stamp, 2, z), column)), total)

    def interpolate(stamp: Word) -> None:
        lo, hi = stamp.vector(StampRow.LO), stamp.vector(StampRow.HI)
        builder.store((stamp + 8 * StampRow.CONSTANT).load(DOUBLE), total)
        has_whole_rows = (hi[2] - lo[2] == TAPS) & (strides[2] == itemsize)
        with builder.if_else(has_whole_rows.value) as (by_rows, by_values):
            with by_rows:
                sums = sum_over_rows(stamp, lo[2], columns, row_type)
                for k in range(TAPS):
                    add_column(stamp, lo[2] + k, builder.extract_element(sums, INT(k)))
            with by_values, code.loop(lo[2], hi[2]) as column:
                add_column(stamp, column, sum_over_rows(stamp, column, code.cell(DOUBLE), REALS[itemsize]))
        code.write(code.value(stamp), builder.load(total))

    for stamp in code.stamps(code.lo[0], code.hi[0]):
        _, y, z = stamp.vector(StampRow.ANCHOR)
        with (
            code.when((y >= code.lo[1]) & (y < code.hi[1]) & (z >= code.lo[2]) & (z < code.hi[2])),
            builder.if_else((stamp[StampRow.IS_ON_GRID] != 0).value) as (on_grid, between),
        ):
            with on_grid:  # Adding zero gives the bits that a sum of one term has.
                value = (field + dot(stamp.vector(StampRow.LO), strides)).load(REALS[itemsize])
                code.value(stamp).store(builder.fadd(value, REALS[itemsize](0)))
            with between:
                interpolate(stamp)
    return code.text()
