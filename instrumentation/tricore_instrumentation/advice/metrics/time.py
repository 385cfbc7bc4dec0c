"""Where a subject's time went. Seconds are those of the mean rank."""

from collections import defaultdict
from typing import get_args

import numpy as np

from tricore_instrumentation.advice.expressions import matches
from tricore_instrumentation.advice.metrics.registry import chosen, metric
from tricore_instrumentation.advice.subjects import Subject
from tricore_instrumentation.analysis.activity import REGIONS
from tricore_instrumentation.analysis.source_lines import SourceLine, function_seconds
from tricore_instrumentation.analysis.wait_states import KINDS
from tricore_instrumentation.analysis.wording import line_named
from tricore_instrumentation.reader.site_costs import sums
from tricore_instrumentation.record.sites import Kind


@metric()
def name(subject: Subject) -> str:
    """What it is called."""
    return subject.name


@metric()
def kind(subject: Subject) -> str:
    """'region', 'function' or 'compute'; for a call 'mpi', 'io', or 'waiting' if it is tricore's own."""
    return subject.site.kind


@metric("seconds")
def seconds(subject: Subject) -> float:
    """Its time. A region's includes its kernels and calls, but not the regions inside it."""
    return subject.stats.seconds if subject.scope == "run" else subject.total(subject.stats.mean)


@metric("seconds")
def own_seconds(subject: Subject) -> float:
    """Its exclusive time, without the kernels, calls and regions inside it. The run's is its time outside MPI."""
    return float(subject.stats.mean[subject.root_sites].sum())


@metric("seconds")
def inclusive_seconds(subject: Subject) -> float:
    """Its time with all that is inside it."""
    return min(subject.stats.seconds, float(subject.stats.inclusive[subject.root_sites].sum()))


@metric("seconds")
def imbalance(subject: Subject) -> float:
    """The slowest rank's own_seconds, less the mean."""
    by_rank = subject.stats.by_rank[:, subject.root_sites].sum(axis=1)
    return float(by_rank.max() - by_rank.mean())


@metric()
def slowest_rank(subject: Subject) -> int:
    """The rank with the most own_seconds."""
    return list(subject.stats.record.facts)[int(subject.stats.by_rank[:, subject.root_sites].sum(axis=1).argmax())]


@metric("count")
def calls(subject: Subject) -> float:
    """How often it was entered, on all ranks together."""
    return float(subject.stats.by_site("totals", "calls")[subject.root_sites].sum())


@metric("seconds")
def time(subject: Subject, kind: str) -> float:
    """Its time in one kind of work: 'compute', 'packing', 'copy', 'waiting', 'setup', 'mpi' or 'io'."""
    return float(subject.stats.mean[subject.of_kind(chosen(kind, get_args(Kind)))].sum())


@metric("count")
def count(subject: Subject, kind: str) -> float:
    """How many calls of one kind of work (see `time`) it issued, on all ranks together."""
    return subject.kind_total("calls", chosen(kind, get_args(Kind)))


def _named(subject: Subject, pattern: str) -> list[int]:
    sites, children = subject.stats.record.sites, subject.stats.children
    inside = {*subject.sites, *(child for number in subject.sites for child in children[number])}
    inside -= set(subject.root_sites) if subject.scope == "region" else {0}
    return [n for n in inside if sites[n].kind != "packing" and matches(sites[n].name, pattern)]


@metric("seconds")
def time_in(subject: Subject, pattern: str) -> float:
    """Its time in the calls, kernels and regions just inside it whose names match, as in time_in('*Wait*')."""
    return float(subject.stats.mean[_named(subject, pattern)].sum())


@metric("count")
def calls_of(subject: Subject, pattern: str) -> float:
    """How often the calls, kernels and regions that time_in would match were entered, on all ranks together."""
    return float(subject.stats.by_site("totals", "calls")[_named(subject, pattern)].sum())


@metric("seconds")
def waiting(subject: Subject) -> float:
    """Its time spent waiting for another rank to arrive."""
    return float(subject.stats.waits.by_kind[:, subject.sites].sum())


@metric("seconds")
def waits(subject: Subject, kind: str) -> float:
    """The part of `waiting` that is 'late_sender', 'late_receiver' or 'collective'."""
    return subject.total(subject.stats.waits.by_kind[KINDS.index(chosen(kind, KINDS))])


@metric("seconds")
def waiting_for_work(subject: Subject) -> float:
    """The part of `waiting` that goes back to a rank that was working, and not communicating."""
    return subject.total(subject.stats.waits.for_work)


@metric("seconds")
def caused_waiting(subject: Subject) -> float:
    """The waiting, anywhere, whose chief root cause it is."""
    return float(subject.stats.waits.caused[subject.root_sites].sum())


def late_lines(subject: Subject) -> dict[SourceLine, float]:
    """The lines in which ranks spent the time that others waited for, with the seconds of that waiting."""
    paths = {subject.stats.record.sites[number].path for number in subject.root_sites}
    found = defaultdict[SourceLine, float](float)
    for cause in subject.stats.analysis.root_causes:
        for line in cause.lines if cause.path in paths else ():
            found[SourceLine(line.function, line.file, line.line)] += line.seconds
    return found


@metric()
def late_line(subject: Subject) -> str | None:
    """The function and line in which the late ranks spent most of their extra time. It is sampled."""
    lines = late_lines(subject)
    return line_named(max(lines, key=lines.__getitem__)) if lines else None


@metric("seconds")
def late_function_seconds(subject: Subject) -> float | None:
    """The part of own_seconds that is in the function of late_line. It is sampled."""
    if not (lines := late_lines(subject)):
        return None
    late = max(lines, key=lines.__getitem__)
    # It is missing if the waiting is for work that was done before the window.
    return float(function_seconds(subject.stats.record, subject.root_sites, late.function, late.file).mean()) or None


@metric("seconds", of_run=True)
def master_waiting(subject: Subject) -> float:
    """The part of the run's `waiting` that is a master's, which only hands out work. It is 0 with no master."""
    master = subject.stats.analysis.master
    return master.waiting_seconds / subject.stats.ranks if master else 0.0


@metric("seconds")
def loop_seconds(subject: Subject) -> float:
    """own_seconds without the ten longest stretches, which leaves what is repeated."""
    return float(subject.stats.looping[:, subject.root_sites].sum(axis=1).mean())


@metric("seconds")
def loop_imbalance(subject: Subject) -> float:
    """The slowest rank's loop_seconds, less the mean."""
    return float(subject.stats.looping[:, subject.root_sites].sum(axis=1).max() - loop_seconds(subject))


@metric("seconds")
def recorder_seconds(subject: Subject) -> float:
    """Its share of the recorder's own cost, by its number of events."""
    events = subject.stats.by_site("totals", "calls")
    cost = subject.stats.facts.get("overhead", {}).get("events_seconds", 0)
    return float(cost * subject.total(events) / max(events.sum(), 1))


def interpreted_lines(subject: Subject) -> dict[tuple[str, int], float] | None:
    stats, found = subject.stats, dict[tuple[str, int], float]()
    if stats.has_samples:
        samples, (places, of_frame) = stats.record.samples, stats.lines
        chosen = samples[samples["interpreting"] & np.isin(samples["site"], subject.of_kind(*REGIONS))]
        chosen = chosen[of_frame[chosen["frame"]] >= 0]
        seconds = sums(of_frame[chosen["frame"]], chosen["nanoseconds"] / 1e9 / stats.ranks, len(places))
        return {places[k][1:]: float(seconds[k]) for k in np.flatnonzero(seconds)}
    paths = {stats.record.sites[number].path for number in subject.of_kind(*REGIONS)}
    for facts in stats.record.facts.values():
        for path, file, line, amount in facts.get("interpreting", ()):
            if tuple(path) in paths:
                found[file, line] = found.get((file, line), 0) + amount / stats.ranks
    return found if "interpreting" in stats.facts else None


@metric("seconds")
def interpreted_seconds(subject: Subject) -> float | None:
    """The least time for which the program's own Python ran with no native code to do the work. It is sampled."""
    lines = interpreted_lines(subject)
    if lines is None:
        return None
    # A version 1 record does not say when a line ran, so as much as possible is assumed to lie outside the window.
    stats = subject.stats
    elsewhere = 0.0 if stats.has_samples else float(stats.beyond_window[subject.of_kind(*REGIONS)].sum())
    return min(max(0.0, sum(lines.values()) - elsewhere), own_seconds(subject))


@metric()
def joules(subject: Subject) -> float | None:
    """Its energy, on all nodes."""
    return subject.stats.record.energy.joules if subject.scope == "run" else subject.total(subject.stats.joules)
