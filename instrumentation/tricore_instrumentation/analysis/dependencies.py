"""Messages and collectives in one form: a *dependency*, whose targets cannot complete before all its sources begin.

A message has its send as source and its receive as target. In an allreduce, every rank is both.
"""

from typing import NamedTuple

import numpy as np

from tricore_instrumentation.analysis.activity import Flags
from tricore_instrumentation.reader.model import Integers, Record, Table
from tricore_instrumentation.reader.operations import groups, ordinals

FROM_ROOT, TO_ROOT = ("Bcast", "Scatter", "Scatterv"), ("Reduce", "Gather", "Gatherv")
#: In these a rank depends on only some of the others, and the record does not say on which.
_PARTIAL = ("Scan", "Exscan", *(f"Neighbor_all{kind}" for kind in ("gather", "gatherv", "toall", "toallv", "toallw")))


class Events(NamedTuple):
    dependency: Integers
    track: Integers
    time: Integers


class Dependencies(NamedTuple):
    size: int
    sources: Events
    """The starts of the operations that others depend on."""
    targets: Events
    """The ends of the operations that depend on them."""
    began: Integers
    """When each of the targets' operations began."""

    def last_sources(self) -> Integers:
        """For each dependency, the row of `sources` that came last."""
        rows = np.zeros(self.size, np.int64)
        if len(self.sources.dependency) == self.size:  # Each dependency has exactly one source.
            rows[self.sources.dependency] = np.arange(self.size)
        else:
            order = np.lexsort((self.sources.time, self.sources.dependency))
            rows[:] = order[np.searchsorted(self.sources.dependency[order], np.arange(self.size), "right") - 1]
        return rows


def _events(numbers: Integers, rows: Table, name: str, chosen: Integers) -> Events:
    return Events(numbers, rows[f"{name}_track"][chosen].astype(np.int64), rows[name][chosen])


def of_messages(record: Record, source: str, target: str, began: str) -> Dependencies:
    rows = record.messages
    chosen = np.flatnonzero((rows[source] >= 0) & (rows[target] >= 0))
    numbers = np.arange(len(chosen))
    sources, targets = _events(numbers, rows, source, chosen), _events(numbers, rows, target, chosen)
    return Dependencies(len(numbers), sources, targets, rows[began][chosen])


def instances(record: Record) -> Integers:
    """For each row of the collectives, the number of its operation, which is the same on all participating ranks."""
    rows = record.collectives
    turn = ordinals(groups(rows["rank"], rows["communicator"]))
    return groups(turn, rows["communicator"])


def of_collectives(record: Record) -> tuple[Dependencies, Integers]:
    """Return the collectives that all members are known to have entered, and those that synchronise the whole job."""
    rows, instance = record.collectives, instances(record)

    def is_named(*names: str) -> Flags:
        return np.isin(rows["operation"], [k for k, text in enumerate(record.texts) if text in names])

    sure_until = np.array([record.facts.get(rank, {}).get("sure_until") or np.inf for rank in range(record.ranks)])
    members = np.array([len(ranks) for ranks in record.communicators], np.int64)[rows["communicator"]]
    is_sure = (rows["start"] < sure_until[rows["rank"]]) & ~is_named(*_PARTIAL)
    is_root, from_root, to_root = rows["rank"] == rows["root"], is_named(*FROM_ROOT), is_named(*TO_ROOT)
    is_source = is_root | ~from_root
    is_whole = (np.bincount(instance, is_sure)[instance] == members) & (np.bincount(instance, is_source)[instance] > 0)
    known, numbers = np.unique(instance[is_whole], return_inverse=True)
    number = np.zeros(len(rows), np.int64)
    number[is_whole] = numbers
    sources = np.flatnonzero(is_whole & is_source)
    targets = np.flatnonzero(is_whole & (is_root | ~to_root) & (rows["end"] >= 0))
    starts, ends = _events(number[sources], rows, "start", sources), _events(number[targets], rows, "end", targets)
    found = Dependencies(len(known), starts, ends, rows["start"][targets])
    return found, np.unique(number[is_whole & ~from_root & ~to_root & (members == record.ranks)])
