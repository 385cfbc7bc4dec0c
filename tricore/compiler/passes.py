"""Passes on the graph, for any back end.

Fusing is the only pass that changes rounding. It comes first and never looks through a shift, so the staged
and the inlined form of a kernel have the same bits.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tricore.axes import ZERO
from tricore.box import Box, hull
from tricore.language.graph import Node, node, rebuilt, rewrite, uses, walk


def fused(roots: Sequence[Node]) -> list[Node]:
    """Turn each product that feeds only a sum into a fused multiply-add."""
    count = uses(roots)

    def rule(old: Node, args: list[Node]) -> Node:
        if old.op in ("add", "subtract") and old.kind == "real":
            left, right = (arg.op == "multiply" and count[arg] == 1 for arg in old.args)
            signed = (lambda n: n) if old.op == "add" else (lambda n: node("negative", n))
            if right:
                return node("fma", signed(args[1].args[0]), args[1].args[1], args[0])
            if left:
                return node("fma", *args[0].args, signed(args[1]))
        return rebuilt(old, args)

    return rewrite(roots, rule)


@dataclass(frozen=True)
class Stage:
    """Expressions that are computed once per point into ring buffers, for later stages to read."""

    rings: dict[int, Node]
    """By ring number. A leaf `ring` with the value (number, offset) reads one."""
    around: Box
    """The offsets from the kernel's points at which they are needed."""


def staged(roots: Sequence[Node]) -> tuple[list[Stage], list[Node]]:
    """Give each shifted expression a ring. Returns the stages, in order, and the roots that read them."""
    order = walk(roots)
    wanted = {n.args[0] for n in order if n.op == "shift"}
    numbers = {n: number for number, n in enumerate(n for n in order if n in wanted)}
    bodies: list[Node] = []

    def rule(old: Node, args: list[Node]) -> Node:
        new = node("ring", value=(numbers[old.args[0]], old.value)) if old.op == "shift" else rebuilt(old, args)
        if old not in numbers:
            return new
        bodies.append(new)
        return node("ring", value=(numbers[old], ZERO))

    final = rewrite(roots, rule)
    inputs = [[n.value for n in walk([body]) if n.op == "ring"] for body in bodies]

    needed: dict[int, list[Box]] = defaultdict(list)
    for ring, offset in (n.value for n in walk(final) if n.op == "ring"):
        needed[ring].append(Box(ZERO, (1, 1, 1)).moved(offset))
    for user in reversed(range(len(bodies))):
        for ring, offset in inputs[user]:
            needed[ring].append(hull(needed[user]).moved(offset))

    # Rings of one level do not read each other, so those with the same extent share a loop and its loads.
    levels: list[int] = []
    groups: dict[tuple[int, Box], dict[int, Node]] = defaultdict(dict)
    for ring, body in enumerate(bodies):
        levels.append(1 + max((levels[other] for other, _ in inputs[ring]), default=0))
        groups[levels[ring], hull(needed[ring])][ring] = body
    return [Stage(groups[key], key[1]) for key in sorted(groups)], final


_FREE = {"const", "number", "index", "load", "shift", "negative", "absolute", "where", "real"}


def flops(roots: Sequence[Node]) -> int:
    """Floating-point operations per point. A function counts as one, and a shifted expression once."""
    varying: set[Node] = set()
    for n in walk(roots):
        if n.op in ("load", "index") or not varying.isdisjoint(n.args):
            varying.add(n)
    return sum(1 + (n.op == "fma") for n in varying if n.kind == "real" and n.op not in _FREE)
