"""Record the calls of a program that knows nothing of tricore."""

from collections.abc import Sequence
from importlib import import_module

from wrapt import register_post_import_hook

from tricore_instrumentation.intercept import allocations, functions, hdf5, patches
from tricore_instrumentation.intercept.life import before_finalize
from tricore_instrumentation.intercept.patches import rehearse

__all__ = ["before_finalize", "rehearse", "start", "stop"]


def start(patterns: Sequence[str], with_allocations: bool) -> None:
    """A library is patched when the program imports it, and no sooner."""
    register_post_import_hook(lambda _: import_module(f"{__name__}.mpi").watch_methods(), "mpi4py.MPI")
    register_post_import_hook(hdf5.watch, "h5py")
    if with_allocations:
        allocations.watch()
    if patterns:
        functions.watch(patterns)


def stop() -> None:
    functions.stop()
    patches.undo()
