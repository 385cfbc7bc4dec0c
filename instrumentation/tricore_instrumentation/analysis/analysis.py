"""All that can be said of one run."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import numpy as np

from tricore_instrumentation.analysis import efficiency, limits, traffic, waits, words
from tricore_instrumentation.analysis.activity import IN_MPI, Activity
from tricore_instrumentation.analysis.causes import Cause, root_causes
from tricore_instrumentation.analysis.critical import CriticalPath, critical_path
from tricore_instrumentation.analysis.efficiency import Efficiency, Overlap
from tricore_instrumentation.analysis.profiles import Entry, Profiles
from tricore_instrumentation.analysis.replay import ideal_nanoseconds
from tricore_instrumentation.reader.model import Record, Table
from tricore_instrumentation.reader.shares import sums
from tricore_instrumentation.sensors.energy import Energy


@dataclass(frozen=True)
class Analysis:
    """What needs a timeline is None or empty for a record that has only totals."""

    ranks: int
    seconds: float
    time: dict[str, float]
    """The mean rank's seconds in each kind of site."""
    profile: list[Entry]
    call_paths: list[Entry]
    messages: traffic.Messages | None
    collectives: list[traffic.Collective]
    io: list[traffic.File]
    waits: dict[str, float] | None
    """Seconds over all ranks."""
    wait_states: Table
    """One row for each. See `waits.Found` and the picture in `causes`."""
    root_causes: list[Cause]
    untraced_seconds: float
    """Waiting that was not followed to a cause."""
    critical_path: CriticalPath | None
    efficiency: Efficiency
    overlap: Overlap | None
    energy: Energy
    roofline: limits.Roofline
    lcpi: list[limits.Lcpi]
    overhead: dict[str, float] | None
    """The recorder's events, and its seconds on the rank where they were most."""
    problems: list[str]
    unfinished: dict[int, str]
    """For each rank whose record ends inside something, the innermost call path, with its source line."""
    headlines: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        """As lists, dictionaries and numbers, without the tables that have a row for each event."""
        found: dict[str, Any] = _plain(self)
        return found

    def __str__(self) -> str:
        from tricore_instrumentation.analysis.tables import text

        return text(self)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        pairs = ((own.name, getattr(value, own.name)) for own in fields(value))
        return {name: _plain(own) for name, own in pairs if not (isinstance(own, np.ndarray) and own.dtype.names)}
    if isinstance(value, dict):
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _overhead(record: Record) -> dict[str, float] | None:
    ranks = [facts["overhead"] for facts in record.facts.values() if facts.get("overhead")]
    return {key: (sum if key == "events" else max)(own[key] for own in ranks) for key in ranks[0]} if ranks else None


def _unfinished(record: Record) -> dict[int, str]:
    found = {}
    for rank, track in record.main_tracks.items() if record.problems else ():
        spans = record.on_track(track)
        if len(left := spans["site"][~spans["finished"] & (spans["end"] == spans["end"].max(initial=0))]):
            site = record.sites[left[-1]]
            found[rank] = words.named("/".join(site.path), site)
    return found


def analyze(record: Record, probe: limits.Probe | None = None) -> Analysis:
    """`probe` is what `tricore probe` found on the run's machine. By default it is the one in the record, if any."""
    probe = probe or next(iter(record.facts.values())).get("probe")
    has_timeline = bool(record.main_tracks) and all(facts["timeline"] for facts in record.facts.values())
    activity, seconds, ranks = Activity(record), record.nanoseconds / 1e9, len(record.facts)
    found = waits.find(activity)
    lengths = (found.waits["end"] - found.waits["start"]) / 1e9
    waiting = sums(found.waits["site"], lengths, len(record.sites)) / ranks
    with ThreadPoolExecutor(1) as aside:  # It is mostly NumPy, and so runs beside the rest.
        blaming = aside.submit(root_causes, activity, found)
        profiles = Profiles(record, waiting)
        mean, in_mpi = profiles.own.mean(axis=0), activity.is_kind(*IN_MPI)
        overlap = efficiency.overlap(activity, float(mean[in_mpi].sum())) if has_timeline else None
        path = critical_path(activity, found.waits, mean - waiting) if has_timeline else None
        messages, collectives = traffic.messages(record) if has_timeline else None, traffic.collectives(record)
        ideal = ideal_nanoseconds(activity, *found.needs) / 1e9 if has_timeline else None
    causes, untraced = blaming.result()
    useful = profiles.own[:, ~in_mpi].sum(axis=1)
    kinds = dict.fromkeys(site.kind for site in record.sites if site.kind != "in_flight")
    result = Analysis(
        record.ranks,
        seconds,
        {kind: float(mean[activity.is_kind(kind)].sum()) for kind in kinds},
        profiles.flat(),
        profiles.call_paths(),
        messages,
        collectives,
        traffic.files(record),
        dict(zip(waits.KINDS, sums(found.waits["kind"], lengths, 3).tolist(), strict=True)) if has_timeline else None,
        found.waits,
        causes,
        untraced,
        path,
        Efficiency(
            efficiency.of_ranks(useful, seconds, ideal),
            efficiency.of_threads(activity, dict(zip(record.facts, useful, strict=True))),
            efficiency.of_gpus(activity),
        ),
        overlap,
        record.energy,
        limits.roofline(record, probe),
        limits.lcpi(record, probe),
        _overhead(record),
        record.problems,
        _unfinished(record),
    )
    return replace(result, headlines=words.headlines(result))
