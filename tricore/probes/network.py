"""Measure MPI's messages and collectives, including the overhead of mpi4py."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from tricore.cluster.startup import mpi
from tricore.probes.timing import best_rows

_SIZES = [8 << 3 * k for k in range(8)]
_SECONDS, _TRIES, _AGAIN = 0.02, 3, 3


def _seconds(comm: Any, action: Callable[[], object]) -> float:
    """The slowest rank's time for one action, in the best of a few tries."""
    times, repeats = [], 1
    for _ in range(_TRIES + 2):  # The first makes the connections, and the second finds how often to repeat.
        comm.Barrier()
        start = perf_counter()
        for _ in range(repeats):
            action()
        times.append(comm.allreduce(perf_counter() - start, mpi().MAX) / repeats)
        repeats = max(1, min(1000, round(_SECONDS / times[-1])))
    return float(min(times[2:]))


def _after_rest(comm: Any, action: Callable[[], object]) -> float:
    """Rank 0's best time for an action after a pause, when a rate-limited link lets a burst through."""
    times = []
    for _ in range(_TRIES):
        end = perf_counter() + _SECONDS
        while perf_counter() < end:  # A core that slept would be slow to wake.
            pass
        comm.Barrier()
        start = perf_counter()
        action()
        times.append(perf_counter() - start)
    return min(times)


def _between(pair: Any, size: int) -> dict[str, float]:
    (buffer, second), other = np.ones((2, size), np.uint8), 1 - pair.rank
    there, back = [pair.Send, pair.Recv][:: 1 - 2 * pair.rank]
    return {
        "bytes": size,
        "seconds": _seconds(pair, lambda: (there(buffer, other), back(buffer, other))) / 2,
        "exchange_seconds": _seconds(pair, lambda: pair.Sendrecv(buffer, other, recvbuf=second, source=other)),
        "rested_seconds": _after_rest(pair, lambda: (there(buffer, other), back(buffer[:0], other))),
    }


def _ping_pong(world: Any, other: int, meet: Callable[[], None]) -> list[dict[str, float]]:
    pair = world.Split(0 if world.rank in (0, other) else mpi().UNDEFINED)
    found = [_between(pair, size) for size in _SIZES] if pair else []
    if pair:  # Repeat the first sizes, during which both ranks may have just woken on the same core.
        found[:_AGAIN] = best_rows([found[:_AGAIN], [_between(pair, size) for size in _SIZES[:_AGAIN]]])
    pair.free()
    meet()
    return found


def _collectives(world: Any, size: int) -> dict[str, float]:
    values, results = np.ones((2, size // 8))
    shares = np.ones((2, world.size, max(1, size // 8 // world.size)))
    actions = {
        "allreduce": lambda: world.Allreduce(values, results),
        "broadcast": lambda: world.Bcast(values),
        "alltoall": lambda: world.Alltoall(*shares),
    }
    return {"bytes": size} | {f"{name}_seconds": _seconds(world, action) for name, action in actions.items()}


def nodes(world: Any) -> list[int]:
    """For each rank, the lowest rank on its node."""
    node = world.Split_type(mpi().COMM_TYPE_SHARED)
    leaders: list[int] = world.allgather(node.allreduce(world.rank, mpi().MIN))
    node.Free()
    return leaders


def probe(world: Any, meet: Callable[[], None]) -> dict[str, Any]:
    """Measure the network. It is collective, and only rank 0 has all results. Idle ranks sleep in `meet`."""
    leaders, found = nodes(world), {}
    for name, is_near in (("within_node", True), ("between_nodes", False)):
        others = [rank for rank in range(1, world.size) if (leaders[rank] == 0) == is_near]
        found[name] = _ping_pong(world, others[0], meet) if others else None
    collectives = [_collectives(world, size) for size in _SIZES[::2]]
    return found | {"barrier_seconds": _seconds(world, world.Barrier), "collectives": collectives}
