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
    """Gives an expression's value at any offset from the point."""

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


def d(e: object, axis: int, order: int = 2, shift: float = 0) -> Expression:
    """Return the first derivative of the expression `e` along `axis`, scaled by the spacing.

    `order` is the order of accuracy: even, from 2 to 16. With `shift=0.5` or `shift=-0.5` the derivative is taken half
    a cell ahead or behind, so `d(d(u, 0, shift=0.5), 0, shift=-0.5)` is centred on this point. Any other axis, order or
    shift raises `KernelError`.
    """
    if shift not in (0, 0.5, -0.5):
        raise Refusal(f"asks for a derivative with shift={shift!r}. Use 0, 0.5 or -0.5.")
    at, axis = _Neighbours(e), current().axis(axis)
    spacing = current().spacing[axis]
    terms = (
        weight / spacing * (at[along(axis, k - (shift < 0))] - at[along(axis, (shift > 0) - k)])
        for k, weight in enumerate(_weights(1, order, shift != 0), start=1)
    )
    return reduce(add, terms)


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
    return reduce(add, [centre * at[ZERO], *(weight * reduce(add, group) for weight, group in pairs.items())])


def d2(e: object, axis: int, order: int = 2) -> Expression:
    """Return the second derivative of `e` along `axis`, as in `d2(u, 0, order=8)`. The arguments are as for `d`."""
    return _second(e, [current().axis(axis)], order)


def laplacian(e: object, order: int = 2) -> Expression:
    """Return the sum of `d2(e, axis, order)` over all axes, as in `new[...] = u + dt * laplacian(u, order=4)`."""
    return _second(e, USED[current().ndim], order)
