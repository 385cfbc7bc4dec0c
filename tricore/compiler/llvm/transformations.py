"""Which transformations a kernel's loops get on a CPU, and why."""

from collections import Counter
from math import ceil, prod
from typing import NamedTuple

from tricore.compiler.llvm.target import Target
from tricore.compiler.stencil import Stencil, lowered
from tricore.language.graph import Node, walk

#: Jammed planes share their loads along axis 0. For each number of planes, the largest graph that fits the registers.
_LARGEST_JAMMED = {4: 32, 2: 150}
#: In two dimensions a plane is one row, so there are fewer addresses and shared loads to hold.
_LARGEST_JAMMED_ROWS = {4: 64, 2: 150}
#: On a block of fewer points, unroll-and-jam does not repay its compile time.
SMALLEST_JAMMED_BLOCK = 1 << 12
#: Tiny graphs are unrolled by three, since the three vectors that a row carries then return to their own registers.
_LARGEST_UNROLLED, _UNROLLED = 32, 3
#: That takes rows, and a block, of at least so many points.
_SHORTEST_UNROLLED, _SMALLEST_UNROLLED = 256, 1 << 18
#: The smallest L1 data cache in common use, in bytes.
_SMALLEST_FIRST_CACHE = 32 << 10
#: Strips of fewer bytes than this lose more at their ends than they gain from L1.
_SHORTEST_STRIP = 384


class Decision(NamedTuple):
    applied: bool
    legal: bool
    factor: int
    reason: str


def unrolling(stencil: Stencil, roots: list[Node], wanted: int | None) -> Decision:
    """Decide how many vectors of a row one iteration of the inner loop computes."""
    if wanted is not None:
        return Decision(wanted > 1, True, wanted, f"it was set to {wanted}")
    nodes = walk(roots)
    if len(nodes) > _LARGEST_UNROLLED or any(n.op == "ring" for n in nodes):
        return Decision(False, True, 1, "a core overlaps successive vectors by itself")
    if stencil.lattice[2][1] > 1 or not any(n.op == "load" and n.value.offset[2] for n in nodes):
        return Decision(False, True, 1, "successive vectors share no load")
    if stencil.has_short_rows or stencil.block[2] < _SHORTEST_UNROLLED or prod(stencil.block) < _SMALLEST_UNROLLED:
        return Decision(False, True, 1, "the rows are too short, or too few, to repay the compiling")
    return Decision(True, True, _UNROLLED, "the loop's own instructions would be much of its work")


def jamming(stencil: Stencil, roots: list[Node], wanted: int | None) -> Decision:
    """Decide how many planes one iteration computes (unroll-and-jam). `roots` are those left after staging."""
    nodes = walk(roots)
    if any(n.op == "ring" for n in nodes):
        return Decision(False, False, 1, "a staged kernel jams only the loops that fill its rings")
    if stencil.lattice[0][1] > 1:
        return Decision(False, False, 1, "over= skips planes")
    if stencil.block[0] == 1:
        return Decision(False, False, 1, "the block has one plane")
    if wanted is not None:
        return Decision(wanted > 1, True, wanted, f"it was set to {wanted}")
    columns = Counter((n.value.array, n.value.offset[1:]) for n in nodes if n.op == "load")
    shares_loads = max(columns.values(), default=0) > 1
    if not (shares_loads or stencil.has_short_rows):
        return Decision(False, True, 1, "neighbouring planes share no load")
    if prod(stencil.block) < SMALLEST_JAMMED_BLOCK:
        return Decision(False, True, 1, "the block is too small to repay the compiling")
    reason = "neighbouring planes share loads" if shares_loads else "its rows are too short to keep a core busy"
    largest = _LARGEST_JAMMED_ROWS if stencil.block[1] == 1 else _LARGEST_JAMMED
    if planes := max((planes for planes, most in largest.items() if len(nodes) <= most), default=0):
        return Decision(True, True, planes, reason)
    return Decision(False, True, 1, f"{len(nodes)} operations a plane would crowd the registers")


def _overflow(stencil: Stencil, roots: list[Node], planes: int, cache: int) -> int:
    """The bytes that one pass along a row touches, if they overflow a cache and the next pass rereads half; else 0."""
    touched = [(n.value.array, *n.value.offset[:2]) for n in walk(roots) if n.op == "load" and n.value.axes[2]]
    touched += [(array, 0, 0) for array, _ in stencil.trace.stores]
    rows = {(array, dx + plane, dy) for array, dx, dy in touched for plane in range(planes)}
    read_again = sum((array, dx, dy - 1) in rows for array, dx, dy in rows)
    size, is_strided = stencil.block[2] * len(rows) * stencil.itemsize, any(stride > 1 for _, stride in stencil.lattice)
    return size if size > 2 * cache // 3 and 2 * read_again >= len(rows) and not is_strided else 0


def may_gain_from_strips(stencil: Stencil) -> bool:
    """Whether the tuner should time strips. It ignores this rank's CPU, since all ranks must time the same tilings."""
    stages, roots = lowered(stencil, has_fma=True)
    planes = jamming(stencil, roots, stencil.jam).factor
    return not stages and _overflow(stencil, roots, planes, _SMALLEST_FIRST_CACHE) > 0


def strip_columns(stencil: Stencil, roots: list[Node], planes: int, target: Target) -> int | None:
    """The length of the strips that rows are cut into, so that the next pass finds them in L1; or None."""
    if not (size := stencil.strip_cache and _overflow(stencil, roots, planes, stencil.strip_cache)):
        return None
    lanes, strips = target.vector_bytes // stencil.itemsize, ceil(size / (stencil.strip_cache // 2))
    length = ceil(stencil.block[2] / strips / lanes) * lanes
    return length if length * stencil.itemsize >= _SHORTEST_STRIP else None
