"""The interface between a matrix and its device: computations, message buffers, and an executor for a plan."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tricore.cluster.communicator import Communicator
from tricore.device.layout import Memory
from tricore.linalg.plans import MatrixTask
from tricore.linalg.rows import Csr
from tricore.schedule.partial_plans import is_partial, partial_tasks
from tricore_instrumentation.record import current


class Window(NamedTuple):
    """A dense block in a device's memory, row by row."""

    address: int
    rows: int
    columns: int
    stride: int
    """Bytes from one row to the next."""

    def part(self, rows: range, columns: range, itemsize: int) -> "Window":
        start = self.address + rows.start * self.stride + columns.start * itemsize
        return Window(start, len(rows), len(columns), self.stride)


def gemm_arguments(a: Window, b: Window, c: Window, itemsize: int) -> tuple[tuple[int, ...], list[int]]:
    """BLAS goes column by column, so it is asked for Cᵀ = Bᵀ Aᵀ."""
    return (c.columns, c.rows, a.columns), [n for x in (b, a, c) for n in (x.address, x.stride // itemsize)]


class Buffer(NamedTuple):
    """A message buffer: the first `size` bytes of some device memory."""

    memory: Memory
    size: int
    host: NDArray[np.uint8] | None
    """The host's copy, which MPI uses; or None if MPI is CUDA-aware."""


class Operands:
    """The words that a sparse product reads. The first three are the matrix, in the device's own form.

    Row i sums value * source[i + offset] over its entries. The sum is stored in target[i]; or, if there are places,
    added to target[places[i]]. If there are weights, the sums times the weights at the same places make up the
    product's total. The last three, which are addresses of vectors, may change between runs.
    """

    ROWS, OFFSETS, VALUES, PLACES, SOURCE, TARGET, WEIGHTS, SIZE = range(8)


def offsets_of(matrix: Csr) -> NDArray[Any]:
    """Each entry's column minus its row, in the narrowest integer type that holds them all."""
    rows = np.arange(matrix.shape[0], dtype=matrix.indices.dtype)
    offsets: NDArray[Any] = matrix.indices - np.repeat(rows, np.diff(matrix.indptr))
    widest = max(offsets.max(initial=0), -offsets.min(initial=0))
    return offsets.astype(next(kind for kind in (np.int16, np.int32, np.int64) if widest <= np.iinfo(kind).max))


class Product(Protocol):
    """Rows of a sparse matrix on a device."""

    operands: NDArray[np.int64]
    size: int
    """The bytes of its tables."""

    def total(self) -> float:
        """The weighted sum of the results of the last run."""


class TaskWork(NamedTuple):
    """What one task of a plan does. A pack has both work and a buffer; a message or an unpack has a buffer alone."""

    work: Any = None
    """An object that only the processor that made it can run."""
    buffer: Buffer | None = None
    name: str = ""
    """The name under which a computation is recorded."""
    cost: tuple[int, int, int] = (0, 0, 0)
    """Points, flops and bytes."""


class Executor(Protocol):
    def run(self) -> None: ...


class Processor(Protocol):
    def buffer(self, size: int) -> Buffer: ...

    def copy(self, to: Window, source: Window) -> object: ...

    def gemm(self, a: Window, b: Window, c: Window, adds: bool) -> object:
        """C = A B, or C += A B."""

    def product(self, matrix: Csr, places: NDArray[Any] | None = None) -> Product: ...

    def executor(self, tasks: Sequence[MatrixTask], works: Sequence[TaskWork]) -> Executor: ...


class MatrixProgram:
    """A product's plan, ready to run."""

    def __init__(self, processor: Processor, tasks: Sequence[MatrixTask], works: Sequence[TaskWork]) -> None:
        self._costs = [(item.name, item.cost) for item in works if item.name]
        self._whole, kept = processor.executor(tasks, works), partial_tasks(tasks)
        self._partial = None if kept is None else processor.executor([*kept.values()], [works[n] for n in kept])

    def run(self) -> None:
        region = current()
        for name, cost in self._costs:
            region.child("compute", name).count_call(*cost)
        (self._partial if self._partial and is_partial(region) else self._whole).run()


def message_buffers(tasks: Sequence[MatrixTask], works: Sequence[TaskWork], ranks: Communicator) -> dict[int, Any]:
    buffers = {n: w.buffer for n, w in enumerate(works) if w.buffer and tasks[n].kind in ("send", "receive")}
    return {
        n: ranks.device_buffer(memory.address, size) if host is None else host[:size]
        for n, (memory, size, host) in buffers.items()
    }
