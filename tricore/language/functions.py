"""The functions that kernels call: elementwise ones, with NumPy's names, and reductions."""

from collections.abc import Callable

from tricore.language.expression import Expression, apply, convert
from tricore.language.graph import node
from tricore.language.trace import Reduction, current


def _apply(name: str, *values: object) -> Expression:
    current()  # Outside a kernel, this raises an error that recommends NumPy.
    return apply(name, *values)


def _unary(name: str) -> Callable[[object], Expression]:
    def function(x: object, /) -> Expression:
        return _apply(name, x)

    function.__name__, function.__doc__ = name, f"`numpy.{name}`, inside a kernel."
    return function


def _binary(name: str) -> Callable[[object, object], Expression]:
    def function(a: object, b: object, /) -> Expression:
        return _apply(name, a, b)

    function.__name__, function.__doc__ = name, f"`numpy.{name}`, inside a kernel."
    return function


abs, sign, sqrt, square = map(_unary, ("absolute", "sign", "sqrt", "square"))
floor, ceil, isnan, isfinite = map(_unary, ("floor", "ceil", "isnan", "isfinite"))
exp, expm1, log, log1p, log2, log10 = map(_unary, ("exp", "expm1", "log", "log1p", "log2", "log10"))
sin, cos, tan, sinh, cosh, tanh = map(_unary, ("sin", "cos", "tan", "sinh", "cosh", "tanh"))
arcsin, arccos, arctan, logical_not = map(_unary, ("arcsin", "arccos", "arctan", "logical_not"))
maximum, minimum, power, hypot, arctan2 = map(_binary, ("maximum", "minimum", "power", "hypot", "arctan2"))
logical_and, logical_or = map(_binary, ("logical_and", "logical_or"))


def where(condition: object, a: object, b: object, /) -> Expression:
    """Return `a` where the condition holds and `b` elsewhere, as in `where(u > 0, u, 0)`. Both are computed."""
    return _apply("where", condition, a, b)


def clip(x: object, low: object, high: object, /) -> Expression:
    """Return `x`, limited to the range from `low` to `high`, as in `clip(u, 0, 1)`."""
    return minimum(maximum(x, low), high)


def index(axis: int) -> Expression:
    """The point's global index along an axis. Arithmetic on indices and whole constants is exact."""
    return Expression(node("index", value=(current().axis(axis), 0), kind="int"))


def sum(e: object) -> Reduction:
    """Sum `e` over the call's points, in float64. With `return tc.sum(u * u)`, the kernel's call returns a float."""
    return Reduction("add", convert(e, "real"))


def max(e: object) -> Reduction:
    """The largest value of `e`, or NaN if any is NaN. The kernel must return it: `return tc.max(abs(u))`."""
    return Reduction("maximum", convert(e, "real"))


def min(e: object) -> Reduction:
    """The smallest value of `e`, or NaN if any is NaN. The kernel must return it: `return tc.min(u)`."""
    return Reduction("minimum", convert(e, "real"))
