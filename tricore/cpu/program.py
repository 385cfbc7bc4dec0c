"""Run a plan: each task as soon as it is ready, with MPI polled in between. Every task is timed here."""

from collections.abc import Sequence
from heapq import heappop, heappush
from time import perf_counter_ns
from typing import Any

from tricore.compiler.stencil import IDENTITIES
from tricore.cpu.device import Device
from tricore.cpu.driver import LINE
from tricore.cpu.frame import Call, Frame
from tricore.cpu.memory import words
from tricore.cpu.steps import Steps
from tricore.schedule.plan import Plan, Round
from tricore.schedule.tiles import Tiling

#: MPI moves large messages only while it is being called, so a sweep stops this often for it. In nanoseconds.
_POLL = 1_000_000
#: With no message under way it stops this often, so that Python can take a signal.
_SLICE = 100_000_000
_MESSAGES = ("send", "receive")


class Program:
    """A plan made ready for a device. It serves any calls with the same actions and pattern of fields."""

    def __init__(
        self,
        device: Device,
        plan: Plan,
        round: Round,
        calls: Sequence[Call],
        slots: Sequence[tuple[int, ...]],
        tiling: Tiling,
    ) -> None:
        self._communicator, self._tasks, self._count = device.communicator, plan.tasks, len(round.calls)
        self._reductions = calls[0].action.reductions
        self._frame = Frame(calls, slots)
        self._busy = words(device.threads, -(-self._count // LINE) * LINE)
        steps = Steps(device, round, [call.action for call in calls], self._frame, tiling, self._busy)

        tasks = dict(enumerate(plan.tasks))
        # Largest first, so that all of a peer's messages find its buffer at its final size.
        exchanged = sorted((n for n in tasks if tasks[n].kind in _MESSAGES), key=lambda n: -tasks[n].size)
        self._buffers = {n: steps.buffer(tasks[n]) for n in exchanged}
        self._sweeps: dict[int, Any] = {
            n: steps.compute(task, len(self._reductions)) if task.kind == "compute" else steps.copy(task)
            for n, task in tasks.items()
            if n not in self._buffers
        }
        self._totals = [self._sweeps[n].totals for n in tasks if tasks[n].kind == "compute" and self._reductions]
        self._followers: list[list[int]] = [[] for _ in tasks]
        for number, task in tasks.items():
            for earlier in task.after:
                self._followers[earlier].append(number)

    def run(self, calls: Sequence[Call]) -> list[float]:
        """Returns this rank's part of each reduction."""
        self._frame.fill(calls)
        for totals in self._totals:
            totals[:] = [IDENTITIES[op] for op in self._reductions]
        self._computing = 0
        if self._buffers:
            self._run_with_messages(calls)
        else:
            for number in self._sweeps:
                while not self._sweep(number, calls, _SLICE):
                    pass
        self._charge(calls)
        self._frame.calls = ()  # A cached program must not keep fields alive.
        return [self._fold(k, op) for k, op in enumerate(self._reductions)] if self._reductions else []

    def _sweep(self, number: int, calls: Sequence[Call], nanoseconds: int) -> bool:
        task, start = self._tasks[number], perf_counter_ns()
        finished: bool = self._sweeps[number].run(nanoseconds)
        if task.kind == "compute":
            self._computing += perf_counter_ns() - start
        else:
            calls[task.cause].region.charge("packing", start)
        return finished

    def _run_with_messages(self, calls: Sequence[Call]) -> None:
        tasks, communicator = self._tasks, self._communicator
        blockers = [len(task.after) for task in tasks]
        ready = sorted((task.background, n) for n, task in enumerate(tasks) if not task.after)
        flying: list[int] = []
        requests: list[Any] = []
        flying_since = 0

        def finish(number: int) -> None:
            for follower in self._followers[number]:
                blockers[follower] -= 1
                if not blockers[follower]:
                    heappush(ready, (tasks[follower].background, follower))

        while ready or flying:
            if ready:
                turn = heappop(ready)
                number = turn[1]
                task = tasks[number]
                if task.kind in _MESSAGES:
                    flying_since = flying_since if flying else perf_counter_ns()
                    post = communicator.send if task.kind == "send" else communicator.receive
                    requests.append(post(self._buffers[number], task.peer))
                    flying.append(number)
                    continue
                if self._sweep(number, calls, _POLL if flying else _SLICE):
                    finish(number)
                else:
                    heappush(ready, turn)
            if flying:
                region, start = calls[tasks[flying[0]].cause].region, perf_counter_ns()
                done = communicator.finished(requests, wait=not ready)
                now = region.charge("waiting", start)
                flight = region.account("in_flight")
                flight.nanoseconds += now - flying_since
                flying_since = now
                for position in sorted(done, reverse=True):
                    del requests[position]
                    number = flying.pop(position)
                    if tasks[number].kind == "send":
                        flight.count += 1
                        flight.bytes += self._buffers[number].nbytes
                    finish(number)

    def _charge(self, calls: Sequence[Call]) -> None:
        """Share the time spent computing among the calls, by how long the threads were in each."""
        shares = [1.0]
        if self._count > 1:
            busy = self._busy.sum(axis=0)[: self._count]
            shares = (busy / max(busy.sum(), 1)).tolist()
            self._busy[:] = 0
        for call, share in zip(calls, shares, strict=False):
            account = call.region.account("compute", call.action.name)
            points, flops, size = call.action.cost
            account.nanoseconds += share * self._computing
            account.count += 1
            account.points += points
            account.flops += flops
            account.bytes += size

    def _fold(self, k: int, op: str) -> float:
        """Tiles are combined in their own order, so a sum does not depend on which thread took which."""
        total = IDENTITIES[op]
        for totals in self._totals:
            for part in totals[:, k].tolist():
                if op == "add":
                    total += part
                elif part != part or (part > total if op == "maximum" else part < total):
                    total = part
        return total
