"""The source line that a finding points to."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from tricore_instrumentation.advice.expressions import Missing
from tricore_instrumentation.advice.metrics.kernels import Loop, unbatched_loops
from tricore_instrumentation.advice.metrics.time import interpreted_lines, late_lines
from tricore_instrumentation.advice.metrics.traffic import packing_of
from tricore_instrumentation.advice.subjects import Subject, Subjects

Lines = dict[tuple[str, int], float]
"""Files and lines, each with a weight. The heaviest is named."""


def _of_sites(subject: Subject, numbers: Iterable[int]) -> Lines:
    sites, seconds = subject.survey.record.sites, subject.survey.mean
    return {(sites[n].file, sites[n].line): seconds[n] for n in sorted(numbers, key=seconds.item) if sites[n].file}


def _of_loops(subject: Subject, weight: Callable[[Loop], float]) -> Lines:
    return {loop.caller: weight(loop) for loop in sorted(unbatched_loops(subject), key=weight)}


def _packing(subject: Subject) -> Lines | None:
    with suppress(Missing):
        how, line = packing_of(subject)
        return {(subject.site.file, line): 1} if how else None
    return None


def _late(subject: Subject) -> Lines | None:
    """Outside any region and with no samples it names none, since the nearest known line is the one that waits."""
    if subject.site.file:
        return None
    lines = {(place.file, place.line): seconds for place, seconds in late_lines(subject).items()}
    return lines or (None if subject.site.path else {("", 0): 1})


PLACES: dict[str, Callable[[Subject], Lines | None]] = {
    "subject": lambda subject: None,
    "call": lambda subject: _of_sites(subject, subject.of_kind("mpi", "io")),
    "loop": lambda subject: _of_loops(subject, lambda loop: loop.calls * loop.size),
    "python": lambda subject: interpreted_lines(subject) or _of_loops(subject, lambda loop: loop.calls),
    "packing": _packing,
    "late": _late,
}


def _nearest(subject: Subject, subjects: Subjects) -> Lines:
    """Its own line; else that of the longest work beside it; else that of a region around it."""
    site = subject.site
    if not site.file and (beside := _of_sites(subject, subjects.around(subject).sites)):
        return beside
    while not site.file and site.path:
        site = subject.survey.record.sites[site.parent]
    return {(site.file, site.line): 1}


def place_of(place: str, subject: Subject, subjects: Subjects) -> tuple[str, int]:
    lines = PLACES[place](subject) or ({("", 0): 1} if subject.scope == "run" else _nearest(subject, subjects))
    file, line = max(lines, key=lines.__getitem__)
    return subject.survey.absolute(file), line
