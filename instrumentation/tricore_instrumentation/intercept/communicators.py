"""Give each communicator a name on which its ranks agree, without sending a message.

The name is its members, and the number of communicators with those members so far. Creating a communicator is
collective, so all of its ranks count alike.
"""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from mpi4py import MPI

from tricore_instrumentation.formatting import consecutive
from tricore_instrumentation.intercept.blocking import peers_by_handle
from tricore_instrumentation.intercept.patches import Call
from tricore_instrumentation.record.timeline import Mark, text


class Identity(NamedTuple):
    name: str
    """JSON: runs of ranks in the whole job as [first, count], and the ordinal."""
    peers: Sequence[int]
    """For each rank that a message can go to, its rank in the whole job."""


_made: Counter[str] = Counter()


@cache
def _key() -> int:
    return MPI.Comm.Create_keyval()


def _in_world(group: MPI.Group) -> list[int]:
    world = MPI.COMM_WORLD.Get_group()
    ranks = group.Translate_ranks(None, world)
    world.Free()
    group.Free()
    return [-1 if rank == MPI.UNDEFINED else rank for rank in ranks]


def _new_identity(comm: Any) -> Identity:
    members = peers = _in_world(comm.Get_group())
    if comm.Is_inter():
        peers = _in_world(comm.Get_remote_group())
        members = sorted(members + peers)
    name = json.dumps(consecutive(members))
    if comm in (MPI.COMM_WORLD, MPI.COMM_SELF):
        return Identity(f"[{name}, {-(comm != MPI.COMM_WORLD)}]", peers)
    _made[name] += 1
    return Identity(f"[{name}, {_made[name]}]", peers)


#: The identities of communicators from Idup, by handle. MPI forbids using one until its request completes.
_pending: dict[int, Identity] = {}


def identity(comm: Any) -> Identity:
    found: Identity | None = comm.Get_attr(_key())
    if found is None:
        found = _pending.pop(comm.handle, None) or _new_identity(comm)
        comm.Set_attr(_key(), found)
        if comm != MPI.COMM_WORLD:
            peers_by_handle[comm.handle] = found.peers
    return found


def create(call: Call) -> Any:
    result = call.run()
    if isinstance(result, tuple):
        _pending[result[0].handle] = _new_identity(call["self"])
        return result
    if result:
        identity(result)
    if "self" in call and call.name != "Create_group":  # The others are collective over the old communicator.
        call.end(call.begin(Mark.COLLECTIVE, text(identity(call["self"]).name), text(call.name), -1))
    return result
