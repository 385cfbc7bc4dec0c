"""Where the time and the energy went, by call path and by name."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from tricore_instrumentation.analysis.causes import OUTSIDE
from tricore_instrumentation.reader import shares
from tricore_instrumentation.reader.model import Record
from tricore_instrumentation.reader.shares import Reals, sums


@dataclass(frozen=True)
class Entry:
    """Seconds are those of the mean rank's main thread, and the other figures are sums over the ranks."""

    name: str
    kind: str
    path: tuple[str, ...]
    file: str
    line: int
    calls: int
    seconds: float
    """In it, and in nothing deeper."""
    inclusive_seconds: float
    """With all that was issued inside."""
    aside_seconds: float
    """On other Python threads, and on streams."""
    most_seconds: float
    slowest_rank: int
    imbalance: float
    """The slowest rank's seconds less the mean."""
    waiting_seconds: float
    joules: dict[str, float] | None
    """By component. Those of the flat profile are its own, and add up to the run's. A call path's are inclusive."""
    peak_allocation: int | None


class Profiles:
    def __init__(self, record: Record, waiting: Reals) -> None:
        """`waiting` is each site's seconds of waits on the mean rank."""
        self._record, self._ranks, self._waiting, count = record, list(record.facts), waiting, len(record.sites)
        #: By rank and site.
        self.own = np.array([shares.own_seconds(record, rank) for rank in self._ranks])
        self._inclusive = shares.inclusive(record, self.own.mean(axis=0))
        self._calls, self._aside = sums(record.totals["site"], record.totals["calls"], count), np.zeros(count)
        for number, track in enumerate(record.tracks):
            if track.kind != "team" and record.main_tracks.get(track.rank) != number:
                self._aside[1:] += shares.own_share(record, number)[1:] / 1e9 / len(self._ranks)
        self._own_joules = shares.own_joules(record)
        self._inclusive_joules = {name: shares.inclusive(record, own) for name, own in self._own_joules.items()}
        self._peaks = np.full(count, -1)
        np.maximum.at(self._peaks, record.allocations["site"], record.allocations["peak"])

    def _entry(self, numbers: list[int], joules: dict[str, Reals]) -> Entry:
        """Of some sites together. One that lies inside another of them is already in its inclusive figures."""
        sites, chosen = self._record.sites, set(numbers)

        def is_outermost(number: int) -> bool:
            while number := sites[number].parent:
                if number in chosen:
                    return False
            return True

        site, outer, by_rank = sites[numbers[0]], list(filter(is_outermost, numbers)), self.own[:, numbers].sum(axis=1)
        return Entry(
            site.path[-1] if numbers[0] else OUTSIDE,
            site.kind,
            site.path if len(numbers) == 1 else site.path[-1:],
            site.file,
            site.line,
            int(self._calls[numbers].sum()),
            float(by_rank.mean()),
            float(self._inclusive[outer].sum()),
            float(self._aside[numbers].sum()),
            float(by_rank.max()),
            self._ranks[by_rank.argmax()],
            float(by_rank.max() - by_rank.mean()),
            float(self._waiting[numbers].sum()),
            {name: float(own[numbers].sum()) for name, own in joules.items()} or None,
            int(peak) if (peak := self._peaks[numbers].max()) >= 0 else None,
        )

    def _timed(self) -> list[int]:
        """A window leaves out the sites that it never sees."""
        is_seen = shares.inclusive(self._record, self.own.sum(axis=0) + self._aside + self._calls) > 0
        is_seen |= self._record.window is None
        return [n for n, site in enumerate(self._record.sites) if site.kind != "in_flight" and (is_seen[n] or not n)]

    def call_paths(self) -> list[Entry]:
        """The tree, depth first, with the longest child first."""
        children, found, stack = defaultdict(list), [], [0]
        for number in sorted(self._timed()[1:], key=self._inclusive.__getitem__):
            children[self._record.sites[number].parent].append(number)
        while stack:
            found.append(self._entry([number := stack.pop()], self._inclusive_joules))
            stack += children[number]
        return found

    def flat(self) -> list[Entry]:
        """Longest first."""
        named = defaultdict(list)
        for number in self._timed():
            named[self._record.sites[number].kind, self._record.sites[number].path[-1:]].append(number)
        entries = [self._entry(numbers, self._own_joules) for numbers in named.values()]
        return sorted(entries, key=lambda entry: -entry.seconds - entry.aside_seconds)
