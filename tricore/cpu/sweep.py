"""A sweep is one task, written as the tables that the native driver reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore.axes import ZERO, Vector
from tricore.box import Box
from tricore.compiler.llvm.builder import ROUTINE_NAME
from tricore.compiler.llvm.jit import Library
from tricore.compiler.stencil import IDENTITIES
from tricore.cpu.driver import EntryRow, SweepRow, ThreadRow, TileRow, TurnRow
from tricore.cpu.memory import words
from tricore.cpu.native import LINE
from tricore.cpu.team import team
from tricore.schedule.tiles import Tiling, patches, tiles, turns
from tricore_instrumentation.record import profile_hook


class Entry(NamedTuple):
    """A routine to run on a box."""

    library: Library
    operands: int
    """Where its operands are, in bytes from the start of the frame. With no frame, that is their address."""
    table: NDArray[np.int64] | None
    box: Box
    call: int = 0
    skew: Vector = ZERO
    name: str = ""
    """The name under which a profile counts the routine's instructions."""
    first_total: int = 0
    """The place of its first reduction among those of the round."""
    margin: Vector = ZERO

    @property
    def words(self) -> tuple[int, ...]:
        routine = profile_hook.entry(self.library.address(ROUTINE_NAME), self.name, self.library)
        head = routine, self.operands, _address(self.table), self.call, 8 * self.first_total
        return *head, *self.box.lo, *self.box.hi, *self.skew, *self.margin


def _address(array: NDArray[np.generic] | None) -> int:
    return 0 if array is None else array.ctypes.data


def _row_addresses(table: NDArray[np.generic]) -> NDArray[np.int64]:
    return table.ctypes.data + table.strides[0] * np.arange(len(table))


def thread_table(threads: int, columns: int) -> NDArray[np.int64]:
    """Zeros, in rows that share no cache line."""
    return words(threads, -(-columns // LINE) * LINE)


class Sweep:
    def __init__(
        self,
        entries: Sequence[Entry],
        tiling: Tiling,
        axis: int,
        scratch: NDArray[np.uint8],
        busy: NDArray[np.int64] | None = None,
        reductions: Sequence[str] = (),
        weight: int = 1,
        copies: Sequence[Entry] = (),
    ) -> None:
        """`scratch` and `busy` have a row for each thread. Each tile gets a double for each of the reductions.

        `copies` run before the entries on each wave, and have no say in the tiles. The entries must then have no skews.
        """
        threads, is_skewed = len(scratch), len({entry.skew for entry in entries}) > 1
        group = tiling.group(threads) if is_skewed else 0
        width = max(1, tiling.width * threads // group) if group else tiling.width
        cut = tiles([e.box for e in entries], [e.skew for e in entries], axis, width, threads, weight)
        totals, identities = thread_table(len(cut), len(reductions)), np.array([IDENTITIES[op] for op in reductions])
        #: The address of each tile's totals.
        self.total_rows: list[int] = _row_addresses(totals).tolist() if reductions else []

        count, columns = patches(cut, tiling.patch if is_skewed else 0)
        entries = [*copies, *entries]
        rows = words(len(entries), EntryRow.SIZE)
        rows[:] = [entry.words for entry in entries]
        tile_rows = words(len(cut), TileRow.SIZE)
        described = [(*t.box.lo, *t.box.hi, t.follows, t.entries.start, t.entries.stop + len(copies)) for t in cut]
        tile_rows[:, : TileRow.TOTALS] = described
        tile_rows[:, TileRow.TOTALS] = self.total_rows or 0
        is_ordered = any(tile.follows for tile in cut)
        order = turns(cut, tiling.depth, group if is_ordered else 0)
        turn_rows = words(len(order), TurnRow.SIZE)
        turn_rows[:] = order
        turn_rows[:, TurnRow.TILE] = _row_addresses(tile_rows)[turn_rows[:, TurnRow.TILE]]
        thread_rows = words(threads, ThreadRow.SIZE)
        thread_rows[:, ThreadRow.SCRATCH] = _row_addresses(scratch)
        thread_rows[:, ThreadRow.BUSY] = 0 if busy is None else _row_addresses(busy)

        header, waves = words(SweepRow.SIZE), max(tile.box.shape[0] for tile in cut) // tiling.depth + 1
        header[[SweepRow.ENTRIES, SweepRow.ENTRY_COUNT]] = _address(rows), len(rows)
        header[[SweepRow.TURNS, SweepRow.TURN_COUNT]] = _address(turn_rows), len(order)
        header[[SweepRow.THREADS, SweepRow.THREAD_COUNT]] = _address(thread_rows), min(threads, len(cut))
        header[[SweepRow.IDENTITIES, SweepRow.TOTAL_COUNT]] = _address(identities), len(reductions)
        header[[SweepRow.DEPTH, SweepRow.SPAN]] = tiling.depth, (waves + 1) * count * len(rows)
        header[[SweepRow.PATCHES, SweepRow.PATCH_WIDTH]] = count, columns
        header[SweepRow.IS_ORDERED] = is_ordered
        self.address = _address(header)
        self._pointed_to = (header, entries, scratch, busy, rows, tile_rows, turn_rows, thread_rows, totals, identities)

    def run(self) -> None:
        """Run the sweep by itself, with no frame."""
        team().run(self.address)
