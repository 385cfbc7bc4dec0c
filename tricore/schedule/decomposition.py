"""Which rank owns which block of the grid."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import isqrt, prod

from tricore.axes import Vector
from tricore.box import Box

#: A cut across the contiguous axis costs more than its area: its rows are short, to pack and to compute.
_COST_OF_CUT = (1.0, 1.05, 4.0)


@dataclass(frozen=True)
class Axis:
    """One axis, cut into parts whose lengths differ by at most one. Any empty parts come last."""

    length: int
    parts: int
    periodic: bool
    cuts: tuple[int, ...] = ()
    """For an uneven split: where each part starts, and then where the last one ends."""
    finer: "Axis | None" = None
    """The axis that this one was coarsened from, which then determines the parts."""

    @property
    def intervals(self) -> int:
        return self.length - (not self.periodic)

    @property
    def longest(self) -> int:
        """An upper bound on the parts' lengths. It is exact except on a coarsened axis."""
        if self.finer:
            return min(self.length, (self.finer.longest + 1) // 2 + (self.finer.intervals % 2 > self.periodic))
        return max(hi - lo for lo, hi in pairwise(self.cuts)) if self.cuts else self.start(1)

    def start(self, part: int) -> int:
        if self.finer:
            return self.finer.coarser_cut(self.finer.start(part))
        if self.cuts:
            return self.cuts[part]
        short, longer = divmod(self.length, self.parts)
        return part * short + min(part, longer)

    def owner(self, index: int) -> int:
        if self.finer:
            return self.finer.owner(min(2 * index, self.finer.length - 1))
        if self.cuts:
            return bisect_right(self.cuts, index) - 1
        short, longer = divmod(self.length, self.parts)
        if index < longer * (short + 1):
            return index // (short + 1)
        return (index - longer) // short

    def coarser(self) -> "Axis":
        """The axis of half as many intervals, rounded up. Its point j goes to the part that has this one's 2j."""
        if self.intervals < 2:
            return self
        return Axis(self.coarser_cut(self.length), self.parts, self.periodic, finer=self)

    def listens(self, part: int) -> bool:
        """Whether a part receives halos. An empty part does if its finer grid has points to interpolate."""
        axis = self.finer or self
        return axis.start(part) < axis.start(part + 1)

    def listeners_near(self, part: int, depth: int) -> set[int]:
        """A set of parts that includes every empty one that receives halos from within `depth` of this part."""
        if not self.finer:
            return set()
        lo, hi, length = self.start(part), self.start(part + 1), self.finer.length
        starts = (*range(lo - abs(depth), lo + 1), *range(hi, hi + abs(depth) + 1))
        return {self.finer.owner((2 * (start % self.length) - 1) % length) for start in starts}

    def coarser_cut(self, cut: int) -> int:
        """How many points of the coarser axis belong with this axis's first `cut` points."""
        return -(-self.intervals // 2) + (not self.periodic) if cut == self.length else -(-cut // 2)


@dataclass(frozen=True)
class Decomposition:
    """A Cartesian decomposition as one rank sees it. Ranks are numbered with the last axis fastest."""

    axes: tuple[Axis, ...]
    rank: int

    def position(self, rank: int) -> Vector:
        _, ny, nz = (axis.parts for axis in self.axes)
        return (rank // (ny * nz), rank // nz % ny, rank % nz)

    def rank_at(self, position: Vector) -> int:
        return (position[0] * self.axes[1].parts + position[1]) * self.axes[2].parts + position[2]

    def block_of(self, rank: int) -> Box:
        parts = list(zip(self.axes, self.position(rank), strict=True))
        return Box(tuple(a.start(p) for a, p in parts), tuple(a.start(p + 1) for a, p in parts))

    @cached_property
    def block(self) -> Box:
        return self.block_of(self.rank)

    @property
    def largest_block(self) -> Box:
        return Box((0, 0, 0), tuple(axis.longest for axis in self.axes))


def _divisors(n: int) -> set[int]:
    return {d for small in range(1, isqrt(n) + 1) if n % small == 0 for d in (small, n // small)}


def best_topology(shape: Vector, ranks: int, usable: tuple[bool, ...]) -> Vector:
    """The parts per axis that leave the fewest ranks idle, and then have the cheapest cuts."""

    def cost(parts: Vector) -> tuple[int, float, Vector]:
        busy = prod(map(min, shape, parts))
        cuts = sum(weight * (p - 1) / n for weight, p, n in zip(_COST_OF_CUT, parts, shape, strict=True))
        return -busy, cuts, parts[::-1]

    options = [(x, y, ranks // x // y) for x in _divisors(ranks) for y in _divisors(ranks // x)]
    return min((o for o in options if all(u or p == 1 for u, p in zip(usable, o, strict=True))), key=cost)
