"""Keep Python threads apart. On one rank they take turns; on several, two at once end the job.

Turns would not do on several ranks, since each rank would give them in another order.
"""

import threading
from contextlib import AbstractContextManager
from typing import Any

from tricore.cluster import failure, world

Lock = AbstractContextManager[Any]

_reporting = threading.Lock()


class OneThread:
    """A `with` that ends the job if another thread holds any of these reentrant locks."""

    def __init__(self, *locks: Any) -> None:
        self.locks = locks

    def __enter__(self) -> None:
        for lock in self.locks:
            if not lock.acquire(False):
                _end_job()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        for lock in self.locks:
            lock.release()


def _end_job() -> None:
    """An exception would end only this thread, and the other might go on with the wrong partners on other ranks."""
    with _reporting:
        failure.end_job(
            f"tricore: two Python threads of rank {world.rank()} use tricore at once, on the same ranks"
            f"{failure.place()}. Other ranks could take their calls in another order. Use one thread at a time, or "
            "give each thread's grids a communicator of their own, with comm=MPI.COMM_WORLD.Dup(), on the CPU.",
            failure.BAD_INPUT,
        )
