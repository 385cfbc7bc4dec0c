"""Messages, waits and the critical path as the page holds them.

Where there are too many, one row stands for all that are like it in a bin of time, and carries their sums.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore_instrumentation.reader.model import Integers, Record, Table
from tricore_instrumentation.report.detail import Detail, distinct, numbered

Columns = dict[str, NDArray[Any]]


def _stand_ins(
    what: str, detail: Detail, starts: Integers, ends: Integers, likenesses: Sequence[Integers]
) -> tuple[Integers, Integers, int]:
    """The rows that stay, in order of time; for every row, the place among those of the longest that is like it.

    `likenesses` are ever coarser ways to number like rows. The third result is the one that was needed.
    """
    leaders, coarsest = np.arange(len(starts)), 0
    for rows, room in detail.portions(what, starts, ends):
        if len(rows) > room:
            level = next((k for k, own in enumerate(likenesses) if distinct(own[rows]) <= room), len(likenesses) - 1)
            rows = rows[np.argsort((starts - ends)[rows], kind="stable")]
            alike, times, coarsest = likenesses[level][rows], starts[rows], max(level, coarsest)
            finest = int(np.ptp(times)) // room
            grain = detail.grain(lambda grain: distinct(numbered(alike, times // grain)), room, finest)  # noqa: B023
            _, firsts, groups = np.unique(numbered(alike, times // grain), return_index=True, return_inverse=True)
            leaders[rows] = rows[firsts][groups]
    kept = np.flatnonzero(leaders == np.arange(len(starts)))
    kept, places = kept[np.argsort(starts[kept], kind="stable")], np.zeros(len(starts), np.int64)
    places[kept] = np.arange(len(kept))
    return kept, places[leaders], coarsest


def _sums(places: Integers, values: Integers | int, count: int) -> Integers:
    found = np.zeros(count, np.int64)
    np.add.at(found, places, values)
    return found


def messages(record: Record, detail: Detail) -> Columns:
    """One of which only one end is known has no track at the other."""
    rows = record.messages
    is_known = (rows["sender"] >= 0) & (rows["receiver"] >= 0) & (np.maximum(rows["start"], rows["end"]) >= 0)
    rows = rows if is_known.all() else rows[is_known]
    starts = np.where(rows["start"] < 0, rows["end"], rows["start"])
    ends, blocks = np.maximum(rows["end"], starts), [1, *(size for size in (4, 16, 64) if 64 * size <= record.ranks)]
    pairs = [numbered(rows["sender"] // size, rows["receiver"] // size) for size in blocks]
    kept, places, level = _stand_ins("messages", detail, starts, ends, pairs)
    if len(kept) < len(rows):
        between = f"blocks of {blocks[level]} ranks" if level else "ranks"
        detail.notes.append(
            f"{len(kept):,} of {len(rows):,} messages have arrows. Each stands for others near it in time between the "
            f"same two {between}, and the matrix counts them all."
        )
    return {name: rows[name][kept] for name in ("sender", "receiver", "start_track", "end_track", "tag")} | {
        "start": starts[kept],
        "length": (ends - starts)[kept],
        "count": _sums(places, 1, len(kept)),
        "bytes": _sums(places, np.maximum(rows["bytes"], 0), len(kept)),
    }


def _origins(passed_on: Integers) -> tuple[Integers, Integers]:
    """For each wait, the last of the chain of waits that explain it, and the number of steps to that."""
    origins, steps = np.where(passed_on < 0, np.arange(len(passed_on)), passed_on), (passed_on >= 0).astype(np.int64)
    for _ in range(len(passed_on).bit_length()):
        if not steps[origins].any():
            break
        origins, steps = origins[origins], steps + steps[origins]
    return origins, steps


def waits(rows: Table, detail: Detail) -> Columns:
    """Each carries the end of its chain, since the waits in between may not all be in the page."""
    origins, steps = _origins(rows["passed_on"].astype(np.int64))
    lengths, where = rows["end"] - rows["start"], (rows["track"], rows["kind"])
    likenesses = [numbered(*where, rows["site"]), numbered(*where)]
    kept, places, _ = _stand_ins("waits", detail, rows["start"], rows["end"], likenesses)
    if len(kept) < len(rows):
        detail.notes.append(
            f"{len(kept):,} of {len(rows):,} waits can be clicked. Each is the longest of those near it in time on its "
            "rank, and the sums count them all."
        )
    names = ("track", "kind", "site", "late_track", "start", "stalled", "unfinished")
    before, origin = rows["passed_on"][kept], rows[origins[kept]]
    return {name: rows[name][kept] for name in names} | {
        "length": lengths[kept],
        "count": _sums(places, 1, len(kept)),
        "others": _sums(places, lengths, len(kept)) - lengths[kept],
        "passed_on": np.where((before >= 0) & (kept[places[before]] == before), places[before], -1),
        "steps": steps[kept],
        "origin_track": origin["track"],
        "origin_length": origin["end"] - origin["start"],
        "cause_track": origin["late_track"],
        "cause_site": origin["cause_site"],
        "cause_end": origin["end"],
        "cause_length": origin["end"] - origin["since"],
    }


def stretches(rows: Table, detail: Detail) -> Columns:
    """Of the critical path."""
    lengths = rows["end"] - rows["start"]
    portions = detail.portions("stretches", rows["start"], rows["end"])
    kept = np.sort(np.concatenate([own[np.argsort(-lengths[own], kind="stable")[:room]] for own, room in portions]))
    if len(kept) < len(rows):
        detail.notes.append(f"Of the critical path's {len(rows):,} stretches, the {len(kept):,} longest are drawn.")
    return {"track": rows["track"][kept], "start": rows["start"][kept], "length": lengths[kept]}
