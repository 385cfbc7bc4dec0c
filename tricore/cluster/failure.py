"""End the whole job when one rank fails, with one message.

A failed rank cannot ask the others whether they have failed too, since they may be waiting or computing. So rank 0
reports and aborts at once, and any other rank first sleeps, longer the higher its number. Only the lowest failed rank
gets to print its message.
"""

import gc
import io
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FrameType, TracebackType
from typing import NoReturn

from tricore.cluster import world
from tricore.cluster.exit_status import on_uncaught_exit
from tricore.errors import NumericalError, TricoreError

BAD_INPUT, FAILED, INTERRUPTED, STOPPED = 2, 1, 130, 75
_SHORTEST_WAIT, _LONGEST_WAIT = 1.0, 3.0
#: Time for the launcher to pass the message on, before the abort cuts its pipes.
_DELIVERY = 0.1
#: Functions to call with the reason, as this rank fails.
failure_hooks: list[Callable[[str], None]] = []
#: Whether all ranks have agreed to exit with the status STOPPED, so that none needs to be aborted.
is_stopping = False


def end_job(message: str, status: int) -> NoReturn:
    rank, size = world.rank(), world.size()
    run_failure_hooks(message.strip().rpartition("\n")[2])
    if size > 1:
        flush_open_files()
    wait_for_lower_ranks()
    with suppress(OSError, ValueError):
        sys.stderr.write(f"{f'[rank {rank}] ' if rank else ''}{message.rstrip()}\n")
        sys.stderr.flush()
    if size == 1:
        sys.exit(status)
    abort(status)


def run_failure_hooks(reason: str) -> None:
    for hook in failure_hooks:
        hook(reason)


def flush_open_files() -> None:
    """Flush Python's open files, since an abort skips the interpreter's shutdown."""
    for file in gc.get_objects():
        if type(file) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError):
                file.flush()


def wait_for_lower_ranks() -> None:
    if rank := world.rank():
        time.sleep(_SHORTEST_WAIT + (_LONGEST_WAIT - _SHORTEST_WAIT) * rank / world.size())


def abort(status: int) -> NoReturn:
    time.sleep(_DELIVERY)
    world.abort(status)


def _is_script(frame: FrameType) -> bool:
    names = frame.f_globals
    is_main = names.get("__name__") == "__main__" and not names.get("__package__")
    return is_main and frame.f_code.co_filename.endswith(".py")


def place() -> str:
    """Where the user's script is now, in brackets; or nothing, if there is no script."""
    places = (f" ({f.f_code.co_filename}:{n})" for f, n in traceback.walk_stack(sys._getframe()) if _is_script(f))
    return next(places, "")


def fail(error: BaseException) -> NoReturn:
    """End the job because of an exception that nothing else will handle."""
    if isinstance(error, KeyboardInterrupt):
        end_job("tricore: interrupted.", INTERRUPTED)
    if isinstance(error, TricoreError):
        # No traceback is printed, so name the script's line in the message.
        places = [f"{f.f_code.co_filename}:{n}: " for f, n in traceback.walk_tb(error.__traceback__) if _is_script(f)]
        end_job(f"tricore: {''.join(places[-1:])}{error}", FAILED if isinstance(error, NumericalError) else BAD_INPUT)
    end_job("".join(traceback.format_exception(error)), FAILED)


def _exit_with(code: object) -> None:
    if is_stopping and code == STOPPED:
        return
    if isinstance(code, int):
        end_job(f"tricore: a rank exited with status {code}, which ends the job.", code % 256 or FAILED)
    end_job(str(code), FAILED)


@cache
def watch() -> None:
    """From now on, an uncaught exception or a non-zero exit ends a job of several ranks."""

    def hook(_: type[BaseException], error: BaseException, __: TracebackType | None) -> None:
        fail(error)

    sys.excepthook = hook
    on_uncaught_exit(_exit_with)
