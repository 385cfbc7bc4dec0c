"""Find who was waiting for whom when a record broke off."""

import re
from dataclasses import dataclass, replace

import numpy as np

from tricore_instrumentation.analysis.activity import IN_MPI
from tricore_instrumentation.reader.model import Record, Site

_COLLECTIVE = re.compile(
    r"barrier|bcast|broadcast|reduce|gather|scatter|alltoall|scan|fence|trade|communicator|end of the program"
    r"|dup|clone|split|create",
    re.I,
)
_COMPLETION = re.compile(r"(^|[._])(wait|test|poll)", re.I)
#: Any record breaks off in the middle of some calls. One is stuck if it has lasted so many seconds, or this share.
_LONG_SECONDS, _LONG_SHARE = 0.5, 0.1


@dataclass(frozen=True)
class Stuck:
    """A rank in an MPI call that had not returned when its record ended."""

    rank: int
    path: tuple[str, ...]
    file: str
    line: int
    since: float
    """The second of the record at which it entered the call."""
    seconds: float
    kind: str
    """That of its wait."""
    waits_for: list[int]
    """The ranks that have not come. For a receive from any sender, they are all who could send."""
    deadlocked: bool = False
    """Whether they are stuck too, and so are all that those wait for."""


def open_call(record: Record, rank: int) -> np.void | None:
    """The innermost span that a rank's main thread is in as its record ends."""
    spans = record.on_track(record.main_tracks[rank])
    rows = np.flatnonzero(~spans["finished"] & (spans["end"] == spans["end"].max(initial=0)))
    return spans[rows[-1]] if len(rows) else None


def _of_requests(record: Record, rank: int) -> tuple[str, set[int]]:
    """A Wait or a Test is for the operations that the rank has begun and not ended."""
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
    else:
        kind = (
            "collective"
            if _COLLECTIVE.search(name)
            else "late_receiver"
            if name.lower().endswith("send")
            else "late_sender"
        )
    arrived = {other for other, site in calls.items() if site.name == name} if _COLLECTIVE.search(name) else {rank}
    return kind, sorted((peers or set(range(record.ranks))) - arrived - {-1})


def stuck_ranks(record: Record) -> list[Stuck]:
    least, spans = min(_LONG_SECONDS * 1e9, _LONG_SHARE * record.nanoseconds), {}
    for rank in record.main_tracks if record.problems else ():
        span = open_call(record, rank)
        if span is not None and record.sites[span["site"]].kind in IN_MPI and span["end"] - span["start"] >= least:
            spans[rank] = span
    calls, found = {rank: record.sites[span["site"]] for rank, span in spans.items()}, []
    for rank, site in sorted(calls.items()):
        start, end = int(spans[rank]["start"]) / 1e9, int(spans[rank]["end"]) / 1e9
        found.append(Stuck(rank, site.path, site.file, site.line, start, end - start, *_awaited(record, rank, calls)))
    locked = {own.rank for own in found if own.waits_for}
    while freed := {own.rank for own in found if own.rank in locked and not locked.issuperset(own.waits_for)}:
        locked -= freed
    return [replace(own, deadlocked=own.rank in locked) for own in found]


def holder(stuck: dict[int, Stuck], rank: int) -> int:
    """The nearest rank that a stuck one is waiting for, through others, and that is not stuck; else one that is."""
    queue, seen = [rank], {rank}
    for own in queue:  # It grows.
        if own not in stuck:
            return own
        queue += [other for other in stuck[own].waits_for if other not in seen]
        seen.update(stuck[own].waits_for)
        if stuck[rank].deadlocked:
            break
    return queue[min(1, len(queue) - 1)]
