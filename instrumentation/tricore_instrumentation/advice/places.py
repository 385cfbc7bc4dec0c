"""Choose the source line that a finding points to. A rule's `place` selects one of PLACES."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from tricore_instrumentation.advice.expressions import Missing
from tricore_instrumentation.advice.metrics.kernels import Loop, unbatched_loops
from tricore_instrumentation.advice.metrics.time import interpreted_lines, late_lines
from tricore_instrumentation.advice.metrics.traffic import packing_of
from tricore_instrumentation.advice.subjects import Subject, Subjects

Lines = dict[tuple[str, int], float]
"""Candidate files and lines, each with a weight. The finding names the heaviest."""


def _of_sites(subject: Subject, numbers: Iterable[int]) -> Lines:
    sites, seconds = subject.stats.record.sites, subject.stats.mean
    return {(sites[n].file, sites[n].line): seconds[n] for n in sorted(numbers, key=seconds.item) if sites[n].file}


def _of_loops(subject: Subject, weight: Callable[[Loop], float]) -> Lines:
    return {loop.caller: weight(loop) for loop in sorted(unbatched_loops(subject), key=weight)}


def _packing(subject: Subject) -> Lines | None:
    with suppress(Missing):
        how, line = packing_of(subject)
        return {(subject.site.file, line): 1} if how else None
    return None


def _late(subject: Subject) -> Lines | None:
    """The late ranks' sampled lines. Outside any region with no samples, name no line: the nearest one only waits."""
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
    """The subject's line, or else that of the longest work in its region, or else that of an enclosing region."""
    site = subject.site
    if not site.file and (beside := _of_sites(subject, subjects.around(subject).sites)):
        return beside
    while not site.file and site.path:
        site = subject.stats.record.sites[site.parent]
    return {(site.file, site.line): 1}


def place_of(place: str, subject: Subject, subjects: Subjects) -> tuple[str, int]:
    lines = PLACES[place](subject) or ({("", 0): 1} if subject.scope == "run" else _nearest(subject, subjects))
    file, line = max(lines, key=lines.__getitem__)
    return subject.stats.absolute(file), line
