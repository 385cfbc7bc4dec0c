"""Calls that an exception has left queued in a batch. They run at the thread's next call of tricore.

They cannot run as the exception propagates, because other ranks may not have raised it, and would never join in. A rank
that does not catch the exception makes no next call, and ends the job with its own message.
"""

import atexit
import os
from collections.abc import Callable
from functools import cache
from threading import get_ident

from tricore.cluster import failure, world

#: For each queue, the thread that left it, and what runs it.
queues: dict[object, tuple[int, Callable[[], None]]] = {}


def add(queue: object, run: Callable[[], None]) -> None:
    queues[queue] = get_ident(), run
    if world.size() > 1:
        _run_at_exit()


def run(of_all_threads: bool = False) -> None:
    for queue, (thread, run_queue) in queues.copy().items():
        if (of_all_threads or thread == get_ident()) and queues.pop(queue, None) is not None:
            run_queue()


def run_at_end() -> None:
    """Run all threads' postponed calls as the program ends, since other ranks may be waiting for their messages."""
    try:
        run(of_all_threads=True)
    except Exception as error:
        failure.fail(error)


@cache
def _run_at_exit() -> None:
    """Register the exit handler. Handlers run last to first, so it runs before the thread team is stopped."""
    process = os.getpid()

    @atexit.register
    def at_exit() -> None:
        if os.getpid() == process and world.running_mpi():
            run_at_end()
