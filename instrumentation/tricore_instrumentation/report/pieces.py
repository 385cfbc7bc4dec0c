"""The page's timeline. Each track is a row of *pieces*: intervals during which the innermost site does not change.

Where there are too many, the short ones in each bin of time are merged by site. Long pieces stay where they are, and
no site gains or loses any time.

    before   |a|b|a|b|a|====== c ======|b|a|b|
    after    |  a  | b |====== c ======| b |a|
"""

from typing import Any, NamedTuple

import numpy as np

from tricore_instrumentation.analysis.activity import Activity, Flags
from tricore_instrumentation.formatting import duration
from tricore_instrumentation.reader import site_costs
from tricore_instrumentation.reader.model import Integers, Record
from tricore_instrumentation.report.budget import SizeBudget, count_distinct


class Pieces(NamedTuple):
    track: Integers
    start: Integers
    length: Integers
    site: Integers

    def take(self, rows: Integers | Flags) -> "Pieces":
        return Pieces(*(column[rows] for column in self))


def _recorded(record: Record) -> Pieces:
    """All the pieces. They fill each track from its rank's start to its end."""
    activity = Activity(record)
    origins = activity.position(np.arange(len(record.tracks) + 1), 0)
    tracks = np.repeat(np.arange(len(record.tracks)), np.diff(np.searchsorted(activity.starts, origins)))
    facts = [record.facts[track.rank] for track in record.tracks]
    lo, hi = (np.array([of_track[name] for of_track in facts])[tracks] for name in ("start", "end"))
    starts, ends = (np.clip(at - origins[tracks], lo, hi) for at in (activity.starts[:-1], activity.starts[1:]))
    return Pieces(tracks, starts, ends - starts, activity.sites[:-1].astype(np.int64)).take(ends > starts)


def _cells(pieces: Pieces, width: int) -> Integers:
    """Number the groups to merge: consecutive short pieces in the same bin of time get the same number."""
    is_long, is_first = pieces.length >= width, np.ones(len(pieces.start), bool)
    is_apart = (np.diff(pieces.track) != 0) | (pieces.start[1:] != (pieces.start + pieces.length)[:-1])
    is_first[1:] = is_long[1:] | is_long[:-1] | is_apart | (np.diff(pieces.start // width) != 0)
    return np.cumsum(is_first)


def _merged(pieces: Pieces, limit: int, budget: SizeBudget) -> tuple[Integers, Integers, Flags, int]:
    """Return the rows to keep, their new lengths, whether each was merged with others, and the width of the bins."""
    count = len(pieces.start)
    if count <= limit:
        return np.arange(count), pieces.length, np.zeros(count, bool), 0
    sites = int(pieces.site.max()) + 1
    finest = int(np.partition(pieces.length, count - limit - 1)[count - limit - 1])
    width = budget.bin_width(lambda width: count_distinct(_cells(pieces, width) * sites + pieces.site), limit, finest)
    cells = _cells(pieces, width)
    _, firsts, groups = np.unique(cells * sites + pieces.site, return_index=True, return_inverse=True)
    lengths = np.zeros(len(firsts), np.int64)
    np.add.at(lengths, groups, pieces.length)
    return firsts, lengths, (np.bincount(cells) > np.bincount(cells[firsts]))[cells[firsts]], width


def _timeline(record: Record, budget: SizeBudget) -> dict[str, Any]:
    pieces, parts, widths = _recorded(record), [], []
    for rows, limit in budget.portions("pieces", pieces.start, pieces.start + pieces.length):
        kept, lengths, is_merged, width = _merged(pieces.take(rows), limit, budget)
        parts.append((rows[kept], lengths, is_merged))
        widths.append(width)
    rows, lengths, is_merged = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(rows)
    if any(widths):
        places = [" in the focus", " outside the focus"] if len(widths) > 1 else [""]
        bins = " and ".join(duration(width / 1e9) + place for width, place in zip(widths, places, strict=True) if width)
        budget.notes.append(
            f"Calls are merged by region within bins of {bins}. Longer calls, and every region's total time, are exact."
        )
    counts = np.bincount(pieces.track[rows], minlength=len(record.tracks))
    return {"counts": counts, "length": lengths[order], "site": pieces.site[rows[order]], "merged": is_merged[order]}


def _totals(record: Record) -> dict[str, Any]:
    """With no timeline, a rank has one piece for each site, sorted by kind."""
    order = np.array(sorted(range(len(record.sites)), key=lambda number: record.sites[number].kind))
    lengths = np.array([np.rint(site_costs.own_seconds(record, rank)[order] * 1e9) for rank in record.facts], np.int64)
    ranks, places = np.nonzero(lengths)
    counts, is_merged = np.count_nonzero(lengths, axis=1), np.zeros(len(ranks), bool)
    return {"counts": counts, "length": lengths[ranks, places], "site": order[places], "merged": is_merged}


def tracks_and_pieces(record: Record, has_timeline: bool, budget: SizeBudget) -> dict[str, Any]:
    if not has_timeline:
        mains = [{"rank": rank, "kind": "main", "name": "", "start": 0} for rank in record.facts]
        return {"tracks": mains, "pieces": _totals(record)}
    tracks = [track._asdict() | {"start": record.facts[track.rank]["start"]} for track in record.tracks]
    for number in record.main_tracks.values():
        tracks[number]["kind"] = "main"
    return {"tracks": tracks, "pieces": _timeline(record, budget)}
