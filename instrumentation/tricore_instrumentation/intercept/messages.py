"""Watchers of point-to-point calls."""

from functools import partial
from typing import Any

from mpi4py import MPI

from tricore_instrumentation.intercept import polls, requests, sizes
from tricore_instrumentation.intercept.communicators import Identity, identity
from tricore_instrumentation.intercept.patches import Call
from tricore_instrumentation.intercept.requests import Ending
from tricore_instrumentation.record.timeline import Mark, text

_matched = requests.Attachments()


def _send(comm: Identity, to: int, tag: int, size: int, call: Call) -> list[Ending]:
    if to == MPI.PROC_NULL:
        return []
    number = call.begin(Mark.SEND, text(comm.name), comm.peers[int(to)], int(tag), size, size=size)
    if call.has_site:  # tricore's own messages are counted where they are planned, recorded or not.
        sent = call.site.child("in_flight")
        sent.count += 1
        sent.bytes += size
    return [lambda call, _: call.end(number)]


def _receive(comm: Identity, source: int, tag: int, call: Call, size: int | None = None) -> list[Ending]:
    """With a `size`, the status is not used: MPICH leaves that of an Isendrecv unfilled."""
    if source == MPI.PROC_NULL:
        return []
    sender, tag = -1 if source == MPI.ANY_SOURCE else comm.peers[int(source)], -1 if tag == MPI.ANY_TAG else int(tag)
    number = call.begin(Mark.POST, text(comm.name), sender, tag)

    def ending(call: Call, status: MPI.Status) -> None:
        if size is not None and min(sender, tag) >= 0:
            call.end(number, Mark.RECEIVE, text(comm.name), sender, tag, size, size=size)
        elif status.Is_cancelled() or status.source < 0:
            call.end(number)
        else:
            count = status.Get_count()
            call.end(number, Mark.RECEIVE, text(comm.name), comm.peers[status.source], status.tag, count, size=count)

    return [ending]


def exchange(call: Call) -> Any:
    """Watch a send, a receive or both, of a buffer or an object, blocking or not."""
    status = call.ensure("status", MPI.Status) if "status" in call else None
    before, result = sizes.pickled.made, call.run()
    comm, endings = identity(call["self"]), []
    if "dest" in call and call["dest"] != MPI.PROC_NULL:
        is_object = call.name.islower()
        size = sizes.pickled.made - before if is_object else sizes.nbytes(call["buf" if "buf" in call else "sendbuf"])
        endings += _send(comm, call["dest"], call["tag" if "tag" in call else "sendtag"], size, call)
    if "source" in call:
        room = sizes.nbytes(call["buf" if "buf" in call else "recvbuf"]) if call.name.startswith("Isendrecv") else None
        endings += _receive(comm, call["source"], call["tag" if "tag" in call else "recvtag"], call, room)
    return requests.end_or_defer(call, result, endings, status)


def prepare(call: Call) -> Any:
    """Watch the creation of a persistent send or receive."""
    request, comm = call.run(), identity(call["self"])
    if "dest" in call:
        requests.starters.put(request, partial(_send, comm, call["dest"], call["tag"], sizes.nbytes(call["buf"])))
    else:
        requests.starters.put(request, partial(_receive, comm, call["source"], call["tag"]))
    return request


def match(call: Call) -> Any:
    """Watch Mprobe or Improbe. MPI matches the message at the probe, so the receive is marked as posted here."""
    if (message := call.run()) is not None:
        comm = identity(call["comm" if "comm" in call else "self"])
        _matched.put(message, _receive(comm, call["source"], call["tag"], call))
    polls.note(call, message is not None)
    return message


def probe(call: Call) -> Any:
    polls.note(call, has_arrived := call.run())
    return has_arrived


def receive_matched(call: Call) -> Any:
    status = call.ensure("status", MPI.Status) if "status" in call else None
    return requests.end_or_defer(call, call.run(), _matched.take(call["self"]), status)
