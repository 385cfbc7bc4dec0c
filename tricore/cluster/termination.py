"""End the job promptly on SIGTERM or SIGUSR1, where no `Checkpoint` is there to stop it between two steps.

Python runs a handler only on the main thread and between bytecodes, which may be minutes away in BLAS or MPI. So the
handler is machine code, and wakes two threads. One closes the record, removes unfinished files and ends the job. The
other never needs the GIL, and ends the process a few seconds later if a native call is still holding the GIL.

The `signal` module is not told of this handler, and goes on reporting SIG_DFL. So a program that sets its own handler
only in place of the default, or that calls the one it replaced, behaves as it would without tricore.
"""

import atexit
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_char_p, c_int, c_size_t, c_void_p, pythonapi
from functools import cache
from pathlib import Path

from tricore.cluster import failure, world
from tricore_instrumentation import background, drafts
from tricore_instrumentation.record.native import Library

SIGNALS = (signal.SIGTERM, signal.SIGUSR1)
#: Seconds: between polls for another rank's stop; to wait for all records to close; and until the process is killed.
_POLL_EVERY, _LONGEST_CLOSING, _DEADLINE = 0.5, 2.0, 5
_TOO_BUSY = b"tricore: The run was stopped by a signal, in a call that holds the GIL. Any record of it breaks off.\n"

_get_handler = PYFUNCTYPE(c_void_p, c_int)(("PyOS_getsig", pythonapi))
_set_handler = PYFUNCTYPE(c_void_p, c_int, c_void_p)(("PyOS_setsig", pythonapi))
_call_on_main_thread = PYFUNCTYPE(c_int, c_void_p, c_void_p)(("Py_AddPendingCall", pythonapi))
_wait_for_ever = CFUNCTYPE(c_int, c_void_p)(lambda _: threading.Event().wait())

#: The thread that ends the job takes this lock first, so `with not_ending:` delays a stop, up to the deadline.
not_ending = threading.Lock()


def watch(record: Path | None = None) -> None:
    """From now on, the signals end the job, unless the program has its own handler or ignores them.

    The ranks of a job with a `record` use that folder to tell each other, so that all can close their files.
    """
    if threading.current_thread() is not threading.main_thread():  # Handlers are the main thread's to set.
        return
    watcher = _watcher()
    if record and world.size() > 1:
        watcher.share_through(record.absolute() / ".stopping")
    for number in SIGNALS:
        if _get_handler(number) is None:
            _set_handler(number, watcher.handler)
            signal.siginterrupt(number, False)


class _Watcher:
    def __init__(self) -> None:
        self._process = os.getpid()
        self._pipe, writing_end = os.pipe()
        ends = {"reading_end": self._pipe, "writing_end": writing_end}
        library = Library("signals.ll", {"process": self._process, **ends})
        self.handler = library.address("handle")
        enforce = CFUNCTYPE(None, c_int, c_char_p, c_size_t, c_int)(library.address("enforce_deadline"))
        _start(lambda: enforce(_DEADLINE, _TOO_BUSY, len(_TOO_BUSY), failure.STOPPED))
        #: A folder that appears when any rank is stopped. Each rank adds a file to it, once its record is closed.
        self._stop_folder: Path | None = None
        _start(self._wait_for_signal)
        atexit.register(self._hold_if_ending)

    def share_through(self, folder: Path) -> None:
        self._stop_folder = folder
        _start(lambda: self._wait_for_others(folder))

    def _hold_if_ending(self) -> None:
        """Keep the interpreter, and with it the thread that is ending the job, alive until that is done."""
        if os.getpid() == self._process:
            with not_ending:
                pass

    def _wait_for_signal(self) -> None:
        with suppress(OSError, ValueError):  # The program may close every descriptor.
            [number] = os.read(self._pipe, 1)
            self._end_job(signal.Signals(number))

    def _wait_for_others(self, folder: Path) -> None:
        while True:
            time.sleep(_POLL_EVERY)
            for name in _listed(folder)[:1]:
                self._end_job(signal.Signals[name.partition("-")[0]])

    def _end_job(self, number: signal.Signals) -> None:
        not_ending.acquire()  # It is never released.
        reason, rank, size = f"stopped by {number.name}", world.rank(), world.size()
        try:
            failure.run_failure_hooks(f"it was {reason}")
            failure.flush_open_files()
            # Block the main thread only now, since it might hold a lock that the lines above need.
            _call_on_main_thread(_wait_for_ever, None)
            for draft in drafts.unfinished.copy():
                with suppress(OSError):
                    draft.unlink()
            if _is_pool_worker():  # A pool dismisses its workers with SIGTERM, so end silently, by the signal.
                _set_handler(number, None)
                os.kill(self._process, number)
            self._wait_for_records(f"{number.name}-{rank}", rank, size)
            failure.wait_for_lower_ranks()
            message = f"tricore: The run was {reason}. It has no checkpoint here, so what is unfinished is not kept.\n"
            os.write(2, message.encode())
        finally:
            if size > 1:
                failure.abort(failure.STOPPED)
            os._exit(failure.STOPPED)

    def _wait_for_records(self, name: str, rank: int, size: int) -> None:
        """Have rank 0 wait until all ranks have closed their records, since its abort kills them."""
        if not (folder := self._stop_folder):
            return
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
            (folder / name).touch()
        end = time.monotonic() + _LONGEST_CLOSING
        while time.monotonic() < end and (rank or len(_listed(folder)) < size):
            time.sleep(0.05)
        if rank == 0:
            shutil.rmtree(folder, ignore_errors=True)


_watcher = cache(_Watcher)


def _is_pool_worker() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.parent_process())


def _start(work: Callable[[], None]) -> None:
    def unsignalled() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # They would interrupt its waits.
        work()

    background.start(unsignalled)


def _listed(folder: Path) -> list[str]:
    try:
        return [path.name for path in folder.iterdir()]
    except OSError:
        return []
