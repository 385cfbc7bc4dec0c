"""The timeline as the page holds it: each track is a row of *pieces*, in each of which one site is innermost.

Where there are too many, the short ones in each bin of time are merged by site. Long pieces stay where they are, and
no site gains or loses any time.

    before   |a|b|a|b|a|====== c ======|b|a|b|
    after    |  a  | b |====== c ======| b |a|
"""

from typing import Any, NamedTuple

import numpy as np

from tricore_instrumentation.analysis.activity import Activity
from tricore_instrumentation.formatting import duration
from tricore_instrumentation.reader import shares
from tricore_instrumentation.reader.model import Integers, Record
from tricore_instrumentation.report.detail import Detail, Flags, distinct


class Pieces(NamedTuple):
    track: Integers
    start: Integers
    length: Integers
    site: Integers

    def __call__(self, rows: Integers | Flags) -> "Pieces":
        return Pieces(*(column[rows] for column in self))


def _recorded(record: Record) -> Pieces:
    """They fill each track from its rank's start to its end."""
    activity = Activity(record)
    origins = activity.place(np.arange(len(record.tracks) + 1), 0)
    tracks = np.repeat(np.arange(len(record.tracks)), np.diff(np.searchsorted(activity.starts, origins)))
    lo, hi = (np.array([record.facts[own.rank][name] for own in record.tracks])[tracks] for name in ("start", "end"))
    starts, ends = (np.clip(places - origins[tracks], lo, hi) for places in (activity.starts[:-1], activity.starts[1:]))
    return Pieces(tracks, starts, ends - starts, activity.sites[:-1].astype(np.int64))(ends > starts)


def _cells(pieces: Pieces, grain: int) -> Integers:
    """Short pieces that follow each other in one bin share a cell."""
    is_long, is_first = pieces.length >= grain, np.ones(len(pieces.start), bool)
    is_apart = (np.diff(pieces.track) != 0) | (pieces.start[1:] != (pieces.start + pieces.length)[:-1])
    is_first[1:] = is_long[1:] | is_long[:-1] | is_apart | (np.diff(pieces.start // grain) != 0)
    return np.cumsum(is_first)


def _merged(pieces: Pieces, room: int, detail: Detail) -> tuple[Integers, Integers, Flags, int]:
    """The rows that stay, their new lengths, whether each is out of its true place, and the length of the bins."""
    count = len(pieces.start)
    if count <= room:
        return np.arange(count), pieces.length, np.zeros(count, bool), 0
    sites = int(pieces.site.max()) + 1
    finest = int(np.partition(pieces.length, count - room - 1)[count - room - 1])
    grain = detail.grain(lambda grain: distinct(_cells(pieces, grain) * sites + pieces.site), room, finest)
    cells = _cells(pieces, grain)
    _, firsts, groups = np.unique(cells * sites + pieces.site, return_index=True, return_inverse=True)
    lengths = np.zeros(len(firsts), np.int64)
    np.add.at(lengths, groups, pieces.length)
    return firsts, lengths, (np.bincount(cells) > np.bincount(cells[firsts]))[cells[firsts]], grain


def _timeline(record: Record, detail: Detail) -> dict[str, Any]:
    pieces, parts, grains = _recorded(record), [], []
    for rows, room in detail.portions("pieces", pieces.start, pieces.start + pieces.length):
        kept, lengths, is_merged, grain = _merged(pieces(rows), room, detail)
        parts.append((rows[kept], lengths, is_merged))
        grains.append(grain)
    rows, lengths, is_merged = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(rows)
    if any(grains):
        places = [" in the focus", " outside the focus"] if len(grains) > 1 else [""]
        bins = " and ".join(duration(grain / 1e9) + place for grain, place in zip(grains, places, strict=True) if grain)
        detail.notes.append(
            f"Calls are merged by region within bins of {bins}. Longer calls, and every region's total time, are exact."
        )
    counts = np.bincount(pieces.track[rows], minlength=len(record.tracks))
    return {"counts": counts, "length": lengths[order], "site": pieces.site[rows[order]], "merged": is_merged[order]}


def _totals(record: Record) -> dict[str, Any]:
    """With no timeline, a rank has one piece for each site, sorted by kind."""
    order = np.array(sorted(range(len(record.sites)), key=lambda number: record.sites[number].kind))
    lengths = np.array([np.rint(shares.own_seconds(record, rank)[order] * 1e9) for rank in record.facts], np.int64)
    ranks, places = np.nonzero(lengths)
    counts, is_merged = np.count_nonzero(lengths, axis=1), np.zeros(len(ranks), bool)
    return {"counts": counts, "length": lengths[ranks, places], "site": order[places], "merged": is_merged}


def tracks_and_pieces(record: Record, has_timeline: bool, detail: Detail) -> dict[str, Any]:
    if not has_timeline:
        mains = [{"rank": rank, "kind": "main", "name": "", "start": 0} for rank in record.facts]
        return {"tracks": mains, "pieces": _totals(record)}
    tracks = [own._asdict() | {"start": record.facts[own.rank]["start"]} for own in record.tracks]
    for number in record.main_tracks.values():
        tracks[number]["kind"] = "main"
    return {"tracks": tracks, "pieces": _timeline(record, detail)}
