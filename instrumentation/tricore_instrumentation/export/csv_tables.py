"""A folder of CSV files, or one of them. Times are in seconds, and a cell is empty where nothing is known."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tricore_instrumentation.export.timelines import curves
from tricore_instrumentation.reader import site_costs
from tricore_instrumentation.reader.model import Integers, Record, Table
from tricore_instrumentation.spreadsheets import write_csv

Columns = dict[str, Iterable[Any]]


def _seconds(times: Integers) -> Iterable[float | None]:
    return (None if time < 0 else time / 1e9 for time in times.tolist())


def _looked_up(names: Sequence[Any], numbers: Integers) -> Iterable[Any]:
    return (None if number < 0 else names[number] for number in numbers.tolist())


def _plain(rows: Table, names: str, times: str = "") -> Columns:
    in_seconds: Columns = {name: _seconds(rows[name]) for name in times.split()}
    return {name: rows[name].tolist() for name in names.split()} | in_seconds


def _paths(record: Record, sites: Integers) -> Iterable[str]:
    return _looked_up(["/".join(site.path) for site in record.sites], sites)


def _sites(record: Record, sites: Integers) -> Columns:
    fields = {k: _looked_up([getattr(s, k) for s in record.sites], sites) for k in ("kind", "name", "file", "line")}
    return {"path": _paths(record, sites)} | fields


def spans(record: Record) -> Columns:
    rows, names = record.spans, [track.name for track in record.tracks]
    where: Columns = {"rank": record.track_ranks[rows["track"]].tolist(), "track": _looked_up(names, rows["track"])}
    return where | _sites(record, rows["site"]) | _plain(rows, "finished", "start end")


def totals(record: Record) -> Columns:
    rows = record.totals[record.totals["site"] > 0]
    figures = _plain(rows, "calls points flops bytes") | {"seconds": _seconds(rows["nanoseconds"])}
    return _plain(rows, "rank") | _sites(record, rows["site"]) | figures


def regions(record: Record) -> Columns:
    """Each site's inclusive figures. Seconds are a mean over the ranks, and the rest are sums."""
    costs = {"seconds": np.mean([site_costs.own_seconds(record, rank) for rank in record.facts], axis=0)}
    modelled = "modelled " * record.energy.modelled
    costs |= {f"{modelled}joules of {part}": joules for part, joules in site_costs.own_joules(record).items()}
    costs |= site_costs.own_counters(record)
    sites = np.flatnonzero([site.kind != "in_flight" for site in record.sites])
    return _sites(record, sites) | {key: site_costs.inclusive(record, costs[key])[sites].tolist() for key in costs}


def messages(record: Record) -> Columns:
    rows = record.messages
    where = {"sent_in": _paths(record, rows["start_site"]), "received_in": _paths(record, rows["end_site"])}
    return _plain(rows, "sender receiver communicator tag bytes", "start sent posted end") | where


def collectives(record: Record) -> Columns:
    rows = record.collectives
    what = {"operation": _looked_up(record.texts, rows["operation"]), "path": _paths(record, rows["start_site"])}
    return what | _plain(rows, "rank communicator root bytes_sent bytes_received", "start end")


def transfers(record: Record) -> Columns:
    rows = record.transfers
    what = {"file": _looked_up(record.texts, rows["file"]), "path": _paths(record, rows["start_site"])}
    return what | _plain(rows, "rank writes bytes", "start end")


def allocations(record: Record) -> Columns:
    return {"path": _paths(record, record.allocations["site"])} | _plain(record.allocations, "rank kept peak", "time")


def samples(record: Record) -> Columns:
    rows = [
        (rank, name, unit, time / 1e9, value)
        for rank, name, unit, (times, values) in curves(record)
        for time, value in zip(times.tolist(), values.tolist(), strict=True)
    ]
    return {key: [row[k] for row in rows] for k, key in enumerate(("rank", "series", "unit", "time", "value"))}


_TABLES: dict[str, Callable[[Record], Columns]] = {
    make.__name__: make for make in (spans, totals, regions, messages, collectives, transfers, allocations, samples)
}


def write(record: Record, folder: Path, name: str) -> str:
    """A name like "my-messages.csv" gets that one table, and another .csv the spans or totals. Others get a folder."""
    if name.lower().endswith(".csv"):
        usual = "spans" if len(record.spans) else "totals"
        files = {next((key for key in _TABLES if name[:-4].endswith(key)), usual): folder / name}
    else:
        (folder / name).mkdir()
        files = {key: folder / name / f"{key}.csv" for key in _TABLES}
    for key, path in files.items():
        columns = _TABLES[key](record)
        write_csv(path, list(columns), zip(*columns.values(), strict=True))
    return name
