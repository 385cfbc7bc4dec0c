"""Watchers of h5py's reads and writes. Bytes are those of the values, before any compression."""

from contextlib import suppress
from functools import wraps
from typing import Any

from tricore_instrumentation.intercept import patches
from tricore_instrumentation.intercept.patches import Call
from tricore_instrumentation.record.sites import unrecorded
from tricore_instrumentation.record.timeline import Mark, text


def _selected_bytes(dataset: Any, index: Any) -> int:
    import numpy as np  # h5py has already loaded it.

    with suppress(Exception):  # h5py takes a few indices that NumPy does not.
        return int(np.broadcast_to(False, dataset.shape)[() if index is None else index].size * dataset.dtype.itemsize)
    return 0


def _transfer(call: Call) -> Any:
    with unrecorded():  # These methods call one another.
        result = call.run()
    dataset = call["self"]
    match call.name:
        case "h5py.read" if "args" in call:
            size = getattr(result, "nbytes", None) or (len(result) if isinstance(result, bytes) else 0)
        case "h5py.create_dataset":
            size, dataset = 0 if call["data"] is None else result.nbytes, result
        case _:
            in_file = "source_sel" if call.name == "h5py.read" else "dest_sel"  # The other selection is in memory.
            size = _selected_bytes(dataset, call["args" if "args" in call else in_file])
            size = size or (getattr(call["val"], "nbytes", 0) if "val" in call else 0)
    if size:
        what = Mark.READ if call.name == "h5py.read" else Mark.WRITE
        call.end(call.begin(what, text(dataset.file.filename), size, size=size))
    return result


def watch(h5py: Any) -> None:
    for name in ("__getitem__", "read_direct"):
        patches.watch(h5py.Dataset, name, "io", _transfer, "h5py.read")
    for name in ("__setitem__", "write_direct"):
        patches.watch(h5py.Dataset, name, "io", _transfer, "h5py.write")
    patches.watch(h5py.Group, "create_dataset", "io", _transfer, "h5py.create_dataset")
    for name in ("flush", "close"):
        patches.watch(h5py.File, name, "io", label=f"h5py.{name}")
    unwatched = h5py.File.__init__
    patches.watch(h5py.File, "__init__", "io", label="h5py.open")
    watched = h5py.File.__init__

    @wraps(unwatched)
    def initialise(file: Any, name: Any, *others: Any, **named: Any) -> None:
        """Do not count `dataset.file` as opening a file: it only wraps one that is already open."""
        (unwatched if isinstance(name, h5py.h5f.FileID) else watched)(file, name, *others, **named)

    patches.replace(h5py.File, "__init__", initialise)
