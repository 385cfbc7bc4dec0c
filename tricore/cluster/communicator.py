"""The engine's only calls to MPI. A job of one rank makes none, and needs no MPI library."""

import ctypes
import os
import weakref
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from time import perf_counter_ns
from typing import Any, TypeVar

import numpy as np

from tricore.cluster import failure, launcher, world
from tricore.errors import TricoreError
from tricore_instrumentation import record

T = TypeVar("T")


class Communicator:
    """A duplicate of the user's communicator, so that their messages and tricore's never meet."""

    def __init__(self, comm: Any = None) -> None:
        self.rank: int = comm.rank if comm else 0
        self.size: int = comm.size if comm else 1
        self.rank_on_node, self.ranks_on_node = 0, 1
        if self.size > 1:
            from mpi4py.util import pkl5

            self._mpi = _mpi()
            self._comm = pkl5.Intracomm(comm.Dup())  # It sends arrays of any size, and does not copy them.
            self._node = comm.Split_type(self._mpi.COMM_TYPE_SHARED)
            self.rank_on_node, self.ranks_on_node = self._node.rank, self._node.size
            _free_abandoned()
            _handles.append((weakref.ref(self), self._comm, self._node))

    # Halo messages. Between two ranks they are sent and received in one order, so they need no tags.

    def send(self, buffer: Any, peer: int) -> Any:
        return self._comm.Isend(buffer, peer)

    def receive(self, buffer: Any, peer: int) -> Any:
        return self._comm.Irecv(buffer, peer)

    @cached_property
    def is_cuda_aware(self) -> bool:
        return self.size > 1 and library()[1]

    def device_buffer(self, address: int, size: int) -> Any:
        return self._mpi.buffer.fromaddress(address, size)

    def finished(self, requests: Sequence[Any], wait: bool) -> list[int]:
        """Let MPI move the messages, and say which are done. A wait gives the core to anyone who needs it."""
        while not (done := self._mpi.Request.Testsome(requests)) and wait:
            os.sched_yield()
        return done or []

    # Collectives

    def _complete(self, request: Any) -> None:
        start = perf_counter_ns()
        self.finished([request], wait=True)
        record.current().charge("waiting", start)

    def barrier(self) -> None:
        if self.size > 1:
            self._complete(self._comm.Ibarrier())

    def reduce(self, ops: Sequence[str], values: Sequence[float]) -> list[float]:
        """Combine each value over the ranks by its "add", "maximum" or "minimum". NaN propagates."""
        if self.size == 1:
            return list(values)
        signs = np.array([-1.0 if op == "minimum" else 1.0 for op in ops])
        adds, mine = np.array([op == "add" for op in ops]), signs * values
        # MPI_MAX may drop a NaN, so whether there is one travels beside the value.
        sums, largest = mine.copy(), np.array([np.where(np.isnan(mine), 0, mine), np.isnan(mine)])
        for needed, buffer, op in (
            (adds.any(), sums, self._mpi.SUM),
            (not adds.all(), largest, self._mpi.MAX),
        ):
            if needed:
                self._complete(self._comm.Iallreduce(self._mpi.IN_PLACE, buffer, op))
        return list(map(float, np.where(adds, sums, np.where(largest[1], np.nan, signs * largest[0]))))

    def broadcast(self, value: T) -> T:
        """Rank 0's value."""
        return self._comm.bcast(value) if self.size > 1 else value

    def on_node(self, value: T) -> list[T]:
        """The values of the ranks that share this node."""
        return self._node.allgather(value) if self.size > 1 else [value]

    def collect(self, value: T, root: int | None = None) -> Iterator[T]:
        """Each rank's value in turn, on the root or on all ranks. Only one of them is in memory at a time."""
        if root is not None and root not in range(self.size):
            raise TricoreError(f"root is {root!r}, but must be None or a rank from 0 to {self.size - 1}.")
        self.barrier()  # The calls below do not yield the core while they wait for a late rank.
        if root not in (None, self.rank):
            self._comm.send(value, root)
            return
        for rank in range(self.size):
            if root is None and self.size > 1:
                yield self._comm.bcast(value, rank)
            else:
                yield value if rank == self.rank else self._comm.recv(source=rank)


#: MPI has only about two thousand communicators, and a finaliser may not free one.
_handles: list[tuple[weakref.ref[Communicator], Any, Any]] = []


def _free_abandoned() -> None:
    """Free the duplicates of communicators that the user has freed, and that no grid uses."""
    for _, *abandoned in [entry for entry in _handles if entry[0]() is None]:
        for comm in abandoned:
            comm.Free()
    _handles[:] = [entry for entry in _handles if entry[1]]


@cache
def _mpi() -> Any:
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
    elif (launcher.size() or 1) > 1:
        library = " ".join(MPI.Get_library_version().split()[:3])
        raise TricoreError(
            f"The launcher started {launcher.size()} processes, but MPI sees each as a job of its own: the launcher "
            f"does not belong to the library in use ({library}). Use that library's mpiexec, or `tricore run -n`."
        )
    return MPI


def library() -> tuple[str, bool]:
    """MPI's name and version, and whether it says that it takes device addresses, which is the only safe sign."""
    mpi = _mpi()
    name, version = mpi.get_vendor()
    query = getattr(ctypes.CDLL(mpi.__file__), "MPIX_Query_cuda_support", None)
    return f"{name} {'.'.join(map(str, version))}", bool(query and query())


@cache
def _key() -> int:
    return int(_mpi().Comm.Create_keyval())


_ALONE = Communicator()


def communicator(comm: Any = None) -> Communicator:
    """The cached communicator for one of mpi4py's, by default the whole job."""
    if comm is None:
        if launcher.rank() is None and not world.running_mpi():
            return _ALONE
        comm = _mpi().COMM_WORLD
    if not isinstance(comm, _mpi().Intracomm) or not comm:
        raise TricoreError(f"comm must be an mpi4py intracommunicator that this rank belongs to, not {comm!r}.")
    found: Communicator | None = comm.Get_attr(_key())
    if found is None:
        found = Communicator(comm)
        comm.Set_attr(_key(), found)
    return found
