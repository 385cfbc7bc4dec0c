"""Find a run's loops from the calls that repeat, and choose the main one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tricore_instrumentation.grouping import grouped
from tricore_instrumentation.reader.model import Integers, Record, Site, Table
from tricore_instrumentation.reader.window import Intervals, union
from tricore_instrumentation.record.summary import is_tricores_own

#: A site is in a loop if a rank enters it _LEAST_CALLS times, or _LEAST_EVEN_CALLS times at an even pace.
_LEAST_CALLS, _LEAST_EVEN_CALLS = 5, 3
#: The pace is even if the longest period is at most this many times the shortest.
_EVEN_RATIO = 1.5
#: A first or last call is outside the loop if its gap exceeds this many usual periods and this share of their sum.
_OUTLIER_PERIODS, _OUTLIER_SHARE = 4, 0.05
#: To save time, loops are looked for on at most this many ranks, spread over the job.
_MOST_RANKS = 64
#: At most so many loops are found, each with at least this share of the run.
_MOST_LOOPS, _LEAST_SHARE = 4, 0.02
#: A loop that is shorter than this share of the longest cannot be the main one.
_MAIN_SHARE = 0.1
_ONE_WAY = re.compile(r"(^|[._])i?(bcast|scatterv?)$", re.I), re.compile(r"(^|[._])i?gatherv?$", re.I)


class Loop(NamedTuple):
    intervals: Intervals
    iterations: int
    """The number of calls of its most frequent site, on one rank."""
    is_one_way: bool
    """Whether it only hands data out, as in reading input, or only gathers it, as in writing output."""


class _Repeats(NamedTuple):
    """One site's calls on one rank."""

    start: int
    end: int
    lead_in: int
    """How long before the first call the loop began, assuming that this site comes first in an iteration."""
    iterations: int
    """Zero if the calls do not form a loop."""


def _is_in_same_code(samples: Table, start: int, middle: int, end: int) -> bool:
    """Whether most stacks from `middle` to `end` were also seen from `start` to `middle`."""
    frames, times = samples["frame"], samples["time"]
    before, after = frames[(start < times) & (times < middle)], frames[(middle < times) & (times < end)]
    return bool(2 * np.isin(after, before).sum() > len(after))


def _repeats(spans: Table, pauses: Integers, iterations: int, samples: Table, clock: Intervals) -> _Repeats:
    """The extent of a site's loop, without the few calls that come from the same line long before or after it."""
    starts, ends = spans["start"], spans["end"]
    periods, first, stop = np.diff(clock.covered(ends)), 0, len(ends)
    is_even = len(ends) >= _LEAST_EVEN_CALLS and periods.max() <= _EVEN_RATIO * periods.min()
    if iterations < _LEAST_CALLS and not is_even:
        return _Repeats(int(starts[0]), int(ends[-1]), 0, 0)
    usual = int(np.quantile(periods, 0.75, method="lower")) if len(periods) else 0
    too_long = max(_OUTLIER_PERIODS * usual, _OUTLIER_SHARE * periods.sum())
    for after in (np.flatnonzero(periods > too_long) + 1).tolist():
        if after < _LEAST_CALLS <= len(ends) - after:
            first = after
        elif len(ends) - after < _LEAST_CALLS <= after - first:
            # If the rank stayed in the loop's code, this is only a slow last iteration, as with one long task.
            is_slow_iteration = _is_in_same_code(samples, ends[first], ends[after - 1], ends[after])
            stop = stop if is_slow_iteration else min(stop, after)
    # Such a long first call was waiting for another rank's set-up, so only a usual period of it counts.
    start = ends[first] - usual if usual and ends[first] - starts[first] > too_long else starts[first]
    usual_pause = np.median(pauses[first + 1 : stop]) if stop - first > 1 else 0
    return _Repeats(int(start), int(ends[stop - 1]), int(min(pauses[first], usual_pause)), iterations)


def _marks_a_loop(site: Site) -> bool:
    """Whether repeated calls of a site indicate a loop. I/O and tricore's own messages also repeat outside loops."""
    return site.kind not in ("setup", "io", "waiting") and not is_tricores_own(site.file)


def _repeats_on_rank(record: Record, rank: int, clock: Intervals) -> Iterator[tuple[int, _Repeats]]:
    """Each site that could mark a loop, with its calls."""
    track, totals = record.main_tracks[rank], record.totals[record.totals["rank"] == rank]
    spans, samples = record.on_track(track), record.samples[record.samples["track"] == track]
    sites, starts, ends = spans["site"], spans["start"], spans["end"]
    # The program's own code runs from one event to the next.
    events = np.sort(np.concatenate([[min(record.facts[rank]["start"], starts.min(initial=0))], starts, ends]))
    pauses = starts - events[(np.searchsorted(events, starts, "right") - 2).clip(0)]
    order = np.argsort(sites, kind="stable")
    in_order = sites[order]
    for site, calls in totals[["site", "calls"]].tolist():
        rows = order[slice(*np.searchsorted(in_order, [site, site + 1]))]
        if len(rows) and _marks_a_loop(record.sites[site]):
            # A batch's span stands for many iterations of its kernel, but a span of many polls is one iteration.
            iterations = calls if record.sites[site].kind == "compute" else len(rows)
            yield site, _repeats(spans[rows], pauses[rows], iterations, samples, clock)


def _repeats_in_job(record: Record, clock: Intervals) -> dict[int, _Repeats]:
    """Each site's repeats over all ranks. A loop starts when its last rank arrives, and ends when all have left."""
    ranks = list(record.main_tracks)
    sampled = ranks[:: -(-len(ranks) // _MOST_RANKS)]
    by_site = grouped(pair for rank in sampled for pair in _repeats_on_rank(record, rank, clock))
    return {
        site: max(looping)._replace(end=max(calls.end for calls in of_ranks))
        for site, of_ranks in by_site.items()
        if (looping := [calls for calls in of_ranks if calls.iterations])
    }


def _is_one_way(sites: list[Site]) -> bool:
    names = [site.name for site in sites if site.kind == "mpi"]
    has_kernels = any(site.kind == "compute" for site in sites)
    return bool(names) and not has_kernels and any(all(map(pattern.search, names)) for pattern in _ONE_WAY)


def _loops(record: Record, clock: Intervals) -> Iterator[Loop]:
    """Take the site that repeats for longest, widen it by the sites that repeat with it, and go on with the rest."""
    repeats, least = _repeats_in_job(record, clock), _LEAST_SHARE * clock.length
    if not repeats:
        return
    sites, (starts, ends, lead_ins, iterations) = np.array(list(repeats)), np.array(list(repeats.values())).T
    lengths, remaining = clock.overlaps(starts, ends), clock
    for _ in range(_MOST_LOOPS):
        free_lengths = remaining.overlaps(starts, ends)
        is_free = 2 * free_lengths >= np.maximum(lengths, 1)
        if not is_free.any():
            return
        seed = [(free_lengths * is_free).argmax()]
        longest = union(starts[seed], ends[seed]) & remaining
        members = np.flatnonzero(is_free & (2 * longest.overlaps(starts, ends) >= lengths))
        first = members[starts[members].argmin()]
        intervals = union([starts[first] - lead_ins[first]], [ends[members].max()]) & remaining
        if intervals.length <= least:
            return
        yield Loop(intervals, int(iterations[members].max()), _is_one_way([record.sites[n] for n in sites[members]]))
        remaining &= ~intervals


def find_loops(record: Record, clock: Intervals) -> list[Intervals]:
    """Return the disjoint loops within the intervals `clock`: the main one first, and the others in order of time.

    Set-up and output have loops too, which may be the longest. So a loop that only scatters or only gathers loses to
    one that does more, and any loop loses to a later one with more iterations.
    """
    loops = sorted(_loops(record, clock), key=lambda loop: loop.intervals.lo[0])
    if not loops:
        return []
    longest = max(loop.intervals.length for loop in loops)
    long_enough = [loop for loop in loops if loop.intervals.length >= _MAIN_SHARE * longest]
    candidates = [loop for loop in long_enough if not loop.is_one_way] or long_enough
    first = int(np.argmax([loop.intervals.length for loop in candidates]))
    main = max(candidates[first:], key=lambda loop: loop.iterations)
    return [main.intervals, *(loop.intervals for loop in loops if loop is not main)]
