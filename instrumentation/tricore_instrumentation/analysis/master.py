"""Recognise a master-worker program. A master waits by design, so its waiting is not a load imbalance."""

import numpy as np

from tricore_instrumentation.analysis.results import Master
from tricore_instrumentation.analysis.wait_states import KINDS
from tricore_instrumentation.reader.model import Record, Table
from tricore_instrumentation.reader.site_costs import sums

#: A master waits for at least this share of the time from its first message to its last.
_IDLE_SHARE = 0.7


def find_master(record: Record, wait_states: Table) -> Master | None:
    """The rank that is one end of every message, exchanges them with several workers, and mostly waits."""
    senders, receivers = record.messages["sender"], record.messages["receiver"]
    if not len(senders):
        return None
    waits = wait_states[wait_states["kind"] != KINDS.index("collective")]
    waiting = sums(record.track_ranks[waits["track"]], waits["counted"] / 1e9, record.ranks)
    seconds = np.ptp(np.maximum(record.messages["start"], record.messages["end"])) / 1e9
    for rank in {int(senders[0]), int(receivers[0])}:
        if waiting[rank] >= _IDLE_SHARE * seconds and ((senders == rank) | (receivers == rank)).all():
            workers = np.intersect1d(receivers[senders == rank], senders[receivers == rank])
            if len(workers) >= max(2, record.ranks // 2):
                return Master(rank, float(waiting[rank]))
    return None
