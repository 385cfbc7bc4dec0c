"""Coarsen a level on one rank, by groups that are split where a jump runs through them.

On the grid, each box of 2 × 2 points becomes one coarse point. Here it becomes one for each conductor in it:

    A A . .        A and B are good conductors that touch at a corner, and the dots are a poor one.
    A(A .).        The box in the middle gives two groups, so that A and B can still differ on the next level.
    .(. B)B        Such boxes are few, and so a level has little more than a quarter of the points of the one before.
    . . B B

The links between groups are summed and reduced by the rule in `links.py`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.compiler.llvm.builder import FunctionBuilder, Word
from tricore.solvers.array_routines import Real, RealVariable, array_routine, least, most, where
from tricore.solvers.csr import Csr, Indices, RowWriter, Values, unmarked
from tricore.solvers.stencil_rows import StencilRows

#: A link joins two parts of a box if it has this share of the strongest link of the weaker part. A point's excess
#: counts as a link, to a wall.
_JOINING = 0.3


@dataclass(frozen=True, eq=False)
class Network:
    """A level whose points each lie in a cell of a grid, though a cell may hold several, or none."""

    matrix: Csr | StencilRows
    excess: NDArray[Any]
    """The rows' sums, which a diagonal gives only to within rounding."""
    shape: tuple[int, ...]
    is_symmetric: bool
    cells: Indices | slice
    """For each point, the number of its cell in C's order."""
    finer_strengths: Values | float = 0.0
    """For each point, the strongest link of those that it stands for on the level before."""

    def coarser(self, axes: tuple[int, ...], is_swept: bool = True) -> tuple[Indices, "Network"]:
        """Halve some axes. Returns each point's group, or -1 if it has no links; and the level of the groups.

        Here a speck of a good conductor may be one point, with only weak links. Sweeps on the level before cannot move
        it. So unless this level `is_swept` too, it keeps its strength, joins no other good conductor, and has a group
        even if it has no links at all.
        """
        size, shape = len(self.matrix), tuple(-(-n // (1 + (a in axes))) for a, n in enumerate(self.shape))
        boxes = np.zeros((), np.int32)
        for axis, length in enumerate(self.shape):
            boxes = np.add.outer(boxes * shape[axis], np.arange(length, dtype=np.int32) >> (axis in axes))
        boxes = boxes.ravel()[self.cells]

        of, first, following = (np.empty(size, np.int32) for _ in range(3))
        groups = _Groups(of, first, following, np.empty(size))
        strengths = np.full(size, 0.0 if is_swept else self.finer_strengths)
        sizes = np.full(size, not is_swept, np.int8)
        _join(groups, self.matrix, self.excess, boxes, strengths, sizes, 2 ** len(axes))
        _number(counted := np.zeros(1, np.int64), groups, sizes)
        count = int(counted[0])
        matrix, excess = Csr.blank(count, count, self.matrix.most_entries), np.empty(count)
        _sum_links(matrix, excess, unmarked(count), groups, self.matrix, self.excess, self.is_symmetric)
        first = first[:count]
        return of, Network(matrix.trimmed(), excess, shape, self.is_symmetric, boxes[first], strengths[first])


@dataclass(frozen=True, eq=False)
class _Groups:
    of: Indices
    """Each point's group, or -1. Until they are numbered: an earlier point of its group, or itself if there is none."""
    first: Indices
    following: Indices
    """Each group's first point; and for each point the next in its group, or -1."""
    resistances: Values
    """One over each point's strongest link within its group, or 0 if it has none."""

    @contextmanager
    def members(self: Any, group: Word) -> Iterator[Word]:
        """In an `array_routine`, a loop over a group's points."""
        member = group.code.variable(self.first[group])
        with group.code.forever() as leave_if:
            leave_if(member < 0)
            yield member
            member.set(self.following[member])


def _root(code: FunctionBuilder, parents: Any, point: Word) -> Word:
    found = code.variable(point)
    with code.forever() as leave_if:
        leave_if(parents[found] == found)
        found.set(parents[found])
    return found


@array_routine
def _join(
    code: FunctionBuilder, groups: Any, matrix: Any, excess: Any, boxes: Any, strengths: Any, sizes: Any, largest: Word
) -> None:
    """Join the parts of each box, link by link. A poor conductor joins one good one, and then cannot join another.

    Each part's strongest link and its size are kept at its first point. A point with no links keeps the size that it
    is given, and 0 leaves it out.
    """
    parents = groups.of
    with code.loop(0, boxes.size) as i:
        strongest, size = RealVariable(code, most(excess[i], strengths[i])), code.variable(sizes[i])
        with matrix.row(i) as (j, entry):
            strongest.set(most(-entry, strongest))
            size.set(code.choose(j == i, size, 1))
        parents[i], strengths[i], sizes[i] = i, strongest, size
    with code.loop(0, boxes.size) as i:
        inner = RealVariable(code, 0.0)
        with matrix.row(i) as (j, entry), code.when((boxes[j] == boxes[i]) & (entry < 0)):
            ours, theirs = _root(code, parents, i), _root(code, parents, j)
            with code.when(ours != theirs):
                tie, together = least(excess[i], excess[j]) - entry, sizes[ours] + sizes[theirs]
                is_strong = tie > _JOINING * least(strengths[ours], strengths[theirs])
                with code.when(is_strong & (together <= largest) & (sizes[theirs] > 0)):
                    root, strength = code.least(ours, theirs), most(strengths[ours], strengths[theirs])
                    parents[ours], parents[theirs], sizes[root], strengths[root] = root, root, together, strength
            inner.set(where(parents[ours] == parents[theirs], most(-entry, inner), inner))
        groups.resistances[i] = where(inner > 0, 1 / inner, 0.0)


@array_routine
def _number(code: FunctionBuilder, counted: Any, groups: Any, sizes: Any) -> None:
    """A point's parent comes before it, and so has its group's number already."""
    count = code.variable(0)
    with code.loop(0, sizes.size) as i, code.builder.if_else((groups.of[i] == i).value) as (if_first, otherwise):
        with if_first:
            groups.of[i], groups.first[count], groups.following[i] = code.choose(sizes[i] > 0, count, -1), i, -1
            count.set(count + code.least(sizes[i], 1))
        with otherwise:
            groups.of[i] = group = groups.of[groups.of[i]]
            first = groups.first[group]
            groups.following[i], groups.following[first] = groups.following[first], i
    counted[0] = count


def _mutual(code: FunctionBuilder, matrix: Any, i: Word, j: Word, link: Real, is_symmetric: Word) -> Real:
    """The part of a link that the opposite one shares. The rest convects."""
    mutual = RealVariable(code, link)
    with code.when(is_symmetric == 0):
        back = RealVariable(code, 0.0)
        with matrix.row(j) as (column, entry):
            back.set(where(column == i, -entry, back))
        mutual.set(least(most(least(link, back), 0.0), most(link, back)))
    return mutual


@array_routine
def _sum_links(
    code: FunctionBuilder, coarse: Any, sums: Any, marks: Any, groups: Any, matrix: Any, excess: Any, is_symmetric: Word
) -> None:
    """Write the groups' matrix, and its rows' sums."""
    writer = RowWriter(code, coarse, marks)
    with writer.rows() as group:
        lowest, total, links = RealVariable(code, inf), RealVariable(code, 0.0), RealVariable(code, 0.0)
        with groups.members(group) as i:
            lowest.set(least(excess[i], lowest))
        with groups.members(group) as i:
            # What a point has of excess beyond the others, as at a wall, acts through half its link to them.
            more, resistance = excess[i] - lowest, groups.resistances[i]
            total.set(total + excess[i] - more * least(more * resistance / (more * resistance + 2), 0.5))
            with matrix.row(i) as (j, entry), code.when((other := groups.of[j]) != group):
                mutual = _mutual(code, matrix, i, j, -entry, is_symmetric)
                share = where(mutual > 0, most(2 / (2 + mutual * (resistance + groups.resistances[j])), 0.5), 0.5)
                link = mutual * (share - 1) - entry
                with code.builder.if_else((other < 0).value) as (if_unlinked, otherwise):
                    with if_unlinked:
                        total.set(total + link)
                    with otherwise:
                        writer.add(other, -link)
                        links.set(links + link)
        sums[group] = total
        writer.append(group, total + links)
