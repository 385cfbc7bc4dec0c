"""Turn the tasks of an action that brings its own plan into sweeps, messages and calls of BLAS."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore.axes import ZERO
from tricore.box import Box
from tricore.cpu import routines, sparse_routine
from tricore.cpu.bands import CHUNK, banded
from tricore.cpu.memory import PAGE, Workspace
from tricore.cpu.sweep import Entry, Sweep, thread_table
from tricore.cpu.task_table import Message, TaskTable, Work
from tricore.cpu.tasks import COPY_TILING
from tricore.device.calls import Bound, Call
from tricore.device.device import Device
from tricore.device.planned import (
    NOWHERE,
    BlockCopy,
    Csr,
    Gemm,
    HostWork,
    Place,
    PlannedAction,
    PlannedTask,
    RowsProduct,
)
from tricore.device.routine_tables import copy_table
from tricore.schedule.partial_plans import without
from tricore.schedule.tiles import Tiling

_CHUNK_TILING = Tiling(steps=1, width=1, depth=16)


class BandedRows:
    def __init__(self, device: Device, matrix: Csr, places: NDArray[Any] | None) -> None:
        form = banded(matrix, places)
        *tables, self.chunks = form
        tables += [] if places is None else [places.astype(np.int64)]
        self._memories = [device.memory(table.nbytes) for table in tables]
        for memory, table in zip(self._memories, tables, strict=True):
            memory.view(0, table.shape, table.strides, table.dtype.str)[:] = table
        self.size = sum(table.nbytes for table in tables)
        #: The first words of a `ProductRow`.
        self.addresses = [self.chunks.ctypes.data, *(memory.address for memory in self._memories)]
        self.addresses += [0] * (places is None)
        self.library = sparse_routine.compiled(device.layout.itemsize, form.offsets.itemsize, form.pairs.itemsize)


@cache
def _blas_thread(process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process has its own."""
    return ThreadPoolExecutor(1, "tricore-blas")


class _BackgroundGemm:
    """A dense product cannot pause for MPI. It runs on another thread, while the calling thread sleeps between polls.

    Cutting it into slabs instead would lose 15% or more of BLAS's speed, and might change its bits.
    """

    def __init__(self, gemm: Gemm, ends: list[tuple[int, int]], threads: int) -> None:
        from tricore.cpu import blas  # SciPy loads here, as set-up, and only for dense products.

        self._gemm, self._ends, self._threads, self._prepare = gemm, ends, threads, blas.gemm
        self._running: Future[None] | None = None

    def run(self, call: Call, nanoseconds: int) -> bool:
        if not self._running:
            addresses = [offset + (call.storages[slot].address if slot >= 0 else 0) for slot, offset in self._ends]
            arguments = self._gemm.c.strides[2], *self._gemm.blas_arguments(addresses), float(self._gemm.adds)
            self._running = _blas_thread(os.getpid()).submit(self._prepare(*arguments, self._threads))
        if wait([self._running], nanoseconds / 1e9).not_done:
            return False
        finished, self._running = self._running, None
        finished.result()
        return True

    def abandon(self) -> None:
        """BLAS must not outlive the memory that it writes to."""
        if self._running:
            wait([self._running])
            self._running = None


class _HostFunction(NamedTuple):
    function: Callable[[], None]

    def run(self, call: Call, nanoseconds: int) -> bool:
        self.function()
        return True

    def abandon(self) -> None:
        """It is never left half done."""


class PlannedCpuTasks:
    def __init__(self, device: Device, workspace: Workspace, bound: Bound, action: PlannedAction) -> None:
        self._device, self._scratch, self._action = device, workspace.scratch(0), action
        self._buffers = [workspace.buffer(("planned", number), size) for number, size in enumerate(action.buffers)]
        for buffer in self._buffers:
            buffer[::PAGE] = 0  # A page fault in the first product would keep the peer waiting too.
        self._busy = thread_table(device.threads, len(action.parts) + 1)
        planned = [task for task in bound.plan.tasks if isinstance(task, PlannedTask)]
        tasks = [*without(planned, lambda task: task.kind == "unpack" and not task.work).values()]
        self.table = TaskTable(tasks, [*map(self._work, tasks)], device.communicator, self._busy, action.reductions)
        self.table.keep(self._buffers)

    def _end(self, place: Place) -> tuple[int, int]:
        """The slot of a field and an offset from its address; or -1 and an address."""
        return place.field, place.offset + (self._buffers[place.buffer].ctypes.data if place.buffer >= 0 else 0)

    def _work(self, task: PlannedTask) -> Work:
        match task.work:
            case Gemm() as gemm:
                return _BackgroundGemm(
                    gemm, [self._end(x.place) for x in (gemm.a, gemm.b, gemm.c)], self._device.threads
                )
            case RowsProduct() as product:
                return self._product(product, task.cause)
            case BlockCopy() as copy:
                return self._copy(copy, task.cause)
            case HostWork() as work:
                return self._on_host(work, task.cause)
        return Message(self._buffers[task.buffer].ctypes.data, task.message_bytes)

    def _on_host(self, work: HostWork, part: int) -> Work:
        ends = [self._end(place)[1] for place in (work.source, work.target)]
        if work.native is None:
            return _HostFunction(partial(work.run, *ends))
        library, word = work.native
        entry = Entry(library, 0, np.array([word, *ends], np.int64), Box(ZERO, (1, 1, 1)), part, name=self._action.name)
        return Sweep([entry], COPY_TILING, 2, self._scratch, self._busy)

    def _product(self, product: RowsProduct, part: int) -> Sweep:
        rows, ends = product.rows, [word for place in product[1:] for word in self._end(place)]
        assert isinstance(rows, BandedRows)
        box = Box(ZERO, (len(rows.chunks) - 1, 1, CHUNK))
        entry = Entry(rows.library, 0, np.array(rows.addresses + ends, np.int64), box, part, name="sparse_*")
        reductions = () if product.weights == NOWHERE else self._action.reductions
        return Sweep([entry], _CHUNK_TILING, 1, self._scratch, self._busy, reductions)

    def _copy(self, copy: BlockCopy, part: int) -> Sweep:
        to, source = ((self._end(end.place)[1], end.strides, end.place.field >= 0) for end in copy)
        table = copy_table(to, source, self._device.layout.itemsize)
        library, slot = routines.compiled(routines.copy, self._device.layout.itemsize), max(e.place.field for e in copy)
        entry = Entry(library, 8 * max(0, slot), table, Box(ZERO, copy.to.shape), part)
        return Sweep([entry], COPY_TILING, 2, self._scratch, self._busy)
