"""Turn blocking mpi4py exchanges into non-blocking ones, with the wait moved to the first use of a buffer."""

import ast
from collections.abc import Iterator
from itertools import count

from tricore_instrumentation.rewrites.aliasing import AliasAnalysis
from tricore_instrumentation.rewrites.in_flight import InFlightAnalysis, is_region
from tricore_instrumentation.rewrites.messages import PARAMETERS, Message, messages, method
from tricore_instrumentation.rewrites.source import Change, Declined, Edit, Obstacle, Source, last_line
from tricore_instrumentation.rewrites.symbol_table import SymbolTable, quoted

_IDLE = "Nothing is computed after the exchange on line {} in its block. Put work that needs no halo there."


def overlap_exchange(source: Source, line: int) -> Change | Declined:
    """Let the `Send`, `Recv` or `Sendrecv` on a line, and those next to it, travel during the work that follows.

    The messages start in the same order, so they match as before. The change is declined unless some work is shown to
    leave their buffers alone.
    """
    names = SymbolTable(source.tree)
    on_line = [n for n in names.nodes if isinstance(n, ast.Expr) and n.lineno <= line <= last_line(n)]
    exchange = next((node for node in on_line if method(node.value) in PARAMETERS), None)
    if exchange is None:
        return Declined(f"Line {line} is not a call of Send, Recv or Sendrecv that stands by itself.", line)
    try:
        messages(exchange)
        mpi = _mpi(names, exchange)
        _check_surroundings(names, exchange)
    except Obstacle as obstacle:
        return obstacle.declined
    aliases, reasons = AliasAnalysis(names, exchange), []
    for statements in _starts(aliases, exchange):
        passed, obstacle_met = _reach(aliases, statements)
        analysis = InFlightAnalysis(aliases)
        for statement in passed:
            analysis.follow(statement)
        if exchange in analysis.exchanges and analysis.has_work:
            return _changed(source, analysis, passed, mpi)
        reasons.append((exchange in analysis.exchanges, obstacle_met or Declined(_IDLE.format(line), line)))
    return max(reasons, key=lambda reason: reason[0])[1]


def _mpi(names: SymbolTable, exchange: ast.stmt) -> str:
    """The expression by which the exchange's scope refers to `mpi4py.MPI`."""
    for node in names.nodes:
        if isinstance(node, ast.Name | ast.Attribute) and names.dotted(node) == "mpi4py.MPI":
            first = (text := ast.unparse(node)).partition(".")[0]
            if names.lookup(first, node) is names.lookup(first, exchange):
                return text
    raise Obstacle(exchange, "mpi4py's `MPI` is not in use, so the call may be to something else.")


def _check_surroundings(names: SymbolTable, exchange: ast.stmt) -> None:
    if catcher := names.catcher(exchange):
        raise Obstacle(catcher, f"{quoted(catcher)} could go on after an exception, with messages still in flight.")
    for node in names.nodes:
        if isinstance(node, ast.FunctionDef) and node.name in PARAMETERS:
            raise Obstacle(node, f"the file defines a `{node.name}` of its own.")
        if isinstance(node, ast.expr) and (names.dotted(node).endswith(".ANY_SOURCE") or _names_no_source(node)):
            raise Obstacle(node, f"{quoted(node)} takes any rank's message, and earlier sends could change which.")
        if isinstance(node, ast.Name) and names.dotted(node) in ("eval", "exec", "globals", "setattr"):
            raise Obstacle(node, f"`{node.id}` may give any name another array.")


def _names_no_source(node: ast.expr) -> bool:
    position = {"recv": 1, "irecv": 1, "probe": 0, "iprobe": 0}.get(method(node).lower())
    if position is None or not isinstance(node, ast.Call):
        return False
    return len(node.args) <= position and all(word.arg != "source" for word in node.keywords)


def _starts(aliases: AliasAnalysis, exchange: ast.stmt) -> Iterator[list[ast.stmt]]:
    """Yield the sequences of statements during which the exchange could be in flight, the widest first."""
    names, holders = aliases.names, [exchange]
    for node in names.around(exchange):
        if not isinstance(node, ast.If | ast.With) or not (isinstance(node, ast.If) or is_region(node, aliases)):
            break
        holders.append(node)
    for holder in reversed(holders):
        fields = (value for _, value in ast.iter_fields(names.parents[holder]))
        block = next(value for value in fields if isinstance(value, list) and holder in value)
        for index, statement in enumerate(block[: block.index(holder) + 1]):
            if any(method(node) in PARAMETERS for node in ast.walk(statement)):
                yield block[index:]


def _reach(aliases: AliasAnalysis, statements: list[ast.stmt]) -> tuple[list[ast.stmt], Declined | None]:
    """The leading statements that the wait can be moved past, and the obstacle that stops it, if any."""
    analysis, with_work = InFlightAnalysis(aliases), 0
    for index, statement in enumerate(statements):
        try:
            analysis.follow(statement)
        except Obstacle as obstacle:
            return statements[: with_work or index], obstacle.declined
        with_work = index + 1 if analysis.has_work else with_work
    return statements[: with_work or None], None


def _changed(source: Source, analysis: InFlightAnalysis, passed: list[ast.stmt], mpi: str) -> Change | Declined:
    first, last, names = passed[0], passed[-1], analysis.names
    indent, rest = source.indent(first), source.text[source.span(last)[1] : source.offset(last_line(last) + 1)]
    if indent is None or source.text.startswith("elif", source.span(first)[0]) or rest.partition("#")[0].strip():
        line = last_line(last) if indent is not None and rest.partition("#")[0].strip() else first.lineno
        return Declined(f"Line {line} holds several statements, or an `elif`. Give each a line of its own.", line)
    requests = next(name for n in count(1) if not names.is_taken(name := "requests" if n == 1 else f"requests{n}"))
    guards = [f"assert len({variable.name}) >= {rows}" for variable, rows in analysis.min_rows.items()]
    opening = [*(f'{guard}, "the rows sent and received must be apart"' for guard in guards), f"{requests} = []"]
    edits = [source.line_before(first.lineno, indent + text) for text in opening]
    for statement in analysis.exchanges:
        edits += _started(source, statement, requests)
    edits.append(source.line_before(last_line(last) + 1, f"{indent}{mpi}.Request.Waitall({requests})"))
    start = analysis.exchanges[0].lineno
    return source.changed(edits, f"Start the exchange on line {start}, and wait for it after line {last_line(last)}.")


def _started(source: Source, statement: ast.Expr, requests: str) -> list[Edit]:
    """The edits that make one call non-blocking."""
    call, exchanged = statement.value, messages(statement)
    assert isinstance(call, ast.Call)
    start, stop = source.span(statement)
    if len(exchanged) == 1:
        end, name = source.span(call.func)[1], method(call)
        renamed = Edit(end - len(name), end, f"I{name.lower()}")
        return [Edit(start, start, f"{requests}.append("), renamed, Edit(stop, stop, ")")]

    comm = source.segment(exchanged[0].comm)
    comm = comm if isinstance(exchanged[0].comm, ast.Name | ast.Attribute | ast.Subscript | ast.Call) else f"({comm})"

    def started(message: Message) -> str:
        name, peer = ("Irecv", "source") if message.is_receive else ("Isend", "dest")
        tag = f", tag={source.segment(message.tag)}" if message.tag else ""
        given = f"{source.segment(message.data)}, {peer}={source.segment(message.peer)}{tag}"
        return f"{requests}.append({comm}.{name}({given}))"

    indent, lines = source.indent(statement), list(map(started, exchanged))
    margin = source.lines[statement.lineno - 1].removesuffix(source.lines[statement.lineno - 1].lstrip())
    lost = [comment for comment in source.comments(call) if not any(comment in line for line in lines)]
    between = "; " if indent is None else source.newline(statement.lineno) + indent
    kept = [source.line_before(statement.lineno, margin + comment) for comment in lost]
    return [*kept, Edit(start, stop, between.join(lines))]
