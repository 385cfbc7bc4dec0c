"""Join the marks of each operation's start and end into one row, and match each send with its receive."""

from typing import Any, NamedTuple

import numpy as np

from tricore_instrumentation.reader.model import COLLECTIVES, MESSAGES, TRANSFERS, UNKNOWN, Integers, Table, table
from tricore_instrumentation.record.timeline import Mark


class Marks(NamedTuple):
    """One rank's marks by column. Tracks and sites have the whole record's numbers, and texts still the file's."""

    what: Integers
    time: Integers
    site: Integers
    number: Integers
    values: Integers
    track: Integers

    def rows(self, *kinds: Mark) -> Integers:
        """The rows of the marks of these kinds, in the order in which their operations began."""
        rows = np.flatnonzero(1 << self.what & sum(1 << kind for kind in kinds))
        return rows[np.argsort(self.number[rows], kind="stable")]

    def partners(self, rows: Integers, *kinds: Mark) -> Integers:
        """For each row, the row of those kinds with the same number, or -1."""
        others = np.append(self.rows(*kinds), UNKNOWN)
        found = others[np.searchsorted(self.number[others[:-1]], self.number[rows])]
        return np.where(self.number[found] == self.number[rows], found, UNKNOWN)

    def moment(self, name: str, rows: Integers) -> dict[str, Integers]:
        columns = {name: self.time, f"{name}_site": self.site, f"{name}_track": self.track}
        return {key: np.where(rows >= 0, column[rows], UNKNOWN) for key, column in columns.items()}

    def operations(self, rows: Integers, names: str, end: str = "end") -> dict[str, Any]:
        values = dict(zip(names.split(), self.values[:, rows], strict=False))
        return values | self.moment("start", rows) | self.moment(end, self.partners(rows, Mark.DONE))


def sends(marks: Marks, rank: int) -> Table:
    rows = marks.rows(Mark.SEND)
    return table(MESSAGES, len(rows), sender=rank, **marks.operations(rows, "communicator receiver tag bytes", "sent"))


def receives(marks: Marks, rank: int) -> Table:
    """A rank's receives. An unfinished one keeps its place in the order, with the source and tag that it asked for."""
    ends, posts = marks.rows(Mark.RECEIVE), marks.rows(Mark.POST)
    open_ended = posts[marks.partners(posts, Mark.RECEIVE, Mark.DONE) < 0]
    rows = np.append(ends, open_ended)
    rows = rows[np.argsort(marks.number[rows], kind="stable")]
    columns = dict(zip(("communicator", "sender", "tag", "bytes"), marks.values[:, rows], strict=False))
    columns |= marks.moment("end", np.where(marks.what[rows] == Mark.RECEIVE, rows, UNKNOWN))
    columns |= marks.moment("posted", marks.partners(rows, Mark.POST))
    return table(MESSAGES, len(rows), receiver=rank, **columns)


def possibly_mismatched(received: Table) -> list[int]:
    """The ranks that went on receiving after a wildcard receive whose end was not recorded."""
    wild = received[(received["end"] < 0) & ((received["sender"] < 0) | (received["tag"] < 0))]
    last = np.full(received["receiver"].max(initial=0) + 1, UNKNOWN)
    np.maximum.at(last, received["receiver"], np.where(received["end"] < 0, UNKNOWN, received["posted"]))
    return sorted(set(wild["receiver"][wild["posted"] < last[wild["receiver"]]].tolist()))


def collectives(marks: Marks, rank: int) -> Table:
    rows = marks.rows(Mark.COLLECTIVE)
    columns = marks.operations(rows, "communicator operation root bytes_sent bytes_received")
    return table(COLLECTIVES, len(rows), rank=rank, **columns)


def transfers(marks: Marks, rank: int) -> Table:
    rows = marks.rows(Mark.READ, Mark.WRITE)
    columns = marks.operations(rows, "file bytes")
    return table(TRANSFERS, len(rows), rank=rank, writes=marks.what[rows] == Mark.WRITE, **columns)


def groups(*keys: Integers) -> Integers:
    """Number the distinct combinations of the keys from 0, and return each row's number."""
    order = np.lexsort(keys)
    is_new = np.zeros(len(order), bool)
    for key in keys:
        is_new[1:] |= np.diff(key[order]) != 0
    found = np.empty(len(order), np.int64)
    found[order] = np.cumsum(is_new)
    return found


def ordinals(keys: Integers) -> Integers:
    """For each row, how many earlier rows have its key."""
    order = np.argsort(keys, kind="stable")
    counts, found = np.bincount(keys), np.empty(len(keys), np.int64)
    found[order] = np.arange(len(keys)) - np.repeat(np.cumsum(counts) - counts, counts)
    return found


def matched(sent: Table, received: Table, sure_until: Integers) -> Table:
    """Fill in each send's receive. MPI keeps the order within a channel, so its kth send matches its kth receive.

    Unmatched sends and receives keep a row each. None is matched after its rank's `sure_until`, where chunks were lost.
    """
    channel = groups(*(np.append(sent[key], received[key]) for key in ("tag", "communicator", "receiver", "sender")))
    sent_on, received_on = channel[: len(sent)], channel[len(sent) :]
    counts = np.bincount(sent_on[sent["start"] < sure_until[sent["sender"]]], minlength=channel.max(initial=0) + 1)
    firsts, turn = np.searchsorted(np.sort(sent_on), received_on), ordinals(received_on)
    has_send = (turn < counts[received_on]) & (received["end"] < sure_until[received["receiver"]])
    rows = np.argsort(sent_on, kind="stable")[(firsts + turn)[has_send]]
    for column in (f"{moment}{part}" for moment in ("posted", "end") for part in ("", "_site", "_track")):
        sent[column][rows] = received[column][has_send]
    alone = ~has_send & (received["end"] >= 0)
    return np.concatenate([sent, received[alone]]) if alone.any() else sent
