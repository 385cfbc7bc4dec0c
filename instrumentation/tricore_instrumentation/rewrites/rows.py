"""Which rows of an array an expression can touch, whatever the array's length.

Indices are numbers, or the length plus a number, so two parts that meet at any length meet at a short one.
"""

import ast
from dataclasses import dataclass, replace

from tricore_instrumentation.rewrites.aliasing import AliasAnalysis
from tricore_instrumentation.rewrites.known_calls import ALIKE, SHAPED
from tricore_instrumentation.rewrites.symbol_table import Variable

#: Indices further from both ends than this count as unknown.
_DEEPEST = 16
LONGEST = 8 * _DEEPEST

#: The pair (times, plus) stands for `times * length + plus`.
_Linear = tuple[int, int]


@dataclass(frozen=True)
class Part:
    """An array section: a variable, narrowed along its first axis by each of `indices` in turn."""

    variable: Variable
    indices: tuple[ast.expr, ...] = ()
    is_closed: bool = False
    """Further indices may apply to another axis, and so narrow nothing."""

    def at(self, index: ast.expr) -> "Part":
        every = index.elts if isinstance(index, ast.Tuple) else [index]
        if self.is_closed or not every:
            return self
        # NumPy moves axes to the front when arrays index them, so only slices alone leave the first axis first.
        is_plain = all(isinstance(each, ast.Slice) and not each.step for each in every)
        return Part(self.variable, (*self.indices, every[0]), not is_plain) if len(self.indices) < 3 else self.closed()

    def closed(self) -> "Part":
        return replace(self, is_closed=True)


class RowAnalysis:
    def __init__(self, aliases: AliasAnalysis) -> None:
        self._aliases, self._names = aliases, aliases.names
        self._known: dict[Part, list[range]] = {}

    def meet(self, a: Part, b: Part) -> set[int]:
        """The array lengths at which two sections of one array may share a row."""
        pairs = enumerate(zip(self._rows(a), self._rows(b), strict=True))
        return {length for length, (p, q) in pairs if max(p.start, q.start) < min(p.stop, q.stop)}

    def _rows(self, part: Part) -> list[range]:
        if part not in self._known:
            size = self._size(part.variable, frozenset())
            self._known[part] = rows = [range(length) for length in range(LONGEST + 1)]
            for index in part.indices:
                rows[:] = [self._narrowed(kept, index, size, length) for length, kept in enumerate(rows)]
                if not self._is_known(index, size):
                    break
        return self._known[part]

    def _is_known(self, index: ast.expr, size: tuple[Variable, int] | None) -> bool:
        ends = [index.lower, index.upper] if isinstance(index, ast.Slice) else [index]
        return not getattr(index, "step", None) and all(end is None or self._linear(end, size) for end in ends)

    def _narrowed(self, rows: range, index: ast.expr, size: tuple[Variable, int] | None, length: int) -> range:
        def value(node: ast.expr | None) -> int | None:
            linear = self._linear(node, size) if node else None
            return linear and linear[0] * length + linear[1]

        match index:
            case ast.Slice(lower=lower, upper=upper, step=None | ast.Constant(value=int())):
                return rows[value(lower) : value(upper)]
            case ast.Slice():
                return rows
        if (row := value(index)) is not None:
            return rows[row : row + 1 or None]
        if span := self._loop(index, size):
            first, stop = (times * length + plus for times, plus in span)
            return rows if first < 0 else rows[first : max(first, stop)]
        return rows

    def _loop(self, index: ast.expr, size: tuple[Variable, int] | None) -> tuple[_Linear, _Linear] | None:
        """The bounds of `i + c`, inside `for i in range(a, b)`."""
        name, plus = self._shifted(index)
        for loop in self._names.around(index):
            match loop:
                case ast.For(target=ast.Name() as target, iter=ast.Call(func=function, args=[start, stop])) if (
                    self._names.variable(target) is name and self._names.dotted(function) == "range"
                ):
                    inside = set(ast.walk(loop))
                    a, b = self._linear(start, size), self._linear(stop, size)
                    if a and b and name and sum(binding in inside for binding in name.bindings) == 1:
                        return (a[0], a[1] + plus), (b[0], b[1] + plus)
                    break
        return None

    def _shifted(self, node: ast.expr) -> tuple[Variable | None, int]:
        """Split `name + number` into its variable and its number."""
        match node:
            case ast.Name():
                return self._names.variable(node), 0
            case ast.BinOp(left=ast.Name() as name, op=ast.Add() | ast.Sub(), right=right):
                if (number := self._linear(right, None)) is not None:
                    return self._names.variable(name), number[1] * (1 if isinstance(node.op, ast.Add) else -1)
        return None, 0

    def _linear(self, node: ast.expr, size: tuple[Variable, int] | None, depth: int = 0) -> _Linear | None:
        found = None
        match node if depth < 8 else None:
            case ast.Constant(value=int(number)) if not isinstance(number, bool):
                found = 0, number
            case ast.Name() as name if len((variable := self._names.variable(name)).bindings) == 1:
                if size and variable is size[0]:
                    found = 1, -size[1]
                elif value := self._names.value(variable.bindings[0]):
                    found = self._linear(value, size, depth + 1)
            case ast.UnaryOp(op=ast.USub(), operand=operand) if a := self._linear(operand, size, depth + 1):
                found = -a[0], -a[1]
            case ast.BinOp(left=left, op=op, right=right):
                a, b = self._linear(left, size, depth + 1), self._linear(right, size, depth + 1)
                if a and b and isinstance(op, ast.Add | ast.Sub):
                    sign = 1 if isinstance(op, ast.Add) else -1
                    found = a[0] + sign * b[0], a[1] + sign * b[1]
                elif a and b and isinstance(op, ast.Mult) and not a[0] and not b[0]:
                    found = 0, a[1] * b[1]
        return found if found and found[0] in (0, 1) and abs(found[1]) <= _DEEPEST else None

    def _size(self, variable: Variable, seen: frozenset[Variable]) -> tuple[Variable, int] | None:
        """The name n and number k, if every array that a variable can hold was made with n + k rows."""
        group, sizes = self._aliases.swap_group(variable), set[tuple[Variable | None, int] | None]()
        for value in (self._names.value(binding) for given in group.values() for binding in given):
            name = self._names.dotted(value.func) if isinstance(value, ast.Call) else ""
            match value:
                case ast.Call(args=[ast.Tuple(elts=[rows, *_]) | rows, *_]) if name in SHAPED:
                    sizes.add(self._shifted(rows))
                case (
                    ast.Call(func=ast.Attribute(value=ast.Name() as model, attr="copy"), args=[])
                    | ast.Call(args=[ast.Name() as model], keywords=[])
                ) if name in ALIKE or not value.args:
                    if (other := self._names.variable(model)) not in group:
                        sizes.add(None if other in seen else self._size(other, seen | {variable}))
                case _:
                    return None
        match list(sizes):
            case [(Variable() as length, int(plus))]:
                return length, plus
        return None
