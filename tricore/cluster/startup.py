"""Start MPI, when it is first needed."""

from functools import cache
from typing import Any

from tricore import settings
from tricore.cluster import failure, launcher, waits, world
from tricore.errors import TricoreError


@cache
def mpi() -> Any:
    """mpi4py's MPI module, running."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise TricoreError(
            f"Several ranks need an MPI library, and none could be loaded. {launcher.INSTALL_MPI}"
        ) from error
    if not MPI.Is_initialized():
        MPI.Init_thread()
    if MPI.COMM_WORLD.size > 1:
        failure.watch()
        settings.patience(), settings.timeout()  # A bad one is refused now, and not hours later.
        waits.leave_at_end(MPI)
    elif (launcher.size() or 1) > 1:
        library = " ".join(MPI.Get_library_version().split()[:3])
        raise TricoreError(
            f"The launcher started {launcher.size()} processes, but MPI sees each as a job of its own: the launcher "
            f"does not belong to the library in use ({library}). Use that library's mpiexec, or `tricore run -n`."
        )
    return MPI


def whole_job() -> Any:
    """COMM_WORLD, or None for a process that has no launcher and has not started MPI."""
    return None if launcher.rank() is None and not world.running_mpi() else mpi().COMM_WORLD
