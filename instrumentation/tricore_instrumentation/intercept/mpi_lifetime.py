"""Let the recorder initialise MPI before the program does, and finish before the program finalises it."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from wrapt import register_post_import_hook

_callbacks: list[Callable[[], object]] = []
#: Functions that are called with the reason when the program calls MPI_Abort.
before_abort: list[Callable[[str], None]] = []


@cache
def _patch(mpi: Any) -> None:
    finalize, init, init_thread = mpi.Finalize, mpi.Init, mpi.Init_thread

    @wraps(finalize)
    def end() -> None:
        while _callbacks:
            _callbacks.pop()()
        finalize()

    mpi.Finalize = end
    mpi.Init = lambda: None if mpi.Is_initialized() else init()
    mpi.Init_thread = lambda *level, **named: (
        mpi.Query_thread() if mpi.Is_initialized() else init_thread(*level, **named)
    )


def before_finalize(callback: Callable[[], object]) -> None:
    """Call `callback` when the program calls MPI.Finalize. Callbacks run in reverse order."""
    _callbacks.append(callback)
    register_post_import_hook(_patch, "mpi4py.MPI")
