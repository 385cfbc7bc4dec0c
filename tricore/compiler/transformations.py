"""Which transformations a kernel's loops get on a CPU, and why."""

from collections import Counter
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from tricore.language.graph import Node, walk

if TYPE_CHECKING:
    from tricore.compiler.stencil import Stencil

#: Planes that are computed at once share their column of loads. For each number, the most nodes that registers allow.
_LARGEST_JAMMED = {4: 32, 2: 120}
#: On a block of fewer points, that does not repay the time to compile it.
SMALLEST_JAMMED_BLOCK = 1 << 17


class Decision(NamedTuple):
    applied: bool
    legal: bool
    factor: int
    reason: str


def unrolling(stencil: "Stencil") -> Decision:
    """Vectors of a row in one pass of the inner loop."""
    if stencil.unroll is None:
        return Decision(False, True, 1, "it is done only when set: a core overlaps successive vectors by itself")
    return Decision(stencil.unroll > 1, True, stencil.unroll, f"it was set to {stencil.unroll}")


def jamming(stencil: "Stencil", roots: list[Node], wanted: int | None) -> Decision:
    """Unroll-and-jam: planes of axis 0 in one pass of the inner loop. `roots` are those that remain after staging."""
    nodes = walk(roots)
    if any(n.op == "ring" for n in nodes):
        return Decision(False, False, 1, "a staged kernel fills its rings a plane at a time")
    if stencil.lattice[0][1] > 1:
        return Decision(False, False, 1, "over= skips planes")
    if stencil.block[0] == 1:
        return Decision(False, False, 1, "the block has one plane")
    if wanted is not None:
        return Decision(wanted > 1, True, wanted, f"it was set to {wanted}")
    columns = Counter((n.value.array, n.value.offset[1:]) for n in nodes if n.op == "load")
    if max(columns.values(), default=0) < 2:
        return Decision(False, True, 1, "neighbouring planes share no load")
    if prod(stencil.block) < SMALLEST_JAMMED_BLOCK:
        return Decision(False, True, 1, "the block is too small to repay the compiling")
    if planes := max((planes for planes, most in _LARGEST_JAMMED.items() if len(nodes) <= most), default=0):
        return Decision(True, True, planes, "neighbouring planes share loads")
    return Decision(False, True, 1, f"{len(nodes)} operations a plane would crowd the registers")
