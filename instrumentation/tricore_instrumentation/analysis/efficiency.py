"""The efficiencies of the POP centre, and how much communication one run can be seen to overlap."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from tricore_instrumentation.analysis.activity import Activity
from tricore_instrumentation.reader.model import Integers, Table
from tricore_instrumentation.reader.shares import Reals
from tricore_instrumentation.reader.window import Intervals, Window, union


@dataclass(frozen=True)
class RankEfficiency:
    """Useful time is the time outside MPI. parallel = load_balance × communication.

    All are None if the record lacks a rank, or some of a rank's events.
    """

    parallel: float | None = None
    load_balance: float | None = None
    communication: float | None = None
    serialisation: float | None = None
    transfer: float | None = None
    """communication = serialisation × transfer. They need a timeline, which is replayed on a perfect network."""


@dataclass(frozen=True)
class WorkerEfficiency:
    """Of threads, or of GPUs. `parallel` is the product of the others."""

    parallel: float
    load_balance: float
    communication: float
    """Threads: the busiest one's share of the sweeps. GPUs: kernels' share of the time that the card is busy."""
    orchestration: float
    """Threads: the sweeps' share of a rank's useful time. GPUs: the share of the run that the card is busy."""


@dataclass(frozen=True)
class Efficiency:
    ranks: RankEfficiency
    threads: WorkerEfficiency | None
    gpu: WorkerEfficiency | None


@dataclass(frozen=True)
class Overlap:
    """Seconds on the mean rank. What is really hidden takes several runs to find: see `tricore overlap`."""

    in_flight: float
    """While any message of the rank's was sent and not yet complete."""
    in_flight_while_working: float
    in_mpi: float
    exposed: float
    """In MPI with a message in flight and no rank late. It is the most that more overlap could save."""
    stalled: float
    """Waiting for a peer that had begun its side of a message and then stayed out of MPI, so that it did not move."""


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
    found = defaultdict(list)
    for number, track in enumerate(activity.record.tracks):
        if track.kind == kind:
            found[track.rank].append(number)
    return found


def of_threads(activity: Activity, window: Window, useful: dict[int, float]) -> WorkerEfficiency | None:
    record, rows = activity.record, []
    for rank, team in _tracks(activity, "team").items():
        busy = [_busy(activity, window, [track], "compute") for track in team]
        threads = max(len(team), record.facts[rank].get("layout", {}).get("threads", 0))
        sweeps = _busy(activity, window, [record.main_tracks[rank]], "compute")
        rows.append((sum(busy) / threads, max(busy), sweeps, useful[rank] * 1e9))
    return _chain(*np.sum(rows, axis=0)) if rows else None


def of_gpus(activity: Activity, window: Window) -> WorkerEfficiency | None:
    streams = _tracks(activity, "stream").values()
    computing = [_busy(activity, window, own, "compute") for own in streams]
    busy = [_busy(activity, window, own, "compute", "packing", "copy") for own in streams]
    return _chain(float(np.mean(computing)), max(computing), max(busy), window.seconds * 1e9) if busy else None


def _chain(mean: float, most: float, busy: float, whole: float) -> WorkerEfficiency:
    return WorkerEfficiency(_ratio(mean, whole), _ratio(mean, most), _ratio(most, busy), _ratio(busy, whole))


def overlap(activity: Activity, window: Window, waits: Table, in_mpi: float, stalled: float) -> Overlap:
    record, rows = activity.record, activity.record.messages
    main = np.array([record.main_tracks.get(rank, 0) for rank in range(record.ranks)])
    out, back = np.flatnonzero((rows["start"] >= 0) & (rows["sent"] >= 0)), np.flatnonzero(rows["end"] >= 0)
    tracks = main[np.append(rows["sender"][out], rows["receiver"][back])]

    def places(sends: Integers, receives: Integers) -> Integers:
        return activity.place(tracks, np.append(sends[out], receives[back]))

    flying = union(places(rows["start"], np.maximum(rows["start"], rows["posted"])), places(rows["sent"], rows["end"]))
    flying &= activity.inside(window)
    unblamed = flying & ~union(*(activity.place(waits["track"], waits[name]) for name in ("start", "end")))

    def working(during: Intervals) -> int:
        return int((activity.useful_until(during.hi) - activity.useful_until(during.lo)).sum())

    scale, exposed = 1e-9 / len(record.facts), unblamed.length - working(unblamed)
    return Overlap(flying.length * scale, working(flying) * scale, in_mpi, exposed * scale, stalled)
