"""One rank's failure ends the whole job, with one message.

A failed rank cannot ask the others, who may be waiting or computing, whether they have failed too. So rank 0
reports and aborts at once, and any other first waits a little, the longer the higher its number. The lowest
failed rank is then the only one to speak.
"""

import os
import sys
import time
import traceback
from contextlib import suppress
from functools import cache
from types import TracebackType
from typing import Any, NoReturn

from tricore.cluster import launcher
from tricore.cluster.exits import on_uncaught_exit
from tricore.errors import TricoreError

BAD_INPUT, FAILED = 2, 1
_SHORTEST_WAIT, _LONGEST_WAIT = 1.0, 3.0
#: Time for the launcher to pass the message on, before the abort cuts its pipes.
_DELIVERY = 0.1


def running_mpi() -> Any:
    """mpi4py's MPI module if MPI is running in this process, else None."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi and mpi.Is_initialized() and not mpi.Is_finalized() else None


def place() -> tuple[int, int]:
    if mpi := running_mpi():
        return mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size
    rank = launcher.rank() or 0
    return rank, launcher.size() or rank + 1


def end_job(message: str, status: int) -> NoReturn:
    rank, size = place()
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    if rank:
        time.sleep(_SHORTEST_WAIT + (_LONGEST_WAIT - _SHORTEST_WAIT) * rank / size)
    if message:
        sys.stderr.write(f"{f'[rank {rank}] ' if rank else ''}{message.rstrip()}\n")
        sys.stderr.flush()
    if size == 1:
        sys.exit(status)
    time.sleep(_DELIVERY)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # The library would add a message of its own.
    try:
        from mpi4py import MPI  # Ranks that have not failed may be waiting for this one to start MPI.

        if running_mpi():
            MPI.COMM_WORLD.Abort(status)
    finally:
        os._exit(status)


def fail(error: BaseException) -> NoReturn:
    """End the job because of an exception that nothing else will handle."""
    if isinstance(error, TricoreError):
        end_job(f"tricore: {_users_line(error)}{error}", BAD_INPUT)
    if isinstance(error, KeyboardInterrupt):
        end_job("tricore: interrupted.", 130)
    if isinstance(error, SystemExit):
        _exit_with(error.code)
    end_job("".join(traceback.format_exception(error)), FAILED)


def _users_line(error: BaseException) -> str:
    """The line of the user's script that an error came from, since no traceback is shown."""
    frames = [
        (f, line) for f, line in traceback.walk_tb(error.__traceback__) if f.f_globals.get("__name__") == "__main__"
    ]
    scripts = [
        (f, line) for f, line in frames if f.f_code.co_filename.endswith(".py") and not f.f_globals.get("__package__")
    ]
    return f"{scripts[-1][0].f_code.co_filename}:{scripts[-1][1]}: " if scripts else ""


def _exit_with(code: object) -> NoReturn:
    if not isinstance(code, int):
        end_job(str(code), FAILED)
    end_job(f"tricore: a rank exited with status {code}, which ends the job." if place()[1] > 1 else "", code)


@cache
def watch() -> None:
    """From now on, an uncaught exception or a non-zero exit ends a job of several ranks."""

    def hook(_: type[BaseException], error: BaseException, __: TracebackType | None) -> None:
        fail(error)

    sys.excepthook = hook
    on_uncaught_exit(_exit_with)
