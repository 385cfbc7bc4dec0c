"""Make a track's entries and exits into spans."""

import numpy as np

from tricore_instrumentation.reader.model import SPANS, Integers, Table, table


def paired(sites: Integers, leaves: Integers, times: Integers, end: int) -> Table:
    """A site is never inside itself, so its entries and exits alternate. One with no partner is cut off."""
    order = np.argsort(sites.astype(np.min_scalar_type(sites.max(initial=0))), kind="stable")
    own, out = sites[order], leaves[order].astype(bool)
    closes = np.append(False, out[1:] & ~out[:-1] & (own[1:] == own[:-1]))
    partner = np.full(len(sites), -1)
    partner[order[np.roll(closes, -1)]] = order[closes]
    entries, orphans = np.flatnonzero(leaves == 0), np.sort(order[out & ~closes])[::-1]
    is_whole = partner[entries] >= 0
    spans = table(
        SPANS,
        len(orphans) + len(entries),
        site=np.concatenate([sites[orphans], sites[entries]]),
        start=np.concatenate([np.full(len(orphans), times.min()), times[entries]]),
        end=np.concatenate([times[orphans], np.where(is_whole, times[partner[entries]], max(end, times.max()))]),
        finished=np.concatenate([np.zeros(len(orphans), bool), is_whole]),
    )
    is_sorted = (spans["start"][1:] >= spans["start"][:-1]).all()
    return spans if is_sorted else spans[np.argsort(spans["start"], kind="stable")]


def parents(spans: Table) -> Integers:
    """For each span of a track, in order of start, the row of the one that it lies in, or -1."""
    starts, ends = spans["start"], np.maximum(spans["end"], spans["start"] + 1)
    depths = np.arange(len(spans)) - np.searchsorted(np.sort(ends), starts, "right")
    order = np.argsort(depths.astype(np.min_scalar_type(depths.max(initial=0))), kind="stable")
    levels, found = np.split(order, np.flatnonzero(np.diff(depths[order])) + 1), np.full(len(spans), -1)
    for outer, inner in zip(levels, levels[1:], strict=False):  # noqa: RUF007
        found[inner] = outer[np.searchsorted(outer, inner) - 1]
    return found


def one_after_another(spans: Table) -> None:
    """A stream's work cannot overlap, though its times, which are rounded on the card, may seem to."""
    spans["end"][:-1] = np.minimum(spans["end"][:-1], spans["start"][1:])
