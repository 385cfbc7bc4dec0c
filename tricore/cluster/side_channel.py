"""A side channel beside each communicator, on which a rank that has waited long tells those that it waits for.

A note is sent synchronously, and a rank reads notes only while it waits too. So one that stays unread shows who is
late. One that is read may show, by counts that only ever grow, that the wait can never end.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any, NamedTuple

from tricore.cluster import failure
from tricore.cluster.disagreement import History, Position, explained
from tricore.cluster.world import running_mpi

#: In a collective, each rank watches so many that follow it. All of them would take a message for every pair.
_WATCHED = 8
_NOTE, _LAST_POSITION = 0, 1
THE_END = "the end of the program"


class Standing(NamedTuple):
    """Where a rank is, in what it does together with one other."""

    collective: str | None
    """The one that it waits in, if any."""
    collectives: int
    """Those that it has begun."""
    sent: int
    received: int
    """Messages that it has begun to send to the other, and to receive from it."""
    has_ended: bool


def is_hopeless(waiter: Standing, other: Standing) -> bool:
    """Whether a rank waits for what the other will never do. Its own standing may be out of date."""
    if waiter.has_ended:
        return False
    if waiter.collective and waiter.collectives == other.collectives:
        return other.collective not in (None, waiter.collective)
    if waiter.collective:
        return other.has_ended and other.collectives < waiter.collectives
    is_held = other.has_ended or (other.collective is not None and other.collectives > waiter.collectives)
    return is_held and (waiter.sent > other.received or waiter.received > other.sent)


class Line:
    def __init__(self, comm: Any, history: History) -> None:
        """`comm` becomes its own."""
        self._comm, self.history = comm, history
        self.collectives = 0
        self.sent, self.received = defaultdict[int, int](int), defaultdict[int, int](int)
        self.is_closing = self.is_quiet = False
        self._unread: dict[int, tuple[Any, float]] = {}
        self._closing = self._close()

    def standing(self, peer: int, collective: str | None, has_ended: bool) -> Standing:
        return Standing(collective, self.collectives, self.sent.get(peer, 0), self.received.get(peer, 0), has_ended)

    def in_job(self, peers: list[int]) -> list[int]:
        """Their ranks in the whole job."""
        own, everyone = self._comm.Get_group(), running_mpi().COMM_WORLD.Get_group()
        ranks: list[int] = own.Translate_ranks(peers, everyone)
        own.Free()
        everyone.Free()
        return ranks

    def followers(self) -> list[int]:
        rank, size = self._comm.rank, self._comm.size
        return [(rank + k) % size for k in range(1, min(size, _WATCHED + 1))]

    def unread_for(self, peer: int) -> float:
        """Seconds since the note that a rank has not read was sent, or 0."""
        if peer in self._unread and self._unread[peer][0].Test():
            del self._unread[peer]
        return monotonic() - self._unread[peer][1] if peer in self._unread else 0

    def tell(self, peer: int, standing: Standing, position: Position) -> None:
        if not self.is_quiet and not self.unread_for(peer):
            self._unread[peer] = self._comm.issend((self._comm.rank, standing, position), peer, _NOTE), monotonic()

    def notes(self) -> Iterator[tuple[int, Standing, Position]]:
        while message := self._comm.improbe(tag=_NOTE):
            yield message.recv()

    def has_closed(self) -> bool:
        """Go on closing, if it has begun to. It never waits."""
        return self.is_closing and next(self._closing, True)

    def _close(self) -> Iterator[bool]:
        """Once all ranks are closing, none sends another note. Once all notes are read, it can be freed."""
        rank, size, mpi = self._comm.rank, self._comm.size, running_mpi()
        mine = self.history.checksum * size + rank
        extremes = array("q", [-mine, mine])
        yield from _until(self._comm.Iallreduce(mpi.IN_PLACE, extremes, mpi.MAX).Test)
        (least, reporter), (most, other) = divmod(-extremes[0], size), divmod(extremes[1], size)
        if least != most:
            yield from self._report(*sorted((reporter, other)))
        self.is_quiet = True
        yield from _until(lambda: not any(map(self.unread_for, list(self._unread))))
        yield from _until(self._comm.Ibarrier().Test)
        self._comm.Free()

    def _report(self, reporter: int, other: int) -> Iterator[bool]:
        """End the job, since two ranks have made different calls after their last collective."""
        mine = self.history.position(THE_END)
        if self._comm.rank == other:
            yield from _until(self._comm.isend(mine, reporter, _LAST_POSITION).Test)
        yield from _until(lambda: self._comm.iprobe(other, _LAST_POSITION))  # Only the reporter gets past this.
        theirs = self._comm.recv(None, other, _LAST_POSITION)
        failure.end_job(f"tricore: {explained([mine, theirs])}", failure.BAD_INPUT)


def _until(is_done: Callable[[], object]) -> Iterator[bool]:
    while not is_done():
        yield False
