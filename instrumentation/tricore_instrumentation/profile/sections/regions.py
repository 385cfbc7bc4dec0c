"""A program's regions, each with its time: those of a record, or the functions that were sampled."""

from typing import NamedTuple

import numpy as np

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.grouping import grouped
from tricore_instrumentation.profile.attribution import CostTable
from tricore_instrumentation.profile.costs import Path
from tricore_instrumentation.profile.sections.communication import Sites
from tricore_instrumentation.reader.model import Record
from tricore_instrumentation.reader.site_costs import own_seconds, sums

_SHOWN = ("region", "function", "compute")


class Region(NamedTuple):
    path: Path
    kind: str
    seconds: float | None
    moved: float
    """The bytes that the compiler expects its kernels to move."""
    sites: Sites | None
    """The record's sites that lie in this region."""


def _sites_in(record: Record, scope: str | None) -> Sites:
    """Select the sites inside the regions named `scope`, or all sites if it is None. Set-up is always left out."""
    named = np.array([scope in (None, *site.path) for site in record.sites])
    if not named.any():
        names = sorted({site.name for site in record.sites[1:] if site.kind == "region"})
        raise TricoreError(f"The program has no region {scope!r}. It has: {', '.join(names) or 'none'}.")
    is_setup = np.array([site.kind == "setup" for site in record.sites])
    for number, site in enumerate(record.sites):
        is_setup[number] |= is_setup[site.parent]
    return np.asarray(named & ~is_setup)


def of_record(record: Record, name: str | None) -> list[Region]:
    """The regions of a record, starting with the whole scope. Seconds are means over the ranks."""
    scope = _sites_in(record, name)
    seconds = np.mean([own_seconds(record, rank) for rank in record.facts], axis=0)
    is_kernel = np.array([site.kind == "compute" for site in record.sites])
    moved = sums(record.totals["site"], record.totals["bytes"], len(record.sites)) * is_kernel
    kinds = {(): "region"} | {site.path: site.kind for site in record.sites}
    paths = {number: record.sites[number].path for number in np.flatnonzero(scope)}
    inside = grouped((path[:length], number) for number, path in paths.items() for length in range(len(path) + 1))
    shown = dict.fromkeys([(), *paths.values()])
    found = []
    for path in (path for path in shown if kinds[path] in _SHOWN):
        sites = np.zeros(len(scope), bool)
        sites[inside[path]] = True
        found.append(Region(path, kinds[path], float(seconds[sites].sum()), float(moved[sites].sum()), sites))
    return found


def of_functions(table: CostTable, seconds: float, trace: Record | None) -> list[Region]:
    """The whole run, and then each function, with its share of the sampled time and its sites in any trace."""
    total = sum(cost.seconds for cost in table.values())
    found = [Region((), "region", seconds, 0, _sites_in(trace, None) if trace else None)]
    for (path, _), cost in table.items():
        sites = np.array([path[0] in site.path for site in trace.sites]) if trace else np.zeros(0, bool)
        time = seconds * cost.seconds / total if cost.seconds else None
        found.append(Region(path, "function", time, 0, sites if sites.any() else None))
    return found
