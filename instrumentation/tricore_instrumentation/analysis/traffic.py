"""Statistics of messages, collectives and files."""

from dataclasses import dataclass

import numpy as np

from tricore_instrumentation.analysis.gates import instances
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.reader.model import Integers, Record, Table
from tricore_instrumentation.reader.window import union

#: Below this many bytes, a parallel file system spends longer on the request than on the data.
SMALL_TRANSFER = 1 << 16
#: Of a job of several ranks, so few are in a file at once if its I/O is serialised.
_SERIAL = 1.2
#: The matrices have an entry for each pair of ranks.
_MOST_RANKS = 1 << 14


@dataclass(frozen=True)
class Messages:
    count: Integers
    bytes: Integers
    """Each is [sender][receiver]."""
    sizes: dict[int, int]
    """How many messages have up to so many bytes, and more than half as many."""
    unmatched: int
    """Those of which one end is not in the record."""


@dataclass(frozen=True)
class Collective:
    operation: str
    count: int
    bytes_sent: int
    bytes_received: int
    seconds: float
    """From start to end, over all ranks."""


@dataclass(frozen=True)
class File:
    file: str
    reads: int
    writes: int
    bytes_read: int
    bytes_written: int
    seconds: float
    """Over all ranks."""
    elapsed_seconds: float
    """While any rank was at it."""
    ranks: int
    small: int
    """The transfers of under 64 KiB."""
    serialised: bool
    """Whether the job has several ranks, and hardly ever more than one at a time was at any file."""


def messages(record: Record) -> Messages:
    rows, ranks = record.messages, record.ranks
    known = np.flatnonzero((rows["sender"] >= 0) & (rows["receiver"] >= 0))
    pairs, size = (rows["sender"][known], rows["receiver"][known]), rows["bytes"][known]
    if ranks > _MOST_RANKS:
        raise TricoreError(f"The record has {ranks:,} ranks, but the analysis takes at most {_MOST_RANKS:,}.")
    count, volume = np.zeros((2, ranks, ranks), np.int64)
    np.add.at(count, pairs, 1)
    np.add.at(volume, pairs, size)
    powers = np.bincount(np.frexp(np.maximum(size, 1) - 1)[1])
    unmatched = int(np.count_nonzero((rows["start"] < 0) | (rows["end"] < 0)))
    return Messages(count, volume, {1 << k: int(n) for k, n in enumerate(powers) if n}, unmatched)


def _seconds(rows: Table) -> float:
    return int(np.maximum(rows["end"] - rows["start"], 0).sum()) / 1e9


def _elapsed(rows: Table) -> float:
    return union(rows["start"], np.maximum(rows["start"], rows["end"])).length / 1e9


def collectives(record: Record) -> list[Collective]:
    found, instance = [], instances(record)
    for operation in np.unique(record.collectives["operation"]):
        own = record.collectives[chosen := record.collectives["operation"] == operation]
        sizes = int(own["bytes_sent"].sum()), int(own["bytes_received"].sum())
        found.append(Collective(record.texts[operation], len(np.unique(instance[chosen])), *sizes, _seconds(own)))
    return sorted(found, key=lambda own: -own.seconds)


def files(record: Record) -> list[File]:
    rows, found = np.sort(record.transfers, order="file"), []
    is_serial = record.ranks > 1 and _seconds(rows) < _SERIAL * _elapsed(rows)
    for own in np.split(rows, np.flatnonzero(np.diff(rows["file"])) + 1) if len(rows) else []:
        read, written = own["bytes"][~own["writes"]], own["bytes"][own["writes"]]
        amounts = len(read), len(written), int(read.sum()), int(written.sum())
        ranks, small = len(np.unique(own["rank"])), int(np.count_nonzero(own["bytes"] < SMALL_TRANSFER))
        found.append(
            File(record.texts[own["file"][0]], *amounts, _seconds(own), _elapsed(own), ranks, small, is_serial)
        )
    return sorted(found, key=lambda own: -own.seconds)
