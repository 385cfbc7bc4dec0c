"""Put the work of a team of threads on the timeline."""

from collections.abc import Sequence
from time import perf_counter_ns

from tricore_instrumentation.record import timeline
from tricore_instrumentation.record.sites import Site, here
from tricore_instrumentation.record.timeline import Track

Slice = tuple[int, int]


def draw_sweeps(slices: Sequence[Slice], sites: Sequence[Site], busy: Sequence[Sequence[int]]) -> None:
    """In these slices of time, which have just ended, each thread was `busy` for so long in each site.

    Calls that are tiled together take turns far too quickly to be shown, so they are laid one after another. The
    calling thread's spans fill the slices. Those of the team's tracks add up to the time that each really worked.
    """
    began, length = perf_counter_ns(), sum(end - start for start, end in slices)
    together: dict[Site, int] = {}
    for number, row in enumerate(busy):
        own: dict[Site, int] = {}
        for site, nanoseconds in zip(sites, row, strict=True):
            if nanoseconds:
                own[site] = own.get(site, 0) + nanoseconds
                together[site] = together.get(site, 0) + nanoseconds
        if own and len(busy) > 1:
            worked = min(length, sum(row))
            shortened = [(start, start + (end - start) * worked // max(length, 1)) for start, end in slices]
            _lay(timeline.track("team", f"team {number}"), own, shortened)
    _lay(here.thread.track, together or {sites[0]: 1}, slices)
    timeline.drawing += perf_counter_ns() - began


def _lay(track: Track, shares: dict[Site, int], slices: Sequence[Slice]) -> None:
    room, weight, following = sum(end - start for start, end in slices), sum(shares.values()), iter(slices)
    time = end = 0
    for site, share in shares.items():
        owed = room * share // weight
        room, weight = room - owed, weight - share
        while owed:
            if time == end:
                time, end = next(following)
            length = min(owed, end - time)
            track.span(site.entering, time, time + length)
            time, owed = time + length, owed - length
