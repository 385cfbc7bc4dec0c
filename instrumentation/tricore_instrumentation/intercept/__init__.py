"""Record the calls of a program that knows nothing of tricore."""

from collections.abc import Callable, Sequence
from functools import partial

from tricore_instrumentation.intercept import allocations, functions, hdf5, patches
from tricore_instrumentation.intercept.patches import rehearse

__all__ = ["rehearse", "start", "stop"]


def _watch_mpi(before_finalize: Callable[[], None], _: object) -> None:
    from tricore_instrumentation.intercept import mpi

    mpi.watch_methods()
    mpi.watch_life(before_finalize)


def start(patterns: Sequence[str], with_allocations: bool, before_finalize: Callable[[], None]) -> None:
    """A library is patched when the program imports it, and no sooner."""
    from wrapt import register_post_import_hook

    register_post_import_hook(partial(_watch_mpi, before_finalize), "mpi4py.MPI")
    register_post_import_hook(hdf5.watch, "h5py")
    if with_allocations:
        allocations.watch()
    if patterns:
        functions.watch(patterns)


def stop() -> None:
    functions.stop()
    patches.undo()
