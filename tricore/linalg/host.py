"""Matrices on the CPU: sparse rows and copies on the thread team, and dense products on the platform's BLAS."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.axes import ZERO
from tricore.box import Box
from tricore.cpu import routines as grid_routines
from tricore.cpu.device import CpuDevice
from tricore.cpu.driver import LINE
from tricore.cpu.memory import HostMemory, words
from tricore.cpu.steps import COPY_TILING
from tricore.cpu.sweep import Entry, Sweep
from tricore.device.tables import copy_table
from tricore.linalg import routines
from tricore.linalg.bands import CHUNK, banded
from tricore.linalg.plans import MatrixTask
from tricore.linalg.processor import Buffer, Operands, Step, Window, gemm_arguments
from tricore.linalg.programs import HostProgram
from tricore.linalg.rows import Csr
from tricore.schedule.decomposition import Axis
from tricore.schedule.tiles import Tiling

_CHUNK_TILING = Tiling(steps=1, width=1, depth=16)
#: The rows for each thread, and the columns, of a dense product between two polls. BLAS is slower on less.
_SLAB_ROWS, _SLAB_COLUMNS = 256, 512
_NO_OPERANDS = words(1)


class HostProcessor:
    def __init__(self, device: CpuDevice) -> None:
        self._device, self._itemsize = device, device.layout.itemsize
        self._busy = words(device.threads, LINE)

    def buffer(self, size: int) -> Buffer:
        memory = HostMemory(size)
        return Buffer(memory, size, memory.bytes)

    def copy(self, to: Window, source: Window) -> Sweep:
        table = copy_table(*((end.address, (end.stride, 0, self._itemsize), False) for end in (to, source)))
        library = grid_routines.compiled(grid_routines.copy, self._itemsize)
        entry = Entry(library, _NO_OPERANDS.ctypes.data, table, Box(ZERO, (to.rows, 1, to.columns)))
        return Sweep([entry], COPY_TILING, 2, self._device.scratch(0))

    def gemm(self, a: Window, b: Window, c: Window, adds: bool, yields: bool) -> "_Gemm":
        return _Gemm(a, b, c, adds, yields, self._itemsize, self._device.threads)

    def product(self, matrix: Csr, places: NDArray[Any] | None = None) -> "_Product":
        return _Product(self._device, matrix, places, self._busy)

    def program(self, tasks: Sequence[MatrixTask], steps: Sequence[Step]) -> HostProgram:
        return HostProgram(self._device.communicator, tasks, steps, self._busy)


class _Product:
    def __init__(self, device: CpuDevice, matrix: Csr, places: NDArray[Any] | None, busy: NDArray[np.int64]) -> None:
        *tables, chunks = banded(matrix, may_have_bands=places is None)
        tables += [] if places is None else [places.astype(np.int64)]
        self._memories = [device.memory(table.nbytes) for table in tables]
        self.operands, self.size = words(Operands.SIZE), sum(table.nbytes for table in tables)
        for k, (memory, table) in enumerate(zip(self._memories, tables, strict=True)):
            memory.bytes.view(table.dtype)[:], self.operands[k] = table, memory.address

        library = routines.compiled(device.layout.itemsize, tables[Operands.OFFSETS].itemsize)
        entry = Entry(library, self.operands.ctypes.data, chunks, Box(ZERO, (len(chunks) - 1, 1, CHUNK)))
        self._sweep, self._is_fresh = Sweep([entry], _CHUNK_TILING, 1, device.scratch(0), busy, totals=1), True

    def run(self, nanoseconds: int) -> bool:
        if self._is_fresh:
            self._sweep.totals.fill(0)
        self._is_fresh = self._sweep.run(nanoseconds)
        return self._is_fresh

    def total(self) -> float:
        return float(self._sweep.totals.sum())


def _slabs(length: int, most: int) -> list[range]:
    axis = Axis(length, -(-length // most), False)
    return [range(axis.start(k), axis.start(k + 1)) for k in range(axis.parts)]


class _Gemm:
    """Its slabs are fixed, and not chosen by the clock, since BLAS may round differently in another shape."""

    def __init__(self, a: Window, b: Window, c: Window, adds: bool, yields: bool, itemsize: int, threads: int) -> None:
        from tricore.linalg import blas

        self._blas, self._windows, self._beta, self._itemsize = blas, (a, b, c), float(adds), itemsize
        self._rows = _slabs(c.rows, _SLAB_ROWS * threads if yields else c.rows)
        self._columns = _slabs(c.columns, _SLAB_COLUMNS if yields else c.columns)
        self._threads, self._next = threads, 0
        blas.libraries()  # Finding them takes milliseconds, which belong to the set-up.

    def run(self, nanoseconds: int) -> bool:
        (a, b, c), size = self._windows, self._itemsize
        i, j = divmod(self._next, len(self._columns))
        rows, columns, inner = self._rows[i], self._columns[j], range(a.columns)
        slab = a.part(rows, inner, size), b.part(inner, columns, size), c.part(rows, columns, size)
        with self._blas.libraries().limit(limits=self._threads):
            self._blas.gemm(size, *gemm_arguments(*slab, size), self._beta)
        self._next = (self._next + 1) % (len(self._rows) * len(self._columns))
        return not self._next
