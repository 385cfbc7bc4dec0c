"""The table of mpi4py's methods and their watchers, and the watchers of MPI-IO."""

from typing import Any

from mpi4py import MPI

from tricore_instrumentation.intercept import collectives, communicators, messages, mpi_lifetime, requests, sizes
from tricore_instrumentation.intercept.patches import Call, Watcher, watch
from tricore_instrumentation.record.timeline import Mark, text

_SENDS = "Send Bsend Ssend Rsend Isend Ibsend Issend Irsend"
_PERSISTENT = "Send_init Bsend_init Ssend_init Rsend_init Recv_init"
_EXCHANGES = "Recv Irecv Sendrecv Isendrecv Sendrecv_replace Isendrecv_replace"
_CONSTRUCTORS = (
    "Clone Dup Dup_with_info Idup Idup_with_info Create Create_group Create_from_group Split Split_type Create_cart "
    "Create_graph Create_dist_graph Create_dist_graph_adjacent Create_intercomm Create_from_groups Sub Merge"
)
_ONE_SIDED = (
    "Put Get Accumulate Get_accumulate Fetch_and_op Compare_and_swap Rput Rget Raccumulate Rget_accumulate Fence "
    "Start Complete Post Wait Lock Unlock Lock_all Unlock_all Flush Flush_all Flush_local Flush_local_all"
)
_file_names: dict[int, str] = {}


def _transfer(call: Call) -> Any:
    """An MPI-IO read or write."""
    status = call.ensure("status", MPI.Status) if "status" in call else None
    result, is_read = call.run(), "read" in call.name.lower()
    size = status.Get_count() if is_read and status is not None else sizes.nbytes(call["buf"])
    file = text(_file_names.get(call["self"].handle, ""))
    number = call.begin(Mark.READ if is_read else Mark.WRITE, file, size, size=size)
    return requests.end_or_defer(call, result, [lambda call, _: call.end(number)])


def _open(call: Call) -> Any:
    file = call.run()
    name = call["filename"]
    _file_names[file.handle] = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
    return file


def _close(call: Call) -> Any:
    _file_names.pop(call["self"].handle, None)
    return call.run()


def _abort(call: Call) -> Any:
    for callback in mpi_lifetime.before_abort:
        callback(f"it called Abort({call['errorcode']})")
    return call.run()


def _watch_all(owners: list[type], names: str, watcher: Watcher = Call.run, prefix: str = "") -> None:
    """Watch the named methods of each class, and their lower-case forms, which send pickles."""
    for owner in owners:
        for name in {*names.split(), *names.lower().split()}:
            watch(owner, name, "io" if owner is MPI.File else "mpi", watcher, prefix + name)


def watch_methods() -> None:
    comms: list[type] = [MPI.Comm, MPI.Intracomm, MPI.Intercomm, MPI.Topocomm, MPI.Cartcomm]
    _watch_all(comms, f"{_SENDS} {_EXCHANGES}", messages.exchange)
    _watch_all(comms, _PERSISTENT, messages.prepare)
    _watch_all(comms, "Probe Iprobe", messages.probe)
    _watch_all(comms, "Abort", _abort)
    _watch_all(comms, "Mprobe Improbe", messages.match)
    _watch_all([MPI.Message], "Probe Iprobe", messages.match, "Message.")
    _watch_all([MPI.Message], "Recv Irecv", messages.receive_matched, "Message.")
    _watch_all(comms, _CONSTRUCTORS, communicators.create)
    for name in collectives.BLOCKS:
        _watch_all(comms, f"{name} I{name.lower()}", collectives.collective)
        _watch_all(comms, f"{name}_init", collectives.prepare)
    _watch_all([MPI.Request], "Wait Test Waitany Testany Waitall Testall Waitsome Testsome", requests.complete)
    _watch_all([MPI.Prequest], "Start Startall", requests.start)
    _watch_all([MPI.Win], _ONE_SIDED, prefix="Win.")
    transfers = [name for name in vars(MPI.File) if name.lower().removeprefix("i").startswith(("read", "write"))]
    _watch_all([MPI.File], " ".join(name for name in transfers if not name.endswith("_end")), _transfer, "File.")
    _watch_all([MPI.File], " ".join(["Sync", *(name for name in transfers if name.endswith("_end"))]), prefix="File.")
    _watch_all([MPI.File], "Open", _open, "File.")
    _watch_all([MPI.File], "Close", _close, "File.")
    sizes.count_pickles()
