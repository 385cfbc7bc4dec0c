"""Messages and collectives in one form: a *gate* that some moments open, and that others cannot pass until then."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore_instrumentation.reader.model import Integers, Record, Table
from tricore_instrumentation.reader.operations import groups, ordinals

_FROM_ROOT, _TO_ROOT = ("Bcast", "Scatter", "Scatterv"), ("Reduce", "Gather", "Gatherv")
#: In these a rank depends on only some of the others, and the record does not say on which.
_PARTIAL = ("Scan", "Exscan", *(f"Neighbor_all{kind}" for kind in ("gather", "gatherv", "toall", "toallv", "toallw")))


class Moments(NamedTuple):
    gate: Integers
    track: Integers
    time: Integers


class Gates(NamedTuple):
    size: int
    openers: Moments
    """A gate is open when the last of its openers has come."""
    passers: Moments
    """The ends of the operations that needed it."""
    began: Integers
    """When each of those operations began."""

    def last_openers(self) -> Integers:
        """For each gate, a row of `openers`."""
        rows = np.zeros(self.size, np.int64)
        if len(self.openers.gate) == self.size:  # Each has one.
            rows[self.openers.gate] = np.arange(self.size)
        else:
            order = np.lexsort((self.openers.time, self.openers.gate))
            rows[:] = order[np.searchsorted(self.openers.gate[order], np.arange(self.size), "right") - 1]
        return rows


def _moments(gates: Integers, rows: Table, name: str, chosen: Integers) -> Moments:
    return Moments(gates, rows[f"{name}_track"][chosen].astype(np.int64), rows[name][chosen])


def of_messages(record: Record, opener: str, passer: str, began: str) -> Gates:
    rows = record.messages
    chosen = np.flatnonzero((rows[opener] >= 0) & (rows[passer] >= 0))
    gates = np.arange(len(chosen))
    return Gates(
        len(gates), _moments(gates, rows, opener, chosen), _moments(gates, rows, passer, chosen), rows[began][chosen]
    )


def instances(record: Record) -> Integers:
    """For each row of the collectives, a number that all ranks of one operation share."""
    rows = record.collectives
    turn = ordinals(groups(rows["rank"], rows["communicator"]))
    return groups(turn, rows["communicator"])


def of_collectives(record: Record) -> tuple[Gates, Integers]:
    """Those that all members are known to have entered. Also the gates at which the whole job meets."""
    rows, instance = record.collectives, instances(record)

    def is_named(*names: str) -> NDArray[np.bool_]:
        return np.isin(rows["operation"], [k for k, text in enumerate(record.texts) if text in names])

    sure_until = np.array([record.facts.get(rank, {}).get("sure_until") or np.inf for rank in range(record.ranks)])
    members = np.array([len(own) for own in record.communicators], np.int64)[rows["communicator"]]
    is_sure = (rows["start"] < sure_until[rows["rank"]]) & ~is_named(*_PARTIAL)
    is_root, from_root, to_root = rows["rank"] == rows["root"], is_named(*_FROM_ROOT), is_named(*_TO_ROOT)
    opens = is_root | ~from_root
    is_whole = (np.bincount(instance, is_sure)[instance] == members) & (np.bincount(instance, opens)[instance] > 0)
    known, gates = np.unique(instance[is_whole], return_inverse=True)
    gate = np.zeros(len(rows), np.int64)
    gate[is_whole] = gates
    openers, passers = (
        np.flatnonzero(is_whole & opens),
        np.flatnonzero(is_whole & (is_root | ~to_root) & (rows["end"] >= 0)),
    )
    found = Gates(
        len(known),
        _moments(gate[openers], rows, "start", openers),
        _moments(gate[passers], rows, "end", passers),
        rows["start"][passers],
    )
    return found, np.unique(gate[is_whole & ~from_root & ~to_root & (members == record.ranks)])
