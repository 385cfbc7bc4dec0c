"""Run a plan that has messages on a GPU. The host issues work and calls MPI, but never waits for the whole GPU.

Each neighbour has a stream for its pack and device-to-host copy, and for its host-to-device copy and unpack. A send is
posted once that stream's event has completed. Each edge has a stream too, which waits only for events.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tricore.cuda.adapter import Gpu
from tricore.cuda.streams import MAIN, streams_of
from tricore.device.task_queue import TaskQueue
from tricore.schedule.plan import Task
from tricore_instrumentation.record import Site

#: Together with the main stream and the clock's stream, these fit the GPU's 32 hardware queues.
_EDGE_STREAMS, _NEIGHBOUR_STREAMS = 6, 18


def _choose_streams(tasks: Sequence[Task], is_edge: Callable[[Task], bool]) -> dict[int, str]:
    """Name a stream for each task. A plan with no background task overlaps nothing, and computes on the main one."""
    overlaps = any(task.background for task in tasks)
    peers = {peer: k for k, peer in enumerate(sorted({task.peer for task in tasks if task.peer >= 0}))}
    chosen, edges = {}, 0
    for number, task in enumerate(tasks):
        if task.kind in ("pack", "unpack"):
            chosen[number] = f"neighbour {peers[task.peer] % _NEIGHBOUR_STREAMS}"
        elif task.kind in ("compute", "copy") and overlaps and is_edge(task):
            chosen[number], edges = f"edge {edges % _EDGE_STREAMS}", edges + 1
        elif task.kind in ("compute", "copy"):
            chosen[number] = MAIN
    return chosen


class MessageLoop:
    """Gives each task a stream, and makes its dependencies into waits for events."""

    def __init__(self, gpu: Gpu, tasks: Sequence[Task], queue: TaskQueue, is_edge: Callable[[Task], bool]) -> None:
        self._gpu, self._streams, self._queue = gpu, streams_of(gpu), queue
        self._stream_of = chosen = _choose_streams(tasks, is_edge)
        self._side_streams = sorted(set(chosen.values()) - {MAIN})
        self._events = {number: gpu.event(self) for number in chosen}
        #: All earlier rounds have rejoined the main stream, so waiting for this event waits for all of them.
        self.start = gpu.event(self)
        #: For each task, the events of its predecessors that run on other streams.
        self.waits = [
            [self._events[t] for t in task.after if t in chosen and chosen[t] != chosen.get(number)]
            for number, task in enumerate(tasks)
        ]

    def run(
        self,
        regions: Sequence[Site],
        issue: Callable[[int, str], None],
        messages: Mapping[int, tuple[Any, Sequence[int]]],
    ) -> None:
        """`issue(task, stream)` puts a task's work on a stream. A message has a buffer, and the events that free it."""
        gpu, streams, queue = self._gpu, self._streams, self._queue
        gpu.record(self.start, streams[MAIN])
        for name in self._side_streams:
            gpu.wait(streams[name], self.start)

        held: list[int] = []  # Messages whose buffer the card is still using.
        queue.begin(regions)
        while queue.ready or queue.flying or held:
            while queue.ready:
                number = queue.take()
                if number in messages:
                    held.append(number)
                    continue
                stream = self._stream_of[number]
                for event in self.waits[number]:
                    gpu.wait(streams[stream], event)
                issue(number, stream)
                gpu.record(self._events[number], streams[stream])
                queue.finish(number)
            for number in [n for n in held if all(map(gpu.is_done, messages[n][1]))]:
                held.remove(number)
                queue.post(number, messages[number][0])
            if queue.flying:
                queue.poll(wait=not (held or queue.ready))
            if held:
                os.sched_yield()

        for name in self._side_streams:
            gpu.wait(streams[MAIN], streams.mark(streams[name]))
