"""What a rule is judged on: the run, a region, a kernel, one line's MPI or I/O call, or a field."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tricore_instrumentation.advice.survey import Survey
from tricore_instrumentation.analysis.activity import IN_MPI
from tricore_instrumentation.analysis.causes import OUTSIDE
from tricore_instrumentation.reader.model import Site
from tricore_instrumentation.reader.shares import Reals

REGIONS = ("region", "function")
_KINDS = {"kernel": ("compute",), "call": ("mpi", "waiting", "io")}


@dataclass(frozen=True, eq=False)
class Subject:
    survey: Survey
    scope: str
    name: str
    own: list[int]
    """The sites that it is. A field is the kernels that touch it, and the run is all that is not MPI."""
    sites: list[int]
    """Those, with the work that they issue, but not the regions inside them."""

    @cached_property
    def site(self) -> Site:
        """The one of its own that took longest."""
        return self.survey.record.sites[0 if self.scope == "run" else max(self.own, key=self.survey.mean.__getitem__)]

    def total(self, by_site: Reals) -> float:
        return float(by_site[self.sites].sum())

    def of_kind(self, *kinds: str) -> list[int]:
        return [number for number in self.sites if self.survey.kinds[number] in kinds]


class Subjects:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._sites = survey, survey.record.sites
        work = np.flatnonzero(~np.isin(survey.kinds, IN_MPI)).tolist()
        self.run = Subject(survey, "run", "the whole run", work, list(range(len(self._sites))))
        self._scopes: dict[str, list[Subject]] = {"run": [self.run]}
        self._regions: dict[frozenset[int], Subject] = {}

    def _subject(self, scope: str, own: list[int], name: str = "") -> Subject:
        sites = own.copy()
        for number in sites:  # It grows.
            sites += [child for child in self._survey.children[number] if self._sites[child].kind not in REGIONS]
        name = name or (self._sites[own[0]].path[-1] if own[0] else OUTSIDE)
        return Subject(self._survey, scope, name, own, list(dict.fromkeys(sites)))

    def _grouped(self, scope: str) -> Iterable[Subject]:
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for number, site in enumerate(self._sites):
            place = site.name, site.file, site.line
            if scope == "field":
                report = self._survey.report_on(number) or {}
                for name in dict.fromkeys(field["name"] for field in report.get("fields", ())):
                    groups[name].append(number)
            elif scope == "region" and site.kind in REGIONS:
                groups[place if site.file else number].append(number)
            elif site.kind in _KINDS.get(scope, ()):
                groups[place if site.file or scope == "kernel" else number].append(number)
        return (self._subject(scope, own, str(key) * (scope == "field")) for key, own in groups.items())

    def of(self, scope: str) -> list[Subject]:
        """Hottest first."""
        if scope not in self._scopes:
            self._scopes[scope] = sorted(self._grouped(scope), key=lambda own: -own.total(self._survey.mean))
        return self._scopes[scope]

    def _region_of(self, number: int) -> int:
        while self._sites[number].kind not in REGIONS:
            number = self._sites[number].parent
        return number

    def around(self, subject: Subject) -> Subject:
        """The region in which it is issued, or all of them together."""
        if subject.scope in ("run", "region"):
            return subject
        if (own := frozenset(map(self._region_of, subject.own))) not in self._regions:
            self._regions[own] = self._subject("region", sorted(own))
        return self._regions[own]
