"""Prediction by convolution: divide the count of each kind of operation by the machine's rate for it.

A probe's loops are not the program's, so the model is calibrated on the recorded run. Each kernel, and packing, gets
the ratio of its measured to its modelled time. Waiting that the model misses is assumed to grow with the computing.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from math import ceil, log2

from tricore_instrumentation.prediction.machines import BEYOND_THE_CACHES, Link, RankRates
from tricore_instrumentation.prediction.recorded_run import Kernel, Layout, RecordedRun
from tricore_instrumentation.prediction.simulation import link_seconds, simulate
from tricore_instrumentation.record.plans import Plan, Task, Work, Workload

#: What Python takes to start a task or a collective, in seconds on the recorded machine.
_TASK = 1e-5
_PACKING = ""


@dataclass(frozen=True)
class Time:
    """The slowest rank's seconds. `messages` has the communication that is not hidden, its overhead and all waiting."""

    kernels: dict[str, float]
    packing: float
    messages: float
    other: float
    flops: float
    """The flops of all ranks together."""

    @property
    def compute(self) -> float:
        return sum(self.kernels.values())

    @property
    def seconds(self) -> float:
        return self.compute + self.packing + self.messages + self.other


@dataclass
class _Sums:
    """One rank's plans, added up."""

    seconds: float = 0
    starting: float = 0
    """Python's overhead for starting all tasks and collectives."""
    calling: float = 0
    """The part of that overhead which is for compute tasks."""
    parts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    amounts: dict[str, float] = field(default_factory=lambda: defaultdict(float))


class Model:
    def __init__(self, run: RecordedRun) -> None:
        self.run, self._plan = run, cache(run.planner.plan)
        self._recorded = workload = self._workload(origin := run.layout)
        #: For each kernel, its measured time over the modelled one.
        self.factors: dict[str, float] = {}
        self._stretch, self._correction, self._rest = 1.0, 1.0, 0.0
        ranks = [self._sums(plans, origin) for plans in workload.ranks]
        for name, kernel in run.kernels.items():
            if amount := sum(rank.amounts[name] for rank in ranks):
                modelled = sum(rank.parts[name] for rank in ranks) / amount * workload.amounts[name]
                self.factors[name] = kernel.seconds / modelled
        if (packing := sum(rank.parts[_PACKING] for rank in ranks) / len(ranks)) and run.time["packing"]:
            self.factors[_PACKING] = run.time["packing"] / packing
        accounted = sum(run.time[kind] for kind in ("compute", "packing", "waiting", "mpi", "io"))
        self._rest = max(0.0, run.seconds - accounted - max(rank.starting for rank in ranks))
        #: The share of the recorded time that no plan describes, and that so stays the same at any size.
        self.fixed = (self._rest + run.time["io"]) / run.seconds
        first = self.time(origin)
        #: The share of the recorded time that was waiting which the model does not explain.
        self.unexplained = (run.seconds - first.seconds) / run.seconds
        if origin.ranks > 1 and first.compute:
            self._stretch = min(2, max(1, 1 + (run.seconds - first.seconds) / first.compute))
            self._correction = run.seconds / self.time(origin).seconds

    def _workload(self, layout: Layout) -> Workload:
        return self._plan(layout.ranks, layout.strategy, layout.shape)

    def time(self, layout: Layout) -> Time:
        run, workload, origin = self.run, self._workload(layout), self.run.layout
        slowest = max((self._sums(plans, layout) for plans in workload.ranks), key=lambda sums: sums.seconds)
        # The program's own Python and NumPy scale half with a core's speed, and half with its memory bandwidth.
        old, new = (RankRates(at.machine, 1, at.ranks_on_node).bandwidth(BEYOND_THE_CACHES) for at in (origin, layout))
        pace = (origin.machine.speed / layout.machine.speed + old / new) / 2
        other = slowest.calling + self._rest * pace + run.time["io"]
        waited = slowest.seconds - slowest.calling - sum(slowest.parts.values())
        waited += self._unplanned_seconds(layout)
        parts = [waited, other, slowest.parts.pop(_PACKING, 0.0), *slowest.parts.values()]
        messages, other, packing, *kernels = (part * (self._correction if layout.ranks > 1 else 1) for part in parts)
        flops = sum(self._per_unit(name).flops * amount for name, amount in workload.amounts.items())
        return Time(dict(zip(slowest.parts, kernels, strict=True)), packing, max(0.0, messages), other, flops)

    def _unplanned_seconds(self, layout: Layout) -> float:
        """The time of messages that no plan describes: as recorded, plus the difference that the new link makes."""
        seconds, count, size = self.run.unplanned

        def cost(link: Link | None) -> float:
            return count * link.latency + size * (1 if link.is_duplex else 2) / link.bandwidth if link else 0

        old, new = cost(self.run.layout.link), cost(layout.link)
        return max(0.0, seconds + new - old) if layout.link else 0.0

    def _per_unit(self, name: str) -> Kernel:
        """A kernel's flops and bytes for one unit of its work."""
        kernel, amount = self.run.kernels.get(name, Kernel(0, 0, 0, 1)), self._recorded.amounts.get(name) or 1
        return kernel._replace(flops=kernel.flops / amount, bytes=kernel.bytes / amount)

    def _sums(self, plans: tuple[Plan, ...], layout: Layout) -> _Sums:
        sums, link, rates = _Sums(), layout.link, layout.rates
        start = _TASK * self.run.layout.machine.speed / layout.machine.speed
        stretch, bandwidth, flops = self._stretch if link else 1, cache(rates.bandwidth), cache(rates.flops)
        in_cache, each = layout.machine.cache * layout.threads / 4, cache(self._per_unit)

        def computing(work: Work, working_set: float) -> float:
            _, operations, size, stride = each(work.kernel)
            if work.kernel == "gemm":  # The probe's own product has its memory traffic in it.
                return operations / flops(self.run.dtype, True)
            # In a time tile, only the first step reads from the level that holds the working set. The rest hit cache.
            far, near = (size / bandwidth(span, stride) for span in (working_set, min(working_set, in_cache)))
            memory = near + (far - near) / work.steps
            return operations / flops(self.run.dtype) + memory or start

        def cost(task: Task, plan: Plan) -> float:
            if task.kind in ("send", "receive"):
                is_copied = link and link.is_copied and (task.kind == "receive" or not link.is_duplex)
                return task.hops * link.seconds(task.bytes) if link and is_copied else 0
            parts = [(work.kernel, work.amount * computing(work, plan.working_set), work.amount) for work in task.work]
            if task.bytes:
                parts.append((_PACKING, start / 2 + 2 * task.bytes / bandwidth(plan.working_set), 0))
            total = 0.0
            for name, seconds, amount in parts:
                total += (seconds := seconds * self.factors.get(name, 1))
                sums.parts[name] += plan.times * seconds
                sums.amounts[name] += plan.times * amount
            return total * stretch

        busy = 0.0
        for plan in plans:
            seconds = simulate(plan.tasks, [start + cost(task, plan) for task in plan.tasks], link)
            starts = len(plan.tasks)
            if link:
                seconds += plan.reductions * (start + ceil(log2(layout.ranks)) * link.latency)
                starts, busy = starts + plan.reductions, busy + plan.times * link_seconds(plan.tasks, link)
            sums.seconds += plan.times * seconds
            sums.starting += plan.times * starts * start
            sums.calling += plan.times * start * sum(task.kind == "compute" or not link for task in plan.tasks)
        sums.seconds = max(sums.seconds, busy)  # A saturated link gets no bursts, so its busy time is a lower bound.
        return sums
