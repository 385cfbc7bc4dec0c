"""What a rank does when a wait grows long: it ends a deadlocked job, and otherwise reports which rank is late.

The end of the program is a wait too. A rank that simply exited would block in MPI_Finalize, and answer no notes.
"""

import atexit
import os
import threading
import time
from collections.abc import Callable
from functools import cache
from time import monotonic
from typing import Any

from tricore import settings
from tricore.cluster import failure, postponed_calls, world
from tricore.cluster.disagreement import SAME_CALLS, first_difference
from tricore.cluster.interrupts import HeldInterrupts
from tricore.cluster.side_channel import THE_END, SideChannel, is_deadlock
from tricore_instrumentation.record import warning_log
from tricore_instrumentation.record.sites import unrecorded

#: Seconds between the checks of a long wait.
_PERIOD = 0.5
#: A rank that cannot name a late one reports this many seconds later, so that one that can comes first.
_PRECEDENCE = 5.0
#: After so many seconds of one wait, Ctrl-C is no longer held back.
_LONGEST_HOLD = 2.0

channels: list[SideChannel] = []
_listening = threading.Lock()


def listen(has_ended: bool = False, waiting: SideChannel | None = None, collective: str | None = None) -> None:
    """Read other ranks' notes, and end the job on a deadlock. `waiting` and `collective` say where this rank is."""
    with _listening, unrecorded():
        for channel in channels.copy():
            for peer, theirs, position in channel.notes():
                awaited = collective if channel is waiting else None
                ours = channel.progress(peer, awaited, has_ended or channel.is_closing)
                if is_deadlock(theirs, ours):
                    state = "has finished" if ours.has_ended else f"is at {collective}{failure.place()}"
                    trouble = (
                        f"rank {world.rank()} {state}, while rank {position.rank} waits for it, at {position.what}"
                    )
                    failure.end_job(f"tricore: {trouble}{position.place}. {SAME_CALLS}", failure.BAD_INPUT)
                # Ranks that wait for different calls' messages may never reach a collective, so compare them here.
                both_want_messages = channel is waiting and not (ours.collective or theirs.collective)
                if both_want_messages and (how := first_difference(position, channel.history.position(""))):
                    trouble = f"The ranks have made different calls{failure.place()}: {how}"
                    failure.end_job(f"tricore: {trouble}. {SAME_CALLS}", failure.BAD_INPUT)
            if channel.has_closed():
                channels.remove(channel)


class Wait:
    """One wait: for messages if `peers` is given, which lists their ranks, and otherwise for a collective."""

    def __init__(self, channel: SideChannel | None, what: str, peers: Callable[[], list[int]] | None = None) -> None:
        self.channel, self._what, self._peers = channel, what, peers
        self._start = monotonic()
        self._due, self._warnings = self._start + _PERIOD, 0

    def poll(self) -> None:
        """Call it repeatedly while waiting. Until the wait is long, it only reads the clock."""
        if (now := monotonic()) < self._due:
            return
        self._due, collective = now + _PERIOD, None if self._peers else self._what
        if now - self._start > _LONGEST_HOLD:
            HeldInterrupts.give_up()
        listen(False, self.channel, collective)
        doing, late, awaited = f"{self._what}{failure.place()}", [], []
        if (channel := self.channel) in channels and channel:
            with _listening, unrecorded():
                peers = self._peers() if self._peers else channel.watched_ranks()
                silent = [peer for peer in peers if channel.unread_for(peer) > 1.5 * _PERIOD]
                position = channel.history.position(self._what)
                for peer in peers:
                    channel.send_note(peer, channel.progress(peer, collective, channel.is_closing), position)
            # Of the ranks that watch a late one, only the nearest reports it.
            late = channel.world_ranks(silent) if self._peers or peers[0] in silent else []
            awaited = channel.world_ranks(peers) if self._peers else []
        self._warn_or_end(now - self._start, doing, late, awaited)

    def _warn_or_end(self, seconds: float, doing: str, late: list[int], awaited: list[int]) -> None:
        whom = f"rank{'s' * (len(late or awaited) > 1)} {', '.join(map(str, sorted(late or awaited)))}"
        message = f"rank {world.rank()} has waited {seconds:,.0f} s for {whom if late or awaited else 'other ranks'}"
        message += f", at {doing}." + " It is busy or stuck, and not waiting in tricore." * (len(late) == 1)
        seconds -= 0 if late else _PRECEDENCE
        if seconds > settings.timeout():
            failure.end_job(f"tricore: {message} TRICORE_TIMEOUT ends the job.", failure.FAILED)
        if seconds > settings.patience() * 2**self._warnings and (late or world.rank() == 0 or self.channel is None):
            self._warnings += 1
            warning_log.warn(message)


def leave() -> None:
    """Wait until all ranks have finished with their communicators. End the job if one still needs this rank."""
    postponed_calls.run_at_end()
    wait = Wait(None, THE_END)
    for channel in channels:
        channel.is_closing = True
    while channels:
        wait.channel = channels[0]
        wait.poll()
        listen()
        time.sleep(0.001)


@cache
def leave_at_end(mpi: Any) -> None:
    """Have `leave` run when Python exits, or in MPI_Finalize, which first deletes the attributes of COMM_SELF."""
    process = os.getpid()

    def at_end(*_: object) -> None:
        if os.getpid() == process and not mpi.Is_finalized():
            leave()

    atexit.register(at_end)
    mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=at_end), True)
