"""The language of rules. Python's parser reads it, and a few node types are interpreted here. Nothing is executed.

A metric may be missing, so logic has three values: `false and missing` is false, and `true or missing` is true.
"""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

Value = float | bool | str
Lookup = Callable[..., Value]
"""Maps a metric's name and arguments to its value. It raises Missing if the value is not known."""

MOST_CHARACTERS, MOST_DEPTH = 2000, 40
#: `run.seconds` is the whole run's, and `region.seconds` that of the region around the subject.
PREFIXES = ("run", "region")
#: `n` is any stride above 1, as in `stride_rate(n)`.
CONSTANTS: dict[str, Value] = {"true": True, "false": False, "n": "n"}

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    ast.Pow: math.pow,
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne},
}
_MATHS: dict[str, Callable[..., float]] = {"min": min, "max": max, "abs": abs, "sqrt": math.sqrt, "log2": math.log2}
_MATHS["clamp"] = lambda value, least, most: min(max(value, least), most)
#: The minimum and maximum number of arguments of each function.
FUNCTIONS = {
    **dict.fromkeys(["abs", "sqrt", "log2", "known"], (1, 1)),
    **dict.fromkeys(["min", "max", "default", "matches"], (2, 99)),
    "clamp": (3, 3),
}


class ExpressionError(ValueError):
    """A mistake in an expression. `fragment` is the part of the text that is at fault."""

    def __init__(self, cause: str, fragment: str = "") -> None:
        super().__init__(cause)
        self.fragment = fragment


class Missing(Exception):
    """A value cannot be computed, because the metrics in `names` are not known."""

    def __init__(self, *names: str) -> None:
        super().__init__(", ".join(names := tuple(dict.fromkeys(names))))
        self.names = names


class Use(NamedTuple):
    name: str
    arguments: int


@dataclass(frozen=True)
class Expression:
    text: str
    tree: ast.expr
    uses: tuple[Use, ...]
    """Each mention of a metric or a threshold."""
    depth: int
    size: int


def written(name: str, arguments: Iterable[Value] = ()) -> str:
    """A call of a metric as a rule would write it, such as "time('io')"."""
    words = [
        repr(item) if isinstance(item, str) and item != "n" else format(item, "g" * (item != "n")) for item in arguments
    ]
    return f"{name}({', '.join(words)})" if words else name


def matches(text: str, *patterns: str) -> bool:
    """Whether a text matches any of some glob patterns, ignoring case. A pattern may have | between alternatives."""
    return any(fnmatchcase(text.casefold(), glob) for glob in "|".join(patterns).casefold().split("|"))


def _name(node: ast.expr) -> str:
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(ast.Name(prefix), name) if prefix in PREFIXES:
            return f"{prefix}.{name}"
    return ""


def _parts(node: ast.expr, source: str) -> list[ast.expr]:
    """Return a node's operands. It raises ExpressionError for any syntax that is not in the language."""
    fragment = ast.get_source_segment(source, node) or source
    match node:
        case ast.Constant(str()):
            return []
        case ast.Constant(int() | float() as value) if abs(value) < 1e300:
            return []
        case ast.Name() | ast.Attribute() if _name(node) and _name(node) not in FUNCTIONS:
            return []
        case ast.Call(function, arguments, []) if (name := _name(function)) and name not in CONSTANTS:
            least, most = FUNCTIONS.get(name, (0, 99))
            if not least <= len(arguments) <= most:
                raise ExpressionError(f"{name} takes {'at least ' * (most > least)}{least} argument(s)", fragment)
            return arguments
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return [operand]
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return [left, right]
        case ast.Compare(left, ops, others) if all(type(op) in _OPERATORS for op in ops):
            return [left, *others]
        case ast.BoolOp(_, values):
            return values
        case ast.IfExp(test, body, otherwise):
            return [test, body, otherwise]
    raise ExpressionError(f"`{fragment[:60]}` is not in the language of rules", fragment)


def _walk(node: ast.expr, source: str, depth: int = 1) -> Iterator[tuple[ast.expr, int]]:
    if depth > MOST_DEPTH:
        raise ExpressionError(f"it is nested more than {MOST_DEPTH} deep. Give a part of it a name, as a metric")
    parts = _parts(node, source)
    yield node, depth
    for part in parts:
        yield from _walk(part, source, depth + 1)


def parse(text: str) -> Expression:
    if len(text) > MOST_CHARACTERS:
        raise ExpressionError(f"it has {len(text):,} characters, and the most is {MOST_CHARACTERS:,}")
    source = re.sub(r"""('[^'\n]*'|"[^"\n]*")|(?:#.*|\s)+""", lambda found: found[1] or " ", text).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except SyntaxError as error:
        rest = source[error.offset - 1 :][:20] if error.offset else ""
        place = f"at `{rest}`" if rest else "at its end"
        raise ExpressionError(f"`{source[:80]}` cannot be read {place}: {error.msg}", rest) from None
    except (ValueError, RecursionError, MemoryError):
        raise ExpressionError("it is nested too deeply, or holds a character that is not allowed") from None
    nodes = list(_walk(tree, source))
    named = [Use(_name(n.func), len(n.args)) if isinstance(n, ast.Call) else Use(_name(n), 0) for n, _ in nodes]
    uses = tuple(use for use in named if use.name and use.name not in FUNCTIONS and use.name not in CONSTANTS)
    return Expression(source, tree, uses, max(depth for _, depth in nodes), len(nodes))


def _attempt(node: ast.expr, lookup: Lookup) -> Value | Missing:
    try:
        return _value(node, lookup)
    except Missing as missing:
        return missing


def _all_of(nodes: Iterable[ast.expr], lookup: Lookup) -> list[Value]:
    """Evaluate every node, even after one is missing, so that the error names all the missing metrics."""
    found = [_attempt(node, lookup) for node in nodes]
    if names := [name for value in found if isinstance(value, Missing) for name in value.names]:
        raise Missing(*names)
    return [value for value in found if not isinstance(value, Missing)]


def as_number(value: Value, node: ast.expr) -> float:
    if isinstance(value, str):
        raise ExpressionError(f"`{ast.unparse(node)[:60]}` uses the text {value[:40]!r} as a number or a condition")
    return float(value)


def _apply(function: Callable[..., Any], values: Iterable[Value], node: ast.expr) -> Value:
    try:
        result: float = function(*(as_number(value, node) for value in values))
    except ExpressionError:
        raise
    except (ArithmeticError, ValueError):
        result = math.nan
    if not math.isfinite(result):
        raise Missing(f"a finite value of {ast.unparse(node)[:60]}")
    return result


def _holds(op: ast.cmpop, left: Value, right: Value, node: ast.expr) -> bool:
    if isinstance(left, str) and isinstance(right, str) and isinstance(op, ast.Eq | ast.NotEq):
        return (left == right) == isinstance(op, ast.Eq)
    return bool(_apply(_OPERATORS[type(op)], (left, right), node))


def _first(nodes: list[ast.expr], lookup: Lookup, settles: Callable[[Value], bool]) -> Value | None:
    """The first value that satisfies `settles`. If none does, it raises Missing if any was missing, or gives None."""
    names: list[str] = []
    for node in nodes:
        if isinstance(found := _attempt(node, lookup), Missing):
            names += found.names
        elif settles(found):
            return found
    if names:
        raise Missing(*names)
    return None


def _call(name: str, arguments: list[ast.expr], node: ast.expr, lookup: Lookup) -> Value:
    if name == "known":
        return not isinstance(_attempt(arguments[0], lookup), Missing)
    if name == "default":
        found = _first(arguments, lookup, lambda _: True)
        assert found is not None
        return found
    values = _all_of(arguments, lookup)
    if name == "matches":
        return matches(*map(str, values))
    if name in _MATHS:
        return _apply(_MATHS[name], values, node)
    return CONSTANTS[name] if name in CONSTANTS else lookup(name, *values)


def _value(node: ast.expr, lookup: Lookup) -> Value:
    match node:
        case ast.Constant(str() | bool() as value):
            return value
        case ast.Constant(int() | float() as value):
            return float(value)
        case ast.UnaryOp(op, operand):
            return _apply(_OPERATORS[type(op)], [_value(operand, lookup)], node)
        case ast.BinOp(left, op, right):
            return _apply(_OPERATORS[type(op)], _all_of((left, right), lookup), node)
        case ast.Compare(left, ops, others):
            values = _all_of((left, *others), lookup)
            return all(_holds(op, values[k], values[k + 1], node) for k, op in enumerate(ops))
        case ast.BoolOp(op, parts):
            is_or = isinstance(op, ast.Or)
            return (_first(parts, lookup, lambda part: bool(as_number(part, node)) == is_or) is not None) == is_or
        case ast.IfExp(test, body, otherwise):
            return _value(body if as_number(_value(test, lookup), test) else otherwise, lookup)
        case ast.Call(function, arguments):
            return _call(_name(function), arguments, node, lookup)
    return _call(_name(node), [], node, lookup)


def evaluate(expression: Expression, lookup: Lookup) -> Value:
    """It raises Missing if the known metrics do not decide the value, and ExpressionError if a text is misused."""
    return _value(expression.tree, lookup)


def number(expression: Expression, lookup: Lookup) -> float:
    """Evaluate an expression that must give a number or a condition. True is 1."""
    return as_number(evaluate(expression, lookup), expression.tree)
