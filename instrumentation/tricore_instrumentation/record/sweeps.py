"""Put the work of a team of native threads on the timeline."""

from collections.abc import Sequence
from time import perf_counter_ns

from tricore_instrumentation.record import timeline
from tricore_instrumentation.record.sites import Site, per_thread
from tricore_instrumentation.record.timeline import Track

Slice = tuple[int, int]


def draw_sweeps(slices: Sequence[Slice], sites: Sequence[Site], busy: Sequence[Sequence[int]]) -> None:
    """Add spans for `slices` of time that have just ended, in which thread t spent `busy[t][k]` ns in `sites[k]`.

    Calls that are tiled together alternate too quickly to be shown, so their spans are placed one after another. The
    calling thread's spans fill the slices, and each native thread's add up to the time that it really worked.
    """
    began, length = perf_counter_ns(), sum(end - start for start, end in slices)
    all_threads: dict[Site, int] = {}
    for number, row in enumerate(busy):
        by_site: dict[Site, int] = {}
        for site, nanoseconds in zip(sites, row, strict=True):
            if nanoseconds:
                by_site[site] = by_site.get(site, 0) + nanoseconds
                all_threads[site] = all_threads.get(site, 0) + nanoseconds
        if by_site and len(busy) > 1:
            worked = min(length, sum(row))
            shortened = [(start, start + (end - start) * worked // max(length, 1)) for start, end in slices]
            _fill_slices(timeline.track("team", f"team {number}"), by_site, shortened)
    _fill_slices(per_thread.thread.track, all_threads or {sites[0]: 1}, slices)
    timeline.drawing += perf_counter_ns() - began


def _fill_slices(track: Track, shares: dict[Site, int], slices: Sequence[Slice]) -> None:
    remaining, weight, following = sum(end - start for start, end in slices), sum(shares.values()), iter(slices)
    time = end = 0
    for site, share in shares.items():
        to_place = remaining * share // weight
        remaining, weight = remaining - to_place, weight - share
        while to_place:
            if time == end:
                time, end = next(following)
            length = min(to_place, end - time)
            track.span(site.entering, time, time + length)
            time, to_place = time + length, to_place - length
