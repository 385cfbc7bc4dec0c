"""The runs that a profile is made from: one undisturbed, for times and messages, and one that is sampled."""

import json
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from time import time
from typing import NamedTuple

from tricore_instrumentation.experiments.runs import RunFailed
from tricore_instrumentation.profile import agent, attribution, jobs, valgrind
from tricore_instrumentation.profile.attribution import Pieces
from tricore_instrumentation.profile.jobs import Program
from tricore_instrumentation.profile.sampler import Sampler
from tricore_instrumentation.reader.folder import read_record
from tricore_instrumentation.reader.model import Record


class Plain(NamedTuple):
    started: str
    seconds: float
    peak_bytes: int | None
    record: Record | None


class Sampled(NamedTuple):
    pieces: Pieces
    bursts: int
    refusal: str
    files: set[str]
    """The modules that a Python program imported, or the libraries that another loaded."""
    undecoded: float = 0.0
    """The share of the instructions that Valgrind counted, but that are in no file."""


def _settings(program: Program, folder: Path, scope: str | None, is_sampled: bool) -> dict[str, str]:
    if not program.is_recorded:
        return {}
    return {
        "TRICORE_RECORD": str(folder / ("totals" if is_sampled else "record")),
        "TRICORE_RECORD_MODE": "summary" if is_sampled else "timeline",
        agent.SETTING: json.dumps([str(folder), scope, is_sampled]),
    }


def plain(program: Program, folder: Path, is_quiet: bool) -> Plain:
    """An executable's record is the OTF2 trace that it writes in the working folder, if it is built with Score-P."""
    start, peak = time(), jobs.Peak()
    seconds = jobs.run(program.words, _settings(program, folder, None, False), peak, is_quiet)
    traces = [] if program.is_recorded else [own for own in Path().glob("*/*.otf2") if own.stat().st_mtime >= start]
    place = folder / "record" if program.is_recorded else traces[0] if len(traces) == 1 else None
    started = datetime.fromtimestamp(start, UTC).isoformat(timespec="seconds")
    return Plain(started, seconds, peak.bytes(), read_record(place) if place else None)


def sampled(program: Program, folder: Path, scope: str | None, seconds: float) -> Sampled:
    """The scope took `seconds` in the plain run."""
    with closing(Sampler(seconds, folder if program.is_recorded else None)) as own:
        try:
            jobs.run(program.words, _settings(program, folder, scope, True), own.step, is_quiet=True)
        except RunFailed as error:
            raise RunFailed(f"A profile runs its command twice, and the second time, {error}", error.status) from None
    if not program.is_recorded:
        return Sampled(attribution.by_function(own.samples), own.bursts, own.refusal, own.libraries)
    ranks = attribution.read_ranks(folder)
    files = {file for _, rank in ranks for file in rank.files}
    return Sampled(attribution.by_site(own.samples, ranks), own.bursts, own.refusal, files)


def counted(program: Program, folder: Path, before: Sampled) -> Sampled:
    """Valgrind's counts take the place of the sampled mix. The functions' times and reuse distances stay."""
    pieces, undecoded = valgrind.count(program.words, folder)
    for key, tally in before.pieces.items():
        pieces[key].add(replace(tally, sampled=0 * tally.sampled))
    return before._replace(pieces=pieces, undecoded=undecoded)
