"""Statistics of messages, collectives and files."""

import numpy as np

from tricore_instrumentation.analysis.dependencies import instances
from tricore_instrumentation.analysis.results import Collective, FileTraffic, Messages
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.reader.model import Record, Table
from tricore_instrumentation.reader.window import union

#: Below this many bytes, a parallel file system spends longer on the request than on the data.
SMALL_TRANSFER = 1 << 16
#: I/O counts as serialised if, while there is any, fewer ranks than this do it at once on average.
_SERIAL = 1.2
#: The message matrices have an entry for each pair of ranks, so larger jobs would exhaust the memory.
_MOST_RANKS = 1 << 14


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


def summed_seconds(rows: Table) -> float:
    return int(np.maximum(rows["end"] - rows["start"], 0).sum()) / 1e9


def _elapsed(rows: Table) -> float:
    return union(rows["start"], np.maximum(rows["start"], rows["end"])).length / 1e9


def collectives(record: Record) -> list[Collective]:
    found, instance = [], instances(record)
    for operation in np.unique(record.collectives["operation"]):
        rows = record.collectives[chosen := record.collectives["operation"] == operation]
        sizes = int(rows["bytes_sent"].sum()), int(rows["bytes_received"].sum())
        found.append(
            Collective(record.texts[operation], len(np.unique(instance[chosen])), *sizes, summed_seconds(rows))
        )
    return sorted(found, key=lambda total: -total.seconds)


def files(record: Record) -> list[FileTraffic]:
    rows, found = np.sort(record.transfers, order="file"), []
    is_serial = record.ranks > 1 and summed_seconds(rows) < _SERIAL * _elapsed(rows)
    for of_file in np.split(rows, np.flatnonzero(np.diff(rows["file"])) + 1) if len(rows) else []:
        read, written = of_file["bytes"][~of_file["writes"]], of_file["bytes"][of_file["writes"]]
        amounts = len(read), len(written), int(read.sum()), int(written.sum())
        ranks, small = len(np.unique(of_file["rank"])), int(np.count_nonzero(of_file["bytes"] < SMALL_TRANSFER))
        name = record.texts[of_file["file"][0]]
        found.append(FileTraffic(name, *amounts, summed_seconds(of_file), _elapsed(of_file), ranks, small, is_serial))
    return sorted(found, key=lambda total: -total.seconds)
