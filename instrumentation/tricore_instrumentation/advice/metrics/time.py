"""Where a subject's time went. Seconds are those of the mean rank."""

from collections import defaultdict
from typing import get_args

import numpy as np

from tricore_instrumentation.advice.expressions import matches
from tricore_instrumentation.advice.metrics.registry import chosen, metric
from tricore_instrumentation.advice.subjects import REGIONS, Subject
from tricore_instrumentation.analysis.headlines import line_named
from tricore_instrumentation.analysis.lines import Place, function_seconds
from tricore_instrumentation.analysis.waits import KINDS
from tricore_instrumentation.reader.shares import sums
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
    return subject.survey.seconds if subject.scope == "run" else subject.total(subject.survey.mean)


@metric("seconds")
def own_seconds(subject: Subject) -> float:
    """Its time with nothing deeper. The run's is its time outside MPI."""
    return float(subject.survey.mean[subject.own].sum())


@metric("seconds")
def inclusive_seconds(subject: Subject) -> float:
    """Its time with all that is inside it."""
    return min(subject.survey.seconds, float(subject.survey.inclusive[subject.own].sum()))


@metric("seconds")
def imbalance(subject: Subject) -> float:
    """The slowest rank's own_seconds, less the mean."""
    by_rank = subject.survey.own[:, subject.own].sum(axis=1)
    return float(by_rank.max() - by_rank.mean())


@metric()
def slowest_rank(subject: Subject) -> int:
    """The rank with the most own_seconds."""
    return list(subject.survey.record.facts)[int(subject.survey.own[:, subject.own].sum(axis=1).argmax())]


@metric("count")
def calls(subject: Subject) -> float:
    """How often it was entered, on all ranks together."""
    return float(subject.survey.by_site("totals", "calls")[subject.own].sum())


@metric("seconds")
def time(subject: Subject, kind: str) -> float:
    """Its time in one kind of work: 'compute', 'packing', 'copy', 'waiting', 'setup', 'mpi' or 'io'."""
    return float(subject.survey.mean[subject.of_kind(chosen(kind, get_args(Kind)))].sum())


@metric("count")
def count(subject: Subject, kind: str) -> float:
    """How many pieces of work of that kind it issued, on all ranks together."""
    return float(subject.survey.by_site("totals", "calls")[subject.of_kind(chosen(kind, get_args(Kind)))].sum())


def _named(subject: Subject, pattern: str) -> list[int]:
    sites, children = subject.survey.record.sites, subject.survey.children
    inside = {*subject.sites, *(child for number in subject.sites for child in children[number])}
    inside -= set(subject.own) if subject.scope == "region" else {0}
    return [n for n in inside if sites[n].kind != "packing" and matches(sites[n].name, pattern)]


@metric("seconds")
def time_in(subject: Subject, pattern: str) -> float:
    """Its time in the calls, kernels and regions just inside it whose names match, as in time_in('*Wait*')."""
    return float(subject.survey.mean[_named(subject, pattern)].sum())


@metric("count")
def calls_of(subject: Subject, pattern: str) -> float:
    """How often those were entered, on all ranks together."""
    return float(subject.survey.by_site("totals", "calls")[_named(subject, pattern)].sum())


@metric("seconds")
def waiting(subject: Subject) -> float:
    """Its time spent waiting for another rank to arrive."""
    return float(subject.survey.waits.by_kind[:, subject.sites].sum())


@metric("seconds")
def waits(subject: Subject, kind: str) -> float:
    """The part of `waiting` that is 'late_sender', 'late_receiver' or 'collective'."""
    return subject.total(subject.survey.waits.by_kind[KINDS.index(chosen(kind, KINDS))])


@metric("seconds")
def waiting_for_work(subject: Subject) -> float:
    """The part of `waiting` that goes back to a rank that was working, and not communicating."""
    return subject.total(subject.survey.waits.for_work)


@metric("seconds")
def caused_waiting(subject: Subject) -> float:
    """The waiting, anywhere, whose chief root cause it is."""
    return float(subject.survey.waits.caused[subject.own].sum())


def late_lines(subject: Subject) -> dict[Place, float]:
    """The lines in which ranks spent the time that others waited for, with the seconds of that waiting."""
    paths = {subject.survey.record.sites[number].path for number in subject.own}
    found = defaultdict[Place, float](float)
    for cause in subject.survey.analysis.root_causes:
        for line in cause.lines if cause.path in paths else ():
            found[Place(line.function, line.file, line.line)] += line.seconds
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
    return float(function_seconds(subject.survey.record, subject.own, late.function, late.file).mean()) or None


@metric("seconds", of_run=True)
def master_waiting(subject: Subject) -> float:
    """The part of the run's `waiting` that is a master's, which only hands out work. It is 0 with no master."""
    master = subject.survey.analysis.master
    return master.waiting_seconds / subject.survey.ranks if master else 0.0


@metric("seconds")
def loop_seconds(subject: Subject) -> float:
    """own_seconds without the ten longest stretches, which leaves what is repeated."""
    return float(subject.survey.looping[:, subject.own].sum(axis=1).mean())


@metric("seconds")
def loop_imbalance(subject: Subject) -> float:
    """The slowest rank's loop_seconds, less the mean."""
    return float(subject.survey.looping[:, subject.own].sum(axis=1).max() - loop_seconds(subject))


@metric("seconds")
def recorder_seconds(subject: Subject) -> float:
    """Its share of the recorder's own cost, by its number of events."""
    survey = subject.survey
    events = survey.by_site("totals", "calls")
    return float(
        survey.facts.get("overhead", {}).get("events_seconds", 0) * subject.total(events) / max(events.sum(), 1)
    )


def interpreted_lines(subject: Subject) -> dict[tuple[str, int], float] | None:
    survey, found = subject.survey, dict[tuple[str, int], float]()
    if survey.has_samples:
        samples, (places, of_frame) = survey.record.samples, survey.places
        chosen = samples[samples["interpreting"] & np.isin(samples["site"], subject.of_kind(*REGIONS))]
        chosen = chosen[of_frame[chosen["frame"]] >= 0]
        seconds = sums(of_frame[chosen["frame"]], chosen["nanoseconds"] / 1e9 / survey.ranks, len(places))
        return {places[k][1:]: float(seconds[k]) for k in np.flatnonzero(seconds)}
    paths = {survey.record.sites[number].path for number in subject.of_kind(*REGIONS)}
    for facts in survey.record.facts.values():
        for path, file, line, amount in facts.get("interpreting", ()):
            if tuple(path) in paths:
                found[file, line] = found.get((file, line), 0) + amount / survey.ranks
    return found if "interpreting" in survey.facts else None


@metric("seconds")
def interpreted_seconds(subject: Subject) -> float | None:
    """The least time for which the program's own Python ran with no native code to do the work. It is sampled."""
    lines = interpreted_lines(subject)
    if lines is None:
        return None
    # A record of version 1 has totals with no times, so as much of them as could lie outside the window is taken to.
    survey = subject.survey
    elsewhere = 0.0 if survey.has_samples else float(survey.beyond_window[subject.of_kind(*REGIONS)].sum())
    return min(max(0.0, sum(lines.values()) - elsewhere), own_seconds(subject))


@metric()
def joules(subject: Subject) -> float | None:
    """Its energy, on all nodes."""
    return subject.survey.record.energy.joules if subject.scope == "run" else subject.total(subject.survey.joules)
