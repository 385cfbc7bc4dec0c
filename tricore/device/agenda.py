"""Follow a plan's dependencies and messages while a device runs it."""

from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from time import perf_counter_ns
from typing import Any

from tricore.cluster.communicator import Communicator
from tricore.device.calls import Call
from tricore.schedule.plan import Task


class Agenda:
    """Which tasks are ready, and which messages are under way. Tasks that are `urgent` come before the others."""

    def __init__(self, tasks: Sequence[Task], communicator: Communicator, urgent: Callable[[Task], bool]) -> None:
        self._tasks, self._communicator = tasks, communicator
        self._turns = [(not urgent(task), number) for number, task in enumerate(tasks)]
        self._followers: list[list[int]] = [[] for _ in tasks]
        for number, task in enumerate(tasks):
            for earlier in task.after:
                self._followers[earlier].append(number)
        self._all_blockers = [len(task.after) for task in tasks]
        self._first = sorted(turn for turn, task in zip(self._turns, tasks, strict=True) if not task.after)

    def begin(self) -> None:
        self._blockers, self.ready = self._all_blockers.copy(), self._first.copy()
        self.flying: list[tuple[int, int]] = []
        self._requests: list[Any] = []

    def take(self) -> int:
        return heappop(self.ready)[1]

    def offer(self, number: int) -> None:
        heappush(self.ready, self._turns[number])

    def finish(self, number: int) -> None:
        for follower in self._followers[number]:
            self._blockers[follower] -= 1
            if not self._blockers[follower]:
                self.offer(follower)

    def post(self, number: int, buffer: Any) -> None:
        """Start a send or a receive of some bytes."""
        task = self._tasks[number]
        if not self.flying:
            self._flying_since = perf_counter_ns()
        start = self._communicator.send if task.kind == "send" else self._communicator.receive
        self._requests.append(start(buffer, task.peer))
        self.flying.append((number, len(buffer)))

    def poll(self, calls: Sequence[Call], wait: bool) -> None:
        """Let MPI work, and finish the messages that are done."""
        region, start = calls[self._tasks[self.flying[0][0]].cause].region, perf_counter_ns()
        done = self._communicator.finished(self._requests, wait)
        now, flight = region.charge("waiting", start), region.account("in_flight")
        flight.nanoseconds += now - self._flying_since
        self._flying_since = now
        for position in sorted(done, reverse=True):
            del self._requests[position]
            number, size = self.flying.pop(position)
            if self._tasks[number].kind == "send":
                flight.count += 1
                flight.bytes += size
            self.finish(number)
