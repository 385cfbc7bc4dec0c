"""The recorder: where each rank's time went, by region and by kind of work."""

from tricore_instrumentation.record import streams
from tricore_instrumentation.record.regions import Account, Kind, Region, counter, current, region, totals
from tricore_instrumentation.record.summary import Summary, summarise

__all__ = ["Account", "Kind", "Region", "Summary", "counter", "current", "region", "streams", "summarise", "totals"]
