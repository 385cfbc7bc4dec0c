"""How the stages of a kernel become loops: which are split or jammed, and what each loop prefetches."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from math import prod

from tricore.axes import ZERO, Vector, along, plus
from tricore.box import Box
from tricore.compiler.llvm.loop_body import READS, Row, source
from tricore.compiler.llvm.ordering import is_crowded
from tricore.compiler.llvm.rows import Prefetch
from tricore.compiler.passes import Stage, along_rows
from tricore.compiler.stencil import Stencil
from tricore.language.graph import Array, Node, moved, node, replaced, walk

POINT = Box(ZERO, (1, 1, 1))
#: On a block of fewer points, narrow and jammed loops do not repay their compile time.
_SMALLEST_BLOCK = 1 << 18
#: A stage over more rows than this takes differences of several arrays, or along both of the slower axes.
_ROWS_OF_A_STAGE = 10
#: A last loop over more rows than this is split into loops over at most so many.
_MOST_ROWS, _ROWS_OF_A_PART = 24, 18
#: A ring costs a store and a load, so a part gets one only if it reads at least this many rows of each array.
_FEWEST_ROWS = 4
#: For each number of vector registers, the most operations of a stage whose two copies fit them.
_LARGEST_JAMMED = {16: 24, 32: 64}
#: Stages prefetch for the whole kernel if they have so many operations, and so many times those of its last loop.
_LONG_STAGES, _LONGER = 128, 4


def with_fission(stencil: Stencil, stages: Sequence[Stage]) -> list[Stage]:
    """Split stages into parts that share neither work nor loads, if they would crowd the registers or read many rows.

    Each part can then be jammed along its own axis.
    """

    def is_split(bodies: list[Node]) -> bool:
        return is_crowded(bodies) or (prod(stencil.block) >= _SMALLEST_BLOCK and len(_rows(bodies)) > _ROWS_OF_A_STAGE)

    return [part for stage in stages for part in (_parts(stage) if is_split([*stage.rings.values()]) else [stage])]


def _parts(stage: Stage) -> list[Stage]:
    parts: list[dict[int, Node]] = []
    for number, body in stage.rings.items():
        nodes = set(along_rows([body]))
        related = [part for part in parts if not nodes.isdisjoint(walk(part.values()))]
        merged = {other: root for part in related for other, root in part.items()} | {number: body}
        parts = [*(part for part in parts if part not in related), merged]
    return [Stage(rings, stage.around) for rings in parts]


def _rows(roots: Sequence[Node]) -> set[Row]:
    return {source(n)[0] for n in walk(roots) if n.op in READS}


def with_narrow_loops(stencil: Stencil, stages: list[Stage], roots: list[Node]) -> tuple[list[Stage], list[Node]]:
    """If the last loop reads too many rows, give its differences across rows stages of their own.

    A wide loop's rows have left the first cache by its next pass. A narrow one finds all but one of them there.
    """
    if not stages or prod(stencil.block) < _SMALLEST_BLOCK or len(_rows(roots)) <= _MOST_ROWS:
        return stages, roots
    rows: dict[Node, set[Row]] = {}
    for n in walk(roots):
        rows[n] = {source(n)[0]} if n.op in READS else set().union(*(rows[arg] for arg in n.args))

    def is_part(n: Node) -> bool:
        fewest = min(Counter(row.holder for row in rows[n]).values(), default=0)
        return n.kind == "real" and len(rows[n]) <= _ROWS_OF_A_PART and fewest >= _FEWEST_ROWS

    parts = filter(is_part, walk(roots, opaque=is_part))
    numbers = dict(zip(parts, count(sum(len(stage.rings) for stage in stages))))
    loops: dict[frozenset[Array | int], dict[int, Node]] = defaultdict(dict)
    for part, number in numbers.items():
        loops[frozenset(row.holder for row in rows[part])][number] = part
    readers = {part: node("ring", value=(number, ZERO)) for part, number in numbers.items()}
    return [*stages, *(Stage(rings, POINT) for rings in loops.values())], replaced(roots, readers)


def jammed_axis(stencil: Stencil, stage: Stage, registers: int) -> int | None:
    """The axis, 0 or 1, along which one iteration of a stage computes two rows that share their loads; or None."""
    bodies = list(stage.rings.values())
    rows, operations = _rows(bodies), sum(bool(n.args) for n in along_rows(bodies))
    shared = [
        sum(row._replace(dx=row.dx + 1) in rows for row in rows),
        sum(row._replace(dy=row.dy + 1) in rows for row in rows),
    ]
    is_worthwhile = prod(stencil.block) >= _SMALLEST_BLOCK and 2 * max(shared) > len(rows)
    return shared.index(max(shared)) if is_worthwhile and operations <= _LARGEST_JAMMED[registers] else None


def copies(stage: Stage, offsets: Sequence[Vector]) -> tuple[list[Node], list[Row]]:
    """A stage's expressions at each of some offsets, and the rows of the rings that they are stored in."""
    bodies = list(stage.rings.values())

    def at(leaf: Node, offset: Vector) -> Node:
        is_ring = leaf.op == "ring"
        return node("ring", value=(leaf.value[0], plus(leaf.value[1], offset))) if is_ring else moved(leaf, offset)

    leaves = [n for n in walk(bodies) if not n.args]
    values = [body for offset in offsets for body in replaced(bodies, {n: at(n, offset) for n in leaves})]
    return values, [Row(number, dx, dy) for dx, dy, _ in offsets for number in stage.rings]


def prefetches(stencil: Stencil, stages: Sequence[Stage], roots: Sequence[Node], planes: int) -> list[list[Prefetch]]:
    """For each stage and then the last loop, what to fetch while it computes a row. `planes` advance together.

    Hardware prefetchers lose track of loops that interrupt each other. So each loop fetches the next row of the arrays
    whose planes it is the first to touch.

    Memory is idle during a long loop, and the short loops then wait for it. So where the stages have most of the
    arithmetic, they instead share out the rows that the next plane will be the first to touch.
    """
    stored = [Row(array) for array, _ in stencil.trace.stores if array.slot not in stencil.streamed]
    loops = [*((s.around, list(s.rings.values())) for s in stages), (POINT, list(roots))]
    touched = [list(_streams(stencil, bodies)) for _, bodies in loops]
    touched[-1] += stored
    leads = [around.hi[0] - 1 for around, _ in loops]
    fronts: dict[Array | int, int] = {}
    for lead, rows in zip(leads, touched, strict=True):
        for row in rows:
            fronts[row.holder] = max(fronts.get(row.holder, lead + row.dx), lead + row.dx)

    work = [0 if around == POINT else len(along_rows(bodies)) for around, bodies in loops]
    last_work = sum(len(along_rows(bodies)) for around, bodies in loops if around == POINT)
    found: list[list[Prefetch]] = [[] for _ in loops]
    if sum(work) >= max(_LONG_STAGES, _LONGER * last_work):
        for holder, front in fronts.items():
            k = max(range(len(loops)), key=lambda k: work[k] / (len(found[k]) + 1))
            found[k].append(Prefetch(Row(holder, front + planes - leads[k]), 2))
        return found
    dx, dy, _ = along(0, planes) if stencil.block[1] == 1 else along(1, 1)
    for lead, rows, fetched in zip(leads, touched, found, strict=True):
        last = {row.holder: row for row in sorted(rows) if lead + row.dx == fronts[row.holder]}
        fetched += [Prefetch(Row(row.holder, row.dx + dx, row.dy + dy), 1) for row in last.values()]
    return found


def _streams(stencil: Stencil, roots: Sequence[Node]) -> Iterator[Row]:
    """The rows that a loop reads of arrays that may be large. `Rows` prefetches the streamed ones itself."""
    for n in walk(roots):
        if n.op == "load" and n.value.axes[0] and n.value.axes[2] and n.value.array.slot not in stencil.streamed:
            yield source(n)[0]
