"""The page's charts of power, memory and counters, each with a line for each rank or node."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tricore_instrumentation.reader import site_costs
from tricore_instrumentation.reader.model import Record, Series
from tricore_instrumentation.report.budget import SizeBudget

#: What a thread's counter is called once it is a rate.
_RATES = {"CPU seconds": ("busy cores", ""), "seconds without a core": ("threads without a core", "")}
_MOST_SHOWN = 4


class Chart(NamedTuple):
    name: str
    unit: str
    stepped: bool
    """Whether a value holds until the next."""
    per: str = "rank"


def _held(times: Any, rates: Any) -> Series:
    """A step curve of the mean rates between some times. The last rate is repeated, to mark where it ends."""
    return Series(times, np.append(rates, rates[-1:]))


def _lines(record: Record) -> Iterator[tuple[Chart, int, Series]]:
    """Yield each line's chart, rank and series. The charts that most readers want come first."""
    modelled = "modelled " * record.energy.modelled
    for (rank, component), (times, joules) in site_costs.node_energy(record).items():
        if len(times) > 1:
            chart = Chart(f"{modelled}power of {component}", "W", True, "node")
            yield chart, rank, _held(times, np.diff(joules) / np.diff(times) * 1e9)
    for (rank, name), series in record.series.items():
        if name.startswith("memory/"):
            yield Chart(f"{name.removeprefix('memory/')} memory", "B", False), rank, series
    for (rank, name), series in record.series.items():
        if not name.startswith(("memory/", "energy/", "thread/")):
            yield Chart(name.partition("/")[2] or name, "", True), rank, series
    counters = site_costs.rank_counters(record)
    for rank, name in sorted(counters, key=lambda key: key[1] != "CPU seconds"):
        times, rows = np.unique(counters[rank, name].times, return_index=True)
        if len(times) > 1:
            rates = np.maximum(np.diff(counters[rank, name].values[rows]) / np.diff(times) * 1e9, 0)
            yield Chart(*_RATES.get(name, (name, "/s")), True), rank, _held(times, rates)


def _extremes(series: Series, limit: int) -> Series:
    """Thin a series to the minimum and maximum of each group of samples, so that no peak is lost."""
    count = len(series.times)
    if count <= limit:
        return series
    size = -(-2 * count // limit)
    groups = np.pad(series.values, (0, -count % size), "edge").reshape(-1, size)
    firsts = np.arange(0, count, size)
    rows = np.unique(np.concatenate([[0, count - 1], firsts + groups.argmin(1), firsts + groups.argmax(1)]))
    return Series(series.times[rows], series.values[rows])


def charts(record: Record, budget: SizeBudget) -> list[dict[str, Any]]:
    named: dict[Chart, dict[int, Series]] = defaultdict(dict)
    for chart, rank, (times, values) in _lines(record):
        if (is_finite := np.isfinite(values)).any():
            named[chart][rank] = Series(times[is_finite], values[is_finite])
    lengths = np.array([len(series.times) for lines in named.values() for series in lines.values()], np.int64)
    limit = int(lengths.max(initial=0))
    while limit > 4 and np.minimum(lengths, limit).sum() > budget.limit("samples"):
        limit = limit * 3 // 4
    if (lengths > limit).any():
        budget.notes.append(
            f"Curves are thinned to about {limit:,} points each, which include their peaks and troughs."
        )
    found = []
    for number, (chart, lines) in enumerate(named.items()):
        thinned = [_extremes(series, limit) for series in lines.values()]
        times, values = map(np.concatenate, zip(*thinned, strict=True))
        shape = {"ranks": np.array(list(lines)), "counts": np.array([len(series.times) for series in thinned])}
        is_shown = number < _MOST_SHOWN and chart.unit != "/s" and chart.name != _RATES["seconds without a core"][0]
        found.append(chart._asdict() | shape | {"times": times, "values": values, "shown": is_shown})
    return found
