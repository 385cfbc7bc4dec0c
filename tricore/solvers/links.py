"""A level's operator as links between neighbours, and the kernels that smooth with it and coarsen it.

    (A u)ᵢ = excessᵢ uᵢ + Σ linkᵢⱼ (uᵢ − uⱼ)

In this form a constant is kept exactly, however large the links are. A field holds the excess as component 0, and a
link for each offset after it. Of a symmetric operator, only the links that point forward are stored.

A coarse point stands for a pair of points along each coarsened axis. Its links are the sums of those that leave the
group, which is Galerkin's product, each times a factor from ½ to 1 for the resistance on the way to it:

    ( 0 --a-- 1 )--b--( 2 --c-- 3 )        1 / link = 1/2a + 1/b + 1/2c,  but the link is at least b/2
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import add, or_
from typing import Any

from tricore.language import functions as tc
from tricore.solvers.diagonals import Entry, Offset, Pattern
from tricore.solvers.fixed_kernel import FixedKernel, LevelKernel

#: A group is poorly connected if its points can differ by this many times more than its own links would suggest.
#: The Laplacian gives 2 in a square and 3 in a cube.
_POOR = 40
#: Conductors that are this many times better than those between them make a corner, whose links keep this share.
_CORNER, _CORNER_SHARE = 4, 0.85


def opposite(offset: Offset) -> Offset:
    return tuple(-step for step in offset)


def unit(axis: int, ndim: int, step: int = 1) -> Offset:
    return tuple(step * (a == axis) for a in range(ndim))


@dataclass(frozen=True)
class Links:
    offsets: tuple[Offset, ...]
    """Those that are stored."""
    is_symmetric: bool

    @classmethod
    def at(cls, offsets: Any, is_symmetric: bool) -> "Links":
        kept = {max(offset, opposite(offset)) if is_symmetric else offset for offset in offsets if any(offset)}
        return cls(tuple(sorted(kept)), is_symmetric)

    @property
    def all_offsets(self) -> list[Offset]:
        return [*self.offsets, *map(opposite, self.offsets if self.is_symmetric else ())]

    def coarser(self, shape: tuple[int, ...], axes: tuple[int, ...]) -> "Links":
        """The links of the groups. An axis that is left with one point has none."""
        is_gone = [a in axes and length <= 2 for a, length in enumerate(shape)]
        steps = ([{0} if is_gone[a] else {0, s} if a in axes else {s} for a, s in enumerate(o)] for o in self.offsets)
        return Links.at((offset for choices in steps for offset in product(*choices)), self.is_symmetric)

    def link(self, stencil: Any, offset: Offset, at: Offset) -> Any:
        """In a kernel, the link that points along `offset` from the point `at` an offset."""
        if offset in self.offsets:
            return stencil[1 + self.offsets.index(offset)][at]
        if self.is_symmetric and opposite(offset) in self.offsets:
            return self.link(stencil, opposite(offset), tuple(map(add, at, offset)))
        return 0.0

    def around(self, stencil: Any, at: Offset | None = None) -> dict[Offset, Any]:
        return {offset: self.link(stencil, offset, at or (0,) * len(offset)) for offset in self.all_offsets}

    def coupling(self, stencil: Any, at: Offset | None = None) -> Any:
        """The sum of the links' sizes. Over the excess plus this, no eigenvalue of the operator is more than 2."""
        return _total(abs(link) for link in self.around(stencil, at).values())

    def residual(self, stencil: Any, u: Any, rhs: Any) -> Any:
        return sum((link * (u[offset] - u) for offset, link in self.around(stencil).items()), rhs - stencil[0] * u)


def _total(terms: Any) -> Any:
    return reduce(add, listed) if (listed := list(terms)) else 0.0


@FixedKernel
def multigrid_links(stencil: Any, table: Any, weight: Any, *, pattern: Pattern, links: Links, sign: int) -> None:
    """A negative excess is turned round, so that the cycle stays definite."""
    stencil[0] = abs(pattern.excess(table, weight))
    for k, offset in enumerate(links.offsets, 1):
        stencil[k] = -sign * pattern.weighted(table, weight, Entry(0, 0, offset), (0,) * len(offset))


def _relaxed(stencil: Any, links: Links, u: Any, residual: Any, rhs: Any, weight: Any) -> Any:
    """A step of Jacobi's method. A point with no links is solved exactly, and takes no part in the coarser levels."""
    coupling = links.coupling(stencil)
    diagonal = stencil[0] + coupling
    change = tc.where(coupling > 0, weight * residual, rhs) / diagonal
    return tc.where(diagonal > 0, change if u is None else tc.where(coupling > 0, u, 0) + change, 0)


@LevelKernel
def multigrid_begin(u: Any, rhs: Any, stencil: Any, weight: Any, *, links: Links) -> None:
    u[...] = _relaxed(stencil, links, None, rhs, rhs, weight)


@LevelKernel
def multigrid_sweep(new: Any, u: Any, rhs: Any, stencil: Any, weight: Any, *, links: Links) -> None:
    new[...] = _relaxed(stencil, links, u, links.residual(stencil, u, rhs), rhs, weight)


@LevelKernel
def multigrid_residual(r: Any, u: Any, rhs: Any, stencil: Any, *, links: Links) -> None:
    r[...] = tc.where(links.coupling(stencil) > 0, links.residual(stencil, u, rhs), 0)


@LevelKernel
def multigrid_correct(u: Any, correction: Any) -> None:
    u[...] = u + correction


@LevelKernel
def multigrid_strengths(stencil: Any, *, links: Links, ndim: int) -> Any:
    """For each axis, the sum over the points of its share in their links."""
    around, coupling = links.around(stencil), links.coupling(stencil)
    inverse = tc.where(coupling > 0, 1 / coupling, 0)
    return [tc.sum(inverse * _total(link for offset, link in around.items() if offset[axis])) for axis in range(ndim)]


@dataclass(frozen=True)
class Groups:
    """The groups of points that become coarse points. Its methods build expressions."""

    links: Links
    shape: tuple[int, ...]
    """All even lengths above 2 give the same expressions, and so stand here as 4. Levels then share their traces."""
    axes: tuple[int, ...]

    @classmethod
    def on(cls, links: Links, shape: tuple[int, ...], axes: tuple[int, ...]) -> "Groups":
        return cls(links, tuple(length if length % 2 else min(length, 4) for length in shape), axes)

    def is_second(self, axis: int) -> Any:
        return (tc.index(axis) & 1) == 1

    def leaves(self, axis: int, step: int) -> Any:
        """Whether a step along a coarsened axis leads to another group. On an odd axis, the last point is alone."""
        if step < 0:
            return ~self.is_second(axis)
        is_alone = self.shape[axis] % 2 == 1 and tc.index(axis) == self.shape[axis] - 1
        return self.is_second(axis) | is_alone

    def shares(self, stencil: Any, wanted: tuple[Offset, ...]) -> dict[Offset, Any]:
        """What a point gives to each link of its group."""
        found: dict[Offset, list[Any]] = defaultdict(list)
        for offset, link in self.links.around(stencil).items():
            crossed = [axis for axis in self.axes if offset[axis]]
            if not any(all(ours in (0, step) for ours, step in zip(o, offset, strict=True)) for o in wanted):
                continue
            reduced = self._reduced(stencil, offset, link)
            for does_leave in product((False, True), repeat=len(crossed)):
                coarse, share = list(offset), reduced if any(does_leave) else tc.where(link < 0, link / 2, link)
                for axis, leaves in zip(crossed, does_leave, strict=True):
                    share = tc.where(self.leaves(axis, offset[axis]) == leaves, share, 0)
                    coarse[axis] *= leaves and self.shape[axis] > 2
                found[tuple(coarse)].append(share)
        return {offset: _total(shares) for offset, shares in found.items()}

    def _reduced(self, stencil: Any, offset: Offset, link: Any) -> Any:
        """A link between groups. Where it is not symmetric, the part that convects is kept whole."""
        zero, back = (0,) * len(offset), opposite(offset)
        both = link, self.links.link(stencil, back, offset)
        mutual = link if self.links.is_symmetric else tc.clip(0, tc.minimum(*both), tc.maximum(*both))
        inner = self.links.link(stencil, back, zero), self.links.link(stencil, offset, offset)
        resistance = 1 + _total(tc.where(other > 0, mutual / (2 * other), 0) for other in inner)
        share = tc.where(mutual > 0, tc.maximum(1 / resistance, 0.5), 0.5)
        for axis in self.axes if sum(map(abs, offset)) == 1 else ():
            if not offset[axis]:
                is_corner = (mutual > 0) & self._is_at_corner(stencil, offset, axis, inner)
                share = tc.where(is_corner, tc.maximum(share, _CORNER_SHARE), share)
        return link - mutual * (1 - share)

    def _is_at_corner(self, stencil: Any, offset: Offset, axis: int, inner: tuple[Any, Any]) -> Any:
        """Whether the link is a side of four points, in four groups, of which two good conductors face each other.

        The flow from one to the other crowds into the corner, and so meets little of the resistance in the groups.
        """
        sides = [unit(axis, len(offset), step) for step in (1, -1)]
        near = [self.links.link(stencil, opposite(offset), side) for side in sides]
        far = [self.links.link(stencil, offset, tuple(map(add, side, offset))) for side in sides]
        beside = [tc.where(self.is_second(axis), *choices) for choices in (near, far)]
        diagonals = (inner[0], beside[1]), (inner[1], beside[0])
        return reduce(or_, (tc.minimum(*a) > _CORNER * tc.maximum(*b) for a, b in (diagonals, diagonals[::-1])))

    def excess(self, stencil: Any) -> Any:
        """What one point of a pair has more than the other, as at a wall, acts through half the link between them."""
        own, ndim = stencil[0][...], len(self.shape)
        kept = own
        for axis in self.axes:
            sides = [unit(axis, ndim, step) for step in (-1, 1)]
            other = tc.where(self.is_second(axis), *(stencil[0][side] for side in sides))
            link = tc.where(self.is_second(axis), *(self.links.link(stencil, side, (0,) * ndim) for side in sides))
            more = tc.maximum(own - other, 0)
            kept = kept - tc.where(link > 0, more * tc.minimum(more / (more + 2 * link), 0.5), 0)
        return tc.where(self.links.coupling(stencil) > 0, tc.maximum(kept, own / 2), 0)

    def is_poor(self, stencil: Any) -> Any:
        """At a group's first point, whether it has two halves that are each tied to others far more than together.

        No constant on the group can stand for both, and no smoother moves either. Two blocks of a good conductor that
        touch at a corner are the usual case.
        """
        ndim = len(self.shape)
        members = list(product(*((0, 1) if axis in self.axes else (0,) for axis in range(ndim))))
        couplings = {member: self._if_present(member, self.links.coupling(stencil, member)) for member in members}
        found = []
        for axis in self.axes:
            halves = [[member for member in members if member[axis] == half] for half in (0, 1)]
            ties = [_total(couplings[member] for member in half) for half in halves]
            excesses = [_total(stencil[0][member] for member in half) for half in halves]
            across = _total(self._between(stencil, *halves)) / 2 + tc.minimum(*excesses) / 2
            found.append(tc.minimum(*ties) / 2 > _POOR * across)
        return reduce(tc.logical_and, (~self.is_second(axis) for axis in self.axes), reduce(tc.logical_or, found))

    def _if_present(self, member: Offset, value: Any) -> Any:
        for axis, step in enumerate(member):
            if step and self.shape[axis] % 2:
                value = tc.where(tc.index(axis) == self.shape[axis] - 1, 0, value)
        return value

    def _between(self, stencil: Any, first: list[Offset], second: list[Offset]) -> Iterator[Any]:
        for a, b in (*product(first, second), *product(second, first)):
            if (offset := tuple(y - x for x, y in zip(a, b, strict=True))) in self.links.all_offsets:
                yield tc.maximum(self.links.link(stencil, offset, a), 0)


@LevelKernel
def multigrid_poor(stencil: Any, *, groups: Groups) -> Any:
    """The number of groups that are poorly connected."""
    return tc.sum(tc.where(groups.is_poor(stencil), 1.0, 0.0))


@LevelKernel
def multigrid_shares(shares: Any, stencil: Any, *, groups: Groups, coarse: Links) -> None:
    """Each point's share of its group's stencil."""
    found = groups.shares(stencil, coarse.offsets)
    shares[0] = groups.excess(stencil)
    for k, offset in enumerate(coarse.offsets, 1):
        shares[k] = found.get(offset, 0.0)
