"""Find which ranks were waiting for which when a record ended inside MPI calls, as that of a hung job does."""

import re
from dataclasses import replace

import numpy as np

from tricore_instrumentation.analysis.activity import IN_MPI
from tricore_instrumentation.analysis.results import StuckRank
from tricore_instrumentation.reader.model import Record, Site

_COLLECTIVE = re.compile(
    r"barrier|bcast|broadcast|reduce|gather|scatter|alltoall|scan|fence|trade|communicator|end of the program"
    r"|dup|clone|split|create",
    re.I,
)
_COMPLETION = re.compile(r"(^|[._])(wait|test|poll)", re.I)
#: A killed job is always inside some calls. One counts as stuck after this many seconds, or this share of the run.
_LONG_SECONDS, _LONG_SHARE = 0.5, 0.1


def broken_off_ranks(record: Record) -> list[int]:
    return [rank for rank, facts in record.facts.items() if facts.get("failure") or not facts.get("closed")]


def open_call(record: Record, rank: int) -> np.void | None:
    """The innermost span that a rank's main thread is in as its record ends."""
    spans = record.on_track(record.main_tracks[rank])
    rows = np.flatnonzero(~spans["finished"] & (spans["end"] == spans["end"].max(initial=0)))
    return spans[rows[-1]] if len(rows) else None


def _of_requests(record: Record, rank: int) -> tuple[str, set[int]]:
    """The kind of wait and the peers of a Wait or a Test, inferred from the rank's incomplete operations."""
    receives, sends, joint = record.open_receives, record.messages, record.collectives[record.collectives["end"] < 0]
    senders = set(receives["sender"][receives["receiver"] == rank].tolist())
    receivers = set(sends["receiver"][(sends["sender"] == rank) & (sends["start"] >= 0) & (sends["sent"] < 0)].tolist())
    if senders:
        return "late_sender", set() if -1 in senders else senders
    for communicator in joint["communicator"][joint["rank"] == rank][:1].tolist():
        arrived = joint["rank"][joint["communicator"] == communicator].tolist()
        return "collective", set(record.communicators[communicator]) - set(arrived)
    return "late_receiver" if receivers else "late_sender", receivers


def _awaited(record: Record, rank: int, calls: dict[int, Site]) -> tuple[str, list[int]]:
    name, peers = calls[rank].name, set(record.facts[rank].get("awaited", ()))
    if _COMPLETION.search(name):
        kind, peers = _of_requests(record, rank)
    elif _COLLECTIVE.search(name):
        kind = "collective"
    else:
        kind = "late_receiver" if name.lower().endswith("send") else "late_sender"
    arrived = {other for other, site in calls.items() if site.name == name} if _COLLECTIVE.search(name) else {rank}
    return kind, sorted((peers or set(range(record.ranks))) - arrived - {-1})


def stuck_ranks(record: Record) -> list[StuckRank]:
    least, spans = min(_LONG_SECONDS * 1e9, _LONG_SHARE * record.nanoseconds), {}
    for rank in record.main_tracks if record.problems else ():
        span = open_call(record, rank)
        if span is not None and record.sites[span["site"]].kind in IN_MPI and span["end"] - span["start"] >= least:
            spans[rank] = span
    calls, found = {rank: record.sites[span["site"]] for rank, span in spans.items()}, []
    for rank, site in sorted(calls.items()):
        start, end = int(spans[rank]["start"]) / 1e9, int(spans[rank]["end"]) / 1e9
        kind, peers = _awaited(record, rank, calls)
        found.append(StuckRank(rank, site.path, site.file, site.line, start, end - start, kind, peers))
    locked = {stuck.rank for stuck in found if stuck.waits_for}
    while freed := {stuck.rank for stuck in found if stuck.rank in locked and not locked.issuperset(stuck.waits_for)}:
        locked -= freed
    return [replace(stuck, deadlocked=stuck.rank in locked) for stuck in found]


def blocking_rank(stuck: dict[int, StuckRank], rank: int) -> int:
    """The nearest rank that `rank` waits for, directly or not, and that is not stuck. In a deadlock, a stuck peer."""
    queue, seen = [rank], {rank}
    for current in queue:  # A breadth-first search: the queue grows during the loop.
        if current not in stuck:
            return current
        queue += [other for other in stuck[current].waits_for if other not in seen]
        seen.update(stuck[current].waits_for)
        if stuck[rank].deadlocked:
            break
    return queue[min(1, len(queue) - 1)]
