"""Alias analysis: whether two names can ever refer to the same memory. When in doubt, they can.

The analysis ignores the order of statements: what holds for every binding of two names holds at every moment. Names
that only ever get new arrays are disjoint, and stay so when they are swapped. Any other name may be a view of such an
array only if a reference to the array *escapes* somewhere.
"""

import ast
from itertools import product

from tricore_instrumentation.rewrites.known_calls import BLOCKING, COMPILERS, METADATA, effects
from tricore_instrumentation.rewrites.source import last_line
from tricore_instrumentation.rewrites.symbol_table import LOOPS, SymbolTable, Variable, passed

_CONTAINERS = (ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.DictComp)
_COLLECTING = {"dict", "list", "tuple", "sorted", "collections.deque", "collections.defaultdict"}
#: Code in these can run with no call in sight: as a property, an operator or an iterator.
_HIDDEN = (ast.ClassDef, ast.GeneratorExp, ast.Lambda)


class AliasAnalysis:
    def __init__(self, names: SymbolTable, exchange: ast.stmt) -> None:
        self.names, self._scope = names, names.scope(exchange)
        loops = [node for node in names.around(exchange) if isinstance(node, LOOPS)]
        self._end = last_line(loops[-1]) if loops else None
        self._asking: set[object] = set()

    def swap_group(self, variable: Variable) -> dict[Variable, list[ast.AST]]:
        """The variables that this one is swapped with, each with its bindings other than swaps."""
        found: dict[Variable, list[ast.AST]] = {}
        waiting = [variable]
        while waiting:
            if (each := waiting.pop()) not in found:
                swaps = {binding: self._swapped(binding) for binding in each.bindings}
                unswapped = [binding for binding, others in swaps.items() if not others]
                found[each] = [b for b in unswapped if not isinstance(self.names.parents[b], ast.AugAssign)]
                waiting += [other for others in swaps.values() for other in others]
        return found

    def _swapped(self, node: ast.AST) -> list[Variable]:
        """The variables of the swap that a name is in: `a, b = b, a`, or `t = a; a = b; b = t` with no other `t`."""
        names = self.names
        statement = next((each for each in names.around(node) if isinstance(each, ast.stmt)), None)
        match statement:
            case ast.Assign(targets=[ast.Tuple(elts=left)], value=ast.Tuple(elts=right)):
                new, old = ([names.variable(e) for e in side if isinstance(e, ast.Name)] for side in (left, right))
                return new if len(set(new)) == len(left) == len(right) and set(new) == set(old) else []
            case ast.Assign(targets=[ast.Name()], value=ast.Name()):
                block = getattr(names.parents[statement], "body", [])
                for three in zip(block, block[1:], block[2:], strict=False):
                    match [ast.unparse(each).split(" = ") for each in three] if statement in three else []:
                        case [[t, a], [a2, b], [b2, t2]] if (t, a, b) == (t2, a2, b2) and len({t, a, b}) == 3:
                            if (t + a + b).isidentifier() and len(names.lookup(t, node).uses) == 1:
                                return [names.lookup(a, node), names.lookup(b, node)]
        return []

    def is_new(self, value: ast.expr | None) -> bool:
        """Whether an expression creates a new object that holds no reference to another."""
        match value:
            case ast.Constant() | ast.Compare() | ast.UnaryOp():
                return True
            case ast.BinOp():
                return not (self._is_container(value.left) or self._is_container(value.right))
            case ast.IfExp():
                return self.is_new(value.body) and self.is_new(value.orelse)
            case ast.Attribute():
                return value.attr in METADATA or self.names.dotted(value).startswith("mpi4py.MPI.")
            case ast.Call() if known := effects(value, self.names):
                return not known.written and not self._is_container(value)
        return False

    def may_hold(self, variable: Variable, seen: frozenset[Variable] = frozenset()) -> bool:
        """Whether a variable may be a list or another container, whose items could be views of one array."""
        values = [self.names.value(binding) for binding in variable.bindings]
        if isinstance(scope := variable.scope, ast.FunctionDef):
            values += [(passed(call, scope) or {}).get(variable.name) for call in self.names.calls(scope)]
        return variable not in seen and any(self._is_container(value, seen | {variable}) for value in values)

    def _is_container(self, value: ast.expr | None, seen: frozenset[Variable] = frozenset()) -> bool:
        match value:
            case ast.Name():
                return self.may_hold(self.names.variable(value), seen)
            case ast.BinOp(left=a, right=b, op=ast.Add() | ast.Mult() | ast.BitOr()) | ast.IfExp(body=a, orelse=b):
                return self._is_container(a, seen) or self._is_container(b, seen)
            case ast.Call(func=ast.Attribute(value=whole, attr="copy")) | ast.Subscript(value=whole, slice=ast.Slice()):
                return self._is_container(whole, seen)
            case ast.Call(func=function):
                has_objects = any(isinstance(node, ast.Name) and node.id == "object" for node in ast.walk(value))
                return has_objects or self.names.dotted(function) in _COLLECTING
        return isinstance(value, _CONTAINERS)

    def _brings_new(self, binding: ast.AST) -> bool:
        match self.names.parents[binding]:
            case ast.For(iter=ast.Call(func=function)):
                return self.names.dotted(function) == "range"
        return self.is_new(self.names.value(binding))

    def are_disjoint(self, a: Variable, b: Variable) -> bool:
        if a is b or (a, b) in self._asking:
            return False
        self._asking.add((a, b))
        try:
            pairs = product(self.swap_group(a).items(), self.swap_group(b).items())
            return all(
                self._bound_disjoint(p, x, q, y) or self._bound_disjoint(q, y, p, x)
                for (p, ours), (q, theirs) in pairs
                if p is not q
                for x, y in product(ours or [p.scope], theirs or [q.scope])
            )
        finally:
            self._asking.remove((a, b))

    def _bound_disjoint(self, p: Variable, x: ast.AST, q: Variable, y: ast.AST) -> bool:
        """Whether the value that binding x gives to p is disjoint from the value that binding y gives to q."""
        is_new = y is not q.scope and self._brings_new(y)
        if not isinstance(x, ast.arg):
            return is_new and ((x is not p.scope and self._brings_new(x)) or not self._escapes(q))
        if is_new and q.scope is p.scope:
            return not self._escapes(q)  # It could escape into an attribute such as `self.u`.
        calls = self._calls(p.scope)
        for given in calls:
            ours = given.get(p.name)
            theirs = given.get(q.name) if isinstance(y, ast.arg) and q.scope is p.scope else q
            if not (self.is_new(ours) or (isinstance(theirs, ast.expr) and self.is_new(theirs))):
                a, b = self._root(ours), theirs if isinstance(theirs, Variable) else self._root(theirs)
                if not (a and b and self.are_disjoint(a, b)):
                    return False
                # A function may swap the names of another scope, while its parameter keeps what it was given.
                if b is q and self._is_swapped_elsewhere(a) and q in self.swap_group(a):
                    return False
        return bool(calls)

    def _is_swapped_elsewhere(self, variable: Variable) -> bool:
        return any(self._swapped(b) and self.names.scope(b) is not variable.scope for b in variable.bindings)

    def _root(self, value: ast.expr | None) -> Variable | None:
        while isinstance(value, ast.Subscript | ast.Attribute):
            value = value.value
        return self.names.variable(value) if isinstance(value, ast.Name) else None

    def _calls(self, function: ast.AST) -> list[dict[str, ast.expr]]:
        """The arguments of each call of a function, if this file shows them all."""
        if not isinstance(function, ast.FunctionDef) or isinstance(self.names.parents[function], ast.ClassDef):
            return []
        calls = [passed(call, function) or {} for call in self.names.calls(function)]
        return calls if len(calls) == len(self.names.lookup(function.name, function).uses) else []

    def _escapes(self, variable: Variable) -> bool:
        if variable in self._asking:
            return True
        self._asking.add(variable)
        try:
            group = self.swap_group(variable)
            is_local = all(v.scope is self._scope and all(map(self._brings_new, given)) for v, given in group.items())
            uses = [use for each in group for use in each.uses if not self._swapped(use)]
            relevant = (use for use in uses if not (is_local and self._is_late(use)))
            return any(self._is_hidden(use, variable) or self._is_kept(use) for use in relevant)
        finally:
            self._asking.remove(variable)

    def _is_late(self, use: ast.Name) -> bool:
        """Whether a use comes after the time loop or in a `return`, too late to create an alias that matters."""
        is_returned = any(isinstance(node, ast.Return) for node in self.names.around(use))
        return self.names.scope(use) is self._scope and (is_returned or use.lineno > (self._end or use.lineno))

    def _is_hidden(self, use: ast.AST, variable: Variable) -> bool:
        while use is not variable.scope and not isinstance(use, _HIDDEN):
            use = self.names.parents.get(use, variable.scope)
        return use is not variable.scope

    def _is_kept(self, node: ast.AST) -> bool:
        """Whether a reference may outlive the expression that it is in."""
        names = self.names
        match parent := names.parents[node]:
            case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.AugAssign() | ast.FormattedValue() | ast.Expr():
                return isinstance(node, _CONTAINERS)
            case ast.Subscript():
                return parent.value is node and isinstance(parent.ctx, ast.Load) and self._is_kept(parent)
            case ast.Attribute():
                return parent.attr not in METADATA and self._is_kept(parent)
            case ast.List() | ast.Tuple():
                return self._is_kept(parent)
            case ast.Assign(targets=[ast.Subscript(value=ast.Name() as target)]):  # Arrays copy what they are given.
                group = self.swap_group(names.variable(target))
                are_arrays = (self._brings_new(b) or isinstance(b, ast.arg) for given in group.values() for b in given)
                return any(map(self.may_hold, group)) or not all(are_arrays)
        call = names.parents[parent] if isinstance(parent, ast.keyword) else parent
        if not isinstance(call, ast.Call):
            return True
        if known := effects(call, names):
            return node in known.written and self._is_kept(call)
        if (function := names.function(call.func)) and names.decorators(function) <= COMPILERS:
            parameters = [name for name, value in (passed(call, function) or {}).items() if value is node]
            return not parameters or self._escapes(names.lookup(parameters[0], function.body[0]))
        is_sent = isinstance(call.func, ast.Attribute) and call.func.attr in BLOCKING
        return not (is_sent or names.dotted(call.func) == "print")
