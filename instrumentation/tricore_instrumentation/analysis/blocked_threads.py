"""Count a main thread as waiting in MPI while it is blocked and another thread polls for it, as in mpi4py.futures.

manager thread   |=========== iprobe ===========|recv|
main thread      work|···· future.result() ··········|work
main, as judged  work|======= iprobe ===========|····|work
"""

from dataclasses import replace

import numpy as np

from tricore_instrumentation.analysis.activity import IN_MPI, Activity
from tricore_instrumentation.analysis.polling import polling_sites
from tricore_instrumentation.reader.model import Integers, Record, Table
from tricore_instrumentation.reader.window import Intervals, union


def _main_tracks(record: Record) -> Integers:
    """For each track, that of its rank's main thread."""
    return np.array([record.main_tracks.get(track.rank, n) for n, track in enumerate(record.tracks)], np.int64)


def _background_polls(record: Record, rows: Table) -> Table:
    is_background = _main_tracks(record)[rows["track"]] != rows["track"]
    return rows[np.flatnonzero(polling_sites(record)[rows["site"]] & is_background)]


def _on_main_tracks(activity: Activity, rows: Table, during: Intervals) -> tuple[Table, Integers]:
    """Move spans or waits to their ranks' main threads, cut to `during`. Also return the site that each lies in."""
    tracks = _main_tracks(activity.record)[rows["track"]]
    owners, lo, hi = during.cut(activity.position(tracks, rows["start"]), activity.position(tracks, rows["end"]))
    moved, origins = rows[owners], activity.position(tracks[owners], 0)
    moved["track"], moved["start"], moved["end"] = tracks[owners], lo - origins, hi - origins
    pieces = activity.piece_at(lo)
    # Keep a row only if it lies within one piece of the main thread, and overlaps no row of another thread.
    is_kept = (hi > lo) & (pieces == activity.piece_at(hi - 1))
    order = np.argsort(lo, kind="stable")
    is_kept[order[1:]] &= lo[order[1:]] >= np.maximum.accumulate(hi[order])[:-1]
    return moved[is_kept], activity.sites[pieces[is_kept]]


def with_blocked_threads_waiting(record: Record) -> Record:
    """Copy background polls to the main thread, wherever samples show it blocked in Python's `threading` module."""
    if not len(record.samples) or not len(polls := _background_polls(record, record.spans)):
        return record
    activity, samples = Activity(record), record.samples.copy()
    is_blocked = np.array([frame.file.endswith("/threading.py") for frame in record.frames])[samples["frame"]]
    times = activity.position(samples["track"], samples["time"])
    # A thread is taken to have been blocked between two samples that both find it so.
    pairs = np.flatnonzero(is_blocked[:-1] & is_blocked[1:] & (np.diff(samples["track"]) == 0))
    copies, outer_sites = _on_main_tracks(activity, polls, union(times[pairs], times[pairs + 1]))
    copies = copies[~activity.is_kind(*IN_MPI)[outer_sites]]
    copies["parent"] = activity.span_at(copies["track"], (copies["start"] + copies["end"]) // 2)
    spans = np.concatenate([record.spans, copies])
    order = np.argsort(activity.position(spans["track"], spans["start"]), kind="stable")
    spans = spans[order]
    spans["parent"] = np.where(spans["parent"] < 0, -1, np.argsort(order)[spans["parent"]])
    judged = Activity(replace(record, spans=spans))
    samples["site"][is_blocked] = judged.sites[judged.piece_at(times[is_blocked])]
    return replace(record, spans=spans, samples=samples)


def waits_of_blocked_threads(activity: Activity, waits: Table) -> Table:
    """Copy the waits in background polls to the main threads that `with_blocked_threads_waiting` gave those polls."""
    record = activity.record
    if not len(polls := _background_polls(record, waits)):
        return polls
    spans = record.spans[np.isin(record.spans["site"], polls["site"])]
    during = union(*activity.bounds(spans))
    copies, sites = _on_main_tracks(activity, polls, during)
    return copies[np.flatnonzero(sites == copies["site"])]
