"""Watchers of point-to-point calls."""

from functools import partial
from typing import Any

from mpi4py import MPI

from tricore_instrumentation.intercept import requests, sizes
from tricore_instrumentation.intercept.communicators import Known, known
from tricore_instrumentation.intercept.patches import Call
from tricore_instrumentation.intercept.requests import Ending
from tricore_instrumentation.record.timeline import Mark, text

_matched = requests.Beside()


def _send(comm: Known, to: int, tag: int, size: int, call: Call) -> list[Ending]:
    if to == MPI.PROC_NULL:
        return []
    number = call.begin(Mark.SEND, text(comm.name), comm.peers[to], int(tag), size, size=size)
    if call.is_own:  # tricore's own messages are counted where they are planned, recorded or not.
        sent = call.site.child("in_flight")
        sent.count += 1
        sent.bytes += size
    return [lambda call, _: call.end(number)]


def _receive(comm: Known, source: int, call: Call) -> list[Ending]:
    if source == MPI.PROC_NULL:
        return []
    number = call.begin(Mark.POST)

    def ending(call: Call, status: MPI.Status) -> None:
        if status.Is_cancelled() or status.source < 0:
            call.end(number)
        else:
            size = status.Get_count()
            call.end(number, Mark.RECEIVE, text(comm.name), comm.peers[status.source], status.tag, size, size=size)

    return [ending]


def exchange(call: Call) -> Any:
    """A send, a receive or both; of a buffer or an object; blocking or not."""
    status = call.ensure("status", MPI.Status) if "status" in call else None
    before, result = sizes.pickled.made, call.run()
    comm, endings = known(call["self"]), []
    if "dest" in call and call["dest"] != MPI.PROC_NULL:
        is_object = call.name.islower()
        size = sizes.pickled.made - before if is_object else sizes.of(call["buf" if "buf" in call else "sendbuf"])
        endings += _send(comm, call["dest"], call["tag" if "tag" in call else "sendtag"], size, call)
    if "source" in call:
        endings += _receive(comm, call["source"], call)
    return requests.settle(call, result, endings, status)


def prepare(call: Call) -> Any:
    """A persistent send or receive."""
    request, comm = call.run(), known(call["self"])
    if "dest" in call:
        requests.starters.put(request, partial(_send, comm, call["dest"], call["tag"], sizes.of(call["buf"])))
    else:
        requests.starters.put(request, partial(_receive, comm, call["source"]))
    return request


def match(call: Call) -> Any:
    """A matched probe takes its message's place in the order, so the receive begins here."""
    if (message := call.run()) is not None:
        _matched.put(message, _receive(known(call["comm" if "comm" in call else "self"]), call["source"], call))
    return message


def receive_matched(call: Call) -> Any:
    status = call.ensure("status", MPI.Status) if "status" in call else None
    return requests.settle(call, call.run(), _matched.take(call["self"]), status)
