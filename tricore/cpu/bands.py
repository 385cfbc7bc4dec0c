"""The CPU's form of a sparse matrix: compressed rows, with bands wherever neighbouring rows repeat a pattern.

row 7   a . b p . . . .       A band is a run of rows whose entries lie at the same offsets from the diagonal, as on
row 8   . a . c q . . .       the inside of any structured mesh. It takes whole vectors of x, with no gathering.
row 9   . . a . d r . .       A diagonal that is constant in the band is stored as one entry of a single row is: an
row 10  . . . a . e s .       offset and a value. The others (b c d e, p q r s) are read from `strips`.

A product waits for memory, so a diagonal and its mirror image share one strip wherever their values have the same
bits. The second use then comes from the cache. In a short band that would cost more than it saves, so there all values
are interleaved: a a a a b c d e p q r s. Nothing is padded, and any other row stands alone.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tricore.device.planned import Csr, offsets_of

#: The fewest and the most rows of a band. Long runs are cut, so that the values of a band fit in the first cache.
SHORTEST_BAND, _LONGEST_BAND = 4, 128
#: A band with fewer rows than this is short.
SHORTEST_SHARING = 2 * SHORTEST_BAND
#: Threads share out the rows in chunks of about this many entries.
CHUNK = 8192
#: Entries that are rearranged at once.
_BATCH = 1 << 16

Integers = NDArray[np.int64]


class ChunkRow:
    """Where a chunk starts, among the segments, rows, offsets, values and pairs. A segment is a band or a row."""

    SEGMENT, ROW, OFFSET, VALUE, PAIR, SIZE = range(6)


class Banded(NamedTuple):
    lengths: NDArray[np.int32]
    """For each segment, its entries in `offsets`. A band's number is complemented, and so negative."""
    offsets: NDArray[Any]
    values: NDArray[Any]
    pairs: NDArray[Any]
    """For each band, its rows and its varying diagonals; then each of those's offset, and its start in `strips`."""
    strips: NDArray[Any]
    chunks: Integers
    """A `ChunkRow` for each chunk, and one more for the end."""


class _Diagonals(NamedTuple):
    """Diagonals of bands. Each has `heights` entries, which lie `strides` apart in the matrix's data from `firsts`."""

    firsts: Integers
    strides: Integers
    heights: Integers
    rows: Integers
    offsets: Integers

    def bits(self, data: NDArray[Any]) -> Iterator[tuple[Integers, NDArray[Any]]]:
        """Yield the numbers of some diagonals of one height, and the bits of their values."""
        for height, alike in _batches(self.heights):
            for stride, some in _batches(self.strides[alike]):
                windows = sliding_window_view(data.view(f"i{data.itemsize}"), (height - 1) * stride + 1)[:, ::stride]
                yield alike[some], windows[self.firsts[alike[some]]]


def _batches(sizes: Integers) -> Iterator[tuple[int, Integers]]:
    """Group the items that are not empty into batches of equal size. Yields each size, and the batch's numbers."""
    items = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]
    for alike in np.split(items, np.flatnonzero(np.diff(sizes[items])) + 1) if len(items) else ():
        size = int(sizes[alike[0]])
        for batch in np.array_split(alike, -(-len(alike) // max(1, _BATCH // size))):
            yield size, batch


def _starts(counts: NDArray[Any]) -> Integers:
    """Where each of some items starts if they are laid end to end, and where the last one ends."""
    return np.append(0, counts.cumsum(dtype=np.int64))


def _members(counts: Integers) -> tuple[Integers, Integers]:
    """For each member of some groups, the number of its group and its place there."""
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(len(groups)) - _starts(counts)[groups]


def _find_bands(starts: Integers, offsets: NDArray[Any], places: NDArray[Any] | None) -> tuple[Integers, Integers]:
    """Each band's first row, and its number of rows."""
    lengths = np.diff(starts)
    repeats = np.zeros(len(lengths), bool)  # Whether a row has the pattern of the one before.
    for length, rows in _batches(np.where(np.diff(lengths, prepend=0) == 0, lengths, 0)):
        patterns = sliding_window_view(offsets, length)
        repeats[rows] = (patterns[starts[rows]] == patterns[starts[rows - 1]]).all(axis=1)
    if places is not None:
        repeats[1:] &= np.diff(places) == 1
    firsts = np.flatnonzero(~repeats)
    heights = np.diff(firsts, append=len(lengths))
    counts = np.where(heights < SHORTEST_BAND, 0, -(-heights // _LONGEST_BAND))
    run, part = _members(counts)
    lo, hi = (firsts[run] + heights[run] * k // counts[run] for k in (part, part + 1))
    return lo, hi - lo


def _lay_out(diagonals: _Diagonals, is_shared: NDArray[np.bool_]) -> tuple[Integers, int]:
    """Where each diagonal starts among the strips, and their total size. Strips lie in the order of first use."""
    # An entry and its mirror image have the same distance from the main diagonal, and the same lesser index.
    lines = np.where(is_shared, 2 * abs(diagonals.offsets), 2 * diagonals.offsets + 1)
    along = diagonals.rows + np.minimum(diagonals.offsets, 0)
    lo = lines * (diagonals.rows + diagonals.heights).max(initial=0) + along
    order = np.argsort(lo, kind="stable")
    lo, reach = lo[order], np.maximum.accumulate((lo + diagonals.heights)[order])
    opens = np.append(True, lo[1:] >= reach[:-1])[: len(lo)]  # Diagonals that overlap are one strip.
    strip, sizes = opens.cumsum() - 1, reach[np.roll(opens, -1)] - lo[opens]
    by_use = np.argsort(np.minimum.reduceat(order, np.flatnonzero(opens)))
    strip_starts, found = np.empty_like(sizes), np.empty_like(lo)
    strip_starts[by_use] = _starts(sizes[by_use])[:-1]
    found[order] = (strip_starts - lo[opens])[strip] + lo
    return found, int(sizes.sum())


def _strips(diagonals: _Diagonals, data: NDArray[Any]) -> tuple[Integers, NDArray[Any]]:
    """Where each diagonal starts, and the strips. All try to share, and those that were overwritten then do not."""
    is_shared = np.ones(len(diagonals.rows), bool)

    def filled() -> tuple[Integers, NDArray[Any]]:
        starts, size = _lay_out(diagonals, is_shared)
        strips = np.empty(size, f"i{data.itemsize}")
        for some, bits in diagonals.bits(data):
            sliding_window_view(strips, bits.shape[1], writeable=True)[starts[some]] = bits
        return starts, strips

    starts, strips = filled()
    for some, bits in diagonals.bits(data):
        is_shared[some] = (sliding_window_view(strips, bits.shape[1])[starts[some]] == bits).all(axis=1)
    if not is_shared.all():
        del strips
        starts, strips = filled()
    return starts, strips.view(data.dtype)


def _interleaved(data: NDArray[Any], firsts: Integers, heights: Integers, lengths: Integers) -> NDArray[Any]:
    """A matrix's data, with the bands that start at the entries `firsts` stored diagonal by diagonal."""
    data = data.copy() if len(firsts) else data
    for height, alike in _batches(heights):
        for size, some in _batches(height * lengths[alike]):
            windows, places = sliding_window_view(data, size, writeable=True), firsts[alike[some]]
            windows[places] = windows[places].reshape(len(some), height, -1).swapaxes(1, 2).reshape(-1, size)
    return data


def banded(matrix: Csr, places: NDArray[Any] | None = None) -> Banded:
    """If the rows' products are to be added at `places`, a band's places are consecutive."""
    starts, offsets, values = matrix.indptr.astype(np.int64), offsets_of(matrix), matrix.data
    lengths = np.diff(starts)
    bands, heights = _find_bands(starts, offsets, places)
    is_short = heights < SHORTEST_SHARING
    band, place = _members(np.where(is_short, 0, lengths[bands]))
    firsts = starts[bands][band] + place
    every = _Diagonals(firsts, lengths[bands][band], heights[band], bands[band], offsets[firsts].astype(np.int64))
    varies = np.zeros(len(band), bool)
    for some, bits in every.bits(values):
        varies[some] = (bits != bits[:, :1]).any(axis=1)
    varying, counts = _Diagonals(*(part[varies] for part in every)), np.bincount(band[varies], minlength=len(bands))
    strip_starts, strips = _strips(varying, values)
    heads = np.column_stack([heights, counts])
    pairs = np.insert(np.column_stack([varying.offsets, strip_starts]), _starts(counts)[:-1], heads, axis=0)
    pairs = pairs.astype(np.int32 if abs(pairs).max(initial=0) < 2**31 else np.int64)

    def kept(entries: NDArray[Any], of_rows: NDArray[np.bool_]) -> NDArray[Any]:
        is_kept = np.repeat(of_rows, lengths)
        is_kept[varying.firsts] = False
        return entries if is_kept.all() else entries[is_kept]

    leads, signs, pair_counts = np.ones(len(lengths), bool), np.zeros_like(lengths), np.zeros_like(lengths)
    has_values = leads.copy()
    if len(bands):
        band, place = _members(heights - 1)
        followers = bands[band] + 1 + place
        leads[followers], has_values[followers] = False, is_short[band]
        signs[bands], pair_counts[bands] = -1, counts + 1
        values = _interleaved(values, starts[bands[is_short]], heights[is_short], lengths[bands[is_short]])
        offsets, values = kept(offsets, leads), kept(values, has_values)
        lengths[bands] -= counts

    rows = np.append(np.flatnonzero(leads), len(lengths))
    work = starts[rows] + rows  # An empty row takes time too.
    cuts = np.searchsorted(work, [*range(0, max(1, work[-1]), CHUNK), work[-1]])
    sizes = lengths * leads, lengths * has_values, pair_counts
    chunks = np.column_stack([cuts, rows[cuts], *(_starts(of_rows)[rows[cuts]] for of_rows in sizes)])
    return Banded((lengths ^ signs)[leads].astype(np.int32), offsets, values, pairs, strips, chunks.astype(np.int64))
