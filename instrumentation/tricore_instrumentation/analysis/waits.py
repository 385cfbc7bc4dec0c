"""Find the wait states: the parts of MPI calls that are spent waiting for another rank to arrive."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tricore_instrumentation.analysis import gates
from tricore_instrumentation.analysis.activity import IN_MPI, Activity
from tricore_instrumentation.analysis.gates import Gates
from tricore_instrumentation.analysis.hangs import Stuck, holder, open_call
from tricore_instrumentation.analysis.threads import waits_of_blocked_threads
from tricore_instrumentation.reader.model import Integers, Record, Table, columns, table

KINDS = ("late_sender", "collective", "late_receiver")
WAITS = columns("track kind site late_track cause_site passed_on", "start end since counted", "stalled unfinished")
_PROBE = re.compile(r"(^|[._])i?m?probe$", re.I)
#: These start an operation and return, and need not move any other.
_STARTING = re.compile(r"(^|[._])(i[brs]?(send|recv)|start)", re.I)
#: A message is stalled if its peer stays out of MPI for so many nanoseconds, and so many times what is left after that.
_LEAST_STALL, _STALL_RATIO = 500_000, 3


class Found(NamedTuple):
    waits: Table
    """By track and time. `kind` indexes KINDS, and `late_track` is where the operation that was waited for began.

    In an analysis, `counted` is the nanoseconds of each that lie in its window. A wait is `stalled` if the late rank
    had begun its side and then stayed out of MPI, and `unfinished` if the record ends in it.
    """
    needs: tuple[Gates, Gates]
    """Receives and collectives, which even a perfect network would have to respect."""
    meetings: Integers
    """The times at which all ranks were in step."""


def _probes(activity: Activity, receives: Gates) -> Gates:
    """A probe, or a loop of them, waits in the receive's place. It is where that is posted, or just before."""
    record = activity.record
    is_probe = activity.is_kind("mpi") & [bool(_PROBE.search(s.name)) for s in record.sites]
    if not is_probe.any() or not len(record.spans):
        return receives
    spans, calls = record.spans, activity.span_at(receives.passers.track, receives.began)
    calls = np.where(is_probe[spans["site"][calls]], calls, calls - 1).clip(-1)
    is_found = (calls >= 0) & is_probe[spans["site"][calls]] & (spans["track"][calls] == receives.passers.track)
    is_found &= receives.openers.time <= spans["end"][calls]  # Or else it found nothing, and the receive waited.
    passers = receives.passers._replace(time=np.where(is_found, spans["end"][calls] - 1, receives.passers.time))
    return receives._replace(passers=passers, began=np.where(is_found, spans["start"][calls], receives.began))


def _candidates(activity: Activity, own: Gates, kind: int) -> tuple[Integers, Table]:
    """Each operation's call, and how long it could have been waiting in it."""
    spans, last = activity.record.spans, own.last_openers()[own.passers.gate]
    arrival, late, calls = own.openers.time[last], own.openers.track[last], activity.span_at(*own.passers[1:])
    start, end = np.maximum(spans["start"][calls], own.began), np.minimum(arrival, spans["end"][calls])
    is_wait = (calls >= 0) & (end > start) & (late != own.passers.track)
    if KINDS[kind] != "late_sender":  # What has ended before the other arrives did not wait for it.
        is_wait &= arrival <= spans["end"][calls]
    rows = np.flatnonzero(is_wait)
    where = {"track": own.passers.track[rows], "site": spans["site"][calls[rows]], "late_track": late[rows]}
    return calls[rows], table(
        WAITS, len(rows), kind=kind, start=start[rows], end=end[rows], stalled=False, unfinished=False, **where
    )


def _stalls(activity: Activity, kind: str, own_end: str, peer_end: str) -> tuple[Integers, Table]:
    """MPI moves a large message only while both ranks are in MPI, so one that begins its side and leaves holds it up.

    peer   |Irecv|======= work =======|Wait|
    own       |Send ~~~~~~ wait ~~~~~~~····|
    """
    record, spans, rows = activity.record, activity.record.spans, activity.record.messages
    begun = np.maximum(rows["start"], rows["posted"])
    is_slow = (rows[own_end] - begun > _LEAST_STALL) & (np.minimum(rows["start"], rows["posted"]) >= 0)
    chosen = np.flatnonzero(is_slow & (rows[peer_end] >= 0))
    tracks, peers, ends = (rows[name][chosen] for name in (f"{own_end}_track", f"{peer_end}_track", own_end))
    calls, back = activity.span_at(tracks, ends), activity.span_at(peers, np.minimum(ends, rows[peer_end][chosen]))
    is_starting = [
        bool(_STARTING.search(site.name)) or (site.kind == "waiting" and site.name in ("send", "receive"))
        for site in record.sites
    ]
    in_mpi = activity.is_kind(*IN_MPI)
    moving = np.flatnonzero((in_mpi & ~np.array(is_starting))[spans["site"]])
    exits = np.append(0, np.sort(activity.place(spans["track"][moving], spans["end"][moving])))
    returned = spans["start"][back]
    left = exits[np.searchsorted(exits, activity.place(peers, returned), "right") - 1] - activity.place(peers, 0)
    start = np.maximum.reduce([left, spans["start"][calls], begun[chosen]])
    is_stall = (calls >= 0) & (back >= 0) & (tracks != peers) & in_mpi[spans["site"][back]]
    found = np.flatnonzero(is_stall & (returned - start > np.maximum(_LEAST_STALL, _STALL_RATIO * (ends - returned))))
    where = {"track": tracks[found], "site": spans["site"][calls[found]], "late_track": peers[found]}
    times = {"start": start[found], "end": returned[found]}
    return calls[found], table(
        WAITS, len(found), kind=KINDS.index(kind), stalled=True, unfinished=False, **where, **times
    )


def _unfinished(record: Record, stuck: list[Stuck]) -> Table:
    """A call that never returned waited until the record's end, for the rank that holds up the chain."""
    by_rank, waiting = {own.rank: own for own in stuck}, [own for own in stuck if own.waits_for]
    rows = table(WAITS, len(waiting), stalled=False, unfinished=True)
    for row, own in zip(rows, waiting, strict=True):
        span: Any = open_call(record, own.rank)
        for name in ("track", "site", "start", "end"):
            row[name] = span[name]
        row["kind"] = KINDS.index(own.kind)
        row["late_track"] = record.main_tracks.get(holder(by_rank, own.rank), span["track"])
    return rows


def find(activity: Activity, stuck: list[Stuck]) -> Found:
    """A call that waits for several takes the longest of each kind. Where kinds overlap, the first in KINDS counts."""
    record = activity.record
    receives = gates.of_messages(record, "start", "end", "posted")
    collectives, whole_job = gates.of_collectives(record)

    def candidates() -> Iterator[tuple[Integers, Table]]:
        sources = (_probes(activity, receives), collectives, gates.of_messages(record, "posted", "sent", "start"))
        yield from (_candidates(activity, own, kind) for kind, own in enumerate(sources))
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
    meetings = np.sort(collectives.openers.time[collectives.last_openers()[whole_job]])
    return Found(
        waits[np.argsort(activity.place(waits["track"], waits["end"]), kind="stable")],
        (receives, collectives),
        meetings,
    )
