"""Note each region's allocations, as tracemalloc sees them: Python's objects and NumPy's arrays."""

import threading
import tracemalloc
from time import perf_counter_ns

from tricore_instrumentation.intercept.patches import replace
from tricore_instrumentation.record.annotations import Region
from tricore_instrumentation.record.sites import per_thread
from tricore_instrumentation.record.timeline import Mark


def watch() -> None:
    """tracemalloc has one peak for the process, so only the main thread's regions are followed."""
    enter, leave = Region.__enter__, Region.__exit__
    levels: list[list[int]] = []  # For each open region, the bytes held as it was entered, and the most since.

    def held() -> int:
        now, peak = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        for level in levels:
            level[1] = max(level[1], peak)
        return now

    def __enter__(region: Region) -> None:  # Region.find skips frames with this name.
        enter(region)
        if threading.current_thread() is threading.main_thread():
            levels.append([held()] * 2)

    def leaving(region: Region, *error: object) -> None:
        if levels and threading.current_thread() is threading.main_thread():
            now, (start, peak), thread = held(), levels.pop(), per_thread.thread
            thread.track.mark(Mark.ALLOCATION, perf_counter_ns(), thread.site.number, 0, now - start, peak - start)
        leave(region)

    tracemalloc.start()
    replace(Region, "__enter__", __enter__)
    replace(Region, "__exit__", leaving)
