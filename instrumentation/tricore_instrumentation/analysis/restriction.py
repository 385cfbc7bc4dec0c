"""Restrict a record's totals, operations and energy to a window."""

from dataclasses import replace

import numpy as np

from tricore_instrumentation.analysis.activity import Activity
from tricore_instrumentation.reader import site_costs
from tricore_instrumentation.reader.model import Record, Table
from tricore_instrumentation.reader.site_costs import sums
from tricore_instrumentation.reader.window import Intervals, Window
from tricore_instrumentation.record.sites import Total, Totals
from tricore_instrumentation.record.summary import Summary, summarise
from tricore_instrumentation.sensors.energy import Energy

_FIGURES = ("nanoseconds", "calls", "points", "flops", "bytes")


def _totals(activity: Activity, inside: Intervals) -> Table:
    """Scale each site's totals by the share of its calls that lie mostly inside, or a kernel's by its share of time."""
    record, totals = activity.record, activity.record.totals.copy()
    spans, count = record.spans, len(record.sites)
    lo, hi = activity.bounds(spans)
    known, rows = np.unique(totals["rank"].astype(np.int64) * count + totals["site"], return_inverse=True)
    keys = np.searchsorted(known, record.track_ranks[spans["track"]] * count + spans["site"])
    lengths, overlaps = hi - lo, inside.overlaps(lo, hi)
    is_inside = (overlaps > lengths / 2) | inside.holds(lo) & (lengths == 0)
    by_time = sums(keys, overlaps, len(known)) / np.maximum(sums(keys, lengths, len(known)), 1)
    by_count = sums(keys, is_inside, len(known)) / np.maximum(np.bincount(keys, minlength=len(known)), 1)
    # A CUDA graph's spans belong to its kernels, so a site with no spans is scaled as its siblings are.
    parents = np.array([site.parent for site in record.sites])[known % count] + known // count * count
    siblings = np.unique(parents, return_inverse=True)[1]
    of_siblings = sums(siblings[keys], overlaps, len(known)) / np.maximum(sums(siblings[keys], lengths, len(known)), 1)
    has_spans = np.bincount(keys, minlength=len(known)) > 0
    by_time = np.where(has_spans, by_time, of_siblings[siblings])
    by_count = np.where(has_spans & ~activity.is_kind("compute")[known % count], by_count, by_time)
    for name in _FIGURES:
        totals[name] = np.rint(totals[name] * (by_time if name == "nanoseconds" else by_count)[rows])
    return totals


def _summary(record: Record, totals: Table) -> Summary:
    ranks = []
    for of_rank in np.split(totals, np.flatnonzero(np.diff(totals["rank"])) + 1):
        figures = {site: rest for site, *rest in of_rank[["site", *_FIGURES]].tolist()}
        numbers = {site: number for number, site in enumerate(sorted(figures))}
        rows = [
            Total(number, numbers[record.sites[site].parent], *record.sites[site][1:5], *figures[site])
            for site, number in numbers.items()
        ]
        ranks.append(Totals(rows, record.summary.counters, {}))
    return summarise(ranks)


def _energy(part: Record, seconds: float) -> Energy:
    energy = part.energy
    components = {name: float(joules.sum()) for name, joules in site_costs.own_joules(part).items()}
    if energy.joules is None or not components:
        return energy if energy.joules is None else Energy(None, None, notes=["The record has no power timeline."])
    joules = sum(components.values())
    above = None if energy.idle_watts is None else joules - energy.idle_watts * seconds
    return replace(energy, joules=joules, watts=joules / seconds, components=components, joules_above_idle=above)


def restricted(activity: Activity, window: Window) -> Record:
    """Return the record restricted to a window. Spans and series stay whole, since `site_costs` clips them."""
    record, inside = activity.record, activity.inside(window)

    def within(rows: Table, *moments: str) -> Table:
        """The operations inside the window, each placed at the first of its `moments` that is known."""
        is_kept, is_open = np.zeros(len(rows), bool), np.ones(len(rows), bool)
        for name in moments:
            is_known = is_open & (rows[name] >= 0)
            is_kept |= is_known & inside.holds(activity.position(rows[f"{name}_track"], rows[name]))
            is_open &= ~is_known
        return rows[is_kept]

    totals, allocations = _totals(activity, inside), record.allocations
    threads = np.array([record.main_tracks.get(rank, 0) for rank in range(record.ranks)])[allocations["rank"]]
    part = replace(
        record,
        window=window,
        totals=totals,
        summary=_summary(record, totals),
        messages=within(record.messages, "start", "end"),
        collectives=within(record.collectives, "end", "start"),
        transfers=within(record.transfers, "start"),
        samples=record.samples[inside.holds(activity.position(record.samples["track"], record.samples["time"]))],
        allocations=allocations[inside.holds(activity.position(threads, allocations["time"] - 1))],
    )
    return replace(part, energy=_energy(part, window.seconds))
