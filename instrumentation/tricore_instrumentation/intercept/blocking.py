"""Find whom the main thread's present MPI call waits for. A call is marked only as it returns, and may never do so."""

import sys
import threading
from collections.abc import Sequence

from tricore_instrumentation.intercept.patches import Call

#: For the handle of each communicator but the whole job's, its peers' ranks in the whole job.
peers_by_handle: dict[int, Sequence[int]] = {}


def _present_call() -> Call | None:
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and frame.f_code is not Call.run.__code__:
        frame = frame.f_back
    return frame.f_locals.get("self") if frame else None


def awaited() -> list[int]:
    """The ranks that could end the call, or none if that is any rank, or is not known.

    It runs on another thread, so it makes no MPI call.
    """
    call, mpi = _present_call(), sys.modules.get("mpi4py.MPI")
    if not (call and mpi and "self" in call and isinstance(call["self"], mpi.Comm)):
        return []
    peers = peers_by_handle.get(call["self"].handle)
    given = [call[name] for name in ("source", "dest") if name in call and hasattr(call[name], "__index__")]
    peer = next((int(own) for own in given if own != mpi.PROC_NULL), mpi.ANY_SOURCE)
    if peer < 0:
        return list(peers or ())
    return [peer] if peers is None else list(peers[peer : peer + 1])
