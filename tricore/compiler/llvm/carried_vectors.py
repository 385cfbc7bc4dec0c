"""Keep a row's aligned vectors in registers from one iteration to the next, so that each is loaded once.

    iteration 0    [ behind ][  here  ][ ahead  ]
    iteration 1              [ behind ][  here  ][ ahead  ]      Only the vector ahead is loaded.

A point's neighbours in the row are then shuffled from these. An unaligned load would cost two accesses to the cache.
Only unrolled loops gain, since others must copy as many registers as they save loads.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from tricore.compiler.llvm.builder import Value
from tricore.compiler.llvm.loop_body import Row, source
from tricore.compiler.llvm.memory_access import MemoryAccess, Place
from tricore.compiler.llvm.vectors import Vectors
from tricore.language.graph import Node

#: A loop carries all its rows or none, in at most so many registers.
_SPARE_REGISTERS = 8


def carried_spans(
    nodes: Sequence[Node], outputs: Sequence[Row], lanes: int, is_plain: Callable[[Row], bool]
) -> dict[Row, range]:
    """The rows to carry, and for each the offsets of the aligned vectors that cover its loads."""
    offsets: dict[Row, list[int]] = defaultdict(list)
    for row, dz in (source(n) for n in nodes if n.op == "load" and n.value.axes[2]):
        offsets[row].append(dz)
    written = {row.holder for row in outputs}
    spans = {
        row: range(min(read) // lanes * lanes, max(read) + lanes, lanes)
        for row, read in offsets.items()
        if any(dz % lanes for dz in read) and row.holder not in written and is_plain(row)
    }
    return spans if sum(len(span) - 1 for span in spans.values()) <= _SPARE_REGISTERS else {}


class CarriedVectors:
    def __init__(self, vectors: Vectors, spans: Mapping[Row, range], address: Callable[[Row, int], Place]) -> None:
        """Emit, before the loop, the loads of what its first iteration takes over. `address` is that iteration's."""
        self._builder, self._memory, self._spans = vectors.builder, MemoryAccess(vectors), spans
        self._cells = {(row, dz): vectors.code.cell(vectors.real) for row, span in spans.items() for dz in span[:-1]}
        for (row, dz), cell in self._cells.items():
            self._builder.store(self._memory.load(address(row, dz)), cell)

    def step(self, address: Callable[[Row, int], Place]) -> dict[tuple[Row, int], Value]:
        """Return an iteration's vectors, by their rows and offsets, and hand them on to the next."""
        held = {key: self._builder.load(cell) for key, cell in self._cells.items()}
        held |= {(row, span[-1]): self._memory.load(address(row, span[-1])) for row, span in self._spans.items()}
        for (row, dz), cell in self._cells.items():
            self._builder.store(held[row, dz + self._spans[row].step], cell)
        return held
