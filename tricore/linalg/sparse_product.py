"""Give each task of a sparse product's plan its work and its buffer."""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from tricore.cluster import instruments
from tricore.grid.field import Field
from tricore.grid.grid import Grid
from tricore.linalg import rows
from tricore.linalg.matrix import processor_of
from tricore.linalg.plans import MatrixTask, sparse_plan
from tricore.linalg.processor import MatrixProgram, Operands, Product, TaskWork
from tricore.linalg.rows import Csr
from tricore.runtime import work_log
from tricore_instrumentation.record import current

_MOST_OFFSETS = 128
_VECTORS = slice(Operands.SOURCE, Operands.WEIGHTS + 1)


def _offsets(block: Csr) -> list[int]:
    """How far from the diagonal the entries of the longest row lie, as a sample of the matrix's pattern."""
    if not block.nnz:
        return []
    row = int(np.diff(block.indptr).argmax())
    columns = block.indices[block.indptr[row] : block.indptr[row + 1]]
    return sorted({abs(int(column) - row) for column in columns[:: -(-len(columns) // _MOST_OFFSETS)]})


class SparseProduct:
    """y = A x on one rank, for any two vectors of the grid. Making it is collective."""

    def __init__(self, grid: Grid, blocks: Mapping[int, Csr]) -> None:
        processor, ranks, dtype = processor_of(grid), grid.runtime.communicator, grid.dtype
        self._first = grid.block[0].start * dtype.itemsize
        remotes = {peer: rows.squeezed(blocks[peer]) for peer in sorted(blocks) if peer != ranks.rank}
        requests = ranks.trade([remotes[peer].columns if peer in remotes else None for peer in range(ranks.size)])
        wanted = {peer: columns for peer, columns in enumerate(requests) if columns is not None}
        incoming = {peer: processor.buffer(len(remote.columns) * dtype.itemsize) for peer, remote in remotes.items()}
        outgoing = {peer: processor.buffer(len(columns) * dtype.itemsize) for peer, columns in wanted.items()}
        *starts, end = accumulate((len(remote.rows) * dtype.itemsize for remote in remotes.values()), initial=0)
        #: The remote blocks' products, end to end.
        self._partial = grid.runtime.device.memory(end)
        places = {peer: self._partial.address + start for peer, start in zip(remotes, starts, strict=True)}
        self._reading_x: list[Product] = []
        self._writing_y: list[Product] = []

        def work_of(task: MatrixTask) -> TaskWork:
            buffer = (outgoing if task.is_outgoing else incoming).get(task.peer)
            if task.kind not in ("pack", "compute"):
                return TaskWork(buffer=buffer)
            if task.kind == "pack":
                work = processor.product(rows.picking(wanted[task.peer], dtype))
                work.operands[Operands.TARGET] = outgoing[task.peer].memory.address
                self._reading_x.append(work)
                return TaskWork(work, buffer)
            if task.part == "local":
                work = processor.product(matrix := blocks[ranks.rank])
                self._reading_x.append(work)
                self._writing_y.append(work)
            elif task.part == "remote":
                work = processor.product(matrix := remotes[task.peer].matrix)
                work.operands[_VECTORS] = incoming[task.peer].memory.address, places[task.peer], 0
            else:
                matrix, merged = rows.merging([*remotes.values()], dtype)
                work = processor.product(matrix, merged)
                work.operands[Operands.SOURCE] = self._partial.address
                self._writing_y.append(work)
            size = work.size + sum(matrix.shape) * dtype.itemsize
            return TaskWork(work, None, f"sparse_{task.part}", (matrix.shape[0], 2 * matrix.nnz, size))

        tasks = sparse_plan(grid.strategy, [*remotes], [*wanted])
        works = [*map(work_of, tasks)]
        self._program = MatrixProgram(processor, tasks, works)
        self._described = work_log.grid(grid.runtime.decomposition, dtype.itemsize) | {
            "kind": "sparse",
            "bytes": sum(work.cost[2] for work in works if work.name),
            "offsets": _offsets(blocks[ranks.rank]) if instruments.recorder else [],
        }

    def run(self, x: Field, y: Field, dot: bool) -> float:
        """Returns this rank's part of x·y, if that is asked for."""
        source, target = x.storage.address + self._first, y.storage.address + self._first
        for work in self._reading_x:
            work.operands[Operands.SOURCE] = source
        for work in self._writing_y:
            work.operands[Operands.TARGET], work.operands[Operands.WEIGHTS] = target, source * dot
        if instruments.recorder:  # With a sum or without, it is one of two programs.
            key, storages = (self if dot else self._program), [x.storage, y.storage]
            work_log.add(key, current(), storages, lambda: self._described | {"reduces": dot})
        self._program.run()
        return sum(work.total() for work in self._writing_y) if dot else 0.0
