"""Simulate one rank's task graph as the engine runs it: each task when it is ready, and the interior in the gaps."""

from collections.abc import Sequence
from heapq import heappop, heappush
from math import inf

from tricore_instrumentation.prediction.machines import Link
from tricore_instrumentation.record.plans import Task


def simulate(tasks: Sequence[Task], costs: Sequence[float], link: Link | None) -> float:
    """The seconds that a plan takes, given each task's seconds on the rank's cores.

    Messages queue for the link, in each direction separately if it is duplex, and arrive one latency later.
    """
    if link is None or link.is_copied:
        return sum(costs)
    followers: list[list[int]] = [[] for _ in tasks]
    for number, task in enumerate(tasks):
        for earlier in task.after:
            followers[earlier].append(number)
    left, blockers = list(costs), [len(task.after) for task in tasks]
    ready = sorted((task.background, number) for number, task in enumerate(tasks) if not task.after)
    flying: list[tuple[float, int]] = []
    now, free = 0.0, {"send": -inf, "receive": -inf}

    def finish(number: int) -> None:
        for follower in followers[number]:
            blockers[follower] -= 1
            if not blockers[follower]:
                heappush(ready, (tasks[follower].background, follower))

    while ready or flying:
        landing = flying[0][0] if flying else inf
        if landing <= now or not ready:
            now = max(now, landing)
            finish(heappop(flying)[1])
            continue
        is_background, number = ready[0]
        if is_background and now + left[number] > landing:
            left[number], now = left[number] - (landing - now), landing
            continue
        heappop(ready)
        now, task = now + left[number], tasks[number]
        if task.kind in free:
            way = task.kind if link.is_duplex else "send"
            free[way] = max(free[way], now - link.burst / link.bandwidth) + task.bytes / link.bandwidth
            heappush(flying, (max(now, free[way]) + link.latency + (task.hops - 1) * link.seconds(task.bytes), number))
        else:
            finish(number)
    return now


def link_seconds(tasks: Sequence[Task], link: Link) -> float:
    """How long a plan keeps the link busy."""
    ways = [sum(task.bytes for task in tasks if task.kind == kind) for kind in ("send", "receive")]
    return (max(ways) if link.is_duplex else sum(ways)) / link.bandwidth
