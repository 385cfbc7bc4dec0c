"""Open an array in any format. Nothing is read until it is sliced, so that a rank touches only its own block."""

import os
import re
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tricore.errors import TricoreError
from tricore.io.hdf5 import open_hdf5
from tricore.io.stored import StoredArray, listed, mapped, unreadable

_NPY_MAGIC, _HDF5_MAGIC = b"\x93NUMPY", b"\x89HDF\r\n\x1a\n"
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip or .npz archive",
    b"\x1f\x8b\x08": "a gzip file",
    b"version https://git-lfs": "a Git LFS pointer",
}
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")


def open_array(
    path: str | os.PathLike[str],
    shape: Sequence[int] | None = None,
    called: str = "shape",
    *,
    dataset: str | None = None,
    raw: DTypeLike = "<f4",
) -> StoredArray:
    """Open a `.npy`, HDF5 or raw file.

    Parameters
    ----------
    path
        The file. ``FILE.h5:NAME`` names one dataset.
    shape
        A raw file needs it, and any other must agree with one that is given. The last axis is the fastest.
    called
        The name by which the user knows the shape, for messages.
    dataset
        The one to take from an HDF5 file that has several, unless `path` names another.
    raw
        The type of a raw file's values.
    """
    path, named = _split(Path(path))
    try:
        with path.open("rb") as file:
            start = file.read(32)
    except OSError as error:
        raise unreadable(path, error) from None
    if not start:
        raise TricoreError(f"{path} is empty.")
    if start.startswith(_NPY_MAGIC) or path.suffix.lower() == ".npy":
        array = _npy(path)
    elif start.startswith(_HDF5_MAGIC) or path.suffix.lower() in HDF5_SUFFIXES:
        array = open_hdf5(path, named, dataset)
    else:
        return _raw(path, start, shape, np.dtype(raw), called)
    if shape is not None and array.shape != tuple(shape):
        hint = "Transpose the array" if array.shape == tuple(shape)[::-1] else "Correct it"
        raise TricoreError(
            f"{array.name} has the shape {listed(array.shape)}, but {called} is {listed(shape)}. "
            f"{hint}, or leave out {called}."
        )
    return array


def _split(path: Path) -> tuple[Path, str | None]:
    match = re.fullmatch(r"(.+?\.(?:h5|hdf5?|mat|nc)):(.+)", str(path), re.IGNORECASE)
    return (Path(match[1]), match[2]) if match and not os.path.lexists(path) else (path, None)


def _npy(path: Path) -> StoredArray:
    try:
        array = np.lib.format.open_memmap(path, "r")  # type: ignore[no-untyped-call, unused-ignore]
    except (ValueError, EOFError) as error:
        raise TricoreError(f"{path} is cut short, damaged, or not an array of numbers ({error}).") from None
    if array.dtype.kind not in "iuf":
        raise TricoreError(f"{path} holds {array.dtype}, not real numbers.")
    read = mapped(path, array.dtype, array.shape, array.offset, "C" if array.flags.c_contiguous else "F")
    return StoredArray(str(path), array.shape, array.dtype, "npy", read, files=(path,))


def _raw(path: Path, start: bytes, shape: Sequence[int] | None, dtype: np.dtype[Any], called: str) -> StoredArray:
    if shape is None or path.stat().st_size != dtype.itemsize * prod(shape):
        for magic, kind in _OTHER_FORMATS.items():
            if start.startswith(magic):
                raise TricoreError(f"{path} is {kind}. Give the array itself, such as a .npy file.")
    if shape is None:
        raise TricoreError(f"{path} has no header, so it is taken as raw {dtype.name}, which needs {called}.")
    _check_size(path, shape, dtype, called)
    return StoredArray(str(path), tuple(shape), dtype, "raw", mapped(path, dtype, shape), files=(path,))


def _check_size(path: Path, shape: Sequence[int], dtype: np.dtype[Any], called: str) -> None:
    size, needed = path.stat().st_size, prod(shape)
    if size == dtype.itemsize * needed:
        return
    count, spare = divmod(size, dtype.itemsize)
    if spare:
        raise TricoreError(
            f"{path} holds {size:,} bytes, which is no whole number of {dtype.name} values. "
            f"{called} {listed(shape)} needs {dtype.itemsize * needed:,} bytes, with no header."
        )
    # Shapes that fit the file and differ from the given one along a single axis, the least different first.
    fits = [
        (abs(count // rest - n), (*shape[:axis], count // rest, *shape[axis + 1 :]))
        for axis, n in enumerate(shape)
        if count % (rest := needed // n) == 0
    ]
    hint = f" Did you mean {listed(min(fits)[1])}?" if fits else ""
    if count == 2 * needed and dtype.itemsize == 4:
        hint = " If it is float64, convert it to float32, or save it as .npy."
    raise TricoreError(
        f"{path} holds {count:,} {dtype.name} values, but {called} {listed(shape)} needs {needed:,}.{hint}"
    )
