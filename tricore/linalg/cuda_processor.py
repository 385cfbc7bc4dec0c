"""Matrices on a GPU: sparse rows by `product.cu`, and dense products by cuBLAS."""

from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.cluster.communicator import Communicator
from tricore.compiler.cuda.expressions import prelude
from tricore.cuda import kernels
from tricore.cuda.adapter import Gpu, launch_of
from tricore.cuda.device import CudaDevice
from tricore.cuda.message_loop import MessageLoop
from tricore.cuda.streams import streams_of
from tricore.cuda.transfers import Staging
from tricore.device.layout import Memory
from tricore.device.routine_tables import rows_copy_table
from tricore.device.task_queue import TaskQueue
from tricore.linalg.plans import MatrixTask
from tricore.linalg.processor import Buffer, Operands, TaskWork, Window, gemm_arguments, message_buffers, offsets_of
from tricore.linalg.rows import Csr
from tricore_instrumentation.record import current

_THREADS = 256
#: Threads that may share a sparse row. They are chosen so that each has about four entries.
LANES = (1, 2, 4, 8, 16)
_OFFSET_TYPES = {2: "short", 4: "int", 8: "long long"}
_SLAB_BYTES = 1 << 23


def product_source(itemsize: int, offset_size: int, lanes: int) -> str:
    head = f"typedef {_OFFSET_TYPES[offset_size]} offset;\n#define THREADS {_THREADS}\n#define LANES {lanes}\n"
    return prelude(itemsize) + head + files("tricore.linalg").joinpath("product.cu").read_text()


class CudaProcessor:
    """The `Processor` for a GPU. Each piece of work that it makes is a function that takes a stream."""

    def __init__(self, device: CudaDevice) -> None:
        self._device, self._gpu, self._itemsize = device, device.gpu, device.layout.itemsize
        self._staging = Staging(device.gpu, buffers=2)

    def buffer(self, size: int) -> Buffer:
        pinned = None if self._device.communicator.is_cuda_aware else self._gpu.pinned(size)
        return Buffer(self._device.memory(size), size, pinned)

    def copy(self, to: Window, source: Window) -> Callable[[int], None]:
        row = rows_copy_table((to.address, to.stride), (source.address, source.stride), self._itemsize)
        shapes = [(to.rows, 1, to.columns)]
        table = self._device.transfers.table(kernels.pieces_table([row], [0], shapes))

        def issue(stream: int) -> None:  # Addresses are absolute, so the frame is a dummy.
            launch = kernels.copy_launch(self._gpu, self._itemsize, table.address, table.address, shapes)
            self._gpu.launch(launch, stream)

        kernels.routine(self._gpu, "copy", self._itemsize)  # Compile now, so that it counts as set-up.
        return issue

    def gemm(self, a: Window, b: Window, c: Window, adds: bool) -> Callable[[int], None]:
        shape, ends = gemm_arguments(a, b, c, self._itemsize)
        return lambda stream: self._gpu.gemm(self._itemsize, shape, ends, float(adds), stream)

    def product(self, matrix: Csr, places: NDArray[Any] | None = None) -> "_CudaProduct":
        tables = [matrix.indptr.astype(np.int64), offsets_of(matrix), matrix.data]
        tables += [] if places is None else [places.astype(np.int64)]
        lanes = max(n for n in LANES if n == 1 or 3 * n * matrix.shape[0] <= matrix.nnz)
        source = product_source(self._itemsize, tables[Operands.OFFSETS].itemsize, lanes)
        return _CudaProduct(self._device, source, lanes, matrix.shape[0], [*map(self._upload, tables)])

    def executor(self, tasks: Sequence[MatrixTask], works: Sequence[TaskWork]) -> "CudaExecutor":
        return CudaExecutor(self._gpu, self._device.communicator, tasks, works)

    def _upload(self, table: NDArray[Any]) -> Memory:
        content, memory = np.ascontiguousarray(table).view(np.uint8), self._device.memory(table.nbytes)
        for start in range(0, len(content), _SLAB_BYTES):
            slab = content[start : start + _SLAB_BYTES]
            with self._staging.upload(memory.address + start, len(slab)) as pinned:
                pinned[:] = slab
        return memory


class _CudaProduct:
    def __init__(self, device: CudaDevice, source: str, lanes: int, rows: int, tables: Sequence[Memory]) -> None:
        blocks = -(-rows // _THREADS)
        self._device, self._tables, self._totals = device, tables, device.memory(8 * blocks)
        arguments = [table.address for table in tables] + [0] * (Operands.SIZE - len(tables))
        function = kernels.loaded(device.gpu, source, "product")
        arguments += [self._totals.address, rows]
        self._launch = launch_of(function, blocks, _THREADS, 8 * lanes * _THREADS, arguments)
        self.operands, self.size = self._launch.arguments[: Operands.SIZE], sum(table.size for table in tables)

    def __call__(self, stream: int) -> None:
        if self._launch.blocks:
            self._device.gpu.launch(self._launch, stream)

    def total(self) -> float:
        return float(self._device.fetch(self._totals).view(np.float64).sum())


class CudaExecutor:
    def __init__(self, gpu: Gpu, ranks: Communicator, tasks: Sequence[MatrixTask], works: Sequence[TaskWork]) -> None:
        self._gpu, self._streams, self._tasks, self._works = gpu, streams_of(gpu), tasks, works
        queue = TaskQueue(tasks, ranks, urgent=lambda task: task.kind == "compute")
        self._loop = loop = MessageLoop(gpu, tasks, queue, is_edge=lambda task: task.peer >= 0)
        buffers = message_buffers(tasks, works, ranks)
        self._messages = {n: (buffer, [loop.start, *loop.waits[n]]) for n, buffer in buffers.items()}

    def run(self) -> None:
        self._gpu.use()
        self._loop.run([current()], self._issue, self._messages)

    def _issue(self, number: int, stream: str) -> None:
        item, kind = self._works[number], self._tasks[number].kind
        if item.work is not None:
            site = current().child("compute", item.name) if kind == "compute" else current().child("packing", kind)
            with self._streams.timed(stream, site) as handle:
                item.work(handle)
        if item.buffer and item.buffer.host is not None:
            ends, size = (item.buffer.host.ctypes.data, item.buffer.memory.address), item.buffer.size
            to, source = ends if kind == "pack" else ends[::-1]
            with self._streams.timed(stream, "copy down" if kind == "pack" else "copy up", size=size) as handle:
                self._gpu.copy(to, source, size, handle)
