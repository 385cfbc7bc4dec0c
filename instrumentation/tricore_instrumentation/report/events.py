"""The page's messages, waits and critical path.

Where there are too many, one row represents all similar rows in a bin of time, and carries their sums.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore_instrumentation.analysis.wait_states import chain_origins
from tricore_instrumentation.reader.model import Integers, Record, Table
from tricore_instrumentation.report.budget import SizeBudget, count_distinct, numbered

Columns = dict[str, NDArray[Any]]


def _representatives(
    what: str, budget: SizeBudget, starts: Integers, ends: Integers, groupings: Sequence[Integers]
) -> tuple[Integers, Integers, int]:
    """Return the rows to keep, each row's representative among them, and the index of the grouping that was needed.

    `groupings` are ever coarser keys for similar rows. A group's longest row represents it. Kept rows are by time.
    """
    leaders, coarsest = np.arange(len(starts)), 0
    for rows, limit in budget.portions(what, starts, ends):
        if len(rows) > limit:
            fitting = (k for k, keys in enumerate(groupings) if count_distinct(keys[rows]) <= limit)
            level = next(fitting, len(groupings) - 1)
            rows = rows[np.argsort((starts - ends)[rows], kind="stable")]
            alike, times, coarsest = groupings[level][rows], starts[rows], max(level, coarsest)
            finest = int(np.ptp(times)) // limit
            width = budget.bin_width(lambda width: count_distinct(numbered(alike, times // width)), limit, finest)  # noqa: B023
            _, firsts, groups = np.unique(numbered(alike, times // width), return_index=True, return_inverse=True)
            leaders[rows] = rows[firsts][groups]
    kept = np.flatnonzero(leaders == np.arange(len(starts)))
    kept, places = kept[np.argsort(starts[kept], kind="stable")], np.zeros(len(starts), np.int64)
    places[kept] = np.arange(len(kept))
    return kept, places[leaders], coarsest


def _sums(places: Integers, values: Integers | int, count: int) -> Integers:
    found = np.zeros(count, np.int64)
    np.add.at(found, places, values)
    return found


def messages(record: Record, budget: SizeBudget) -> Columns:
    """The messages to draw as arrows. If only one end of a message is known, the other has no track."""
    rows = record.messages
    is_known = (rows["sender"] >= 0) & (rows["receiver"] >= 0) & (np.maximum(rows["start"], rows["end"]) >= 0)
    rows = rows if is_known.all() else rows[is_known]
    starts = np.where(rows["start"] < 0, rows["end"], rows["start"])
    ends, blocks = np.maximum(rows["end"], starts), [1, *(size for size in (4, 16, 64) if 64 * size <= record.ranks)]
    pairs = [numbered(rows["sender"] // size, rows["receiver"] // size) for size in blocks]
    kept, places, level = _representatives("messages", budget, starts, ends, pairs)
    if len(kept) < len(rows):
        between = f"blocks of {blocks[level]} ranks" if level else "ranks"
        budget.notes.append(
            f"{len(kept):,} of {len(rows):,} messages have arrows. Each stands for others near it in time between the "
            f"same two {between}, and the matrix counts them all."
        )
    return {name: rows[name][kept] for name in ("sender", "receiver", "start_track", "end_track", "tag")} | {
        "start": starts[kept],
        "length": (ends - starts)[kept],
        "count": _sums(places, 1, len(kept)),
        "bytes": _sums(places, np.maximum(rows["bytes"], 0), len(kept)),
    }


def waits(rows: Table, budget: SizeBudget) -> Columns:
    """The waits to draw. Each carries the root of its chain, since the waits in between may have been dropped."""
    origins, hops = chain_origins(rows["passed_on"].astype(np.int64))
    lengths, where = rows["end"] - rows["start"], (rows["track"], rows["kind"])
    groupings = [numbered(*where, rows["site"]), numbered(*where)]
    kept, places, _ = _representatives("waits", budget, rows["start"], rows["end"], groupings)
    if len(kept) < len(rows):
        budget.notes.append(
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
        "steps": hops[kept],
        "origin_track": origin["track"],
        "origin_length": origin["end"] - origin["start"],
        "cause_track": origin["late_track"],
        "cause_site": origin["cause_site"],
        "cause_end": origin["end"],
        "cause_length": origin["end"] - origin["since"],
    }


def critical_path(rows: Table, budget: SizeBudget) -> Columns:
    """The longest segments of the critical path."""
    lengths = rows["end"] - rows["start"]
    portions = budget.portions("stretches", rows["start"], rows["end"])
    longest = [part[np.argsort(-lengths[part], kind="stable")[:limit]] for part, limit in portions]
    kept = np.sort(np.concatenate(longest))
    if len(kept) < len(rows):
        budget.notes.append(f"Of the critical path's {len(rows):,} stretches, the {len(kept):,} longest are drawn.")
    return {"track": rows["track"][kept], "start": rows["start"][kept], "length": lengths[kept]}
