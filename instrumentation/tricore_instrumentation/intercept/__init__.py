"""Record the calls of a program that knows nothing of tricore."""

from collections.abc import Sequence
from importlib import import_module

from wrapt import register_post_import_hook

from tricore_instrumentation.intercept import allocations, functions, hdf5, patches
from tricore_instrumentation.intercept.mpi_lifetime import before_abort, before_finalize
from tricore_instrumentation.intercept.patches import failures

__all__ = ["before_abort", "before_finalize", "failures", "start_libraries", "start_python", "stop"]


def start_libraries() -> None:
    """A library is patched when the program imports it, and no sooner."""
    register_post_import_hook(lambda _: import_module(f"{__name__}.mpi").watch_methods(), "mpi4py.MPI")
    register_post_import_hook(hdf5.watch, "h5py")


def start_python(patterns: Sequence[str], with_allocations: bool) -> None:
    if with_allocations:
        allocations.watch()
    if patterns:
        functions.watch(patterns)


def stop() -> None:
    functions.stop()
    patches.undo()
