"""The critical path: the chain of work through the run that contains no wait. Only work on it can shorten the run."""

from bisect import bisect_right

import numpy as np

from tricore_instrumentation.analysis.activity import Activity
from tricore_instrumentation.analysis.results import CriticalPath, PathRegion
from tricore_instrumentation.analysis.wording import site_name
from tricore_instrumentation.reader.model import Table, columns, table
from tricore_instrumentation.reader.site_costs import Reals, sums
from tricore_instrumentation.reader.window import Intervals

SEGMENTS = columns("track", "start end")


def path_segments(activity: Activity, waits: Table) -> Table:
    """Walk back from the end of the run. Wherever a wait ends, the path continues on the rank that was late."""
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
    return table(SEGMENTS, len(found), track=tracks, start=starts, end=stops)


def critical_path(activity: Activity, whole: Table, inside: Intervals, mean_seconds: Reals) -> CriticalPath:
    """Cut the whole run's path to a window. `mean_seconds` is each site's exclusive time without its waiting."""
    record = activity.record
    owners, lo, hi = inside.cut(*activity.bounds(whole))
    tracks = whole["track"][owners]
    origins = activity.position(tracks, 0)
    segments = table(SEGMENTS, len(tracks), track=tracks, start=lo - origins, end=hi - origins)
    seconds = activity.by_site(activity.ranges(lo, hi)).sum(axis=0) / 1e9
    shares = [
        PathRegion(site_name(record.sites[n]), record.sites[n].path, seconds[n], max(0.0, seconds[n] - mean_seconds[n]))
        for n in np.argsort(-seconds, kind="stable")[: np.count_nonzero(seconds)]
    ]
    by_rank = sums(record.track_ranks[segments["track"]], hi - lo, record.ranks) / 1e9
    return CriticalPath(float(seconds.sum()), shares, {int(r): by_rank[r] for r in np.flatnonzero(by_rank)}, segments)
