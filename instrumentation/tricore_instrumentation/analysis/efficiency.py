"""The parallel efficiencies that the POP Centre of Excellence defines, and the overlap of communication with work."""

import numpy as np

from tricore_instrumentation.analysis.activity import Activity
from tricore_instrumentation.analysis.results import Overlap, RankEfficiency, WorkerEfficiency
from tricore_instrumentation.grouping import grouped
from tricore_instrumentation.reader.model import Integers, Table
from tricore_instrumentation.reader.site_costs import Reals
from tricore_instrumentation.reader.window import Intervals, Window, union


def _ratio(part: float, whole: float) -> float:
    return float(min(1.0, part / whole)) if whole > 0 else 1.0


def of_ranks(useful: Reals, seconds: float, ideal: float | None) -> RankEfficiency:
    most = useful.max()
    ideal = None if ideal is None else min(max(ideal, most), seconds)
    split = (None, None) if ideal is None else (_ratio(most, ideal), _ratio(ideal, seconds))
    return RankEfficiency(_ratio(useful.mean(), seconds), _ratio(useful.mean(), most), _ratio(most, seconds), *split)


def _busy(activity: Activity, window: Window, tracks: list[int], *kinds: str) -> int:
    """The nanoseconds of a window for which any of a rank's tracks is in a site of these kinds."""
    is_wanted, spans = activity.is_kind(*kinds), np.concatenate([activity.record.on_track(t) for t in tracks])
    busy = union(*(spans[name][is_wanted[spans["site"]]] for name in ("start", "end")))
    return (busy & window.intervals[activity.record.tracks[tracks[0]].rank]).length


def _tracks(activity: Activity, kind: str) -> dict[int, list[int]]:
    return grouped((track.rank, number) for number, track in enumerate(activity.record.tracks) if track.kind == kind)


def of_threads(activity: Activity, window: Window, useful: dict[int, float]) -> WorkerEfficiency | None:
    record, rows = activity.record, []
    for rank, team in _tracks(activity, "team").items():
        busy = [_busy(activity, window, [track], "compute") for track in team]
        threads = max(len(team), record.facts[rank].get("layout", {}).get("threads", 0))
        sweeps = _busy(activity, window, [record.main_tracks[rank]], "compute")
        rows.append((sum(busy) / threads, max(busy), sweeps, useful[rank] * 1e9))
    return _worker_efficiency(*np.sum(rows, axis=0)) if rows else None


def of_gpus(activity: Activity, window: Window) -> WorkerEfficiency | None:
    streams = _tracks(activity, "stream").values()
    computing = [_busy(activity, window, tracks, "compute") for tracks in streams]
    busy = [_busy(activity, window, tracks, "compute", "packing", "copy") for tracks in streams]
    whole = window.seconds * 1e9
    return _worker_efficiency(float(np.mean(computing)), max(computing), max(busy), whole) if busy else None


def _worker_efficiency(mean: float, most: float, busy: float, whole: float) -> WorkerEfficiency:
    return WorkerEfficiency(_ratio(mean, whole), _ratio(mean, most), _ratio(most, busy), _ratio(busy, whole))


def overlap(activity: Activity, window: Window, waits: Table, in_mpi: float, stalled: float) -> Overlap:
    record, rows = activity.record, activity.record.messages
    main = np.array([record.main_tracks.get(rank, 0) for rank in range(record.ranks)])
    out, back = np.flatnonzero((rows["start"] >= 0) & (rows["sent"] >= 0)), np.flatnonzero(rows["end"] >= 0)
    tracks = main[np.append(rows["sender"][out], rows["receiver"][back])]

    def positions(sends: Integers, receives: Integers) -> Integers:
        return activity.position(tracks, np.append(sends[out], receives[back]))

    begun = positions(rows["start"], np.maximum(rows["start"], rows["posted"]))
    flying = union(begun, positions(rows["sent"], rows["end"])) & activity.inside(window)
    nobody_late = flying & ~union(*activity.bounds(waits))

    def working(during: Intervals) -> int:
        return int((activity.useful_until(during.hi) - activity.useful_until(during.lo)).sum())

    scale, exposed = 1e-9 / len(record.facts), nobody_late.length - working(nobody_late)
    return Overlap(flying.length * scale, working(flying) * scale, in_mpi, exposed * scale, stalled)
