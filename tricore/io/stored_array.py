"""An array that stays on disk, whatever its format, until a part of it is sliced out."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tricore.errors import TricoreError

BYTE_ORDERS: dict[str, Any] = {"little": "<", "big": ">"}


@dataclass(frozen=True)
class Axis:
    """What a file says of one axis. `step` is None where it does not say."""

    step: float | None = None
    origin: float = 0.0
    unit: str = ""
    label: str = ""


@dataclass(frozen=True)
class StoredArray:
    """Made by `open_array`. Slice it to read a part, or pass it to `np.asarray` to read it all."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    """As it is stored. What is read has this machine's byte order."""
    format: str
    """Its name, for people: raw, npy, HDF5, RSF, SEG-Y, SU."""
    _read: Callable[[Any], Any] = field(repr=False)
    axes: tuple[Axis, ...] = ()
    """One for each axis, or none."""
    unit: str = ""
    """Of the values, if the file names one."""
    files: tuple[Path, ...] = ()
    """Those that it is read from."""
    notes: tuple[str, ...] = ()
    """What the user should be told of how it was found."""
    irregular: str = ""
    """A sentence, if the headers of its traces show that its values are not on a regular grid of this shape."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, window: Any) -> NDArray[Any]:
        try:
            return np.array(self._read(window), self.dtype.newbyteorder("="))
        except OSError as error:
            raise unreadable(self.name, error) from None

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)


def mapped(
    path: Path, dtype: np.dtype[Any], shape: Sequence[int], offset: int = 0, order: Any = "C"
) -> Callable[[Any], Any]:
    """Map the file afresh for each slice, so that what has been read does not stay in the process's memory."""

    def read(window: Any) -> Any:
        if not all(shape):
            return np.empty(shape, dtype)[window]
        try:
            whole = np.memmap(path, dtype, "r", offset, tuple(shape), order)
        except ValueError:
            raise TricoreError(f"{path} has been cut short since it was opened.") from None
        return whole[window]

    return read


def unreadable(path: object, error: OSError) -> TricoreError:
    return TricoreError(f"Cannot read {path}: {error.strerror or error}.")


def listed(shape: Sequence[float]) -> str:
    return ",".join(f"{n:.15g}" for n in shape)


def split_dataset(path: Path) -> tuple[Path, str | None]:
    """The file and the dataset of FILE.h5:NAME."""
    match = re.fullmatch(r"(.+?\.(?:h5|hdf5?|mat|nc)):(.+)", str(path), re.IGNORECASE)
    return (Path(match[1]), match[2]) if match and not os.path.lexists(path) else (path, None)
