"""Central and staggered finite differences of any expression."""

from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from functools import cache, reduce
from math import prod
from operator import add

from tricore.axes import USED, ZERO, Vector, along
from tricore.errors import TricoreError
from tricore.language.expression import Expression, Refusal, convert
from tricore.language.graph import Node, inlined, moved, shifted, walk
from tricore.language.trace import current

ORDERS = range(2, 17, 2)


@cache
def difference_weights(derivative: int, order: int, staggered: bool = False) -> tuple[float, ...]:
    """The weights that `d` and `d2` give to the points on the positive side, nearest first.

    The points lie at 1, 2, … or, staggered, at ½, 1½, … for a spacing of 1. A first derivative gives the
    points opposite the negated weights. A second gives them the same, and the centre -2 times their sum.

    >>> difference_weights(1, 4)
    (0.6666666666666666, -0.08333333333333333)
    """
    if order not in ORDERS or derivative not in (1, 2) or (staggered and derivative == 2):
        raise TricoreError(
            "There are weights for first derivatives and centred second ones, of an even order from 2 to 16; "
            f"not for derivative={derivative!r}, order={order!r}, staggered={staggered!r}."
        )
    points = [k + (Fraction(1, 2) if staggered else 1) for k in range(int(order) // 2)]
    # Each pair of points gives an estimate whose error is a series in x². Extrapolate them to x = 0.
    lagrange = [prod(Fraction(y * y, y * y - x * x) for y in points if y != x) for x in points]
    return tuple(float(w / (2 * x if derivative == 1 else x * x)) for w, x in zip(lagrange, points, strict=True))


def _weights(derivative: int, order: int, staggered: bool = False) -> tuple[float, ...]:
    if not isinstance(order, Expression) and order in ORDERS:
        return difference_weights(derivative, order, staggered)
    raise Refusal("needs an even order from 2 to 16 for a derivative, as a constant or a keyword-only argument.")


class _Neighbours:
    """An expression at the points around this one."""

    def __init__(self, e: object) -> None:
        self.root = convert(e, "real")
        nodes = walk([self.root])
        several_points = len({n.value.offset for n in nodes if n.op == "load"}) > 1
        self.is_stencil = several_points or any(n.op == "shift" for n in nodes)
        if any(n.op == "latest" for n in nodes):
            # Whether a read sees the value just written depends on its final offset.
            self.root, self.is_stencil = inlined([self.root])[0], False

    def __getitem__(self, offset: Vector) -> Expression:
        place: Node = (shifted if self.is_stencil else moved)(self.root, offset)
        return Expression(place)


def _total(terms: Iterable[Expression]) -> Expression:
    return reduce(add, terms)


def d(e: object, axis: int, order: int = 2, shift: float = 0) -> Expression:
    """The first derivative along an axis, scaled by the spacing.

    With `shift=0.5` or `shift=-0.5` it is the derivative half a cell ahead or behind, so that
    `d(d(u, 0, shift=0.5), 0, shift=-0.5)` is a second derivative centred on this point.
    """
    if shift not in (0, 0.5, -0.5):
        raise Refusal(f"asks for a derivative with shift={shift!r}. Use 0, 0.5 or -0.5.")
    at, axis = _Neighbours(e), current().axis(axis)
    spacing = current().spacing[axis]
    return _total(
        weight / spacing * (at[along(axis, k - (shift < 0))] - at[along(axis, (shift > 0) - k)])
        for k, weight in enumerate(_weights(1, order, shift != 0), start=1)
    )


def _second(e: object, axes: Iterable[int], order: int) -> Expression:
    """The sum of second derivatives. Axes of equal spacing share their multiplications."""
    at, weights = _Neighbours(e), _weights(2, order)
    pairs: dict[float, list[Expression]] = defaultdict(list)
    centre = 0.0
    for axis in axes:
        for k, weight in enumerate(weights, start=1):
            scaled = weight / current().spacing[axis] ** 2
            pairs[scaled].append(at[along(axis, k)] + at[along(axis, -k)])
            centre -= 2 * scaled
    return _total([centre * at[ZERO], *(weight * _total(group) for weight, group in pairs.items())])


def d2(e: object, axis: int, order: int = 2) -> Expression:
    """The second derivative along an axis, scaled by the spacing."""
    return _second(e, [current().axis(axis)], order)


def laplacian(e: object, order: int = 2) -> Expression:
    """The sum of the second derivatives along all axes."""
    return _second(e, USED[current().ndim], order)
