"""Notice whether a program works between its polls, or only waits. The timeline alone cannot tell a sleep from work."""

from time import perf_counter_ns, thread_time_ns

from tricore_instrumentation.intercept.patches import Call
from tricore_instrumentation.record.sites import Site

#: A pause between polls counts as work if its CPU time exceeds both these nanoseconds and this share of its length.
_SLEEP_COST, _WORKING_SHARE = 50_000, 0.1
#: For each site whose last poll found nothing: the wall time and the thread's CPU time as that poll ended.
_failed: dict[Site, tuple[int, int]] = {}
#: For each site: the number of pauses, the number with work in them, and the nanoseconds of the idle ones.
_pauses: dict[Site, list[int]] = {}


def note(call: Call, has_succeeded: bool) -> None:
    """Count the pause since this site's last failed poll. Call it when a Test or an Iprobe returns."""
    before = _failed.pop(call.site, None)
    if not call.has_site or (has_succeeded and not before):
        return
    now, cpu = perf_counter_ns(), thread_time_ns()
    if before:
        pause, worked = call.start - before[0], cpu - before[1] - (now - call.start)
        counts, is_work = _pauses.setdefault(call.site, [0, 0, 0]), worked > max(_SLEEP_COST, _WORKING_SHARE * pause)
        counts[:] = counts[0] + 1, counts[1] + is_work, counts[2] + max(pause, 0) * (not is_work)
    if not has_succeeded:
        _failed[call.site] = now, cpu


def facts() -> list[tuple[object, ...]]:
    """Each polling call's name, file and line, with its counts."""
    return [(site.name, *site.source, *counts) for site, counts in _pauses.copy().items()]
