"""Read the "work" that `tricore.runtime.work_log` puts in a record, and plan it for `tricore predict`."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from math import prod, sqrt
from typing import Any

from tricore.axes import Vector, lift, lower
from tricore.errors import TricoreError
from tricore.linalg.plans import squarest
from tricore.planning import products, rounds
from tricore.planning.rounds import Item
from tricore.runtime.work_log import VERSION
from tricore.schedule.decomposition import Axis, Decomposition, best_topology
from tricore_instrumentation.record.plans import SPARSE, Plan, Task, Workload


def _shape(item: Item) -> Vector:
    return tuple(length for length, _, _ in item["axes"])


def _topology(item: Item) -> Vector:
    return tuple(parts for _, parts, _ in item["axes"])


class WorkPlanner:
    """Scales a recorded run. Every grid grows, and is decomposed, like the largest one. The calls stay the same."""

    def __init__(self, work: Mapping[str, Any], runs: list[Item], on_cpu: bool) -> None:
        self._actions, self._on_cpu = work["actions"], on_cpu
        self._items: dict[str, Item] = {}
        self._times: Counter[tuple[str, tuple[bool, ...]]] = Counter()
        #: For each shape, the bytes of each field that the first rank worked on.
        self._memory: dict[Vector, dict[str, int]] = defaultdict(dict)
        for run in runs:
            item = work["items"][run["item"]]
            self._memory[_shape(item)] |= item["memory"] | ({"matrix": item["bytes"]} if "bytes" in item else {})
            self._items[key := json.dumps(item | {"memory": None})] = item  # Equal items share one plan.
            self._times[key, tuple(run["fresh"])] += run["times"]
        self._largest = max(self._items.values(), key=lambda item: (prod(_shape(item)), item["kind"] == "dense"))
        x, y, _ = shape = _shape(self._largest)
        self.shape = lower(shape, 3 if y > 1 else 2 if x > 1 or self._largest["kind"] == "dense" else 1)

    def plan(self, ranks: int, strategy: str, shape: tuple[int, ...]) -> Workload:
        growth = [new / old for new, old in zip(lift(shape, 1), _shape(self._largest), strict=True)]
        plans: list[list[Plan]] = [[] for _ in range(min(2, ranks))]
        amounts: dict[str, float] = defaultdict(float)
        for (key, fresh), times in self._times.items():
            item, axes = self._items[key], self._axes(self._items[key], ranks, growth)
            inner = max(1, round(item.get("inner", 0) * sqrt(growth[0] * growth[2])))
            for name, amount in self._amounts(item, axes, inner):
                amounts[name] += times * amount
            # The first rank has the largest block and a corner's layers. One in the middle has most neighbours.
            first = Decomposition(axes, 0)
            middle = first.rank_at(tuple(min(axis.parts, axis.length) // 2 for axis in axes))
            before = prod(-(-length // parts) for length, parts, _ in item["axes"])
            working_set = sum(self._memory[_shape(item)].values()) * first.block.size / before
            for rank_plans, rank in zip(plans, (0, middle), strict=False):
                tasks = tuple(self._tasks(item, fresh, Decomposition(axes, rank), strategy, inner))
                reduces = item.get("reduces") or any(self._actions[n]["reduces"] for n, _ in item.get("calls", []))
                rank_plans.append(Plan(times, tasks, working_set, int(reduces)))
        return Workload(tuple(map(tuple, plans)), dict(amounts))

    def _axes(self, item: Item, ranks: int, growth: list[float]) -> tuple[Axis, ...]:
        def grown(item: Item) -> Vector:
            return tuple(max(1, round(n * g)) if n > 1 else 1 for n, g in zip(_shape(item), growth, strict=True))

        usable = tuple(n > 1 for n in _shape(item))
        finest = self._largest if usable == tuple(n > 1 for n in _shape(self._largest)) else item
        if prod(_topology(item)) == ranks:
            topology = _topology(item)
        elif finest["kind"] == "dense":
            topology = lift(squarest(ranks), 1)
        else:
            topology = best_topology(grown(finest), ranks, usable if any(usable) else (False, False, True))
        return tuple(map(Axis, grown(item), topology, (periodic for _, _, periodic in item["axes"])))

    def _amounts(self, item: Item, axes: tuple[Axis, ...], inner: int) -> Iterator[tuple[str, float]]:
        points = prod(axis.length for axis in axes)
        if item["kind"] != "round":
            yield ("gemm", points * inner) if item["kind"] == "dense" else (SPARSE, points)
        for number, calls in Counter(number for number, _ in item.get("calls", [])).items():
            box = rounds.box_of(action := self._actions[number], item, axes)
            yield action["name"], calls * rounds.amount(action, box, box)

    def _tasks(
        self, item: Item, fresh: tuple[bool, ...], place: Decomposition, strategy: str, inner: int
    ) -> Iterator[Task]:
        if item["kind"] == "dense":
            return products.dense_tasks(inner, item["itemsize"], place, strategy)
        if item["kind"] == "sparse":
            return products.sparse_tasks(item["offsets"], _shape(item)[2], item["itemsize"], place, strategy)
        return rounds.tasks(item, self._actions, fresh, place, strategy, self._on_cpu)


def planner_of(facts: Mapping[str, Any], region: str | None) -> WorkPlanner | None:
    """The planner for the work that was issued in a region, given rank 0's facts; or None if there was none."""
    if not (work := facts.get("work")):
        return None
    if work["version"] > VERSION:
        raise TricoreError(f"The record describes its work in version {work['version']}. Use a newer tricore.")
    runs = [run for run in work["runs"] if region is None or region in run["path"]]
    return WorkPlanner(work, runs, facts["layout"]["device"] == "cpu") if runs else None
