"""The sparse product for the CPU, as LLVM IR. It reads the storage format of `bands.py`."""

from collections.abc import Sequence
from functools import cache, reduce

from llvmlite import ir

from tricore.compiler.llvm.builder import DOUBLE, INT, REALS, VOID, WORD, Routine, Value, Word, word
from tricore.compiler.llvm.jit import Library
from tricore.cpu.bands import SHORTEST_BAND, SHORTEST_SHARING, ChunkRow

#: How many bytes ahead the values and the pairs are fetched; and the strips, of which a band reads many at once.
_AHEAD, _STRIPS_AHEAD = 1024, 16384
#: How many of a band's rows are multiplied at once. They are the same on every CPU, and so are the bits of the sums.
_WIDTHS = (32, 16, 8, SHORTEST_BAND)
_LINE = 64


def _lanes(type: Value, values: Sequence[int]) -> Value:
    return ir.VectorType(type, len(values))(list(values))


class ProductRow:
    """The addresses of the matrix's arrays, and then three vectors. CHUNKS has a `ChunkRow` for each chunk.

    A vector is two words: a slot and an offset from the address of that field, or else -1 and an address.
    """

    CHUNKS, LENGTHS, OFFSETS, VALUES, PAIRS, STRIPS, PLACES = range(7)
    SOURCE, TARGET, WEIGHTS = 7, 9, 11


class _Product(Routine):
    """Multiplies the chunks of rows that axis 0 of its box numbers. Its table is a `ProductRow`."""

    def __init__(self, itemsize: int, offset_size: int, index_size: int) -> None:
        super().__init__()
        self._itemsize, self._offset_size, self._index_size = itemsize, offset_size, index_size
        self._real = REALS[itemsize]
        chunks, lengths, offsets, values, pairs, self._strips, self._places = (
            self.table[k] for k in range(ProductRow.SOURCE)
        )
        self._source, self._target, self._weights = map(
            self._vector, (ProductRow.SOURCE, ProductRow.TARGET, ProductRow.WEIGHTS)
        )
        first, end = (chunks + chunk * (8 * ChunkRow.SIZE) for chunk in (self.lo[0], self.hi[0]))
        #: The present row, and the addresses of the next offset, value and pair.
        self._row = self.variable(first[ChunkRow.ROW])
        self._offset = self.variable(offsets + first[ChunkRow.OFFSET] * offset_size)
        self._value = self.variable(values + first[ChunkRow.VALUE] * itemsize)
        self._pair = self.variable(pairs + first[ChunkRow.PAIR] * (2 * index_size))
        self._fetched = self.variable(0)
        self._total, self._totals = self._sum(DOUBLE), self._sum(ir.VectorType(DOUBLE, SHORTEST_BAND))

        with self.loop(first[ChunkRow.SEGMENT], end[ChunkRow.SEGMENT]) as segment:
            length = self._integer(lengths + 4 * segment, 4)
            with self.builder.if_else((length >= 0).value) as (single_row, band):
                with single_row:
                    self._single_row(length, self._source_at(self._row))
                with band:
                    self._band(length * -1 - 1)
        total = self.builder.fadd(self.builder.load(self._total), self._across(self.builder.load(self._totals)))
        with self.when(self._weights != 0):
            self.totals.store(self.builder.fadd(self.totals.load(DOUBLE), total))

    def _vector(self, column: int) -> Word:
        slot, offset = self.table[column], self.table[column + 1]
        return offset + self.choose(slot >= 0, self.operands[self.most(slot, 0)], 0)

    def _source_at(self, row: Word) -> Word:
        return Word(self, self.opaque((self._source + row * self._itemsize).value))

    def _band(self, length: Word) -> None:
        height, varying = self._pair_at(0)
        with self.when(height == SHORTEST_BAND):
            self._short_band(height, length, [0])
        with self.when((height > SHORTEST_BAND) & (height < SHORTEST_SHARING)):
            self._short_band(height, length, [0, height - SHORTEST_BAND])
        with self.when(height >= SHORTEST_SHARING):
            self._long_band(height, length, varying)
        self._pair.set(self._pair + (varying + 1) * (2 * self._index_size))
        self._row.set(self._row + height)

    def _short_band(self, height: Word, length: Word, firsts: Sequence[Word | int]) -> None:
        """Multiply the band's groups together. They start at its rows `firsts`, and may overlap."""
        vector, size = ir.VectorType(self._real, SHORTEST_BAND), self._itemsize
        diagonal, groups = self._source_at(self._row), [(first, self._sum(vector)) for first in firsts]
        with self.loop(0, length):
            factors = self._value, self._column(diagonal, 0)
            for first, sums in groups:
                self._add(sums, *((factor + first * size).load(vector, size) for factor in factors))
            self._prefetch(self._value + _AHEAD)
            self._advance(1, height)
        for k, (first, sums) in enumerate(groups):
            self._finish_group(self.builder.load(sums), self._row + first, k * SHORTEST_BAND + first * -1)

    def _long_band(self, height: Word, constants: Word, varying: Word) -> None:
        """Multiply a band in groups of rows. The last group steps back to end with the band, and repeats some rows."""
        done, pace = self.variable(0), self._pace(height, varying)
        for width in _WIDTHS:
            least_left = 0 if width == SHORTEST_BAND else width * 3 // 4
            with self.forever() as leave_if:
                leave_if((height < width) | (height - done <= least_left))
                first = self.least(height - width, done)
                self._finish_group(self._group(width, first, constants, varying, pace), self._row + first, done - first)
                done.set(first + width)
        self._advance(constants)

    def _finish_group(self, result: Value, row: Word, repeated: Word | int) -> None:
        """Deliver and weigh the products of a group from `row` on. Its first `repeated` rows are done already."""
        width = result.type.count
        is_new = self.builder.icmp_signed(">=", _lanes(WORD, range(width)), self.splat(word(repeated), width))
        new_part = self.builder.select(is_new, result, result.type(None))
        place = self._deliver(row, result, new_part)
        with self.when(self._weights != 0):
            self._weigh_lanes(new_part, place)

    def _pace(self, height: Word, varying: Word) -> Word:
        """The bytes of strips to fetch for each diagonal of a band's widest group.

        Memory is fastest when it is read in order and at an even rate. So a cursor fetches the strips, and is paced to
        end the band a fixed distance beyond the band's last strip.
        """
        goal = self._strips + self._pair_at(varying)[1] * self._itemsize + _STRIPS_AHEAD
        self._fetched.set(self.most(self._fetched, goal - 2 * _STRIPS_AHEAD))
        return self.most(goal - self._fetched, 0) * _WIDTHS[0] // self.most(varying * height, 1)

    def _group(self, width: int, first: Word, constants: Word, varying: Word, pace: Word) -> Value:
        """The products of `width` rows of a long band, from its row `first` on."""
        vector, size = ir.VectorType(self._real, width), self._itemsize
        sums, diagonal = self._sum(vector), self._source_at(self._row + first)
        with self.loop(0, constants) as k:
            value = self.splat((self._value + k * size).load(self._real), width)
            self._add(sums, value, self._column(diagonal, k).load(vector, size))
        strips = Word(self, self.opaque((self._strips + first * size).value))
        step = self.least(pace * width // _WIDTHS[0], max(width * size, _LINE))
        with self.loop(1, varying + 1) as k:
            offset, start = self._pair_at(k)
            self._prefetch(self._pair + k * (2 * self._index_size) + _AHEAD)
            for line in range(0, width * size, _LINE):
                self._prefetch(self._fetched + line)
            self._fetched.set(self._fetched + step)
            self._add(sums, (strips + start * size).load(vector, size), (diagonal + offset * size).load(vector, size))
        return self.builder.load(sums)

    def _weigh_lanes(self, result: Value, place: Word) -> None:
        """Add a group's products times their weights to the totals."""
        builder, width = self.builder, result.type.count
        weights = (self._weights + place).load(result.type, self._itemsize)
        terms = builder.fmul(*(builder.fpext(factor, ir.VectorType(DOUBLE, width)) for factor in (weights, result)))
        while (half := terms.type.count // 2) >= SHORTEST_BAND:
            halves = (builder.shuffle_vector(terms, terms, _lanes(INT, range(k, k + half))) for k in (0, half))
            terms = builder.fadd(*halves)
        builder.store(builder.fadd(builder.load(self._totals), terms), self._totals)

    def _single_row(self, length: Word, diagonal: Word) -> None:
        """Multiply one row, two pairs at a time. Each pair has its own sums, which hides the additions' latency."""
        builder, real, size = self.builder, self._real, self._itemsize
        pair = ir.VectorType(real, 2)
        sums, rest = [self._sum(pair), self._sum(pair)], self._sum(real)
        with self.loop(3, length, 4):
            for k, pair_sums in zip((0, 2), sums, strict=True):
                gathered = pair(ir.Undefined)
                for lane in range(2):
                    gathered = builder.insert_element(gathered, self._column(diagonal, k + lane).load(real), INT(lane))
                self._add(pair_sums, (self._value + k * size).load(pair, size), gathered)
            self._prefetch(self._value + _AHEAD)
            self._advance(4)
        with self.loop(0, length & 3):
            self._add(rest, self._value.load(real), self._column(diagonal, 0).load(real))
            self._advance(1)
        result = builder.fadd(self._across(builder.fadd(*map(builder.load, sums))), builder.load(rest))

        place = self._deliver(self._row, result, result)
        with self.when(self._weights != 0):
            self._add(self._total, *(builder.fpext(x, DOUBLE) for x in ((self._weights + place).load(real), result)))
        self._row.set(self._row + 1)

    def _deliver(self, row: Word, stored: Value, added: Value) -> Word:
        """Store products in the target or, if the rows have places, add to it. Returns their place, in bytes."""
        size = self._itemsize
        place = self.variable(row * size)
        with self.builder.if_else((self._places == 0).value) as (storing, adding):
            with storing:
                (self._target + place).store(stored, size)
            with adding:
                place.set(self._places[row] * size)
                target = self._target + place
                target.store(self.builder.fadd(target.load(added.type, size), added), size)
        return place

    def _integer(self, address: Word, size: int) -> Word:
        return Word(self, self.builder.sext(address.load(ir.IntType(8 * size)), WORD))

    def _pair_at(self, ahead: Word | int) -> list[Word]:
        size = self._index_size
        return [self._integer(self._pair + ahead * (2 * size) + part, size) for part in (0, size)]

    def _column(self, diagonal: Word, ahead: Word | int) -> Word:
        """The address of the source's entry that an upcoming offset points to."""
        return diagonal + self._integer(self._offset + ahead * self._offset_size, self._offset_size) * self._itemsize

    def _advance(self, entries: Word | int, rows: Word | int = 1) -> None:
        self._offset.set(self._offset + entries * self._offset_size)
        self._value.set(self._value + entries * rows * self._itemsize)

    def _prefetch(self, address: Word) -> None:
        self.call("llvm.prefetch.p0", VOID, address.pointer, INT(0), INT(3), INT(1))

    def _sum(self, type: Value) -> Value:
        cell = self.cell(type)
        self.builder.store(type(None), cell)
        return cell

    def _add(self, cell: Value, a: Value, b: Value) -> None:
        self.builder.store(self.builder.fadd(self.builder.load(cell), self.builder.fmul(a, b)), cell)

    def _across(self, vector: Value) -> Value:
        lanes = (self.builder.extract_element(vector, INT(k)) for k in range(vector.type.count))
        return reduce(self.builder.fadd, lanes)


@cache
def compiled(itemsize: int, offset_size: int, index_size: int) -> Library:
    return Library(_Product(itemsize, offset_size, index_size).text())
