"""The answer, in a few plain sentences."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

from tricore_instrumentation.analysis.activity import IN_MPI
from tricore_instrumentation.analysis.causes import MOVING_DATA, OUTSIDE, Cause
from tricore_instrumentation.analysis.hangs import Stuck
from tricore_instrumentation.analysis.lines import Line, Place, costliest_function, last_line
from tricore_instrumentation.analysis.profiles import Entry
from tricore_instrumentation.reader.model import Record, Site
from tricore_instrumentation.reader.shares import own_counters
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
_UNJUDGED = re.compile(r"scan|neighbor|win[._]|i(m?)probe", re.I)
_WAITS = {"late_sender": "late senders", "late_receiver": "late receivers", "collective": "late ranks at collectives"}


def _and(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _capital(words: str) -> str:
    return words[0].upper() + words[1:]


def named(name: str, place: Entry | Cause | Site | Stuck) -> str:
    if name == OUTSIDE:
        return "the code outside any region"
    return f"'{name}'" + (f" ({PurePath(place.file).name}:{place.line})" if place.file else "")


def line_named(line: Line | Place) -> str:
    place = f"({PurePath(line.file).name}:{line.line})"
    return f"the script's top level {place}" if line.function == "<module>" else f"'{line.function}' {place}"


def cause_named(cause: Cause) -> str:
    if cause.function:
        return line_named(cause.lines[0])
    return named(cause.region, cause) + (f", chiefly in {line_named(cause.lines[0])}" if cause.lines else "")


def _unfinished(run: "Analysis") -> Iterator[str]:
    places: dict[str, list[int]] = {}
    for rank, place in run.unfinished.items():
        places.setdefault(place, []).append(rank)
    if places:  # The odd ones out come first, since the others are likely waiting for them.
        parts = [f"{listed(ranks)} in {place}" for place, ranks in sorted(places.items(), key=lambda p: len(p[1]))[:4]]
        yield f"{'So far, the' if run.running else 'The'} record ends with {_and(parts)}."


def _has_broken_off(run: "Analysis") -> bool:
    return any(facts.get("failure") or not facts.get("closed") for facts in run.record.facts.values())


def hang(run: "Analysis") -> Iterator[str]:
    """Who was waiting for whom as the record ended."""
    alike: dict[tuple[object, ...], list[Stuck]] = {}
    for own in run.stuck:
        alike.setdefault((own.path, own.file, own.line, *own.waits_for), []).append(own)
    for group in sorted(alike.values(), key=len)[:4]:
        last = max(group, key=lambda own: own.since)
        who = f"{_capital(listed(own.rank for own in group))} {'have' if len(group) > 1 else 'has'}"
        doing = f"waited for {listed(last.waits_for)}" if last.waits_for else "been"
        where = named("/".join(last.path), last)
        yield f"{who} {doing} in {where} since {last.since:.4g} s, for {duration(last.seconds)}."
    awaited = {rank for own in run.stuck for rank in own.waits_for} & run.record.facts.keys()
    if locked := [own.rank for own in run.stuck if own.deadlocked]:
        yield f"This looks like a deadlock: {listed(locked)} can only wait for each other."
    elif holders := awaited - {own.rank for own in run.stuck}:
        verb = "are" if len(holders) > 1 else "is"
        yield f"The job is held up by {listed(holders)}, which {verb} not waiting in MPI."
    # The ranks that others wait for come first.
    outside = (run.record.facts.keys() - {own.rank for own in run.stuck}) if _has_broken_off(run) else set[int]()
    for rank in sorted(outside, key=lambda rank: (rank not in awaited, rank))[:3]:
        if seen := last_line(run.record, rank):
            yield f"Rank {rank} was last seen in {line_named(seen[0])}, where it had been since {seen[1]:.4g} s."


def _shares(run: "Analysis") -> str:
    """Like all shares, they are of the window's length."""
    seconds = {words: sum(run.time.get(kind, 0) for kind in kinds) for words, kinds in _ACTIVITIES.items()}
    absent = (
        "outside it, on ranks that are in it for less" if run.record.window else "before a rank starts or after it ends"
    )
    seconds[absent] = run.seconds - sum(seconds.values())
    shares = {words: own / max(run.seconds, 1e-9) for words, own in seconds.items()}
    parts = [f"{share:.0%} {words}" for words, share in sorted(shares.items(), key=lambda p: -p[1]) if share >= 0.01]
    return f": {_and(parts)}." if parts else "."


def _time(run: "Analysis") -> Iterator[str]:
    name = _capital(run.window.name)
    yield f"{name} took {duration(run.seconds)} on {run.ranks:,} rank{'s' * (run.ranks > 1)}{_shares(run)}"
    if loop := run.main_loop:
        name, window = loop.window.name.capitalize(), loop.window
        where = f"{name} took {duration(loop.seconds)}, between {window.start:.4g} s and {window.end:.4g} s"
        yield f"{where}, and is what is judged below{_shares(loop)} {_costliest(loop)}"
    else:
        yield _costliest(run)


def _costliest(run: "Analysis") -> str:
    working = [entry for entry in run.profile if entry.kind not in ("mpi", "waiting")]
    top = max(working, key=lambda entry: entry.seconds + entry.aside_seconds)
    # In a whole run, what is outside all regions includes starting up, so it gives way to anything notable.
    is_whole = run.record.window is None
    named_work = [own for own in working if own.path and own.seconds + own.aside_seconds >= NOTABLE * run.seconds]
    top = named_work[0] if named_work and is_whole else top
    if top.name == OUTSIDE and (line := costliest_function(run.record, [0])):
        return (
            f"The costliest work is in {line_named(line)}, at about {duration(min(line.seconds, top.seconds))} a rank."
        )
    sentence = f"The costliest work is {named(top.name, top)}, at {duration(top.seconds + top.aside_seconds)} a rank"
    for point in run.roofline.kernels:
        if point.kernel == top.name and point.share_of_roof:
            sentence += f": {point.gflops:.3g} GFLOP/s, which is {point.share_of_roof:.0%} of its {point.bound} roof"
    return sentence + (", which includes starting up." if top.name == OUTSIDE and is_whole else ".")


def _chief_cause(run: "Analysis", total: float) -> str:
    top = run.root_causes[0] if run.root_causes else None
    rivals = [c.seconds for c in run.root_causes[1:] if top and (c.path, c.function) == (top.path, top.function)]
    if top and top.seconds >= _CLEAR * total and top.seconds > 2 * sum(rivals) / (run.ranks - 1):
        passed = ", much of it passed on by other ranks" * (top.direct_seconds < 0.7 * top.seconds)
        cost = f"which costs {duration(top.seconds)} of waiting{passed}"
        if top.region == MOVING_DATA:
            return f"The chief cause is rank {top.rank} moving data, at {named('/'.join(top.path), top)}, {cost}."
        return f"The chief cause is rank {top.rank} in {cause_named(top)}, {cost}."
    return "No one rank is the cause: the ranks take turns to be late, as with noise, or with work that goes in turn."


def _starved_in_mpi(record: Record) -> float:
    """The mean rank's seconds in MPI for which its threads were ready to run, and had no core."""
    starved = own_counters(record).get("seconds without a core")
    in_mpi = [site.kind in IN_MPI for site in record.sites]
    return 0.0 if starved is None else float(starved[in_mpi].sum()) / len(record.facts)


def _waiting(run: "Analysis") -> Iterator[str]:
    if run.ranks > 1 and run.efficiency.ranks.parallel is None:
        yield "With part of the job missing, its waiting and its efficiencies are unknown."
    if run.waits is None or run.ranks == 1:
        return
    total, balance = sum(run.waits.values()), run.efficiency.ranks.load_balance or 0
    share = total / max(run.ranks * run.seconds, 1e-9)
    unjudged = [entry for entry in run.profile if entry.kind == "mpi" and _UNJUDGED.search(entry.name)]
    unknown = sum(entry.seconds - entry.waiting_seconds for entry in unjudged) / max(run.seconds, 1e-9)
    if share >= NOTABLE:
        kind = _WAITS[max(run.waits, key=run.waits.__getitem__)]
        yield (
            f"Ranks wait for each other for {share:.0%} of the time, {duration(total)} in all, mostly for {kind}. "
            f"Parallel efficiency is {run.efficiency.ranks.parallel:.0%}, and load balance {balance:.0%}."
        )
        if run.untraced_seconds < total / 2:
            yield _chief_cause(run, total)
    elif balance < 1 - 2 * NOTABLE and not run.problems:
        yield f"Load balance is {balance:.0%}, though ranks are seen to wait for only {share:.1%} of the time."
    elif unknown < NOTABLE and not run.problems:
        yield f"The ranks are well balanced: they wait for each other for {share:.1%} of the time."
    moving = (run.time.get("mpi", 0) + run.time.get("waiting", 0)) / max(run.seconds, 1e-9) - share - unknown
    if unknown >= NOTABLE:
        names = _and([entry.name for entry in unjudged[:3]])
        yield f"{unknown:.0%} of the time is in calls whose waiting cannot be told from their work: {names}."
    if moving >= 2 * NOTABLE and not run.problems:
        why = "that is the cost of moving the data"
        if (starved := _starved_in_mpi(run.record) / run.seconds) > moving / 2:
            why = f"but ranks in MPI had no core for {starved:.0%} of the time, so it need not be the data's cost"
        yield f"Another {moving:.0%} of the time is in MPI with no rank late: {why}."


def _overlap(run: "Analysis") -> Iterator[str]:
    """One run cannot show how much is hidden, but it can show that nothing is, and the most that could be."""
    if not (found := run.overlap) or run.waits is None:
        return
    if found.stalled >= NOTABLE * run.seconds:
        yield (
            f"For {found.stalled / run.seconds:.0%} of the time, messages stand still because a rank has begun its "
            "side and then stays out of MPI. That hides nothing: it should call Test now and then as it works."
        )
    elif found.exposed >= NOTABLE * run.seconds and not run.problems:
        share, most = found.in_flight_while_working / found.in_flight, duration(found.exposed)
        seen = f"Ranks work for {share:.0%} of the time" if share >= 0.005 else "No rank works in the time"
        yield f"{seen} that their messages are in flight. More overlap could save at most {most} a rank."


def _waiting_outside_the_loop(run: "Analysis") -> Iterator[str]:
    if run.waits and run.main_loop and run.main_loop.waits:
        total = sum(run.waits.values())
        outside = total - sum(run.main_loop.waits.values())
        if (share := outside / (run.ranks * run.seconds)) >= NOTABLE:
            yield f"Outside that part, ranks wait for {duration(outside)} in all, or {share:.0%} of the whole run."
            if outside > total / 2 > run.untraced_seconds:
                yield f"Over the whole run, {(cause := _chief_cause(run, total))[0].lower()}{cause[1:]}"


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
    found = [*run.problems, *_unfinished(run), *hang(run), *_time(run), *_waiting(run.judged), *_overlap(run.judged)]
    found += [*_waiting_outside_the_loop(run), *_files(run)]
    if (energy := run.energy).joules is not None:
        how = "by a model from CPU time" if energy.modelled else f"as measured by {energy.source}"
        found.append(f"{_capital(run.window.name)} used {energy.joules:,.4g} J, at {energy.watts:,.4g} W, {how}.")
    return found
