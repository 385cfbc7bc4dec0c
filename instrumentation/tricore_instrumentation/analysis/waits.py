"""Find the wait states: the parts of MPI calls that are spent waiting for another rank to arrive."""

import re
from typing import NamedTuple

import numpy as np

from tricore_instrumentation.analysis import gates
from tricore_instrumentation.analysis.activity import Activity
from tricore_instrumentation.analysis.gates import Gates
from tricore_instrumentation.reader.model import Integers, Table, columns, table

KINDS = ("late_sender", "collective", "late_receiver")
WAITS = columns("track kind site late_track cause_site passed_on", "start end since counted")


class Found(NamedTuple):
    waits: Table
    """By track and time. `kind` indexes KINDS, and `late_track` is where the operation that was waited for began.

    In an analysis, `counted` is the nanoseconds of each that lie in its window.
    """
    needs: tuple[Gates, Gates]
    """Receives and collectives, which even a perfect network would have to respect."""
    meetings: Integers
    """The times at which all ranks were in step."""


def _probes(activity: Activity, receives: Gates) -> Gates:
    """A blocking probe waits for the sender in the receive's place. It is where that is posted, or just before."""
    record = activity.record
    is_probe = activity.is_kind("mpi") & [bool(re.search(r"(^|[._])m?probe$", s.name, re.I)) for s in record.sites]
    if not is_probe.any() or not len(record.spans):
        return receives
    spans, calls = record.spans, activity.span_at(receives.passers.track, receives.began)
    calls = np.where(is_probe[spans["site"][calls]], calls, calls - 1).clip(-1)
    is_found = (calls >= 0) & is_probe[spans["site"][calls]] & (spans["track"][calls] == receives.passers.track)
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
    return calls[rows], table(WAITS, len(rows), kind=kind, start=start[rows], end=end[rows], **where)


def find(activity: Activity) -> Found:
    """A call that waits for several takes the longest of each kind. Where kinds overlap, the first in KINDS counts."""
    record = activity.record
    receives = gates.of_messages(record, "start", "end", "posted")
    collectives, whole_job = gates.of_collectives(record)
    sources = (_probes(activity, receives), collectives, gates.of_messages(record, "posted", "sent", "start"))
    parts, covered = [table(WAITS)], np.zeros(len(record.spans), np.int64)
    for kind, own in enumerate(sources if len(record.spans) else ()):
        calls, waits = _candidates(activity, own, kind)
        order = np.lexsort((waits["end"], calls))
        longest = order[np.append(np.diff(calls[order]) != 0, True)[: len(order)]]
        calls, waits = calls[longest], waits[longest]
        waits["start"] = np.maximum(waits["start"], covered[calls])
        covered[calls] = np.maximum(covered[calls], waits["end"])
        parts.append(waits[waits["end"] > waits["start"]])
    waits = np.concatenate(parts)
    meetings = np.sort(collectives.openers.time[collectives.last_openers()[whole_job]])
    return Found(
        waits[np.argsort(activity.place(waits["track"], waits["end"]), kind="stable")],
        (receives, collectives),
        meetings,
    )
