"""The immutable expression graph. Nodes are interned, so equal subexpressions are one object.

Leaves, with their `value`:

    const    a Python number
    number   the position of a run-time number's word among the kernel's: a double or, for the kind "int", an integer
    index    (axis, offset): the global index
    load     a `Load`. Its kind follows from the field's dtype.

`shift` is its argument at the point `value` away. Every other operation is elementwise. Integers have 64 bits, and
wrap around. There are no complex nodes: a complex value is two real ones.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

from tricore.axes import ZERO, Vector, only, plus

Kind = Literal["real", "int", "bool"]


class Array(NamedTuple):
    """One component of one field. The slot numbers the distinct fields of a call or a round.

    A complex field's component k is two arrays: 2k for the real part, and 2k + 1 for the imaginary one.
    """

    slot: int
    component: int


class Load(NamedTuple):
    array: Array
    offset: Vector
    axes: tuple[bool, ...]
    """The axes that the field varies along. A profile ignores offsets on the others."""


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    op: str
    args: tuple["Node", ...]
    value: Any
    kind: Kind


_interned: WeakValueDictionary[tuple[object, ...], Node] = WeakValueDictionary()


def node(op: str, *args: Node, value: Any = None, kind: Kind = "real") -> Node:
    # By repr, 0.0 differs from -0.0 and NaN equals itself.
    key = (op, args, repr(value) if op == "const" else value, kind)
    return _interned.get(key) or _interned.setdefault(key, Node(op, args, value, kind))


def rebuilt(old: Node, args: Sequence[Node]) -> Node:
    return old if tuple(args) == old.args else node(old.op, *args, value=old.value, kind=old.kind)


def walk(roots: Iterable[Node], opaque: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node once, after its arguments, without looking inside the opaque ones."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[Any] = list(roots)[::-1]  # None lies on top of a node whose arguments are being visited.
    while stack:
        if (current := stack.pop()) is None:
            order.append(stack.pop())
        elif current not in seen:
            seen.add(current)
            if current.args and not (opaque and opaque(current)):
                stack += (current, None, *current.args[::-1])
            else:
                order.append(current)
    return order


def walk_by_levels(roots: Iterable[Node], opaque: Callable[[Node], bool]) -> list[Node]:
    """The nodes of `walk`, ordered by their distance from the roots, farthest first."""
    levels = dict.fromkeys(walk(roots, opaque), 0)
    for user in reversed(levels):
        for arg in () if opaque(user) else user.args:
            levels[arg] = max(levels[arg], levels[user] + 1)
    return sorted(levels, key=levels.__getitem__, reverse=True)


def replaced(roots: Sequence[Node], new: Mapping[Node, Node]) -> list[Node]:
    return rewrite(roots, lambda old, args: new.get(old) or rebuilt(old, args))


def rewrite(roots: Sequence[Node], rule: Callable[[Node, list[Node]], Node]) -> list[Node]:
    """Replace each node, from the leaves up, by `rule(node, its replaced arguments)`."""
    new: dict[Node, Node] = {}
    for old in walk(roots):
        new[old] = rule(old, [new[arg] for arg in old.args])
    return [new[root] for root in roots]


def moved(root: Node, offset: Vector) -> Node:
    """An expression at another point, with the offset pushed down to its leaves and shifts."""
    new: dict[Node, Node] = {}
    for old in walk([root], opaque=lambda n: n.op == "shift"):
        match old.op:
            case "load":
                array, start, axes = old.value
                new[old] = node("load", value=Load(array, only(plus(start, offset), axes), axes), kind=old.kind)
            case "index":
                axis, start = old.value
                new[old] = node("index", value=(axis, start + offset[axis]), kind="int")
            case "shift":
                new[old] = shifted(old.args[0], plus(old.value, offset))
            case _:
                new[old] = rebuilt(old, [new[arg] for arg in old.args])
    return new[root]


def shifted(root: Node, offset: Vector) -> Node:
    """An expression at another point, kept whole so that the compiler can stage it."""
    return root if offset == ZERO else node("shift", root, value=offset, kind=root.kind)


def at_offset(root: Node, offset: Vector) -> Node:
    """An expression at another point. A real stencil is shifted, to be computed once; anything else is moved."""
    nodes = walk([root])
    if any(n.op == "latest" for n in nodes):  # Whether a read sees the value just written depends on its final offset.
        return moved(inlined([root])[0], offset)
    is_stencil = len({n.value.offset for n in nodes if n.op == "load"}) > 1 or any(n.op == "shift" for n in nodes)
    return (shifted if is_stencil and root.kind == "real" else moved)(root, offset)


def inlined(roots: Sequence[Node]) -> list[Node]:
    """The same expressions with no shifts left."""
    return rewrite(roots, lambda n, args: moved(args[0], n.value) if n.op == "shift" else rebuilt(n, args))
