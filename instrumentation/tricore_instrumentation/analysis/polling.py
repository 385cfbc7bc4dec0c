"""Merge each polling loop, with the sleeps between its polls, into one blocking call.

    recorded   |Test|· sleep ·|Test|· sleep ·|Test|
    merged     |=============== Test =============|

Only a loop that goes on until it has its message is merged, and only if the program does no work between its polls.
"""

import re
from dataclasses import replace

import numpy as np

from tricore_instrumentation.analysis.activity import Activity, Flags
from tricore_instrumentation.analysis.hangs import broken_off_ranks
from tricore_instrumentation.reader.model import Integers, Record, Site

_TEST, _PROBE = re.compile(r"(^|[._])test(any|all|some)?$", re.I), re.compile(r"(^|[._])im?probe$", re.I)
_RECEIVE = re.compile(r"recv$", re.I)
#: A loop whose pauses are shorter than this many nanoseconds is spinning, and not working.
_SPIN = 50_000
#: A rank was still polling if its record ends within this many nanoseconds of a poll, or within twice the last pause.
_STILL_POLLING = 200_000_000


def _named(record: Record, pattern: re.Pattern[str]) -> Flags:
    return np.array([site.kind == "mpi" and bool(pattern.search(site.name)) for site in record.sites])


def polling_sites(record: Record) -> Flags:
    return _named(record, _TEST) | _named(record, _PROBE)


def _recorded_pauses(record: Record, rank: int, site: Site) -> list[int]:
    """For a polling line: its number of pauses, the number with work in them, and the nanoseconds of the idle ones."""
    rows = [row[3:] for row in record.facts[rank].get("polls", ()) if tuple(row[:3]) == site[2:5]]
    return [sum(column) for column in zip([0, 0, 0], *rows, strict=True)]


def _is_idle(record: Record, track: int, site: int, starts: Integers, ends: Integers) -> bool:
    """Whether these pauses between polls are idle. If the recorder did not measure them, sampled CPU time decides."""
    rank, _, thread = record.tracks[track]
    pauses, with_work, _ = _recorded_pauses(record, rank, record.sites[site])
    if pauses:
        return 2 * with_work < pauses
    if np.median(ends - starts) < _SPIN or not (cpu := record.series.get((rank, f"thread/{thread}/CPU seconds"))):
        return True
    return bool((cpu.at(ends) - cpu.at(starts)).sum() < 0.25e-9 * (ends - starts).sum())


def _completes(record: Record) -> Flags:
    """For each span, whether an operation ends in it."""
    activity, found = Activity(record), np.zeros(len(record.spans) + 1, bool)
    tables = (record.messages, "end"), (record.messages, "sent"), (record.collectives, "end"), (record.transfers, "end")
    for rows, name in tables:
        found[activity.span_at(rows[f"{name}_track"], rows[name])] = True
    return found[:-1]


def _with_pauses_in_totals(record: Record) -> Record:
    """With no timeline, the pauses that the recorder found idle are added to their calls' time."""
    totals, seen = record.totals.copy(), set()
    for row in totals[np.argsort(-totals["calls"])][["rank", "site"]].tolist():
        site = record.sites[row[1]]
        if site.kind == "mpi" and (line := (row[0], *site[2:5])) not in seen:
            seen.add(line)
            pauses, with_work, idle = _recorded_pauses(record, row[0], site)
            if 2 * with_work < pauses:
                totals["nanoseconds"][(totals["rank"] == row[0]) & (totals["site"] == row[1])] += idle
    return replace(record, totals=totals)


def with_polls_merged(record: Record) -> Record:
    """Return the record with its polling loops merged. The argument is not modified."""
    polls, is_probe, spans = polling_sites(record), _named(record, _PROBE), record.spans
    if not polls.any() or not record.has_timeline:
        return _with_pauses_in_totals(record) if polls.any() else record
    sites, tracks, starts, ends = spans["site"], spans["track"], spans["start"], spans["end"]
    is_poll, completes = polls[sites], _completes(record)
    has_next = np.append(tracks[1:] == tracks[:-1], False)
    goes_on = is_poll & has_next & np.roll(is_poll, -1) & (spans["parent"] == np.roll(spans["parent"], -1))

    # A run of consecutive polls is a wait if its last poll succeeds, or if the record breaks off in it.
    rank_ends = np.array([record.facts[track.rank]["end"] for track in record.tracks])[tracks]
    is_cut = np.isin(record.track_ranks, broken_off_ranks(record))[tracks]
    is_soon = rank_ends - ends < np.maximum(_STILL_POLLING, 2 * (starts - np.roll(ends, 1)))
    breaks_off = is_poll & ~has_next & is_cut & is_soon & ~completes
    is_followed = is_probe[sites] & has_next & np.roll(_named(record, _RECEIVE)[sites], -1)
    last_rows = np.flatnonzero(~goes_on)
    is_wait = (completes | is_followed | breaks_off)[last_rows[np.searchsorted(last_rows, np.arange(len(spans)))]]

    rows = np.flatnonzero(goes_on & is_wait & ~completes)
    lines, joins = tracks[rows].astype(np.int64) * len(record.sites) + sites[rows], np.zeros(len(spans), bool)
    for line in np.unique(lines).tolist():
        at_line = rows[lines == line]
        track, site = divmod(line, len(record.sites))
        joins[at_line] = _is_idle(record, track, site, ends[at_line], starts[at_line + 1])
    if not joins.any():
        return record

    # The last poll of each loop stays, since it is where the operations end.
    kept = np.flatnonzero(~joins)
    merged, firsts = spans[kept], np.append(0, kept[:-1] + 1)
    merged["start"] = starts[firsts]
    merged["parent"] = np.where(merged["parent"] < 0, -1, np.searchsorted(kept, merged["parent"]))
    is_open = breaks_off[kept] & (firsts < kept)
    merged["end"][is_open], merged["finished"][is_open] = rank_ends[kept][is_open], False
    # A sample that was taken in one of the sleeps now lies in the call.
    samples = record.samples.copy()
    calls = Activity(replace(record, spans=merged)).span_at(samples["track"], samples["time"])
    is_inside = (calls >= 0) & (firsts < kept)[calls]
    samples["site"][is_inside] = merged["site"][calls[is_inside]]
    return replace(record, spans=merged, samples=samples)
