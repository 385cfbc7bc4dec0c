"""What a rank does when a wait grows long: it ends a job that can never go on, and else says who is late.

The end of the program is a wait too. A rank that simply left would be waiting in MPI_Finalize, deaf to the others.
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
from tricore.cluster.side_channel import THE_END, Line, is_hopeless
from tricore_instrumentation.record import notices
from tricore_instrumentation.record.sites import unrecorded

#: In seconds: between looks; and what a rank that can name no late one leaves to those that can.
_PERIOD, _PRECEDENCE = 0.5, 5.0
#: After so many seconds of one wait, Ctrl-C is no longer held back.
_LONGEST_HOLD = 2.0

lines: list[Line] = []
_listening = threading.Lock()


def listen(has_ended: bool = False, waiting: Line | None = None, collective: str | None = None) -> None:
    """Read the other ranks' notes, while this one is in a `collective` of the line `waiting`, or at its end."""
    with _listening, unrecorded():
        for line in lines.copy():
            for peer, theirs, position in line.notes():
                mine = line.standing(peer, collective if line is waiting else None, has_ended or line.is_closing)
                if is_hopeless(theirs, mine):
                    state = "has finished" if mine.has_ended else f"is at {collective}{failure.place()}"
                    trouble = f"rank {world.rank()} {state}, while rank {position.rank} waits for it, at "
                    failure.end_job(
                        f"tricore: {trouble}{position.what}{position.place}. {SAME_CALLS}", failure.BAD_INPUT
                    )
                # Ranks that wait for the messages of different calls may never reach a collective, which would tell.
                both_want_messages = line is waiting and not (mine.collective or theirs.collective)
                if both_want_messages and (how := first_difference(position, line.history.position(""))):
                    trouble = f"The ranks have made different calls{failure.place()}: {how}"
                    failure.end_job(f"tricore: {trouble}. {SAME_CALLS}", failure.BAD_INPUT)
            if line.has_closed():
                lines.remove(line)


class Wait:
    """A wait for `what`: messages, if there are `peers` to list their ranks; else a collective."""

    def __init__(self, line: Line | None, what: str, peers: Callable[[], list[int]] | None = None) -> None:
        self.line, self._what, self._peers = line, what, peers
        self._start = monotonic()
        self._due, self._warnings = self._start + _PERIOD, 0

    def look(self) -> None:
        """Call it over and over. It costs a reading of the clock, until the wait is long."""
        if (now := monotonic()) < self._due:
            return
        self._due, collective = now + _PERIOD, None if self._peers else self._what
        if now - self._start > _LONGEST_HOLD:
            HeldInterrupts.give_up()
        listen(False, self.line, collective)
        doing, late, awaited = f"{self._what}{failure.place()}", [], []
        if (line := self.line) in lines and line:
            with _listening, unrecorded():
                peers = self._peers() if self._peers else line.followers()
                silent = [peer for peer in peers if line.unread_for(peer) > 1.5 * _PERIOD]
                position = line.history.position(self._what)
                for peer in peers:
                    line.tell(peer, line.standing(peer, collective, line.is_closing), position)
            # Of the ranks that watch a late one, only the nearest speaks.
            late = line.in_job(silent) if self._peers or peers[0] in silent else []
            awaited = line.in_job(peers) if self._peers else []
        self._judge(now - self._start, doing, late, awaited)

    def _judge(self, seconds: float, doing: str, late: list[int], awaited: list[int]) -> None:
        whom = f"rank{'s' * (len(late or awaited) > 1)} {', '.join(map(str, sorted(late or awaited)))}"
        message = f"rank {world.rank()} has waited {seconds:,.0f} s for {whom if late or awaited else 'other ranks'}"
        message += f", at {doing}." + " It is busy or stuck, and not waiting in tricore." * (len(late) == 1)
        seconds -= 0 if late else _PRECEDENCE
        if seconds > settings.timeout():
            failure.end_job(f"tricore: {message} TRICORE_TIMEOUT ends the job.", failure.FAILED)
        if seconds > settings.patience() * 2**self._warnings and (late or world.rank() == 0 or self.line is None):
            self._warnings += 1
            notices.warn(message)


def leave() -> None:
    """Wait until all ranks have done with their communicators, or one turns out to need this rank."""
    postponed_calls.run_at_end()
    wait = Wait(None, THE_END)
    for line in lines:
        line.is_closing = True
    while lines:
        wait.line = lines[0]
        wait.look()
        listen()
        time.sleep(0.001)


@cache
def leave_at_end(mpi: Any) -> None:
    """As Python ends; or as the program ends MPI, which first deletes the attributes of COMM_SELF."""
    process = os.getpid()

    def at_end(*_: object) -> None:
        if os.getpid() == process and not mpi.Is_finalized():
            leave()

    atexit.register(at_end)
    mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=at_end), True)
