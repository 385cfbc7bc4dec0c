"""A sweep is one task, written as the tables that the native driver reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore.axes import ZERO, Vector
from tricore.box import Box
from tricore.compiler.llvm.builder import ROUTINE_NAME
from tricore.compiler.llvm.jit import Library
from tricore.cpu.driver import LINE, EntryRow, SweepRow, ThreadRow, TileRow
from tricore.cpu.memory import words
from tricore.cpu.team import team
from tricore.schedule.tiles import Tiling, tiles
from tricore_instrumentation.record import profile_hook


class Entry(NamedTuple):
    """A routine to run on a box."""

    library: Library
    operands: int
    table: NDArray[np.int64] | None
    box: Box
    call: int = 0
    skew: Vector = ZERO
    name: str = ""
    """The name under which a profile counts the routine's instructions."""

    @property
    def routine(self) -> int:
        return profile_hook.entry(self.library.address(ROUTINE_NAME), self.name, self.library)


def _address(array: NDArray[np.generic] | None) -> int:
    return 0 if array is None else array.ctypes.data


def _row_addresses(table: NDArray[np.generic]) -> NDArray[np.int64]:
    return table.ctypes.data + table.strides[0] * np.arange(len(table))


class Sweep:
    def __init__(
        self,
        entries: Sequence[Entry],
        tiling: Tiling,
        axis: int,
        scratch: NDArray[np.uint8],
        busy: NDArray[np.int64] | None = None,
        totals: int = 0,
        weight: int = 1,
    ) -> None:
        """`scratch` and `busy` have a row for each thread. Each tile gets `totals` doubles to reduce into."""
        cut = tiles([e.box for e in entries], [e.skew for e in entries], axis, tiling.width, len(scratch), weight)
        busy = words(len(scratch), LINE) if busy is None else busy
        self.totals = np.zeros((len(cut), totals))

        rows = words(len(entries), EntryRow.SIZE)
        rows[:] = [(e.routine, e.operands, _address(e.table), e.call, *e.box.lo, *e.box.hi, *e.skew) for e in entries]
        tile_rows = words(len(cut), TileRow.SIZE)
        described = [(*t.box.lo, *t.box.hi, t.follows, t.entries.start, t.entries.stop) for t in cut]
        tile_rows[:, : TileRow.TOTALS] = described
        tile_rows[:, TileRow.TOTALS] = _row_addresses(self.totals)
        thread_rows = words(len(scratch), ThreadRow.SIZE)
        thread_rows[:, ThreadRow.SCRATCH] = _row_addresses(scratch)
        thread_rows[:, ThreadRow.BUSY] = _row_addresses(busy)

        header = words(SweepRow.SIZE)
        header[[SweepRow.ENTRIES, SweepRow.ENTRY_COUNT]] = _address(rows), len(rows)
        header[[SweepRow.TILES, SweepRow.TILE_COUNT]] = _address(tile_rows), len(cut)
        header[[SweepRow.THREADS, SweepRow.THREAD_COUNT]] = _address(thread_rows), min(len(scratch), len(cut))
        header[SweepRow.DEPTH] = tiling.depth
        self._header, self._address, self._team = header.data, _address(header), team()
        self._pointed_to = (entries, scratch, busy, rows, tile_rows, thread_rows)

    def run(self, nanoseconds: int) -> bool:
        """Work for at most about `nanoseconds`. Returns whether the sweep has finished; the next run restarts it."""
        self._team.run(self._address, nanoseconds)
        return not self._header[SweepRow.LEFT]
