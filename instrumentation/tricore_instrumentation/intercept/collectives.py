"""Watchers of collective calls. A rank's bytes are those of the buffers that it gives and gets."""

from functools import partial
from typing import Any

from mpi4py import MPI

from tricore_instrumentation.intercept import requests, sizes
from tricore_instrumentation.intercept.communicators import identity
from tricore_instrumentation.intercept.patches import Call
from tricore_instrumentation.intercept.requests import Ending
from tricore_instrumentation.record.timeline import Mark, text

#: The blocks in the send and the receive buffer: "one", or one for "each" peer. Capitals apply to the root alone.
BLOCKS = {
    "Barrier": ("", ""),
    "Bcast": ("ONE", "one"),
    "Reduce": ("one", "ONE"),
    **dict.fromkeys(["Gather", "Gatherv"], ("one", "EACH")),
    **dict.fromkeys(["Scatter", "Scatterv"], ("EACH", "one")),
    **dict.fromkeys(["Allreduce", "Scan", "Exscan", "Reduce_scatter"], ("one", "one")),
    **dict.fromkeys(["Allgather", "Allgatherv", "Neighbor_allgather", "Neighbor_allgatherv"], ("one", "each")),
    **{f"{prefix}lltoall{form}": ("each", "each") for prefix in ("A", "Neighbor_a") for form in ("", "v", "w")},
    "Reduce_scatter_block": ("each", "one"),
}


def _operation(name: str) -> str:
    """The name of the blocking form that takes buffers: "Bcast" for "Ibcast", "bcast" and "Bcast_init"."""
    return name.removesuffix("_init").removeprefix("I").capitalize()


def _buffer_sizes(call: Call, operation: str, is_root: bool) -> tuple[int, int]:
    comm, found = call["self"], []
    peers = comm.degrees[::-1] if operation.startswith("Neighbor") else (len(identity(comm).peers),) * 2
    for side, blocks, count in zip(("sendbuf", "recvbuf"), BLOCKS[operation], peers, strict=True):
        is_idle = comm.Is_inter() and "root" in call and call["root"] < 0 and not (is_root and blocks.isupper())
        if not blocks or is_idle or (blocks.isupper() and not is_root):
            found.append(0)
        else:
            count = count if blocks.lower() == "each" else 1
            is_vector = operation[-1] in "vw" and blocks.lower() == "each"
            found.append(sizes.nbytes(call[side if side in call else "buf"], count, is_vector))
    sent, received = found
    if operation == "Bcast" and is_root:
        return sent, 0
    if "sendbuf" in call and call["sendbuf"] is MPI.IN_PLACE:
        if operation.startswith("Reduce_scatter"):
            return received, received // peers[1]
        return received // (peers[1] if "gather" in operation.lower() else 1), received
    return sent, received


def _describe(call: Call, pickled: tuple[int, int] | None = None) -> tuple[str, str, int, int, int]:
    comm, operation, root = call["self"], _operation(call.name), -1 if "root" not in call else call["root"]  # noqa: SIM401
    is_root = "root" in call and root == (MPI.ROOT if comm.Is_inter() else comm.rank)
    in_world = MPI.COMM_WORLD.rank if is_root else identity(comm).peers[root] if root >= 0 else -1
    return identity(comm).name, operation, in_world, *(pickled or _buffer_sizes(call, operation, is_root))


def _begin(comm: str, operation: str, root: int, sent: int, received: int, call: Call) -> list[Ending]:
    number = call.begin(Mark.COLLECTIVE, text(comm), text(operation), root, sent, received, size=sent + received)
    return [lambda call, _: call.end(number)]


def collective(call: Call) -> Any:
    made, read, result = sizes.pickled.made, sizes.pickled.read, call.run()
    pickled = (sizes.pickled.made - made, sizes.pickled.read - read) if call.name.islower() else None
    return requests.end_or_defer(call, result, _begin(*_describe(call, pickled), call))


def prepare(call: Call) -> Any:
    """Watch the creation of a persistent collective."""
    request = call.run()
    requests.starters.put(request, partial(_begin, *_describe(call)))
    return request
