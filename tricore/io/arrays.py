"""Arrays on disk, raw or `.npy`. They are mapped, not read, so that a rank touches only its own block."""

import os
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.errors import TricoreError

_NPY_MAGIC = b"\x93NUMPY"
_OTHER_FORMATS = {
    b"\x89HDF": "an HDF5 file",
    b"PK\x03\x04": "a zip or .npz archive",
    b"\x1f\x8b\x08": "a gzip file",
}


def _text(shape: Sequence[int]) -> str:
    return ",".join(map(str, shape))


def open_array(path: str | os.PathLike[str], shape: Sequence[int] | None = None, called: str = "shape") -> NDArray[Any]:
    """Map a `.npy` file, or a raw one of little-endian float32 with the last axis fastest.

    A raw file needs its `shape`, and a `.npy` file must agree with one that is given. `called` is the name by
    which the user knows the shape, for messages.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            start = file.read(len(_NPY_MAGIC))
    except OSError as error:
        raise TricoreError(f"Cannot read {path}: {error.strerror}.") from None
    if not start:
        raise TricoreError(f"{path} is empty.")
    if start == _NPY_MAGIC:
        return _npy(path, shape, called)
    if shape is None or path.stat().st_size != 4 * prod(shape):
        for magic, kind in _OTHER_FORMATS.items():
            if start.startswith(magic):
                raise TricoreError(f"{path} is {kind}. Save the array as .npy or as raw float32.")
    if shape is None:
        raise TricoreError(f"{path} is not a .npy file, so it is taken as raw float32, which needs {called}.")
    _check_size(path, shape, called)
    return np.memmap(path, "<f4", "r", shape=tuple(shape))


def _npy(path: Path, shape: Sequence[int] | None, called: str) -> NDArray[Any]:
    try:
        array: NDArray[Any] = np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise TricoreError(f"{path} is cut short, damaged, or not an array of numbers ({error}).") from None
    if array.dtype.kind not in "iuf":
        raise TricoreError(f"{path} holds {array.dtype}, not real numbers.")
    if shape is not None and array.shape != tuple(shape):
        hint = "Transpose the array" if array.shape == tuple(shape)[::-1] else "Correct it"
        raise TricoreError(
            f"{path} has the shape {_text(array.shape)}, but {called} is {_text(shape)}. {hint}, or leave out {called}."
        )
    return array


def _check_size(path: Path, shape: Sequence[int], called: str) -> None:
    size, needed = path.stat().st_size, prod(shape)
    if size == 4 * needed:
        return
    count, spare = divmod(size, 4)
    if spare:
        raise TricoreError(
            f"{path} holds {size:,} bytes, which is no whole number of float32 values. "
            f"{called} {_text(shape)} needs {4 * needed:,} bytes, with no header."
        )
    # Shapes that fit the file and differ from the given one along a single axis, the least different first.
    fits = [
        (abs(count // rest - n), (*shape[:axis], count // rest, *shape[axis + 1 :]))
        for axis, n in enumerate(shape)
        if count % (rest := needed // n) == 0
    ]
    hint = f" Did you mean {_text(min(fits)[1])}?" if fits else ""
    if count == 2 * needed:
        hint = " If it is float64, convert it to float32, or save it as .npy."
    raise TricoreError(f"{path} holds {count:,} float32 values, but {called} {_text(shape)} needs {needed:,}.{hint}")
