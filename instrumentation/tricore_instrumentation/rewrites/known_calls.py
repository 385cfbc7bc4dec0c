"""The calls whose effects are known. Any other might use a buffer, or depend on a message having arrived."""

import ast
from typing import NamedTuple

from tricore_instrumentation.rewrites.symbol_table import SymbolTable


def _numpy(words: str) -> list[str]:
    return [f"numpy.{word}" for word in words.split()]


#: SHAPED functions take the new array's shape as their first argument. ALIKE ones copy that argument's shape.
SHAPED = _numpy("zeros ones empty full random.random")
ALIKE = _numpy("zeros_like ones_like empty_like full_like copy array")

#: Functions that return a new value and keep no reference, each with how many leading arguments it only reads.
_READS = {
    **dict.fromkeys(_numpy("abs absolute fabs sqrt square exp log sin cos tanh negative sum mean max min amax"), 1),
    **dict.fromkeys(_numpy("add subtract multiply divide power maximum minimum dot vdot matmul outer"), 2),
    **dict.fromkeys([*_numpy("where clip roll linalg.norm arange linspace"), *SHAPED, *ALIKE], 3),
    **dict.fromkeys(["abs", "bool", "bytearray", "divmod", "float", "int", "len", "range", "round"], 3),
    **dict.fromkeys(["time.time", "time.perf_counter", "time.monotonic", "mpi4py.MPI.Wtime"], 0),
}
_METHODS = {"astype", "copy", "flatten", "max", "mean", "min", "sum", "Get_rank", "Get_size"}
#: Attributes that describe an array or a communicator, and give no access to an array's memory.
METADATA = {"dtype", "itemsize", "nbytes", "ndim", "rank", "shape", "size"}
#: Methods of a communicator that no longer use their buffers once they return.
BLOCKING = {"Send", "Recv", "Sendrecv", "Bcast", "Reduce", "Allreduce", "Gather", "Gatherv", "Allgather", "Scatter"}
#: Decorators that leave a function's meaning alone.
COMPILERS = {"numba.jit", "numba.njit"}


class Effects(NamedTuple):
    read: list[ast.expr]
    written: list[ast.expr]


def effects(call: ast.Call, names: SymbolTable) -> Effects | None:
    """The arguments that a call reads, and those that it may write and return. None if the call is not known."""
    name, receiver = names.dotted(call.func), []
    if name in _READS or name.startswith("math."):
        count = _READS.get(name, 3)
    elif isinstance(call.func, ast.Attribute) and call.func.attr in _METHODS and not name:
        if any(isinstance(node, ast.FunctionDef) and node.name == call.func.attr for node in names.nodes):
            return None
        count, receiver = 1, [call.func.value]
    else:
        return None
    words = {word.arg: word.value for word in call.keywords}
    if None in words or "copy" in words or any(isinstance(each, ast.Starred) for each in call.args):
        return None
    written = call.args[count:] + ([words.pop("out")] if "out" in words else [])
    return Effects([*receiver, *call.args[:count], *words.values()], written)
