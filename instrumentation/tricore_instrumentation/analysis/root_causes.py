"""Trace each wait back to the work that caused it, after Böhme, Geimer, Wolf and Arnold (2010).

    late     ··|== work ===|~ its wait ~|== more work ==|send
    waiting  ··|== work ==|~~~~~~~~~~~~ wait ~~~~~~~~~~~|
             since        start                        end

Since the two ranks last synchronised, the late one has spent longer in some sites (its *delays*), and may have waited
itself. The wait's cost is shared among those delays and waits in proportion to their lengths. The share that falls on a
wait is passed on to that wait's causes, so costs propagate backwards in time.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import spsolve_triangular

from tricore_instrumentation.analysis.activity import REGIONS, Activity, Ranges
from tricore_instrumentation.analysis.results import LineCost, RootCause
from tricore_instrumentation.analysis.source_lines import WeightedRanges, lines_of_delay, program_lines
from tricore_instrumentation.analysis.wait_states import WaitStates
from tricore_instrumentation.analysis.wording import MOVING_DATA, OUTSIDE, site_name
from tricore_instrumentation.grouping import grouped
from tricore_instrumentation.reader.model import Integers, Record, Table
from tricore_instrumentation.reader.site_costs import Reals, sums
from tricore_instrumentation.reader.window import ragged

#: Pieces are compared _BLOCK at a time, to bound memory, and in all at most _MOST_PASSES × max(_FEW, their number).
_BLOCK, _MOST_PASSES, _FEW = 1 << 18, 4, 1 << 21
_MOST_CAUSES, _LEAST_SHARE, _LEAST_SECONDS = 20, 0.01, 0.001
#: The delays that are left out of the comparison of lines have at most this share of a cause's cost.
_SLIGHT_SHARE = 0.1
_WAITING_CALL = re.compile(r"(^|[._])(wait|test)", re.I)


def _last_synchronised(waits: Table, synchronisations: Integers, beginnings: Integers) -> Integers:
    one, other = (pick(waits["track"], waits["late_track"]).astype(np.int64) for pick in (np.minimum, np.maximum))
    pairs = one * len(beginnings) + other
    order = np.lexsort((waits["end"], pairs))
    since, follows = np.zeros(len(waits), np.int64), np.diff(pairs[order]) == 0
    since[order[1:][follows]] = waits["end"][order[:-1][follows]]
    together = np.append(0, synchronisations)[np.searchsorted(synchronisations, waits["start"], "right")]
    return np.asarray(np.max([since, together, beginnings[waits["late_track"]]], axis=0).clip(max=waits["start"]))


class _History:
    """For each wait, the time of the late rank (or of the waiting one) since the two last synchronised."""

    def __init__(self, activity: Activity, waits: Table, ends: Integers, track: str, until: str) -> None:
        self._activity, self._waits, self._ends = activity, waits, ends
        self._ranges = activity.ranges(*(activity.position(waits[track], waits[name]) for name in ("since", until)))
        self.sizes = self._ranges.stop - self._ranges.first

    def working(self, rows: Integers) -> tuple[Any, Integers, Integers]:
        """Return the nanoseconds of work by site, and the waits inside the ranges, as each one's range and row."""
        ranges, waits = Ranges(*(column[rows] for column in self._ranges)), self._waits
        owners, inner = ragged(*np.searchsorted(self._ends, (ranges.lo, ranges.hi - 1), "right"))
        lengths = np.minimum(waits["end"][inner] - waits["start"][inner], self._ends[inner] - ranges.lo[owners])
        spent = self._activity.by_site(ranges)
        return spent - csr_array((lengths, (owners, waits["site"][inner])), spent.shape), owners, inner


def _compare(
    waits: Table, lengths: Integers, late: _History, waiting: _History, rows: Integers
) -> tuple[Integers, ...]:
    """Return the delays (wait, site, nanoseconds), and the pairs (wait, earlier wait of its late rank).

    It also writes each wait's chief cause into the columns `cause_site` and `passed_on`.
    """
    spent, owners, earlier = late.working(rows)
    excess = (spent - waiting.working(rows)[0]).tocoo()
    whose, sites, amounts = (column[excess.data > 0] for column in (excess.row, excess.col, excess.data))
    largest, longest = np.zeros((2, len(rows)), np.int64)
    np.maximum.at(largest, whose, amounts)
    np.maximum.at(longest, owners, lengths[earlier])
    is_chief = amounts == largest[whose]
    waits["cause_site"][rows[whose[is_chief]]] = sites[is_chief]
    is_chief = (lengths[earlier] == longest[owners]) & (longest > largest)[owners]
    waits["passed_on"][rows[owners[is_chief]]] = earlier[is_chief]
    return rows[whose], sites, amounts, rows[owners], earlier


class RootCauseAnalysis:
    """The delays behind each wait of a run. The constructor fills in the waits' `since` and their chief causes."""

    def __init__(self, activity: Activity, found: WaitStates) -> None:
        self._record, self._waits = record, waits = activity.record, found.waits
        self._activity, self._program_lines = activity, program_lines(record)
        if not len(waits):
            return
        beginnings = np.array([record.facts[track.rank]["start"] for track in record.tracks])
        waits["since"] = _last_synchronised(waits, found.synchronisations, beginnings)
        lengths, ends = waits["end"] - waits["start"], activity.position(waits["track"], waits["end"])
        late = _History(activity, waits, ends, "late_track", "end")
        waiting = _History(activity, waits, ends, "track", "start")

        # Ranks that seldom synchronise have long histories. Beyond the limit, the shortest waits are not traced.
        rows, sizes = np.argsort(-lengths), late.sizes + waiting.sizes
        # In a deadlock no rank is at work, so there is none to blame.
        rows = rows[~(waits["unfinished"] & np.isin(waits["late_track"], waits["track"][waits["unfinished"]]))[rows]]
        rows = np.sort(rows[np.cumsum(sizes[rows]) <= _MOST_PASSES * max(_FEW, len(activity.starts))])
        blocks = np.split(rows, np.flatnonzero(np.diff(np.cumsum(sizes[rows]) // _BLOCK)) + 1)
        parts = (_compare(waits, lengths, late, waiting, block) for block in blocks)
        whose, sites, amounts, later, earlier = map(np.concatenate, zip(*parts, strict=True))

        blame = sums(whose, amounts, len(waits)) + sums(later, lengths[earlier], len(waits))
        #: For each delay: its wait, its site, and its share of that wait's cost.
        self._delays = whose, sites, amounts / blame[whose]
        self._amounts = amounts
        #: For each pair of a wait and an earlier one of its late rank's, the share of the cost that is passed on.
        self._passed_on = later, earlier, lengths[earlier] / blame[later]

    def _with_consequences(self, lengths: Integers) -> Reals:
        """Each wait's length plus its shares of later waits' costs. Sorted by time, this is a triangular system."""
        (later, earlier, shares), count = self._passed_on, len(lengths)
        order = np.argsort(self._waits["end"], kind="stable")
        turn, costs = np.argsort(order), np.empty(count)
        system = csr_array((-shares, (turn[earlier], turn[later])), (count, count)) + eye_array(count, format="csr")
        system.indices, system.indptr = system.indices.astype(np.intc), system.indptr.astype(np.intc)
        costs[order] = spsolve_triangular(system, lengths[order].astype(float), lower=False)
        return costs

    def root_causes(self, counted: Integers) -> tuple[list[RootCause], float]:
        """Return the largest causes, and the seconds of waiting that were not traced.

        `counted` is the nanoseconds of each wait that lie in the window. A cause may lie before the window.
        """
        if not len(counted):
            return [], 0.0
        whose, sites, shares = self._delays
        whole, direct = (shares * column[whose] / 1e9 for column in (self._with_consequences(counted), counted))
        ranks, total = self._record.track_ranks[self._waits["late_track"][whose]], int(counted.sum()) / 1e9
        least, causes = max(_LEAST_SECONDS, _LEAST_SHARE * total), []
        for site, cause in _largest(self._record, ranks, sites, whole, direct, least):
            if self._record.sites[site].kind in REGIONS:
                rows = np.flatnonzero((ranks == cause.rank) & (sites == site))
                cause = replace(cause, lines=self._lines_of(site, rows, whole[rows]))
            causes += _by_function(cause) if site == 0 and cause.lines else [cause]
        causes = sorted((cause for cause in causes if cause.seconds >= least), key=lambda cause: -cause.seconds)
        return causes[:_MOST_CAUSES], max(0.0, round(total - whole.sum(), 6))

    def _lines_of(self, site: int, delays: Integers, costs: Reals) -> tuple[LineCost, ...]:
        """Share a cause's cost among source lines. Each delay's ranges are weighted by its cost per nanosecond."""
        waits, position = self._waits[self._delays[0][delays]], self._activity.position
        amounts, seconds = self._amounts[delays], float(costs.sum())
        # A small delay in a long range adds little but sampling error, so the smallest are left out.
        order = np.argsort(amounts / np.sqrt(waits["end"] - waits["since"]))
        kept = order[np.cumsum(costs[order]) >= _SLIGHT_SHARE * seconds]
        waits, factors = waits[kept], costs[kept] / amounts[kept]
        late, waiting = (
            WeightedRanges(position(waits[track], waits["since"]), position(waits[track], waits[end]), factors)
            for track, end in (("late_track", "end"), ("track", "start"))
        )
        return tuple(lines_of_delay(self._activity, self._program_lines, site, late, waiting, seconds))


def _by_function(cause: RootCause) -> list[RootCause]:
    functions = grouped(((line.function, line.file), line) for line in cause.lines)
    causes = []
    for (function, file), lines in functions.items():
        seconds = sum(line.seconds for line in lines)
        direct = cause.direct_seconds * seconds / cause.seconds
        causes.append(RootCause(cause.rank, OUTSIDE, (), file, lines[0].line, seconds, direct, tuple(lines), function))
    return causes


def _largest(
    record: Record, ranks: Integers, sites: Integers, costs: Reals, direct: Reals, least: float
) -> list[tuple[int, RootCause]]:
    """The costliest pairs of a rank and a site, each as the site's number and its cause."""
    shape = record.ranks, len(record.sites)
    summed, directs = csr_array((costs, (ranks, sites)), shape).tocoo(), csr_array((direct, (ranks, sites)), shape)
    causes = []
    for k in np.argsort(-summed.data, kind="stable")[:_MOST_CAUSES]:
        rank, number, seconds = int(summed.row[k]), int(summed.col[k]), float(summed.data[k])
        if seconds >= least:
            site = record.sites[number]
            is_wait = site.kind == "waiting" or (site.kind == "mpi" and _WAITING_CALL.search(site.name))
            name = MOVING_DATA if is_wait else site_name(site)
            cause = RootCause(rank, name, site.path, site.file, site.line, seconds, float(directs[rank, number]))
            causes.append((number, cause))
    return causes
