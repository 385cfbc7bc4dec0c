"""What a kernel reads and writes, and whether the two can collide."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tricore.axes import ZERO, Vector, only, plus
from tricore.language.graph import Array, Node, walk

Reads = Mapping[Array, frozenset[Vector]]


def reads(roots: Sequence[Node]) -> Reads:
    """The offsets at which each array is read, through all shifts."""
    places = dict.fromkeys(roots, frozenset([ZERO]))
    found: dict[Array, set[Vector]] = defaultdict(set)
    for user in reversed(walk(roots)):
        here = places.pop(user)
        if user.op == "load":
            array, offset, axes = user.value
            found[array] |= {only(plus(place, offset), axes) for place in here}
        if user.op == "shift":
            here = frozenset(plus(place, user.value) for place in here)
        for arg in user.args:
            if (known := places.setdefault(arg, here)) is not here:
                places[arg] = known | here
    return {array: frozenset(found[array]) for array in sorted(found)}


def lands_on(points: range, offset: int, length: int, periodic: bool) -> bool:
    """Whether, on one axis, a read at `offset` from one of `points` can land on one of `points`."""
    if not points:
        return False
    span = points[-1] - points[0]
    distances = (offset % length, offset % length - length) if periodic else (offset,)
    return any(distance % points.step == 0 and abs(distance) <= span for distance in distances)
