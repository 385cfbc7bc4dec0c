"""Threads that the program does not see. It may join all that `threading.enumerate` lists, and these never end."""

import _thread
from collections.abc import Callable
from threading import Event

#: The system's numbers for them.
numbers: set[int] = set()


def start(work: Callable[[], None]) -> Event:
    """The event is set when the work has returned."""
    started, ended = Event(), Event()

    def run() -> None:
        numbers.add(_thread.get_native_id())
        started.set()
        try:
            work()
        finally:
            ended.set()

    _thread.start_new_thread(run, ())
    started.wait()
    return ended
