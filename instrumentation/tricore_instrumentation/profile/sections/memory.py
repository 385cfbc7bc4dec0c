"""The memory section of a profile: reuse distances, footprint and bandwidth."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tricore_instrumentation.profile.costs import BINS, Cost, distinct
from tricore_instrumentation.profile.sampling.reuse_distances import LINE_BYTES
from tricore_instrumentation.profile.stored import MEASURED, MODELLED, UNAVAILABLE

_NO_WINDOW = "no window of its accesses was logged"
#: Code with fewer logged accesses was only at the edge of a window, and is not representative.
_FEWEST = 2000


def figure(value: float | None, unit: str, status: str, method: str) -> dict[str, Any]:
    return {"value": value, "unit": unit, "status": UNAVAILABLE if value is None else status, "method": method}


def _logged(costs: Sequence[Cost]) -> list[Cost]:
    return [cost for cost in costs if cost.accesses and cost.reuse.sum() >= min(_FEWEST, cost.accesses / 4)]


def reuse(costs: Sequence[Cost]) -> dict[str, Any]:
    """The histogram of distances. Each part is weighted by its accesses in the whole run, and not by those logged."""
    logged = _logged(costs)
    weight, total = sum(cost.accesses for cost in logged), sum(cost.reuse.sum() for cost in logged)
    shares = sum((cost.reuse / cost.reuse.sum() * cost.accesses / weight for cost in logged), np.zeros(BINS))
    *counts, cold = np.rint(shares * total).astype(int).tolist()
    accesses, reach = sum(counts) + cold, footprint(logged)["value"] or 0
    counts = np.trim_zeros(counts, "b")
    sizes = range(max(len(counts), (reach // LINE_BYTES).bit_length()) if accesses else 0)
    return {
        "status": MEASURED if accesses else UNAVAILABLE,
        "method": "exact distances in windows of one thread's accesses" if accesses else _NO_WINDOW,
        "line_bytes": LINE_BYTES,
        "accesses": accesses,
        "coverage": weight / sum(cost.accesses for cost in costs) if accesses else None,
        "distances": [1 << k >> 1 for k in range(len(counts))],
        "counts": counts,
        "cold": cold,
        "miss_rate": [{"bytes": LINE_BYTES << k, "rate": (sum(counts[k + 1 :]) + cold) / accesses} for k in sizes],
    }


def footprint(costs: Sequence[Cost]) -> dict[str, Any]:
    windows = {window for cost in costs for window in cost.lines}
    lines = (np.concatenate([part for cost in costs for part in cost.lines.get(window, ())]) for window in windows)
    most = max((LINE_BYTES * len(distinct(touched)) for touched in lines), default=None)
    method = "a lower bound: the most lines that one thread touched in one window" if windows else _NO_WINDOW
    return figure(most, "B", MEASURED, method)


def bandwidth(
    costs: Sequence[Cost], curve: list[dict[str, float]], seconds: float, cache: int | None, moved: float
) -> dict[str, Any]:
    """Model the bandwidth. `cache` is a core's L2 size, and `moved` is the compiler's count of the kernels' bytes."""
    if curve and cache and seconds:
        rate = [curve[0], *(point for point in curve if point["bytes"] <= cache)][-1]["rate"]
        method = f"accesses a second × their miss rate in a core's own {cache >> 10} KiB × {LINE_BYTES} B"
        return figure(sum(cost.accesses for cost in costs) * rate * LINE_BYTES / seconds, "B/s", MODELLED, method)
    if moved and seconds:
        return figure(moved / seconds, "B/s", MODELLED, "each array of each kernel, moved once a call")
    return figure(None, "B/s", UNAVAILABLE, "its time or the caches' sizes are not known" if curve else _NO_WINDOW)


def describe(costs: Sequence[Cost], seconds: float, cache: int | None, moved: float = 0) -> dict[str, Any]:
    distances = reuse(costs)
    rate = bandwidth(costs, distances["miss_rate"], seconds, cache, moved)
    return {"bandwidth": rate, "footprint": footprint(_logged(costs)), "reuse": distances}
