"""A recorded matrix product, planned by the engine's own plans on another decomposition."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import log

from tricore.linalg.plans import Summa, dense_plan, sparse_plan
from tricore.schedule.decomposition import Axis, Decomposition
from tricore_instrumentation.record.plans import SPARSE, Task, Work


def dense_tasks(inner: int, itemsize: int, place: Decomposition, strategy: str) -> Iterator[Task]:
    rows, _, columns = place.axes
    summa, (height, _, width) = Summa(rows, columns, inner), place.block.shape
    panels = summa.panels(summa.width)
    for task in dense_plan(strategy, summa, panels, place.rank):
        panel = panels[task.panel]
        size = len(panel) * (height if task.part == "A" else width) * itemsize
        if task.kind == "compute":
            yield Task("compute", task.after, (Work("gemm", height * width * len(panel)),), background=task.background)
        elif task.kind == "receive":
            hops = summa.audience(place.rank, task.part, panel).index(place.rank).bit_count()
            yield Task("receive", task.after, bytes=size, hops=hops)
        else:
            yield Task("send" if task.kind == "send" else "copy", task.after, bytes=size * (task.kind != "unpack"))


def _needed(offsets: Sequence[int], axis: Axis, rank: int) -> Counter[int]:
    """How many entries of x a rank needs from each other one, if all its rows have entries at these offsets."""
    lo, hi, found, reached = axis.start(rank), axis.start(rank + 1), Counter[int](), 0
    for offset in sorted({*offsets, *(-offset for offset in offsets)}):
        start, stop = max(reached, lo + offset), min(axis.length, hi + offset)
        while start < stop:
            owner = axis.owner(start)
            reached = min(stop, axis.start(owner + 1))
            found[owner] += reached - start
            start = reached
    del found[rank]
    return found


def sparse_tasks(
    offsets: Sequence[int], rows: int, itemsize: int, place: Decomposition, strategy: str
) -> Iterator[Task]:
    """`offsets` were recorded with `rows` rows. Each stays the same power of that, as a 3-D mesh's n and n² do."""
    axis = place.axes[2]
    power = log(axis.length) / log(rows) if rows > 1 else 1
    offsets = [round(offset**power) for offset in offsets]
    needed, local_rows = _needed(offsets, axis, place.rank), place.block.size
    # The share of the entries whose columns are another rank's.
    remote = sum(min(1, offset / max(1, local_rows)) for offset in offsets) / len(offsets) if needed else 0
    planned = sparse_plan(strategy, sorted(needed), sorted(needed))
    packs = {task.peer: number for number, task in enumerate(planned) if task.kind == "pack"}
    for task in planned:
        size = needed[task.peer] * itemsize
        if task.kind == "compute":
            share = {"local": 1 - remote, "remote": remote * needed[task.peer] / max(1, needed.total()), "merge": 0}
            work = Work(SPARSE, local_rows * share[task.part])
            yield Task("compute", task.after, (work,), background=task.background)
        elif task.kind == "receive":
            yield Task("receive", (*task.after, packs[task.peer]), bytes=size)
        else:
            yield Task("send" if task.kind == "send" else "copy", task.after, bytes=size * (task.kind != "unpack"))
