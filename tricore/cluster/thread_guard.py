"""Keep two Python threads from using one communicator at once.

On one rank, threads can take turns. On several, each rank could order the turns differently, so the job is ended.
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
    """End the job. An exception would stop only this thread, and the other might pair with the wrong calls."""
    with _reporting:
        failure.end_job(
            f"tricore: two Python threads of rank {world.rank()} use tricore at once, on the same ranks"
            f"{failure.place()}. Other ranks could take their calls in another order. Use one thread at a time, or "
            "give each thread's grids a communicator of their own, with comm=MPI.COMM_WORLD.Dup(), on the CPU.",
            failure.BAD_INPUT,
        )
