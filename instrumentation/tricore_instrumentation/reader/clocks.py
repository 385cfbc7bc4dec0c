"""Put all ranks' times on one clock."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tricore_instrumentation.reader.model import Integers, Record, Series, Table

_MOST_PASSES = 500


def aligner(readings: Sequence[Sequence[int]], origin: int) -> Callable[[Any], Integers]:
    """The line through a rank's readings of rank 0's clock. A run that was killed has one, and so no drift."""
    (first, offset, _), (last, later, _) = readings[0], readings[-1]
    drift = (later - offset) / max(last - first, 1)

    def aligned(times: Any) -> Integers:
        since = np.subtract(times, first)
        gained = np.rint(since * drift).astype(np.int64) if drift else 0
        return np.asarray(since + (first + offset - origin + gained))

    return aligned


def _delays(messages: Table) -> tuple[Integers, Integers, Integers]:
    """Ranks and times, in order, with the least delay from each on that lets no receive end before its send."""
    ranks = np.append(messages["sender"], messages["receiver"]).astype(np.int64)
    times, count = np.append(messages["start"], messages["end"]), len(messages)
    order = np.lexsort((times, ranks))
    place, delays = np.argsort(order), np.zeros(len(order), np.int64)
    floors = ranks[order] << 42  # They keep one rank's running maximum from the next rank.
    for _ in range(_MOST_PASSES):
        needed = times[:count] + delays[place[:count]] - times[count:]
        if (needed <= delays[place[count:]]).all():
            break
        delays[place[count:]] = np.maximum(delays[place[count:]], needed)
        delays = np.maximum.accumulate(delays + floors) - floors
    return ranks[order], times[order], delays


def keep_order(record: Record) -> None:
    """Where clocks have not drifted evenly, delay a rank from each receive that would end before its send starts."""
    messages = record.messages
    is_whole = (messages["start"] >= 0) & (messages["end"] >= 0)
    if not (is_whole & (messages["end"] < messages["start"])).any():
        return
    ranks, times, delays = _delays(messages[is_whole])
    is_step = np.append(True, (np.diff(delays) != 0) | (np.diff(ranks) != 0))
    ranks, times, delays = ranks[is_step], times[is_step], delays[is_step]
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
        steps, amounts = times[ranks == rank], np.append(0, delays[ranks == rank])

        def delayed(own: Integers, steps: Integers = steps, amounts: Integers = amounts) -> Integers:
            return own + amounts[np.searchsorted(steps, own, "right")]

        for rows, owners, names in columns:
            for name in names.split():
                rows[name][owners == rank] = delayed(rows[name][owners == rank])
        for key in [key for key in record.series if key[0] == rank]:
            record.series[key] = Series(delayed(record.series[key].times), record.series[key].values)
        facts = record.facts[rank]
        facts["end"], facts["clock_correction"] = facts["end"] + int(amounts[-1]), int(amounts[-1])
    if early := np.count_nonzero(is_whole & (messages["end"] < messages["start"])):
        record.problems.append(f"The clocks cannot be reconciled: {early:,} receives end before their sends start.")
