"""The sends and receives in a blocking call of mpi4py."""

import ast
from dataclasses import dataclass

from tricore_instrumentation.rewrites.source import Obstacle
from tricore_instrumentation.rewrites.symbol_table import SymbolTable, arguments, quoted

PARAMETERS = {
    "Send": ["buf", "dest", "tag"],
    "Recv": ["buf", "source", "tag", "status"],
    "Sendrecv": ["sendbuf", "dest", "sendtag", "recvbuf", "source", "recvtag", "status"],
}


@dataclass(frozen=True)
class Message:
    comm: ast.expr
    is_receive: bool
    data: ast.expr
    """A buffer, or a list of one with its count and datatype."""
    peer: ast.expr
    tag: ast.expr | None

    @property
    def buffer(self) -> ast.expr:
        return self.data.elts[0] if isinstance(self.data, ast.List | ast.Tuple) and self.data.elts else self.data

    @property
    def layout(self) -> list[ast.expr]:
        return self.data.elts[1:] if isinstance(self.data, ast.List | ast.Tuple) else []

    def may_overrun(self, names: SymbolTable) -> bool:
        """A count or a derived datatype can reach beyond the view that it is given."""
        return not all(names.dotted(each).startswith("mpi4py.MPI.") for each in self.layout)


def method(node: ast.AST) -> str:
    return node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else ""


def messages(statement: ast.stmt) -> list[Message]:
    """The messages of a blocking exchange, with the receive first. Any other statement has none."""
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=comm, attr=name)) as call) if name in PARAMETERS:
            given = arguments(call, PARAMETERS[name])
        case _:
            return []
    if given is None:
        raise Obstacle(call, f"the arguments of `{name}` cannot be told apart. Write them out.")
    if "status" in given:
        raise Obstacle(call, f"`{name}` fills the status {quoted(given['status'])}, which would come too late.")
    found = []
    for is_receive, prefix, peer in ((True, "recv", "source"), (False, "send", "dest")):
        if prefix in name.lower():
            prefix = prefix if name == "Sendrecv" else ""
            if not {f"{prefix}buf", peer} <= set(given):
                raise Obstacle(call, f"`{name}` names no buffer or no {peer}, so other messages might be matched.")
            found.append(Message(comm, is_receive, given[f"{prefix}buf"], given[peer], given.get(f"{prefix}tag")))
    return found
