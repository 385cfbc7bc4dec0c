"""Record the mpi4py, h5py and Python calls of a program that knows nothing of tricore.

`patches` wraps a library's method in a watcher: a function that runs the call and marks what it did. `mpi` lists the
watcher of each mpi4py method. For another library, write a module like `hdf5` and add it to `start_libraries`.
"""

from collections.abc import Sequence
from importlib import import_module

from wrapt import register_post_import_hook

from tricore_instrumentation.intercept import allocations, functions, hdf5, patches
from tricore_instrumentation.intercept.mpi_lifetime import before_abort, before_finalize
from tricore_instrumentation.intercept.patches import failures

__all__ = ["before_abort", "before_finalize", "failures", "start_libraries", "start_python", "stop"]


def start_libraries() -> None:
    """Arrange for each library to be patched when the program imports it."""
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
