"""Follow the statements after an exchange, for as long as its messages could safely be in flight.

Only what is understood passes: assignments, arithmetic, known calls, and this file's functions if they are made of the
same. Anything else raises an `Obstacle`, and the wait goes before it.
"""

import ast
from dataclasses import dataclass

from tricore_instrumentation.rewrites.aliasing import AliasAnalysis
from tricore_instrumentation.rewrites.known_calls import COMPILERS, METADATA, effects
from tricore_instrumentation.rewrites.messages import Message, messages
from tricore_instrumentation.rewrites.rows import LONGEST, Part, RowAnalysis
from tricore_instrumentation.rewrites.source import Obstacle
from tricore_instrumentation.rewrites.symbol_table import Variable, passed, quoted

_DEEPEST_CALLS = 8


@dataclass(frozen=True)
class _Transfer:
    part: Part
    message: Message

    def __str__(self) -> str:
        return f"{quoted(self.message.buffer)} is still being {'received' if self.message.is_receive else 'sent'}"


class InFlightAnalysis:
    def __init__(self, aliases: AliasAnalysis) -> None:
        self._aliases, self.names, self._rows = aliases, aliases.names, RowAnalysis(aliases)
        self._transfers: list[_Transfer] = []
        self._views: dict[Variable, list[Part]] = {}
        self._functions: list[ast.FunctionDef] = []
        self._loops = 0
        #: Variables that get a new value on the way. Their lengths cannot be asserted before the first statement.
        self._rebound: set[Variable] = set()
        self.exchanges: list[ast.Expr] = []
        #: The fewest rows that an array needs, so that the rows sent and received at its two ends do not overlap.
        self.min_rows: dict[Variable, int] = {}
        #: Whether any array has been used since the last exchange, so that there is work to overlap.
        self.has_work = False

    def follow(self, statement: ast.stmt) -> None:
        names = self.names
        match statement:
            case ast.Expr() if not self._functions and not self._loops and (posted := messages(statement)):
                self._post(posted)
                self.exchanges.append(statement)
                self.has_work = False
            case ast.Expr(value=value):
                self._read(value)
            case ast.Return(value=value) if self._functions:
                self._read(value)
            case ast.Assign(targets=[ast.Name() as name], value=value) if self._is_sure(statement):
                parts = self._parts(value)
                self._rebind(name)
                if parts:
                    self._views[names.variable(name)] = parts
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._store(target)
                self._read(value)
            case ast.AugAssign(target=target, value=value):
                self._read(value)
                self._touch(target, writes=True)
            case ast.If():
                self._read(statement.test)
                before = list(self._transfers)
                self._all(statement.body)
                taken, self._transfers = self._transfers, before
                self._all(statement.orelse)
                self._transfers += taken
            case ast.For(iter=ast.Call(func=function), orelse=[]) if names.dotted(function) == "range":
                self._read(statement.iter)
                self._store(statement.target)
                self._loops += 1
                self._all(statement.body)
                self._loops -= 1
            case ast.With() if is_region(statement, self._aliases):
                self._all(statement.body)
            case ast.Pass():
                pass
            case _:
                raise Obstacle(statement, f"messages cannot stay in flight across {quoted(statement)}.")

    def _all(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.follow(statement)

    def _is_sure(self, statement: ast.stmt) -> bool:
        """Whether a statement runs once before those that follow it, so that what it binds is known."""
        return not self._loops and not isinstance(self.names.parents[statement], ast.If | ast.With)

    def _post(self, posted: list[Message]) -> None:
        for message in posted:
            self._read(message.comm, message.peer, message.tag, *message.layout)
            for part in self._parts(message.buffer):
                is_whole = message.may_overrun(self.names) or self._aliases.may_hold(part.variable)
                transfer = _Transfer(Part(part.variable) if is_whole else part, message)
                for other in self._transfers if part.variable not in self._rebound else ():
                    if other.part.variable is part.variable and (message.is_receive or other.message.is_receive):
                        lengths = self._rows.meet(other.part, transfer.part)
                        if lengths and LONGEST not in lengths:
                            self.min_rows[part.variable] = max(self.min_rows.get(part.variable, 0), max(lengths) + 1)
                self._check(transfer.part, message.buffer, writes=message.is_receive)
                self._transfers.append(transfer)

    def _store(self, target: ast.expr) -> None:
        match target:
            case ast.Name():
                self._rebind(target)
            case ast.Tuple() | ast.List():
                for each in target.elts:
                    self._store(each)
            case _:
                self._touch(target, writes=True)

    def _rebind(self, name: ast.Name) -> None:
        variable = self.names.variable(name)
        for transfer in self._transfers:
            if transfer.part.variable is variable:
                raise Obstacle(name, f"`{name.id}` is given another array while {transfer}.")
        is_unsure = variable in self._views and (self._loops or self._functions)
        if is_unsure or any(part.variable is variable for parts in self._views.values() for part in parts):
            raise Obstacle(name, f"`{name.id}` is given another value, so its views cannot be followed.")
        self._views.pop(variable, None)
        self._rebound.add(variable)

    def _read(self, *nodes: ast.expr | None) -> None:
        for node in filter(None, nodes):
            self._touch(node, writes=False)

    def _touch(self, node: ast.expr, writes: bool) -> None:
        for part in self._parts(node):
            self._check(part, node, writes)

    def _check(self, part: Part, node: ast.expr, writes: bool) -> None:
        verb = "written" if writes else "read"
        for transfer in self._transfers:
            if not writes and not transfer.message.is_receive:
                continue
            ours, theirs = part.variable, transfer.part.variable
            if ours is theirs:
                if max(self._rows.meet(part, transfer.part), default=-1) >= self.min_rows.get(ours, 0):
                    raise Obstacle(node, f"{quoted(node)} is {verb} while {transfer}.")
            elif not self._aliases.are_disjoint(ours, theirs):
                doubt = f"`{ours.name}` may share memory with `{theirs.name}`"
                raise Obstacle(node, f"{quoted(node)} is {verb} while {transfer}, and {doubt}.")

    def _parts(self, node: ast.expr) -> list[Part]:
        """The array sections that an expression refers to. Whatever is read to evaluate it is checked too."""
        if self.names.dotted(node).partition(".")[0] in ("math", "mpi4py", "numpy", "float", "int"):
            return []
        match node:
            case ast.Name():
                variable = self.names.variable(node)
                return self._views.get(variable, [Part(variable)])
            case ast.Subscript():
                self._read(node.slice)
                parts = [part.at(node.slice) for part in self._parts(node.value)]
                self.has_work |= bool(parts)
                return parts
            case ast.Attribute():
                parts = [part.closed() for part in self._parts(node.value)]
                if node.attr == "base":
                    return [Part(part.variable, is_closed=True) for part in parts]
                return [] if node.attr in METADATA else parts
            case ast.Tuple() | ast.List():  # It may be a buffer with a count, which reaches beyond its view.
                return [Part(part.variable, is_closed=True) for each in node.elts for part in self._parts(each)]
            case ast.IfExp() | ast.BoolOp():
                return [part for each in _operands(node) for part in self._parts(each)]
            case ast.Call():
                return self._call(node)
            case ast.Constant() | ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.Slice():
                self._read(*_operands(node))
                return []
        raise Obstacle(node, f"messages cannot stay in flight across {quoted(node)}.")

    def _call(self, call: ast.Call) -> list[Part]:
        names = self.names
        if known := effects(call, names):
            self._read(*known.read)
            for each in known.written:
                self._touch(each, writes=True)
            return [part.closed() for each in known.written for part in self._parts(each)]
        if names.dotted(call.func) in ("max", "min") and len(call.args) > 1 and not call.keywords:
            self._read(*call.args)
            return [part.closed() for each in call.args for part in self._parts(each)]
        function = names.function(call.func)
        given = passed(call, function) if function and names.decorators(function) <= COMPILERS else None
        if not function or given is None or len(self._functions) >= _DEEPEST_CALLS:
            self._read(*call.args, *(word.value for word in call.keywords))
            doubt = "it may use a buffer, or count on the messages having arrived"
            raise Obstacle(call, f"{quoted(call.func)} is called, and {doubt}.")
        outer = self._views
        self._views = outer | {names.lookup(name, function.body[0]): self._parts(e) for name, e in given.items()}
        self._functions.append(function)
        self._all(function.body)
        self._functions.pop()
        self._views = outer
        self.has_work = True
        returned = [node.value for node in ast.walk(function) if isinstance(node, ast.Return) and node.value]
        named = (node for value in returned if not self._aliases.is_new(value) for node in ast.walk(value))
        return [Part(names.variable(node), is_closed=True) for node in named if isinstance(node, ast.Name)]


def _operands(node: ast.expr) -> list[ast.expr]:
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def is_region(node: ast.AST, aliases: AliasAnalysis) -> bool:
    """Whether this is a `with region(…)`, which only labels a span of time."""
    match node:
        case ast.With(items=[ast.withitem(context_expr=ast.Call(func=function, args=[ast.Constant()]))]):
            return aliases.names.dotted(function) in ("tricore.region", "tricore_instrumentation.region")
    return False
