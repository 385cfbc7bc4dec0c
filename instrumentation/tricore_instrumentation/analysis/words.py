"""The answer, in a few plain sentences."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

from tricore_instrumentation.analysis.causes import OUTSIDE, Cause
from tricore_instrumentation.analysis.profiles import Entry
from tricore_instrumentation.reader.model import Site
from tricore_instrumentation.text import duration, listed

if TYPE_CHECKING:
    from tricore_instrumentation.analysis.analysis import Analysis

#: A smaller share of the run is not worth a sentence.
NOTABLE = 0.05
#: A cause is named if it accounts for this share of the waiting. Noise is spread over all ranks.
_CLEAR = 0.3
_ACTIVITIES = {
    "in kernels": ("compute",),
    "in the program's own code": ("region", "function"),
    "in MPI": ("mpi", "waiting"),
    "packing and copying": ("packing", "copy"),
    "setting up": ("setup",),
    "reading and writing files": ("io",),
}
_UNJUDGED = re.compile(r"scan|neighbor|win[._]|test|i(m?)probe", re.I)
_WAITS = {"late_sender": "late senders", "late_receiver": "late receivers", "collective": "late ranks at collectives"}


def _and(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def named(name: str, place: Entry | Cause | Site) -> str:
    if name == OUTSIDE:
        return "the code outside any region"
    return f"'{name}'" + (f" ({PurePath(place.file).name}:{place.line})" if place.file else "")


def _unfinished(run: "Analysis") -> Iterator[str]:
    places: dict[str, list[int]] = {}
    for rank, place in run.unfinished.items():
        places.setdefault(place, []).append(rank)
    if places:  # The odd ones out come first, since the others are likely waiting for them.
        parts = [f"{listed(ranks)} in {place}" for place, ranks in sorted(places.items(), key=lambda p: len(p[1]))[:4]]
        yield f"The record ends with {_and(parts)}."


def _time(run: "Analysis") -> Iterator[str]:
    total = sum(run.time.values()) or 1
    shares = {words: sum(run.time.get(kind, 0) for kind in kinds) / total for words, kinds in _ACTIVITIES.items()}
    parts = [f"{share:.0%} {words}" for words, share in sorted(shares.items(), key=lambda p: -p[1]) if share >= 0.01]
    yield (
        f"The run took {duration(run.seconds)} on {run.ranks:,} rank{'s' * (run.ranks > 1)}"
        + f": {_and(parts)}." * bool(parts)
    )
    working = [entry for entry in run.profile if entry.kind not in ("mpi", "waiting")]
    # What is outside all regions is mostly starting up, so it gives way to anything notable that has a name.
    named_work = [entry for entry in working if entry.path and entry.seconds + entry.aside_seconds >= NOTABLE * total]
    top = max(named_work or working, key=lambda entry: entry.seconds + entry.aside_seconds)
    seconds = top.seconds + top.aside_seconds
    sentence = f"The costliest work is {named(top.name, top)}, at {duration(seconds)} a rank"
    for point in run.roofline.kernels:
        if point.kernel == top.name and point.share_of_roof:
            sentence += f": {point.gflops:.3g} GFLOP/s, which is {point.share_of_roof:.0%} of its {point.bound} roof"
    yield sentence + (", which includes starting up." if top.name == OUTSIDE else ".")


def _waiting(run: "Analysis") -> Iterator[str]:
    if run.waits is None or run.ranks == 1:
        return
    total = sum(run.waits.values())
    share = total / max(run.ranks * run.seconds, 1e-9)
    unjudged = [entry for entry in run.profile if entry.kind == "mpi" and _UNJUDGED.search(entry.name)]
    unknown = sum(entry.seconds - entry.waiting_seconds for entry in unjudged) / max(run.seconds, 1e-9)
    if share < NOTABLE and unknown < NOTABLE and not run.problems:
        yield f"The ranks are well balanced: they wait for each other for {share:.1%} of the time."
    elif share >= NOTABLE:
        kind = _WAITS[max(run.waits, key=run.waits.__getitem__)]
        yield f"Ranks wait for each other for {share:.0%} of the time, {duration(total)} in all, mostly for {kind}."
        top = run.root_causes[0] if run.root_causes else None
        rivals = [cause.seconds for cause in run.root_causes[1:] if top and cause.path == top.path]
        if top and top.seconds >= _CLEAR * total and top.seconds > 2 * sum(rivals) / (run.ranks - 1):
            passed = ", much of it passed on by other ranks" * (top.direct_seconds < 0.7 * top.seconds)
            cost = f"which costs {duration(top.seconds)} of waiting{passed}"
            yield f"The chief cause is rank {top.rank} in {named(top.region, top)}, {cost}."
        else:
            yield "No one rank is the cause: the delays are spread, as with noise or with more ranks than cores."
    moving = (run.time.get("mpi", 0) + run.time.get("waiting", 0)) / max(run.seconds, 1e-9) - share - unknown
    if unknown >= NOTABLE:
        names = _and([entry.name for entry in unjudged[:3]])
        yield f"{unknown:.0%} of the time is in calls whose waiting cannot be told from their work: {names}."
    if moving >= 2 * NOTABLE and not run.problems:
        yield f"Another {moving:.0%} of the time is in MPI with no rank late: that is the cost of moving the data."


def _files(run: "Analysis") -> Iterator[str]:
    if run.io and sum(file.elapsed_seconds for file in run.io) >= NOTABLE * run.seconds:
        file = run.io[0]
        count, faults = file.reads + file.writes, ["only one rank at a time does I/O"] * file.serialised
        faults += [f"{file.small:,} of its {count:,} transfers are under 64 KiB"] * (file.small > max(100, count / 2))
        yield (
            f"Reading and writing {file.file} takes {duration(file.elapsed_seconds)}"
            + f": {_and(faults)}" * bool(faults)
            + "."
        )


def headlines(run: "Analysis") -> list[str]:
    found = [*run.problems, *_unfinished(run), *_time(run), *_waiting(run), *_files(run)]
    if (energy := run.energy).joules is not None:
        how = "by a model from CPU time" if energy.modelled else f"as measured by {energy.source}"
        found.append(f"It used {energy.joules:,.4g} J, at {energy.watts:,.4g} W, {how}.")
    return found
