"""The job as a whole, whether or not MPI has started: this process's place in it, and how to stop it."""

import os
import re
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from tricore.cluster import launcher


def running_mpi() -> Any:
    """mpi4py's MPI module if MPI is running in this process, else None."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi and mpi.Is_initialized() and not mpi.Is_finalized() else None


def rank() -> int:
    """This process's rank, from MPI or the launcher. They differ only if the launcher belongs to another MPI."""
    return max(int(mpi.COMM_WORLD.rank) if (mpi := running_mpi()) else 0, launcher.rank() or 0)


def size() -> int:
    return max(int(mpi.COMM_WORLD.size) if (mpi := running_mpi()) else rank() + 1, launcher.size() or 1)


def abort(status: int) -> NoReturn:
    """Stop every rank, quietly."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # The library would add a message of its own.
    if (mpi := running_mpi()) and mpi.COMM_WORLD.size == size():
        with suppress(OSError):  # MPICH removes its shared memory only in MPI_Finalize.
            for segment in set(re.findall(r"/dev/shm/mpich_shm_\w+$", Path("/proc/self/maps").read_text(), re.M)):
                Path(segment).unlink(missing_ok=True)
        mpi.COMM_WORLD.Abort(status)
    # Starting MPI to abort it would wait for ranks that may never start it. Other launchers stop the job when a
    # process fails; MPICH's leaves the rest waiting in MPI_Init, unless told so in its own protocol, PMI.
    with suppress(KeyError, ValueError, OSError):
        descriptor = int(os.environ["PMI_FD"])
        if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            os.write(descriptor, f"cmd=abort exitcode={status}\n".encode())
            os.read(descriptor, 1)  # No answer comes. Exiting first would race with the launcher's own exit status.
    os._exit(status)
