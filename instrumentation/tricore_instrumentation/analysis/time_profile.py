"""The flat profile and the call-path profile: where the time and the energy went."""

import numpy as np

from tricore_instrumentation.analysis.results import ProfileEntry
from tricore_instrumentation.analysis.wording import site_name
from tricore_instrumentation.grouping import grouped
from tricore_instrumentation.reader import site_costs
from tricore_instrumentation.reader.model import Record
from tricore_instrumentation.reader.site_costs import Reals, sums


class TimeProfile:
    def __init__(self, record: Record, waiting: Reals) -> None:
        """`waiting` is each site's seconds of waits on the mean rank."""
        self._record, self._ranks, self._waiting, count = record, list(record.facts), waiting, len(record.sites)
        #: Exclusive seconds, by rank and site.
        self.seconds = np.array([site_costs.own_seconds(record, rank) for rank in self._ranks])
        self._inclusive = site_costs.inclusive(record, self.seconds.mean(axis=0))
        self._calls, self._aside = sums(record.totals["site"], record.totals["calls"], count), np.zeros(count)
        for number, track in enumerate(record.tracks):
            if track.kind != "team" and record.main_tracks.get(track.rank) != number:
                self._aside[1:] += site_costs.own_share(record, number)[1:] / 1e9 / len(self._ranks)
        self._own_joules = site_costs.own_joules(record)
        self._inclusive_joules = {name: site_costs.inclusive(record, part) for name, part in self._own_joules.items()}
        self._peaks = np.full(count, -1)
        np.maximum.at(self._peaks, record.allocations["site"], record.allocations["peak"])

    def _entry(self, numbers: list[int], joules: dict[str, Reals]) -> ProfileEntry:
        """One row for several sites. A site that is nested in another of them adds no inclusive time."""
        sites, chosen = self._record.sites, set(numbers)

        def is_outermost(number: int) -> bool:
            while number := sites[number].parent:
                if number in chosen:
                    return False
            return True

        site, outer = sites[numbers[0]], list(filter(is_outermost, numbers))
        by_rank = self.seconds[:, numbers].sum(axis=1)
        return ProfileEntry(
            site_name(site),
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
            {name: float(by_site[numbers].sum()) for name, by_site in joules.items()} or None,
            int(peak) if (peak := self._peaks[numbers].max()) >= 0 else None,
        )

    def _timed(self) -> list[int]:
        """The sites to list. In a window, those that never ran during it are left out."""
        is_seen = site_costs.inclusive(self._record, self.seconds.sum(axis=0) + self._aside + self._calls) > 0
        is_seen |= self._record.window is None
        return [n for n, site in enumerate(self._record.sites) if site.kind != "in_flight" and (is_seen[n] or not n)]

    def call_paths(self) -> list[ProfileEntry]:
        """The tree, depth first, with the longest child first."""
        shortest_first = sorted(self._timed()[1:], key=self._inclusive.__getitem__)
        children, found, stack = grouped((self._record.sites[n].parent, n) for n in shortest_first), [], [0]
        while stack:
            found.append(self._entry([number := stack.pop()], self._inclusive_joules))
            stack += children[number]
        return found

    def flat(self) -> list[ProfileEntry]:
        """A row for each name, longest first."""
        sites = self._record.sites
        named = grouped(((sites[number].kind, sites[number].path[-1:]), number) for number in self._timed())
        entries = [self._entry(numbers, self._own_joules) for numbers in named.values()]
        return sorted(entries, key=lambda entry: -entry.seconds - entry.aside_seconds)
