"""Find the wait states: the parts of MPI calls that are spent waiting for another rank to arrive."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tricore_instrumentation.analysis.activity import IN_MPI, Activity
from tricore_instrumentation.analysis.blocked_threads import waits_of_blocked_threads
from tricore_instrumentation.analysis.dependencies import Dependencies, of_collectives, of_messages
from tricore_instrumentation.analysis.hangs import blocking_rank, open_call
from tricore_instrumentation.analysis.results import StuckRank
from tricore_instrumentation.reader.model import Integers, Record, Table, columns, table

KINDS = ("late_sender", "collective", "late_receiver")
WAITS = columns("track kind site late_track cause_site passed_on", "start end since counted", "stalled unfinished")
_PROBE = re.compile(r"(^|[._])i?m?probe$", re.I)
#: These calls only start an operation, and need not make progress on any other.
_STARTING = re.compile(r"(^|[._])(i[brs]?(send|recv)|start)", re.I)
#: A message is stalled if its peer is out of MPI for this many nanoseconds, and this many times the rest of the call.
_LEAST_STALL, _STALL_RATIO = 500_000, 3


class WaitStates(NamedTuple):
    waits: Table
    """Sorted by track and time. `kind` indexes KINDS, and `late_track` is the track that was waited for.

    A wait is `stalled` if the late rank had posted its side and then stayed out of MPI, and `unfinished` if the record
    ends in it. `root_causes` fills in `since`, `cause_site` and `passed_on`. `counted` is the nanoseconds in a window.
    """
    dependencies: tuple[Dependencies, Dependencies]
    """Receives and collectives, which even a perfect network would have to respect."""
    synchronisations: Integers
    """The times at which a collective synchronised all ranks."""


def _probes(activity: Activity, receives: Dependencies) -> Dependencies:
    """Move each receive's wait to the probe, or loop of probes, that posts it or comes just before it."""
    record = activity.record
    is_probe = activity.is_kind("mpi") & [bool(_PROBE.search(s.name)) for s in record.sites]
    if not is_probe.any() or not len(record.spans):
        return receives
    spans, calls = record.spans, activity.span_at(receives.targets.track, receives.began)
    calls = np.where(is_probe[spans["site"][calls]], calls, calls - 1).clip(-1)
    is_found = (calls >= 0) & is_probe[spans["site"][calls]] & (spans["track"][calls] == receives.targets.track)
    is_found &= receives.sources.time <= spans["end"][calls]  # Otherwise the probe failed, and the receive waited.
    targets = receives.targets._replace(time=np.where(is_found, spans["end"][calls] - 1, receives.targets.time))
    return receives._replace(targets=targets, began=np.where(is_found, spans["start"][calls], receives.began))


def _candidates(activity: Activity, needs: Dependencies, kind: int) -> tuple[Integers, Table]:
    """Return the call in which each target completed, and the part of it before the last source had begun."""
    spans, last = activity.record.spans, needs.last_sources()[needs.targets.dependency]
    arrival, late, calls = needs.sources.time[last], needs.sources.track[last], activity.span_at(*needs.targets[1:])
    start, end = np.maximum(spans["start"][calls], needs.began), np.minimum(arrival, spans["end"][calls])
    is_wait = (calls >= 0) & (end > start) & (late != needs.targets.track)
    if KINDS[kind] != "late_sender":  # A call that returned before its peer arrived did not wait for it.
        is_wait &= arrival <= spans["end"][calls]
    rows = np.flatnonzero(is_wait)
    where = {"track": needs.targets.track[rows], "site": spans["site"][calls[rows]], "late_track": late[rows]}
    times = {"start": start[rows], "end": end[rows]}
    return calls[rows], table(WAITS, len(rows), kind=kind, stalled=False, unfinished=False, **where, **times)


def _stalls(activity: Activity, kind: str, waiter_end: str, peer_end: str) -> tuple[Integers, Table]:
    """Find large messages that stood still because a peer posted its side and left MPI, which then made no progress.

    peer    |Irecv|======= work =======|Wait|
    waiter     |Send ~~~~~~ wait ~~~~~~~····|
    """
    record, spans, rows = activity.record, activity.record.spans, activity.record.messages
    begun = np.maximum(rows["start"], rows["posted"])
    is_slow = (rows[waiter_end] - begun > _LEAST_STALL) & (np.minimum(rows["start"], rows["posted"]) >= 0)
    chosen = np.flatnonzero(is_slow & (rows[peer_end] >= 0))
    tracks, peers, ends = (rows[name][chosen] for name in (f"{waiter_end}_track", f"{peer_end}_track", waiter_end))
    calls, back = activity.span_at(tracks, ends), activity.span_at(peers, np.minimum(ends, rows[peer_end][chosen]))
    is_starting = [
        bool(_STARTING.search(site.name)) or (site.kind == "waiting" and site.name in ("send", "receive"))
        for site in record.sites
    ]
    in_mpi = activity.is_kind(*IN_MPI)
    moving = np.flatnonzero((in_mpi & ~np.array(is_starting))[spans["site"]])
    exits = np.append(0, np.sort(activity.position(spans["track"][moving], spans["end"][moving])))
    returned = spans["start"][back]
    left = exits[np.searchsorted(exits, activity.position(peers, returned), "right") - 1] - activity.position(peers, 0)
    start = np.maximum.reduce([left, spans["start"][calls], begun[chosen]])
    is_stall = (calls >= 0) & (back >= 0) & (tracks != peers) & in_mpi[spans["site"][back]]
    found = np.flatnonzero(is_stall & (returned - start > np.maximum(_LEAST_STALL, _STALL_RATIO * (ends - returned))))
    where = {"track": tracks[found], "site": spans["site"][calls[found]], "late_track": peers[found]}
    times = {"start": start[found], "end": returned[found]}
    waits = table(WAITS, len(found), kind=KINDS.index(kind), stalled=True, unfinished=False, **where, **times)
    return calls[found], waits


def _unfinished(record: Record, stuck: list[StuckRank]) -> Table:
    """The waits of calls that never returned. Each lasts until the record ends, and is blamed on the blocking rank."""
    by_rank, waiting = {call.rank: call for call in stuck}, [call for call in stuck if call.waits_for]
    rows = table(WAITS, len(waiting), stalled=False, unfinished=True)
    for row, call in zip(rows, waiting, strict=True):
        span: Any = open_call(record, call.rank)
        for name in ("track", "site", "start", "end"):
            row[name] = span[name]
        row["kind"] = KINDS.index(call.kind)
        row["late_track"] = record.main_tracks.get(blocking_rank(by_rank, call.rank), span["track"])
    return rows


def find(activity: Activity, stuck: list[StuckRank]) -> WaitStates:
    """Find all waits. A call keeps its longest of each kind, and where kinds overlap, the first in KINDS counts."""
    record = activity.record
    receives = of_messages(record, "start", "end", "posted")
    collectives, whole_job = of_collectives(record)

    def candidates() -> Iterator[tuple[Integers, Table]]:
        sources = (_probes(activity, receives), collectives, of_messages(record, "posted", "sent", "start"))
        yield from (_candidates(activity, needs, kind) for kind, needs in enumerate(sources))
        yield _stalls(activity, "late_receiver", "sent", "end")
        yield _stalls(activity, "late_sender", "end", "sent")

    parts, covered = [_unfinished(record, stuck)], np.zeros(len(record.spans), np.int64)
    for calls, waits in candidates() if len(record.spans) else ():
        order = np.lexsort((waits["end"], calls))
        longest = order[np.append(np.diff(calls[order]) != 0, True)[: len(order)]]
        calls, waits = calls[longest], waits[longest]
        waits["start"] = np.maximum(waits["start"], covered[calls])
        covered[calls] = np.maximum(covered[calls], waits["end"])
        parts.append(waits[waits["end"] > waits["start"]])
    waits = np.concatenate(parts)
    waits = np.concatenate([waits, waits_of_blocked_threads(activity, waits)])
    synchronisations = np.sort(collectives.sources.time[collectives.last_sources()[whole_job]])
    order = np.argsort(activity.position(waits["track"], waits["end"]), kind="stable")
    return WaitStates(waits[order], (receives, collectives), synchronisations)


def chain_origins(passed_on: Integers) -> tuple[Integers, Integers]:
    """Follow `passed_on` from each wait to the end of its chain. Return that wait's row, and the number of hops."""
    origins, hops = np.where(passed_on < 0, np.arange(len(passed_on)), passed_on), (passed_on >= 0).astype(np.int64)
    for _ in range(len(passed_on).bit_length()):  # Each pass doubles the distance that has been followed.
        if not hops[origins].any():
            break
        origins, hops = origins[origins], hops + hops[origins]
    return origins, hops
