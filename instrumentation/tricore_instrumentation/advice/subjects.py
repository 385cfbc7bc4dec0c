"""What a rule is judged on: the run, a region, a kernel, one line's MPI or I/O call, or a field."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tricore_instrumentation.advice.site_statistics import SiteStatistics
from tricore_instrumentation.analysis.activity import IN_MPI, REGIONS
from tricore_instrumentation.analysis.wording import site_name
from tricore_instrumentation.reader.model import Site
from tricore_instrumentation.reader.site_costs import Reals

_KINDS = {"kernel": ("compute",), "call": ("mpi", "waiting", "io")}


@dataclass(frozen=True, eq=False)
class Subject:
    stats: SiteStatistics
    scope: str
    name: str
    root_sites: list[int]
    """The sites that make up the subject. For a field, the kernels that touch it. For the run, all outside MPI."""
    sites: list[int]
    """The root sites, and the kernels and calls that they issue, but not the regions inside them."""

    @cached_property
    def site(self) -> Site:
        """The root site that took longest."""
        longest = 0 if self.scope == "run" else max(self.root_sites, key=self.stats.mean.__getitem__)
        return self.stats.record.sites[longest]

    def total(self, by_site: Reals) -> float:
        return float(by_site[self.sites].sum())

    def kind_total(self, column: str, kind: str) -> float:
        """A column of the record's totals, summed over all ranks and the subject's sites of one kind."""
        return float(self.stats.by_site("totals", column)[self.of_kind(kind)].sum())

    def of_kind(self, *kinds: str) -> list[int]:
        return [number for number in self.sites if self.stats.kinds[number] in kinds]


class Subjects:
    def __init__(self, stats: SiteStatistics) -> None:
        self._stats, self._sites = stats, stats.record.sites
        work = np.flatnonzero(~np.isin(stats.kinds, IN_MPI)).tolist()
        self.run = Subject(stats, "run", "the whole run", work, list(range(len(self._sites))))
        self._scopes: dict[str, list[Subject]] = {"run": [self.run]}
        self._regions: dict[frozenset[int], Subject] = {}

    def _subject(self, scope: str, roots: list[int], name: str = "") -> Subject:
        sites = roots.copy()
        for number in sites:  # The list grows during the loop.
            sites += [child for child in self._stats.children[number] if self._sites[child].kind not in REGIONS]
        name = name or site_name(self._sites[roots[0]])
        return Subject(self._stats, scope, name, roots, list(dict.fromkeys(sites)))

    def _grouped(self, scope: str) -> Iterable[Subject]:
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for number, site in enumerate(self._sites):
            place = site.name, site.file, site.line
            if scope == "field":
                report = self._stats.report_on(number) or {}
                for name in dict.fromkeys(field["name"] for field in report.get("fields", ())):
                    groups[name].append(number)
            elif scope == "region" and site.kind in REGIONS:
                groups[place if site.file else number].append(number)
            elif site.kind in _KINDS.get(scope, ()):
                groups[place if site.file or scope == "kernel" else number].append(number)
        return (self._subject(scope, roots, str(key) * (scope == "field")) for key, roots in groups.items())

    def of(self, scope: str) -> list[Subject]:
        """The subjects of a scope, longest first."""
        if scope not in self._scopes:
            self._scopes[scope] = sorted(self._grouped(scope), key=lambda subject: -subject.total(self._stats.mean))
        return self._scopes[scope]

    def _region_of(self, number: int) -> int:
        while self._sites[number].kind not in REGIONS:
            number = self._sites[number].parent
        return number

    def around(self, subject: Subject) -> Subject:
        """The region that issues a subject. If several regions do, they are merged into one."""
        if subject.scope in ("run", "region"):
            return subject
        if (roots := frozenset(map(self._region_of, subject.root_sites))) not in self._regions:
            self._regions[roots] = self._subject("region", sorted(roots))
        return self._regions[roots]
