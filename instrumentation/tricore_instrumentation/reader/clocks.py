"""Put all ranks' times on one clock."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tricore_instrumentation.reader.model import Integers, Record, Series, Table

_MOST_PASSES = 500


def aligner(readings: Sequence[Sequence[int]], origin: int) -> Callable[[Any], Integers]:
    """A function from a rank's times to the record's, linear through its readings. A killed run has only one."""
    (first, offset, _), (last, later, _) = readings[0], readings[-1]
    drift = (later - offset) / max(last - first, 1)

    def aligned(times: Any) -> Integers:
        since = np.subtract(times, first)
        gained = np.rint(since * drift).astype(np.int64) if drift else 0
        return np.asarray(since + (first + offset - origin + gained))

    return aligned


def _delays(messages: Table) -> tuple[Integers, Integers, Integers]:
    """The messages' ends by rank and time, each with the least delay that lets no receive end before its send."""
    ranks = np.append(messages["sender"], messages["receiver"]).astype(np.int64)
    times, count = np.append(messages["start"], messages["end"]), len(messages)
    order = np.lexsort((times, ranks))
    place, delays = np.argsort(order), np.zeros(len(order), np.int64)
    floors = ranks[order] << 42  # These offsets keep one rank's running maximum from reaching the next rank.
    for _ in range(_MOST_PASSES):
        needed = times[:count] + delays[place[:count]] - times[count:]
        if (needed <= delays[place[count:]]).all():
            break
        delays[place[count:]] = np.maximum(delays[place[count:]], needed)
        delays = np.maximum.accumulate(delays + floors) - floors
    return ranks[order], times[order], delays


def enforce_causality(record: Record) -> None:
    """Where clocks have not drifted evenly, delay a rank from each receive that would end before its send starts."""
    messages = record.messages
    is_whole = (messages["start"] >= 0) & (messages["end"] >= 0)
    if not (is_whole & (messages["end"] < messages["start"])).any():
        return
    ranks, times, delays = _delays(messages[is_whole])
    is_change = np.append(True, (np.diff(delays) != 0) | (np.diff(ranks) != 0))
    ranks, times, delays = ranks[is_change], times[is_change], delays[is_change]
    columns = [
        (record.spans, record.track_ranks[record.spans["track"]], "start end"),
        (messages, messages["sender"], "start sent"),
        (messages, messages["receiver"], "posted end"),
        (record.collectives, record.collectives["rank"], "start end"),
        (record.transfers, record.transfers["rank"], "start end"),
        (record.allocations, record.allocations["rank"], "time"),
        (record.samples, record.track_ranks[record.samples["track"]], "time"),
    ]
    for rank in np.unique(ranks[delays > 0]).tolist():
        changes, amounts = times[ranks == rank], np.append(0, delays[ranks == rank])
        for rows, owners, names in columns:
            for name in names.split():
                rows[name][owners == rank] += amounts[np.searchsorted(changes, rows[name][owners == rank], "right")]
        for key, (moments, values) in record.series.items():
            if key[0] == rank:
                record.series[key] = Series(moments + amounts[np.searchsorted(changes, moments, "right")], values)
        facts = record.facts[rank]
        facts["end"], facts["clock_correction"] = facts["end"] + int(amounts[-1]), int(amounts[-1])
    if early := np.count_nonzero(is_whole & (messages["end"] < messages["start"])):
        record.problems.append(f"The clocks cannot be reconciled: {early:,} receives end before their sends start.")
