"""One iteration of the innermost loop, which evaluates the graph on one vector."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tricore.compiler.llvm.builder import Value, Word
from tricore.compiler.llvm.memory_access import Lanes, MemoryAccess, Place
from tricore.compiler.llvm.vectors import Vectors, is_magnitude
from tricore.language.graph import Array, Node

#: With more loads than this from one row, its neighbours come from shuffles of aligned vectors.
_MOST_UNALIGNED = 2
READS = ("load", "ring")


class Row(NamedTuple):
    """A row of a field's array, or of a ring by its number, at offsets along the two slower axes."""

    holder: Array | int
    dx: int = 0
    dy: int = 0


def source(leaf: Node) -> tuple[Row, int]:
    """The row that a `load` or `ring` leaf reads, and its offset in that row."""
    holder, (dx, dy, dz) = leaf.value[:2]
    return Row(holder, dx, dy), dz


@dataclass
class Iteration:
    """The state of one iteration. Each value is emitted when it is first asked for."""

    vectors: Vectors
    z: Word
    address: Callable[[Row, int], Place]
    loads: Counter[Row]
    outputs: Sequence[Row]
    used: Lanes
    invariants: dict[Node, Value]
    """The values that were computed before the loop."""
    is_whole: bool
    """Whether the vector is known to lie wholly within the row."""
    order: Callable[[Sequence[Node], Callable[[Node], bool]], list[Node]]
    """The order in which nodes are emitted: `walk` or `walk_by_levels`."""
    carried: dict[tuple[Row, int], Value]
    """Aligned vectors that are in registers already, by their rows and offsets."""
    _computed: dict[Node, Value] = field(default_factory=dict, init=False)
    _loaded: dict[tuple[Row, int], Value] = field(default_factory=dict, init=False)

    @property
    def places(self) -> list[Place]:
        return [self.address(row, 0) for row in self.outputs]

    def restarted(self) -> "Iteration":
        """The same iteration with nothing emitted yet, for use in another branch."""
        return replace(self)

    def values(self, roots: Sequence[Node]) -> list[Value]:
        known = self.invariants | self._computed
        for n in self.order(roots, known.__contains__):
            if n in known:
                continue
            if n.op in READS:
                known[n] = self._load(*source(n), may_shuffle=n.kind == "real")
            elif n.op == "index":
                known[n] = self._computed[n] = self.vectors.ramp((self.z + n.value[1]).value)
            else:
                op = "larger_magnitude" if n.op == "maximum" and is_magnitude(n) else n.op
                known[n] = self._computed[n] = self.vectors.apply(op, *(known[arg] for arg in n.args))
        return [known[root] for root in roots]

    def release_inputs(self) -> None:
        """Forget the loaded values, since reloading is cheaper than spilling. Those of written rows must be kept."""
        self._loaded = {(row, dz): value for (row, dz), value in self._loaded.items() if row in self.outputs}

    def _load(self, row: Row, dz: int, may_shuffle: bool = False) -> Value:
        if (row, dz) in self.carried:
            return self.carried[row, dz]
        if (row, dz) not in self._loaded:
            vectors, lanes, used = self.vectors, self.vectors.lanes, self.used
            lane = dz % lanes if may_shuffle else 0
            if lane and row in self.outputs and used and 0 <= used[0] + dz <= used[-1] + dz < lanes:
                # A load that overlaps the previous iteration's store would stall until that reaches the cache.
                value = vectors.window(self._load(row, 0), self._load(row, 0), lane)
            elif lane and ((row, dz - lane) in self.carried or self._is_shuffled(row)):
                value = vectors.window(self._load(row, dz - lane), self._load(row, dz - lane + lanes), lane)
            else:
                value = MemoryAccess(vectors).load(self.address(row, dz))
            self._loaded[row, dz] = value
        return self._loaded[row, dz]

    def _is_shuffled(self, row: Row) -> bool:
        return self.vectors.shuffles_well and self.loads[row] > _MOST_UNALIGNED
