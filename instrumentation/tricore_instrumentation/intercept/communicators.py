"""Give each communicator a name on which its ranks agree, without a message.

The name is its members, and how many with the same members were made before it. Making one is collective, so all
of its ranks count alike.
"""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from mpi4py import MPI

from tricore_instrumentation.intercept.blocking import peers_by_handle
from tricore_instrumentation.intercept.patches import Call
from tricore_instrumentation.record.timeline import Mark, text


class Known(NamedTuple):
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


def _meet(comm: Any) -> Known:
    members = peers = _in_world(comm.Get_group())
    if comm.Is_inter():
        peers = _in_world(comm.Get_remote_group())
        members = sorted(members + peers)
    runs = [[*run] for _, run in groupby(enumerate(members), lambda pair: pair[1] - pair[0])]
    name = json.dumps([(run[0][1], len(run)) for run in runs])
    if comm in (MPI.COMM_WORLD, MPI.COMM_SELF):
        return Known(f"[{name}, {-(comm != MPI.COMM_WORLD)}]", peers)
    _made[name] += 1
    return Known(f"[{name}, {_made[name]}]", peers)


#: Those from Idup, by handle. They may not be touched until their request completes.
_promised: dict[int, Known] = {}


def known(comm: Any) -> Known:
    found: Known | None = comm.Get_attr(_key())
    if found is None:
        found = _promised.pop(comm.handle, None) or _meet(comm)
        comm.Set_attr(_key(), found)
        if comm != MPI.COMM_WORLD:
            peers_by_handle[comm.handle] = found.peers
    return found


def made(call: Call) -> Any:
    result = call.run()
    if isinstance(result, tuple):
        _promised[result[0].handle] = _meet(call["self"])
        return result
    if result:
        known(result)
    if "self" in call and call.name != "Create_group":  # The others are collective over the old communicator.
        call.end(call.begin(Mark.COLLECTIVE, text(known(call["self"]).name), text(call.name), -1))
    return result
