"""The engine's only calls to MPI. A job of one rank makes none, and needs no MPI library."""

import ctypes
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np

from tricore.cluster.startup import mpi, whole_job
from tricore.errors import TricoreError
from tricore_instrumentation import record

T = TypeVar("T")


def _waiting(name: str) -> record.Site:
    return record.current().child("waiting", name)


class Communicator:
    """A duplicate of the user's communicator, so that their messages and tricore's never meet."""

    def __init__(self, comm: Any = None) -> None:
        self.rank: int = comm.rank if comm else 0
        self.size: int = comm.size if comm else 1
        self.rank_on_node, self.ranks_on_node = 0, 1
        if self.size > 1:
            from mpi4py.util import pkl5

            self._mpi = mpi()
            with _waiting("communicator"):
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

    def barrier(self) -> None:
        if self.size > 1:
            with _waiting("barrier"):
                self.finished([self._comm.Ibarrier()], wait=True)

    def _timed(self, name: str, collective: Callable[..., T], *arguments: Any) -> T:
        with _waiting(name):
            return collective(*arguments)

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
                with _waiting("reduce"):
                    self.finished([self._comm.Iallreduce(self._mpi.IN_PLACE, buffer, op)], wait=True)
        return list(map(float, np.where(adds, sums, np.where(largest[1], np.nan, signs * largest[0]))))

    def broadcast(self, value: T) -> T:
        """Rank 0's value."""
        return self._timed("broadcast", self._comm.bcast, value) if self.size > 1 else value

    def trade(self, values: list[T]) -> list[T]:
        """Give each rank its own item of `values`, and return the item that each has for this rank."""
        self.barrier()  # The call below does not yield the core while it waits for a late rank.
        return self._timed("trade", self._comm.alltoall, values) if self.size > 1 else values

    def on_node(self, value: T) -> list[T]:
        """The values of the ranks that share this node."""
        return self._timed("gather", self._node.allgather, value) if self.size > 1 else [value]

    def collect(self, value: T, root: int | None = None) -> Iterator[T]:
        """Each rank's value in turn, on the root or on all ranks. Only one of them is in memory at a time."""
        if root is not None and root not in range(self.size):
            raise TricoreError(f"root is {root!r}, but must be None or a rank from 0 to {self.size - 1}.")
        self.barrier()  # The calls below do not yield the core while they wait for a late rank.
        if root not in (None, self.rank):
            self._timed("gather", self._comm.send, value, root)
            return
        for rank in range(self.size):
            if root is None and self.size > 1:
                yield self._timed("gather", self._comm.bcast, value, rank)
            else:
                yield value if rank == self.rank else self._timed("gather", self._comm.recv, None, rank)


#: MPI has only about two thousand communicators, and a finaliser may not free one.
_handles: list[tuple[weakref.ref[Communicator], Any, Any]] = []


def _free_abandoned() -> None:
    """Free the duplicates of communicators that the user has freed, and that no grid uses."""
    for _, *abandoned in [entry for entry in _handles if entry[0]() is None]:
        for comm in abandoned:
            comm.Free()
    _handles[:] = [entry for entry in _handles if entry[1]]


def library() -> tuple[str, bool]:
    """MPI's name and version, and whether it says that it takes device addresses, which is the only safe sign."""
    name, version = mpi().get_vendor()
    query = getattr(ctypes.CDLL(mpi().__file__), "MPIX_Query_cuda_support", None)
    return f"{name} {'.'.join(map(str, version))}", bool(query and query())


@cache
def _key() -> int:
    return int(mpi().Comm.Create_keyval())


_ALONE = Communicator()


def communicator(comm: Any = None) -> Communicator:
    """The cached communicator for one of mpi4py's, by default the whole job."""
    if comm is None and (comm := whole_job()) is None:
        return _ALONE
    if not isinstance(comm, mpi().Intracomm) or not comm:
        raise TricoreError(f"comm must be an mpi4py intracommunicator that this rank belongs to, not {comm!r}.")
    found: Communicator | None = comm.Get_attr(_key())
    if found is None:
        found = Communicator(comm)
        comm.Set_attr(_key(), found)
    return found
