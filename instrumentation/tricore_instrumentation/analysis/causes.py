"""Follow each wait back to the work that caused it, after Böhme, Geimer, Wolf and Arnold (2010).

    late     ··|== work ===|~ own wait ~|== more work ==|send
    waiting  ··|== work ==|~~~~~~~~~~~~ wait ~~~~~~~~~~~|
             since        start                        end

Since the two last met, the late rank has spent longer than the other in some sites, and may have waited itself. The
wait's cost is shared among those in proportion. What falls on the late rank's own waits is passed on to their causes,
so waits are settled from the last to the first.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import spsolve_triangular

from tricore_instrumentation.analysis.activity import Activity, Stretches
from tricore_instrumentation.analysis.lines import Compared, Line, Lines
from tricore_instrumentation.analysis.waits import Found
from tricore_instrumentation.reader.model import Integers, Record, Table
from tricore_instrumentation.reader.shares import Reals, sums
from tricore_instrumentation.reader.window import ragged

#: Pieces that are compared at a time, which bounds the memory; and in all, for each of the record's, or of a few.
_BLOCK, _MOST_PASSES, _FEW = 1 << 18, 4, 1 << 21
_MOST_CAUSES, _LEAST_SHARE, _LEAST_SECONDS = 20, 0.01, 0.001
#: The delays that are left out of the comparison of lines have at most this share of a cause's cost.
_SLIGHT_SHARE = 0.1
_OWN_CODE = ("region", "function")
OUTSIDE = "(outside any region)"
#: Waits are passed on to their causes, so what is left of a call that is named for waiting is the transfer itself.
MOVING_DATA, _WAITING_CALL = "(moving data)", re.compile(r"(^|[._])(wait|test)", re.I)


@dataclass(frozen=True)
class Cause:
    rank: int
    region: str
    path: tuple[str, ...]
    file: str
    line: int
    seconds: float
    """Of waiting, over all ranks."""
    direct_seconds: float
    """The part that was spent waiting for this rank itself, and not for one that it held up."""
    lines: tuple[Line, ...] = ()
    """In the program's own code, where the rank spent its extra time. The costliest comes first."""
    function: str = ""
    """Outside any region, each function is a cause of its own, whose `file` and `line` are its costliest."""


def _last_met(waits: Table, meetings: Integers, beginnings: Integers) -> Integers:
    one, other = (pick(waits["track"], waits["late_track"]).astype(np.int64) for pick in (np.minimum, np.maximum))
    pairs = one * len(beginnings) + other
    order = np.lexsort((waits["end"], pairs))
    since, follows = np.zeros(len(waits), np.int64), np.diff(pairs[order]) == 0
    since[order[1:][follows]] = waits["end"][order[:-1][follows]]
    together = np.append(0, meetings)[np.searchsorted(meetings, waits["start"], "right")]
    return np.asarray(np.max([since, together, beginnings[waits["late_track"]]], axis=0).clip(max=waits["start"]))


class _Side:
    """The stretch of each wait's late rank, or of its own, that is compared."""

    def __init__(self, activity: Activity, waits: Table, ends: Integers, track: str, until: str) -> None:
        self._activity, self._waits, self._ends = activity, waits, ends
        self._stretches = activity.stretches(*(activity.place(waits[track], waits[name]) for name in ("since", until)))
        self.sizes = self._stretches.stop - self._stretches.first

    def working(self, rows: Integers) -> tuple[Any, Integers, Integers]:
        """Nanoseconds by site, without the waits inside; and those waits, with the stretch that each is in."""
        own, waits = Stretches(*(column[rows] for column in self._stretches)), self._waits
        owners, inner = ragged(*np.searchsorted(self._ends, (own.lo, own.hi - 1), "right"))
        lengths = np.minimum(waits["end"][inner] - waits["start"][inner], self._ends[inner] - own.lo[owners])
        spent = self._activity.by_site(own)
        return spent - csr_array((lengths, (owners, waits["site"][inner])), spent.shape), owners, inner


def _compare(waits: Table, lengths: Integers, late: _Side, own: _Side, rows: Integers) -> tuple[Integers, ...]:
    """The delays, as a wait, a site and an amount; and the pairs of a wait and one of its late rank's.

    It also notes each wait's chief cause.
    """
    spent, owners, earlier = late.working(rows)
    excess = (spent - own.working(rows)[0]).tocoo()
    whose, sites, amounts = (column[excess.data > 0] for column in (excess.row, excess.col, excess.data))
    largest, longest = np.zeros((2, len(rows)), np.int64)
    np.maximum.at(largest, whose, amounts)
    np.maximum.at(longest, owners, lengths[earlier])
    is_chief = amounts == largest[whose]
    waits["cause_site"][rows[whose[is_chief]]] = sites[is_chief]
    is_chief = (lengths[earlier] == longest[owners]) & (longest > largest)[owners]
    waits["passed_on"][rows[owners[is_chief]]] = earlier[is_chief]
    return rows[whose], sites, amounts, rows[owners], earlier


class Blame:
    """The delays behind each of a run's waits. Making it fills in the waits' chief causes."""

    def __init__(self, activity: Activity, found: Found) -> None:
        self._record, self._waits = record, waits = activity.record, found.waits
        self._activity, self._lines = activity, Lines(activity)
        if not len(waits):
            return
        beginnings = np.array([record.facts[track.rank]["start"] for track in record.tracks])
        waits["since"] = _last_met(waits, found.meetings, beginnings)
        lengths, ends = waits["end"] - waits["start"], activity.place(waits["track"], waits["end"])
        late, own = _Side(activity, waits, ends, "late_track", "end"), _Side(activity, waits, ends, "track", "start")

        # Ranks that seldom meet have long pasts to compare. If that is too much, the shortest waits are not followed.
        rows, sizes = np.argsort(-lengths), late.sizes + own.sizes
        # In a deadlock no rank is at work, so there is none to blame.
        rows = rows[~(waits["unfinished"] & np.isin(waits["late_track"], waits["track"][waits["unfinished"]]))[rows]]
        rows = np.sort(rows[np.cumsum(sizes[rows]) <= _MOST_PASSES * max(_FEW, len(activity.starts))])
        blocks = np.split(rows, np.flatnonzero(np.diff(np.cumsum(sizes[rows]) // _BLOCK)) + 1)
        parts = (_compare(waits, lengths, late, own, block) for block in blocks)
        whose, sites, amounts, later, earlier = map(np.concatenate, zip(*parts, strict=True))

        blame = sums(whose, amounts, len(waits)) + sums(later, lengths[earlier], len(waits))
        #: For each delay: its wait, its site, and its share of that wait's cost.
        self._delays = whose, sites, amounts / blame[whose]
        self._amounts = amounts
        #: For each pair of a wait and an earlier one of its late rank's, the share of the cost that is passed on.
        self._passed_on = later, earlier, lengths[earlier] / blame[later]

    def _with_consequences(self, lengths: Integers) -> Reals:
        """Each wait's length, and its shares of the costs of later ones. In order of time, that is triangular."""
        (later, earlier, shares), count = self._passed_on, len(lengths)
        order = np.argsort(self._waits["end"], kind="stable")
        turn, costs = np.argsort(order), np.empty(count)
        system = csr_array((-shares, (turn[earlier], turn[later])), (count, count)) + eye_array(count, format="csr")
        system.indices, system.indptr = system.indices.astype(np.intc), system.indptr.astype(np.intc)
        costs[order] = spsolve_triangular(system, lengths[order].astype(float), lower=False)
        return costs

    def root_causes(self, counted: Integers) -> tuple[list[Cause], float]:
        """The largest causes of so many nanoseconds of each wait, and the seconds that were not followed.

        A cause may lie before the window in which its waits are counted.
        """
        if not len(counted):
            return [], 0.0
        whose, sites, shares = self._delays
        whole, direct = (shares * column[whose] / 1e9 for column in (self._with_consequences(counted), counted))
        ranks, total = self._record.track_ranks[self._waits["late_track"][whose]], int(counted.sum()) / 1e9
        least, causes = max(_LEAST_SECONDS, _LEAST_SHARE * total), []
        for site, cause in _largest(self._record, ranks, sites, whole, direct, least):
            if self._record.sites[site].kind in _OWN_CODE:
                rows = np.flatnonzero((ranks == cause.rank) & (sites == site))
                cause = replace(cause, lines=self._lines_of(site, rows, whole[rows]))
            causes += _by_function(cause) if site == 0 and cause.lines else [cause]
        causes = sorted((cause for cause in causes if cause.seconds >= least), key=lambda cause: -cause.seconds)
        return causes[:_MOST_CAUSES], max(0.0, round(total - whole.sum(), 6))

    def _lines_of(self, site: int, delays: Integers, costs: Reals) -> tuple[Line, ...]:
        """Each delay's stretches count for as much as a nanosecond of that delay costs."""
        waits, place = self._waits[self._delays[0][delays]], self._activity.place
        amounts, seconds = self._amounts[delays], float(costs.sum())
        # A slight delay in a long stretch adds little but sampling error, so the slightest are left out.
        order = np.argsort(amounts / np.sqrt(waits["end"] - waits["since"]))
        kept = order[np.cumsum(costs[order]) >= _SLIGHT_SHARE * seconds]
        waits, factors = waits[kept], costs[kept] / amounts[kept]
        late, waiting = (
            Compared(place(waits[track], waits["since"]), place(waits[track], waits[end]), factors)
            for track, end in (("late_track", "end"), ("track", "start"))
        )
        return tuple(self._lines.of_delay(site, late, waiting, seconds))


def _by_function(cause: Cause) -> list[Cause]:
    functions: dict[tuple[str, str], list[Line]] = {}
    for line in cause.lines:
        functions.setdefault((line.function, line.file), []).append(line)
    causes = []
    for (function, file), lines in functions.items():
        seconds = sum(line.seconds for line in lines)
        direct = cause.direct_seconds * seconds / cause.seconds
        causes.append(Cause(cause.rank, OUTSIDE, (), file, lines[0].line, seconds, direct, tuple(lines), function))
    return causes


def _largest(
    record: Record, ranks: Integers, sites: Integers, costs: Reals, direct: Reals, least: float
) -> list[tuple[int, Cause]]:
    """With the number of each one's site."""
    shape = record.ranks, len(record.sites)
    summed, own = csr_array((costs, (ranks, sites)), shape).tocoo(), csr_array((direct, (ranks, sites)), shape)
    causes = []
    for k in np.argsort(-summed.data, kind="stable")[:_MOST_CAUSES]:
        rank, number, seconds = int(summed.row[k]), int(summed.col[k]), float(summed.data[k])
        if seconds >= least:
            site = record.sites[number]
            is_wait = site.kind == "waiting" or (site.kind == "mpi" and _WAITING_CALL.search(site.name))
            name = MOVING_DATA if is_wait else site.path[-1] if number else OUTSIDE
            causes.append(
                (number, Cause(rank, name, site.path, site.file, site.line, seconds, float(own[rank, number])))
            )
    return causes
