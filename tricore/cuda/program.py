"""Run a grid's plan on streams. Every task is timed here."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tricore.cuda.message_loop import Relay
from tricore.cuda.streams import MAIN
from tricore.cuda.tasks import Step, Steps
from tricore.device.calls import Bound, Call, count
from tricore.device.partial_results import fold
from tricore.device.task_queue import TaskQueue
from tricore.schedule.partial_plans import left_out
from tricore.schedule.tiles import Tiling
from tricore_instrumentation.record import Site

if TYPE_CHECKING:
    from tricore.cuda.device import CudaDevice


class Program:
    def __init__(self, device: "CudaDevice", bound: Bound, tiling: Tiling) -> None:
        self._device, self._gpu, self._streams = device, device.gpu, device.streams
        self._tasks, self._count = bound.plan.tasks, len(bound.round.calls)
        self._reductions = bound.calls[0].action.reductions
        self._steps = Steps(device, bound, tiling)
        self._messages = {n: (self._steps.message(n), [self._steps.channels[n].settled]) for n in bound.plan.messages}
        if self._messages:
            # Computing goes first: in `streams` that is the middle, and in `edges-first` the edges and then the middle.
            agenda = TaskQueue(self._tasks, device.communicator, urgent=lambda task: task.kind == "compute")
            self._relay = Relay(self._gpu, self._tasks, agenda, is_edge=lambda task: not task.background)
        #: Launching a step costs the host more than a small grid's kernel takes, so such rounds become graphs.
        self._wants_graph = self._count > 1 and not self._messages and device.is_small
        self._has_run = False
        self._graph: int | None = None
        self._nanoseconds: dict[Step, int] = {}

    def run(self, calls: Sequence[Call]) -> list[float]:
        self._gpu.use()
        self._steps.upload_frame(calls)
        sites = [count(call) for call in calls[: self._count]]
        if self._messages:
            self._relay.run([call.region for call in calls], partial(self._issue_task, calls, sites), self._messages)
        elif "compute" in left_out(calls[0].region):
            pass
        elif self._wants_graph and self._has_run:
            self._replay(calls, sites)
        else:
            for steps in self._steps.of_task:
                self._issue(steps, MAIN, calls, sites)
        self._has_run = True
        if self._steps.totals is None:
            return []
        parts = self._device.transfers.fetch(self._steps.totals).view(np.float64)
        return fold(self._reductions, [parts.reshape(-1, len(self._reductions))])

    def _site(self, step: Step, calls: Sequence[Call], sites: list[Site]) -> Site:
        if step.computes:
            return sites[step.call]
        return calls[step.call].region.child("copy" if step.size else "packing", step.name)

    def _issue(self, steps: list[Step], stream: str, calls: Sequence[Call], sites: list[Site]) -> None:
        for step in steps:
            site = self._site(step, calls, sites)
            with self._streams.timed(stream, site, partial(self._charge, step, site), step.size) as handle:
                step.issue(handle, calls)

    def _charge(self, step: Step, site: Site, nanoseconds: int) -> None:
        site.nanoseconds += nanoseconds
        self._nanoseconds[step] = nanoseconds

    def _replay(self, calls: Sequence[Call], sites: list[Site]) -> None:
        """A graph is timed whole. Its steps share that time as they did in the first run."""
        gpu, main = self._gpu, self._streams[MAIN]
        steps = [step for steps in self._steps.of_task for step in steps]
        if self._graph is None:
            gpu.begin_capture(main)
            try:
                for step in steps:
                    step.issue(main, calls)
            finally:
                self._graph = gpu.end_capture(main, owner=self)
        charged = [(self._site(step, calls, sites), step) for step in steps]

        def charge(nanoseconds: int) -> None:  # By now the first run, which was earlier, has been entered.
            scale = nanoseconds / max(1, sum(self._nanoseconds.values()))
            for site, step in charged:
                site.nanoseconds += round(scale * self._nanoseconds[step])

        with self._streams.timed(MAIN, calls[0].region.child("compute", "graph"), charge):
            gpu.replay(self._graph, main)

    def _issue_task(self, calls: Sequence[Call], sites: list[Site], number: int, stream: str) -> None:
        self._issue(self._steps.of_task[number], stream, calls, sites)
        if number in self._steps.channels:
            self._gpu.record(self._steps.channels[number].settled, self._streams[stream])
