"""`tc.summary`, `tc.region` and `tc.counter`: what users see of the recorder."""

from typing import Any

from tricore.cluster import postponed_calls
from tricore.cluster.communicator import communicator
from tricore_instrumentation.record import Summary, counter, region, summarise, totals

__all__ = ["counter", "region", "summary"]


def summary(comm: Any = None) -> Summary:
    """Rates per kernel, and time computing, packing and waiting, since the program began. Print it to read it.

    It is collective over `comm`, by default the whole job, and the same on every rank.
    """
    ranks = communicator(comm)
    postponed_calls.run()
    everyone = list(ranks.collect(totals(), root=0))
    return ranks.broadcast(summarise(everyone or [totals()]))
