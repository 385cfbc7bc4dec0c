"""The recorder. It imports no NumPy, so a recorded program can still set that up before it does."""

from tricore_instrumentation.record import streams, timeline
from tricore_instrumentation.record.annotations import counter, region
from tricore_instrumentation.record.sites import Kind, Site, current, totals
from tricore_instrumentation.record.summary import Summary, summarise
from tricore_instrumentation.record.sweeps import draw_sweeps

__all__ = [
    "Kind",
    "Site",
    "Summary",
    "counter",
    "current",
    "draw_sweeps",
    "region",
    "streams",
    "summarise",
    "timeline",
    "totals",
]
