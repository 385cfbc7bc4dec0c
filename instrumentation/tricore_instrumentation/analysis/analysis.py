"""All that can be said of one run."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import numpy as np

from tricore_instrumentation.analysis import efficiency, limits, traffic, waits, windows
from tricore_instrumentation.analysis import headlines as words
from tricore_instrumentation.analysis.activity import IN_MPI, Activity
from tricore_instrumentation.analysis.causes import Blame, Cause
from tricore_instrumentation.analysis.critical import CriticalPath, critical_path, path_stretches
from tricore_instrumentation.analysis.efficiency import Efficiency, Overlap, RankEfficiency
from tricore_instrumentation.analysis.hangs import Stuck, open_call, stuck_ranks
from tricore_instrumentation.analysis.master import Master, find_master
from tricore_instrumentation.analysis.polling import polling_sites, with_polls_merged
from tricore_instrumentation.analysis.profiles import Entry, Profiles
from tricore_instrumentation.analysis.replay import ideal_nanoseconds
from tricore_instrumentation.analysis.restriction import restricted
from tricore_instrumentation.analysis.threads import with_blocked_threads_waiting
from tricore_instrumentation.reader import shares
from tricore_instrumentation.reader.model import Record, Table
from tricore_instrumentation.reader.shares import Reals, sums
from tricore_instrumentation.reader.window import Window
from tricore_instrumentation.sensors.energy import Energy


@dataclass(frozen=True)
class Analysis:
    """The figures of one window of a run. What needs a timeline is None or empty for a record of totals alone."""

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
    """Seconds over all ranks. They are unknown if the record lacks a rank, or some of a rank's events."""
    wait_states: Table
    """One row for each of the whole run's. See `waits.Found` and the picture in `causes`."""
    root_causes: list[Cause]
    master: Master | None
    """The rank that only hands out work, if the program is of that kind."""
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
    stuck: list[Stuck]
    """Those of them that had been in an MPI call for long, with the ranks that they were waiting for."""
    running: bool
    """Whether the job was still going when its record was read."""
    warnings: list[str]
    """Those that the program gave while it ran."""
    window: Window
    record: Record = field(repr=False)
    """Restricted to the window."""
    main_loop: "Analysis | None" = None
    """The same figures for the main loop, where no window was asked for and the loop is not nearly all of the run."""
    other_loops: list["Analysis"] = field(default_factory=list)
    """And for the loops before and after it, such as those of set-up or of a second phase."""
    headlines: list[str] = field(default_factory=list)

    @property
    def judged(self) -> "Analysis":
        """The part that matters: the main loop if it stands apart, and else this."""
        return self.main_loop or self

    def as_json(self) -> dict[str, Any]:
        """As lists, dictionaries and numbers, without the tables that have a row for each event."""
        found: dict[str, Any] = _plain(self)
        return found

    def __str__(self) -> str:
        from tricore_instrumentation.analysis.terminal import text

        return text(self)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        pairs = ((own.name, getattr(value, own.name)) for own in fields(value) if own.repr)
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
    for rank in record.main_tracks if record.problems else ():
        if (span := open_call(record, rank)) is not None:
            site = record.sites[span["site"]]
            found[rank] = words.named("/".join(site.path), site)
    return found


class _Run:
    """What is worked out once for a whole record, and then counted within each window."""

    def __init__(self, record: Record, probe: limits.Probe | None, aside: Executor) -> None:
        self._record, self._probe, self._activity = record, probe, Activity(record)
        self._stuck = stuck_ranks(record)
        self._found = waits.find(self._activity, self._stuck)
        # The blame is mostly NumPy, so it runs beside the rest.
        self._blame = aside.submit(Blame, self._activity, self._found)
        self._path = path_stretches(self._activity, self._found.waits) if record.has_timeline else None
        self._in_mpi = self._activity.is_kind(*IN_MPI)
        is_damaged = any("sure_until" in facts for facts in record.facts.values())
        self._is_complete = len(record.facts) == record.ranks and not is_damaged

    def _efficiency(self, window: Window, own: Reals) -> Efficiency:
        """`own` is the window's seconds by rank and site."""
        record, activity = self._record, self._activity
        if (running := windows.between_init_and_finalize(record, window)) is not window:
            own = np.array([shares.own_seconds(replace(record, window=running), rank) for rank in record.facts])
        useful = own[:, ~self._in_mpi].sum(axis=1)
        ideal = ideal_nanoseconds(activity, running, *self._found.needs) / 1e9 if record.has_timeline else None
        return Efficiency(
            efficiency.of_ranks(useful, running.seconds, ideal) if self._is_complete else RankEfficiency(),
            efficiency.of_threads(activity, running, dict(zip(record.facts, useful, strict=True))),
            efficiency.of_gpus(activity, running),
        )

    def within(self, chosen: Window | None) -> Analysis:
        activity, rows, has_timeline = self._activity, self._found.waits, self._record.has_timeline
        record = restricted(activity, chosen) if chosen else self._record
        window = chosen or windows.whole_run(record)
        inside = activity.inside(window)
        counted = inside.overlaps(*(activity.place(rows["track"], rows[name]) for name in ("start", "end")))
        # A thread that polls in the background passes delays on, but does not hold its own rank up.
        counted[polling_sites(record)[rows["site"]] & ~np.isin(rows["track"], list(record.main_tracks.values()))] = 0
        waiting = sums(rows["site"], counted / 1e9, len(record.sites)) / len(record.facts)
        by_kind = sums(rows["kind"], counted / 1e9, len(waits.KINDS)).tolist()
        profiles = Profiles(record, waiting)
        mean, efficiencies = profiles.own.mean(axis=0), self._efficiency(window, profiles.own)
        path = None if self._path is None else critical_path(activity, self._path, inside, mean - waiting)
        in_mpi, stalled = float(mean[self._in_mpi].sum()), int(counted[rows["stalled"]].sum()) / 1e9 / len(record.facts)
        overlap = efficiency.overlap(activity, window, rows, in_mpi, stalled) if has_timeline else None
        causes, untraced = self._blame.result().root_causes(counted)
        wait_states = rows.copy()
        wait_states["counted"] = counted
        kinds = dict.fromkeys(site.kind for site in record.sites if site.kind != "in_flight")
        return Analysis(
            ranks=record.ranks,
            seconds=window.seconds,
            time={kind: float(mean[activity.is_kind(kind)].sum()) for kind in kinds},
            profile=profiles.flat(),
            call_paths=profiles.call_paths(),
            messages=traffic.messages(record) if has_timeline else None,
            collectives=traffic.collectives(record),
            io=traffic.files(record),
            waits=dict(zip(waits.KINDS, by_kind, strict=True)) if has_timeline and self._is_complete else None,
            wait_states=wait_states,
            root_causes=causes,
            master=find_master(record, wait_states),
            untraced_seconds=untraced,
            critical_path=path,
            efficiency=efficiencies,
            overlap=overlap,
            energy=record.energy,
            roofline=limits.roofline(record, self._probe),
            lcpi=limits.lcpi(record, self._probe),
            overhead=_overhead(record),
            problems=record.problems,
            unfinished=_unfinished(record),
            stuck=self._stuck,
            running=record.is_running,
            warnings=record.warnings,
            window=window,
            record=record,
        )


def analyze(record: Record, probe: limits.Probe | None = None, window: Window | None = None) -> Analysis:
    """Say where a run's time and energy went, who waited for whom, and why.

    `probe` is what `tricore probe` found on the run's machine. By default it is the one in the record, if any.
    `window` is what `select_window` gives. With none, the figures are the whole run's, and `main_loop` has the loop's.
    """
    record = with_blocked_threads_waiting(with_polls_merged(record))
    with ThreadPoolExecutor(1) as aside:
        run = _Run(record, probe or next(iter(record.facts.values())).get("probe"), aside)
        result = run.within(window)
        if loops := [] if window else [run.within(own) for own in windows.judged_apart(record)]:
            result = replace(result, main_loop=loops[0], other_loops=loops[1:])
    return replace(result, headlines=words.headlines(result))
