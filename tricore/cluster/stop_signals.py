"""Turn a scheduler's signal to any rank into an orderly stop of all ranks, between two time steps."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

import numpy as np

from tricore.cluster import failure, termination, world
from tricore.cluster.communicator import Communicator, communicator
from tricore.cluster.startup import mpi
from tricore_instrumentation.record.sites import unrecorded

_IDLE = 0.002

#: The signal that this rank has had and not yet acted on, or 0.
_received = 0
_forwarders: list["_SignalForwarder"] = []


class Stopped(SystemExit):
    """A signal has stopped the run. If nothing catches it, the program ends in good order, with status 75."""

    def __init__(self, message: str) -> None:
        super().__init__(failure.STOPPED)
        self._message = message

    def __str__(self) -> str:
        return self._message


def _note(number: int, _: object = None) -> None:
    global _received
    _received = number


@contextmanager
def catching() -> Iterator[None]:
    """Inside this `with`, stop signals are only noted. Off the main thread, Python does not allow that."""
    with ExitStack() as stack:
        stack.callback(termination.watch)
        for number in termination.SIGNALS if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, _note) or signal.SIG_DFL)
            signal.siginterrupt(number, False)  # Not every MPI or file system expects a call to be interrupted.
        yield


def _stop_catching() -> None:
    """Restore the default in a forked child. It never polls, so a pool's `terminate` would wait for ever."""
    for number in termination.SIGNALS:
        if signal.getsignal(number) is _note:
            signal.signal(number, signal.SIG_DFL)


os.register_at_fork(after_in_child=_stop_catching)


def pending() -> int:
    """The signal that this rank knows of, or 0."""
    for forwarder in _forwarders:
        forwarder.forward()
    return _received


def stop(ranks: Communicator, message: str) -> NoReturn:
    """Raise `Stopped`, and print the message once. All of `ranks` call it."""
    if not _forwarders:
        _note(0)
        failure.is_stopping = ranks.size == world.size()
        if ranks.rank == 0:
            print(f"tricore: {message}", file=sys.stderr, flush=True)
    raise Stopped(message)


@contextmanager
def together(comm: Any) -> Iterator[None]:
    """Forward signals among the groups of `comm` inside this `with`. If one is stopped, all raise `Stopped`."""
    ranks, message = communicator(comm), ""
    with catching():
        _forwarders.append(forwarder := _SignalForwarder(mpi().COMM_WORLD if comm is None else comm))
        try:
            yield
        except Stopped as stopped:
            message = str(stopped)
        finally:
            _forwarders.pop()
        forwarder.close(ranks)
        if messages := [*filter(None, ranks.collect(message))]:
            stop(ranks, messages[0])


class _SignalForwarder:
    """Forwards a signal through rank 0, with no collective. Rank 0 and each other rank exchange one message."""

    def __init__(self, comm: Any) -> None:
        with unrecorded():
            self._comm = comm.Dup()
            self._peers = range(1, comm.size) if comm.rank == 0 else range(1)
            self._heard, self._told = np.zeros((len(self._peers), 1), np.int32), np.zeros(1, np.int32)
            self._receives = list(map(self._comm.Irecv, self._heard, self._peers))
        self._sends: list[Any] = []

    def forward(self, is_last: bool = False) -> None:
        with unrecorded():
            for arrived in mpi().Request.Testsome(self._receives) or ():
                _note(_received or int(self._heard[arrived, 0]))
            if (_received or is_last) and not self._sends:
                self._told[0] = _received
                self._sends = [self._comm.Isend(self._told, peer) for peer in self._peers]

    def close(self, ranks: Communicator) -> None:
        """Wait until all ranks are done, and keep forwarding signals meanwhile."""

        def meanwhile() -> None:
            self.forward()
            time.sleep(_IDLE)

        ranks.barrier("the end of all groups' work", meanwhile)
        self.forward(is_last=True)
        with unrecorded():
            mpi().Request.Waitall(self._receives + self._sends)
            self._comm.Free()
