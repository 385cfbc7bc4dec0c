"""Follow each wait back to the work that caused it, after Böhme, Geimer, Wolf and Arnold (2010).

    late     ··|== work ===|~ own wait ~|== more work ==|send
    waiting  ··|== work ==|~~~~~~~~~~~~ wait ~~~~~~~~~~~|
             since        start                        end

Since the two last met, the late rank has spent longer than the other in some sites, and may have waited itself. The
wait's cost is shared among those in proportion. What falls on the late rank's own waits is passed on to their causes,
so waits are settled from the last to the first.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tricore_instrumentation.analysis.activity import Activity, ragged
from tricore_instrumentation.analysis.waits import Found
from tricore_instrumentation.reader.model import Integers, Record, Table
from tricore_instrumentation.reader.shares import Reals, sums

#: Pieces that are compared at a time, which bounds the memory; and in all, for each that the record has.
_BLOCK, _MOST_PASSES = 1 << 20, 8
_MOST_CAUSES, _LEAST_SHARE, _LEAST_SECONDS = 20, 0.01, 0.001
OUTSIDE = "(outside any region)"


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


def _last_met(waits: Table, meetings: Integers, beginnings: Integers) -> Integers:
    one, other = (pick(waits["track"], waits["late_track"]).astype(np.int64) for pick in (np.minimum, np.maximum))
    pairs = one * len(beginnings) + other
    order = np.lexsort((waits["end"], pairs))
    since, follows = np.zeros(len(waits), np.int64), np.diff(pairs[order]) == 0
    since[order[1:][follows]] = waits["end"][order[:-1][follows]]
    together = np.append(0, meetings)[np.searchsorted(meetings, waits["start"], "right")]
    return np.asarray(np.max([since, together, beginnings[waits["late_track"]]], axis=0).clip(max=waits["start"]))


class _Comparison:
    """The two ranks' time since they met, for some of the waits."""

    def __init__(self, activity: Activity, waits: Table) -> None:
        self._activity, self._waits, self._ends = activity, waits, activity.place(waits["track"], waits["end"])
        self.lengths = waits["end"] - waits["start"]
        #: The places between which the late rank, and the waiting one, are compared.
        self._late = [activity.place(waits["late_track"], waits[name]) for name in ("since", "end")]
        self._own = [activity.place(waits["track"], waits[name]) for name in ("since", "start")]
        #: The rows of the late rank's own waits.
        self.first, self.stop = self._within(*self._late)

    def _within(self, lo: Integers, hi: Integers) -> tuple[Integers, Integers]:
        first = np.searchsorted(self._ends, lo, "right")
        return first, np.maximum(first, np.searchsorted(self._ends, hi - 1, "right"))

    def sizes(self) -> Integers:
        return sum(self._activity.piece_at(hi) - self._activity.piece_at(lo) + 1 for lo, hi in (self._late, self._own))  # type: ignore[return-value]

    def _working(self, lo: Integers, hi: Integers) -> tuple[Any, Integers, Integers]:
        """Nanoseconds by site without the waits; and the waits, as each one's stretch and row."""
        from scipy.sparse import csr_array

        owners, rows = ragged(*self._within(lo, hi))
        inside, spent = np.minimum(self.lengths[rows], self._ends[rows] - lo[owners]), self._activity.by_site(lo, hi)
        return spent - csr_array((inside, (owners, self._waits["site"][rows])), spent.shape), owners, rows

    def delays(self, rows: Integers) -> tuple[Integers, Integers, Integers]:
        """Each wait's row, a site where the late rank took longer, and by how much. It also notes the chief one."""
        late, owners, earlier = self._working(self._late[0][rows], self._late[1][rows])
        excess = (late - self._working(self._own[0][rows], self._own[1][rows])[0]).tocoo()
        chosen = excess.data > 0
        whose, sites, amounts = rows[excess.row[chosen]], excess.col[chosen], excess.data[chosen]
        largest, longest = np.zeros((2, len(rows)), np.int64)
        np.maximum.at(largest, excess.row[chosen], amounts)
        np.maximum.at(longest, owners, self.lengths[earlier])
        is_chief = amounts == largest[excess.row[chosen]]
        self._waits["cause_site"][whose[is_chief]] = sites[is_chief]
        is_chief = (self.lengths[earlier] == longest[owners]) & (longest > largest)[owners]
        self._waits["passed_on"][rows[owners[is_chief]]] = earlier[is_chief]
        return whose, sites, amounts


def _settle(waits: Table, lengths: Integers, first: Integers, stop: Integers, blame: Reals) -> Reals:
    """What each wait passes on, for each nanosecond of its causes. `blame` is the sum of those, or 0 if unknown."""
    order = np.argsort(waits["end"], kind="stable")[::-1]
    # A range of rows is charged by a step at each of its ends. Each track's rows are then reached last to first.
    steps, running, rates = [0.0] * (len(waits) + 1), [0.0] * (int(waits["track"].max()) + 1), []
    scale = np.divide(lengths, blame, out=np.zeros(len(waits)), where=blame > 0)
    for row, track, own, lo, hi in zip(
        *(c[order].tolist() for c in (np.arange(len(waits)), waits["track"], scale, first, stop)), strict=True
    ):
        charge = running[track] = running[track] + steps[row + 1]
        rates.append(rate := own * (1 + charge))
        if lo < hi:
            steps[hi] += rate
            steps[lo] -= rate * (lo > 0 and waits["track"][lo - 1] == waits["track"][lo])
    found = np.empty(len(waits))
    found[order] = rates
    return found


def root_causes(activity: Activity, found: Found) -> tuple[list[Cause], float]:
    """The largest causes, and the seconds of waiting that were not followed. It fills in the waits' causes too."""
    record, waits = activity.record, found.waits
    if not len(waits):
        return [], 0.0
    beginnings = np.array([record.facts[track.rank]["start"] for track in record.tracks])
    waits["since"] = _last_met(waits, found.meetings, beginnings)
    comparison = _Comparison(activity, waits)
    lengths, sizes = comparison.lengths, comparison.sizes()

    # Ranks that seldom meet have long pasts to compare. If there is too much of that, the shortest waits go without.
    rows = np.argsort(-lengths)
    rows = np.sort(rows[np.cumsum(sizes[rows]) <= _MOST_PASSES * max(_BLOCK, len(activity.starts) // 4)])
    blocks = np.split(rows, np.flatnonzero(np.diff(np.cumsum(sizes[rows]) // _BLOCK)) + 1)
    whose, sites, amounts = map(np.concatenate, zip(*map(comparison.delays, blocks), strict=True))

    before, blame = np.append(0, np.cumsum(lengths)), np.zeros(len(waits))
    blame[rows] = (sums(whose, amounts, len(waits)) + before[comparison.stop] - before[comparison.first])[rows]
    costs = amounts * _settle(waits, lengths, comparison.first, comparison.stop, blame)[whose] / 1e9
    direct = amounts * lengths[whose] / blame[whose] / 1e9
    ranks, total = record.track_ranks[waits["late_track"][whose]], int(lengths.sum()) / 1e9
    return _largest(record, ranks, sites, costs, direct, total), max(0.0, round(total - costs.sum(), 9))


def _largest(
    record: Record, ranks: Integers, sites: Integers, costs: Reals, direct: Reals, total: float
) -> list[Cause]:
    from scipy.sparse import csr_array

    shape = record.ranks, len(record.sites)
    summed, own = csr_array((costs, (ranks, sites)), shape).tocoo(), csr_array((direct, (ranks, sites)), shape)
    causes = []
    for k in np.argsort(-summed.data, kind="stable")[:_MOST_CAUSES]:
        rank, number, seconds = int(summed.row[k]), int(summed.col[k]), float(summed.data[k])
        if seconds >= max(_LEAST_SECONDS, _LEAST_SHARE * total):
            site = record.sites[number]
            name = site.path[-1] if number else OUTSIDE
            causes.append(Cause(rank, name, site.path, site.file, site.line, seconds, float(own[rank, number])))
    return causes
