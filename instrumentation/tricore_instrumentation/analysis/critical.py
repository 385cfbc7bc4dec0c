"""The critical path: the chain through the run that has no waits. Only what is on it can shorten the run."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from tricore_instrumentation.analysis.activity import Activity
from tricore_instrumentation.analysis.causes import OUTSIDE
from tricore_instrumentation.reader.model import Table, columns, table
from tricore_instrumentation.reader.shares import Reals, sums
from tricore_instrumentation.reader.window import Intervals

STRETCHES = columns("track", "start end")


@dataclass(frozen=True)
class Share:
    region: str
    path: tuple[str, ...]
    seconds: float
    imbalance: float
    """How much longer it is on the path than on the mean rank: what perfect balance would save."""


@dataclass(frozen=True)
class CriticalPath:
    seconds: float
    regions: list[Share]
    """Longest first."""
    ranks: dict[int, float]
    """The seconds of the path on each rank that it visits."""
    stretches: Table
    """In order of time."""


def path_stretches(activity: Activity, waits: Table) -> Table:
    """From the end of the run backwards. Wherever a wait ends, the path goes on with the rank that was late."""
    record = activity.record
    rank = max(record.main_tracks, key=lambda rank: record.facts[rank]["end"])
    track, time, found = record.main_tracks[rank], record.facts[rank]["end"], []
    bounds = np.searchsorted(waits["track"], np.arange(len(record.tracks) + 1)).tolist()
    ends, late, latest = waits["end"].tolist(), waits["late_track"].tolist(), time
    while (row := bisect_right(ends, latest, bounds[track], bounds[track + 1]) - 1) >= bounds[track]:
        found.append((track, ends[row], time))
        track, time, latest = late[row], ends[row], ends[row] - 1
    found.append((track, min(time, record.facts[record.tracks[track].rank]["start"]), time))
    tracks, starts, stops = np.array(found[::-1]).T
    return table(STRETCHES, len(found), track=tracks, start=starts, end=stops)


def critical_path(activity: Activity, whole: Table, inside: Intervals, mean_seconds: Reals) -> CriticalPath:
    """The part of the whole run's path inside a window. `mean_seconds` is each site's own time without its waits."""
    record = activity.record
    owners, lo, hi = inside.cut(*(activity.place(whole["track"], whole[name]) for name in ("start", "end")))
    tracks = whole["track"][owners]
    origins = activity.place(tracks, 0)
    stretches = table(STRETCHES, len(tracks), track=tracks, start=lo - origins, end=hi - origins)
    seconds = activity.by_site(activity.stretches(lo, hi)).sum(axis=0) / 1e9
    shares = [
        Share(
            record.sites[n].path[-1] if n else OUTSIDE,
            record.sites[n].path,
            seconds[n],
            max(0.0, seconds[n] - mean_seconds[n]),
        )
        for n in np.argsort(-seconds, kind="stable")[: np.count_nonzero(seconds)]
    ]
    by_rank = sums(record.track_ranks[stretches["track"]], hi - lo, record.ranks) / 1e9
    return CriticalPath(float(seconds.sum()), shares, {int(r): by_rank[r] for r in np.flatnonzero(by_rank)}, stretches)
