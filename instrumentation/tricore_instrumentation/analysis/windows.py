"""Choose the part of a run to judge: what the user asks for, the main loop, or all of it."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.reader.model import Integers, Record, Site, Table
from tricore_instrumentation.reader.window import Intervals, Window, union
from tricore_instrumentation.text import duration, plain

WHOLE_RUN, MAIN_LOOP, WITHOUT_SETUP = "the run", "the main loop", "the run without its set-up"
#: A site is in a loop if a rank enters it so many times.
_LEAST_CALLS = 5
#: A loop that is a smaller share of the run is not its main one. One that is a larger share is the run itself.
_LEAST_SHARE, _MOST_SHARE = 0.02, 0.9
#: A first or last call is no part of the loop if it is so many usual periods, and this share of all, from the next.
_OUTLIER_PERIODS, _OUTLIER_SHARE = 4, 0.05
#: Loops are looked for on at most so many ranks, spread over the job.
_MOST_RANKS = 64


def whole_run(record: Record) -> Window:
    return Window.of(WHOLE_RUN, {rank: union([own["start"]], [own["end"]]) for rank, own in record.facts.items()})


def _main_spans(record: Record, rank: int) -> Table:
    return record.on_track(record.main_tracks[rank]) if rank in record.main_tracks else record.spans[:0]


def between_init_and_finalize(record: Record, window: Window) -> Window:
    """The part of a window in which MPI is running. Only another tool's trace has anything outside it."""
    is_init, is_finalize = (
        np.array([site.kind == "setup" and site.name.startswith(name) for site in record.sites])
        for name in ("MPI_Init", "MPI_Finalize")
    )
    if not (is_init | is_finalize).any():
        return window
    found = {}
    for rank, own in window.intervals.items():
        spans = _main_spans(record, rank)
        start = spans["end"][is_init[spans["site"]]].max(initial=0)
        end = spans["start"][is_finalize[spans["site"]]].min(initial=record.nanoseconds)
        found[rank] = own & union([start], [max(start, end)])
    running = Window.of(window.name, found)
    return running if 0 < running.seconds < window.seconds else window


def _region(record: Record, name: str) -> dict[int, Intervals]:
    """A name may be the end of a call path, such as step/physics."""
    named = {n: site for n, site in enumerate(record.sites) if n and site.kind != "in_flight"}
    chosen = [n for n, site in named.items() if f"/{'/'.join(site.path)}".endswith(f"/{name}")]
    if not chosen:
        regions = list(dict.fromkeys(site.name for site in named.values() if site.kind in ("region", "function")))
        names = ", ".join(map(repr, (get_close_matches(name, regions, 3) or regions)[:8]))
        hint = f"Its regions include {names}." if regions else "It has none: use --from and --to, or tricore.region."
        raise TricoreError(plain(f"The record has no region {name!r}. {hint}"))
    found = {}
    for rank in record.facts:
        spans = _main_spans(record, rank)
        found[rank] = union(*(spans[end][np.isin(spans["site"], chosen)] for end in ("start", "end")))
    if not any(own.length for own in found.values()):
        raise TricoreError(plain(f"No rank's main thread was ever in {name!r}. Use --from and --to for its time."))
    return found


def select_window(
    record: Record, region: str | None = None, start: float | None = None, end: float | None = None
) -> Window | None:
    """The part of a run to give to `analyze` or `advise`, or None if nothing is asked for.

    It is the time that each rank's main thread spends in `region`, between the seconds `start` and `end` of the
    record. It raises a TricoreError if there is no such time.

    >>> analyze(record, window=select_window(record, region="solve", start=2.0))  # doctest: +SKIP
    """
    if region is None and start is None and end is None:
        return None
    if not record.has_timeline:
        raise TricoreError("--region, --from and --to need a timeline, and this record has only totals.")
    length = record.nanoseconds / 1e9
    first, last = start or 0.0, length if end is None else min(end, length)
    if not 0 <= first < last:
        asked = " ".join(f"{flag} {at:g}" for flag, at in (("--from", start), ("--to", end)) if at is not None)
        raise TricoreError(f"{asked} is no stretch of the run, which lasts from 0 to {duration(length)}.")
    times, stretch = f"from {first:g} s to {last:g} s", union([round(first * 1e9)], [round(last * 1e9)])
    if region is None:
        name, intervals = f"the stretch {times}", whole_run(record).intervals
    else:
        name, intervals = f"the region {region!r}" + f" {times}" * (last - first < length), _region(record, region)
    intervals = {rank: own & stretch for rank, own in intervals.items()}
    # Ranks enter a region at different times, so it lasts for as long as the slowest of them is in it.
    window = Window.of(name, intervals, None if region is None else max(own.length for own in intervals.values()))
    if not window.seconds:
        raise TricoreError(plain(f"No rank spent any time in {name}."))
    return window


def without_setup(record: Record) -> Window:
    """The run, less the time in which any rank starts MPI, compiles or allocates, since the others wait for it."""
    is_setup = np.array([site.kind == "setup" for site in record.sites])
    spans = record.spans[is_setup[record.spans["site"]]]
    rest, running = ~union(spans["start"], spans["end"]), between_init_and_finalize(record, whole_run(record))
    return Window.of(WITHOUT_SETUP, {rank: own & rest for rank, own in running.intervals.items()})


class _Repeats(NamedTuple):
    """One site's calls in a loop on one rank."""

    start: int
    end: int
    lead_in: int
    """How long before its first call the loop's first pass began, if this site comes first in a pass."""


def _repeats(starts: Integers, ends: Integers, pauses: Integers, clock: Intervals) -> _Repeats:
    """Leave out the few calls that a program makes from the same line long before or after its loop."""
    periods, first, stop = np.diff(clock.covered(ends)), 0, len(ends)
    usual = int(np.quantile(periods, 0.75, method="lower")) if len(periods) else 0
    too_long = max(_OUTLIER_PERIODS * usual, _OUTLIER_SHARE * periods.sum())
    for after in (np.flatnonzero(periods > too_long) + 1).tolist():
        if after < _LEAST_CALLS <= len(ends) - after:
            first = after
        elif len(ends) - after < _LEAST_CALLS <= after - first:
            stop = min(stop, after)
    # A first call that is as long as that was waiting for another rank's set-up.
    start = ends[first] - usual if usual and ends[first] - starts[first] > too_long else starts[first]
    usual_pause = np.median(pauses[first + 1 : stop]) if stop - first > 1 else 0
    return _Repeats(int(start), int(ends[stop - 1]), int(min(pauses[first], usual_pause)))


def _marks_a_loop(site: Site) -> bool:
    """Files are read in set-up too, and tricore's own messages share their sites all through a run."""
    return site.kind not in ("setup", "io", "waiting") and "/tricore/cluster/" not in site.file


def _repeated_sites(record: Record, rank: int, clock: Intervals) -> Iterator[tuple[int, _Repeats, bool]]:
    """Each site that could mark a loop, with its calls, and whether they are enough to make one."""
    spans, totals = _main_spans(record, rank), record.totals[record.totals["rank"] == rank]
    sites, starts, ends = spans["site"], spans["start"], spans["end"]
    # The program's own code runs from one event to the next.
    events = np.sort(np.concatenate([[min(record.facts[rank]["start"], starts.min(initial=0))], starts, ends]))
    pauses = starts - events[(np.searchsorted(events, starts, "right") - 2).clip(0)]
    order = np.argsort(sites, kind="stable")
    in_order = sites[order]
    # A batch draws many calls of a kernel as one span, and many polls are one span too.
    for site, calls in totals[["site", "calls"]].tolist():
        kind, rows = record.sites[site].kind, order[slice(*np.searchsorted(in_order, [site, site + 1]))]
        if len(rows) and _marks_a_loop(record.sites[site]):
            is_loop = (calls if kind == "compute" else len(rows)) >= _LEAST_CALLS
            few = _Repeats(int(starts[rows[0]]), int(ends[rows[-1]]), 0)
            yield site, _repeats(starts[rows], ends[rows], pauses[rows], clock) if is_loop else few, is_loop


def _longest_loop(record: Record, clock: Intervals) -> Intervals | None:
    """The longest time for which one site is called again and again, widened to the sites that repeat with it."""
    by_site, last_ends, ranks = defaultdict(list), defaultdict[int, int](int), list(record.main_tracks)
    for rank in ranks[:: -(-len(ranks) // _MOST_RANKS)]:
        for site, repeats, is_loop in _repeated_sites(record, rank, clock):
            last_ends[site] = max(last_ends[site], repeats.end)
            if is_loop:
                by_site[site].append(repeats)
    # A loop starts when its last rank has arrived. It ends when all have left, even a worker that had one long task.
    loops = [max(own)._replace(end=last_ends[site]) for site, own in by_site.items()]
    if not loops:
        return None
    starts, ends, lead_ins = np.array(loops).T
    lengths = clock.overlaps(starts, ends)
    longest = union(*(column[[lengths.argmax()]] for column in (starts, ends))) & clock
    members = np.flatnonzero(2 * longest.overlaps(starts, ends) >= np.maximum(lengths, 1))
    if not len(members):
        return None
    first = members[starts[members].argmin()]
    return union([starts[first] - lead_ins[first]], [ends[members].max()])


def find_loop(record: Record, rest: Window) -> Window | None:
    """The longest loop within what `without_setup` gives, unless it is a negligible part of that."""
    loop = _longest_loop(record, union(*map(np.concatenate, zip(*rest.intervals.values(), strict=True))))
    if loop is None:
        return None
    window = Window.of(MAIN_LOOP, {rank: own & loop for rank, own in rest.intervals.items()})
    return window if window.seconds > _LEAST_SHARE * rest.seconds else None


def main_loop(record: Record) -> Window | None:
    """What to judge apart: the run's longest loop, less any set-up in it.

    Where there is no loop, or little else, it is the run less its set-up. It is None if that is nearly all of the run.
    """
    if not record.has_timeline:
        return None
    rest = without_setup(record)
    if (loop := find_loop(record, rest)) and loop.seconds < _MOST_SHARE * rest.seconds:
        return loop
    return rest if 0 < rest.seconds < _MOST_SHARE * whole_run(record).seconds else None
