"""Pair up a track's entries and exits into spans."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tricore_instrumentation.reader.model import SPANS, Integers, Table, joined, table


def _paired(sites: Integers, leaves: Integers, times: Integers, end: int) -> Table:
    """A site never nests in itself, so its entries and exits alternate. One with no partner is an unfinished span."""
    order = np.argsort(sites.astype(np.min_scalar_type(sites.max(initial=0))), kind="stable")
    by_site, is_exit = sites[order], leaves[order].astype(bool)
    closes = np.append(False, is_exit[1:] & ~is_exit[:-1] & (by_site[1:] == by_site[:-1]))
    partner = np.full(len(sites), -1)
    partner[order[np.roll(closes, -1)]] = order[closes]
    entries, orphans = np.flatnonzero(leaves == 0), np.sort(order[is_exit & ~closes])[::-1]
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


def _parents(spans: Table) -> Integers:
    """For each of a track's spans, which are sorted by start, the row of the enclosing span, or -1."""
    starts, ends = spans["start"], np.maximum(spans["end"], spans["start"] + 1)
    depths = np.arange(len(spans)) - np.searchsorted(np.sort(ends), starts, "right")
    order = np.argsort(depths.astype(np.min_scalar_type(depths.max(initial=0))), kind="stable")
    levels, found = np.split(order, np.flatnonzero(np.diff(depths[order])) + 1), np.full(len(spans), -1)
    for outer, inner in zip(levels, levels[1:], strict=False):  # noqa: RUF007
        found[inner] = outer[np.searchsorted(outer, inner) - 1]
    return found


def of_track(
    segments: Sequence[tuple[list[Integers], int]],
    aligned: Callable[[Any], Integers],
    sites: Integers,
    track: int,
    is_stream: bool,
) -> Table:
    """A track's spans, from each segment's tables and end. `sites` maps the rank's site numbers to the record's."""
    parts = []
    for tables, end in segments:
        if tables:
            codes, times = np.concatenate(tables, axis=1)
            parts.append(_paired(codes >> 1, codes & 1, aligned(times), int(aligned(end))))
    spans = parts[0] if len(parts) == 1 else joined(SPANS, parts)
    if is_stream:  # A stream's spans cannot overlap, though the GPU's rounded times may make them seem to.
        spans["end"][:-1] = np.minimum(spans["end"][:-1], spans["start"][1:])
    spans["track"], spans["site"], spans["parent"] = track, sites[spans["site"]], _parents(spans)
    return spans


def join_tracks(tracks: list[Table]) -> Table:
    for spans, first in zip(tracks, np.cumsum([0, *map(len, tracks)]).tolist(), strict=False):
        spans["parent"] += first * (spans["parent"] >= 0)
    return joined(SPANS, tracks)
