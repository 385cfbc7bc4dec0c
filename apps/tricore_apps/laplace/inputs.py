"""Read and check what the user gave: the size, the sides, the right-hand side and the boundary values."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from tricore import TricoreError
from tricore.io import StoredArray, open_array
from tricore_apps.laplace.stencil import Axis, Operator

#: The default points a side, by the number of axes. Even Jacobi converges on these in seconds.
_DEFAULT_SIZES = {2: 257, 3: 65}


def _words(given: Any, separators: str) -> list[Any]:
    if isinstance(given, str):
        return re.findall(rf"[^\s,;()\[\]{separators}]+", given.lower())
    return list(given) if isinstance(given, Iterable) else [given]


def _shape(value: Any) -> tuple[int, ...]:
    return tuple(getattr(value, "shape", ()))


def _listed(shape: Sequence[int]) -> str:
    return ",".join(map(str, shape))


def _lengths(size: int | Sequence[int] | str) -> tuple[int, ...]:
    words = _words(size, "x×")
    if not 1 <= len(words) <= 3 or not all(isinstance(n, Integral) or str(n).isdecimal() for n in words):
        raise TricoreError(f"--size is {size!r}, but must be a whole number of points N, or NX,NY, or NX,NY,NZ.")
    return tuple(map(int, words))


def _opened(flag: str, value: Any, raw_shape: tuple[int, ...] | None) -> Any:
    """Turn --rhs or --boundary into a number, a function, or an array that may still be on disk."""
    if isinstance(value, str):
        with suppress(ValueError):
            return float(value)
    if isinstance(value, str | os.PathLike):
        with suppress(TricoreError):  # Try with no shape first: only a raw file needs it, and it is a guess.
            return open_array(value, dataset=flag.removeprefix("--"))
        return open_array(value, raw_shape, "--size", dataset=flag.removeprefix("--"))
    if value is None or callable(value) or _shape(value):
        return value
    with suppress(ValueError):
        if (array := np.asarray(value)).dtype.kind in "biuf":
            return array if array.ndim else float(array)
    raise TricoreError(f"{flag} must be a real number, an array, a function of the coordinates or a file's name.")


def read(size: Any, dimensions: int | None, rhs: Any, boundary: Any) -> tuple[tuple[int, ...], Any, Any]:
    """The grid's shape, `rhs` and `boundary`, with files opened. Their shapes settle what `size` leaves open."""
    lengths = () if size is None else _lengths(size)
    if dimensions not in (None, 2, 3):
        raise TricoreError(f"--dimensions is {dimensions!r}, but must be 2 or 3.")
    if len(lengths) > 1 and dimensions not in (None, len(lengths)):
        raise TricoreError(f"--size has {len(lengths)} axes, but --dimensions is {dimensions}. Leave out one of them.")

    def shape_for(ndim: int) -> tuple[int, ...]:
        return lengths if len(lengths) > 1 else lengths * (dimensions or ndim)

    given = {"--rhs": rhs, "--boundary": boundary}
    opened = {flag: _opened(flag, value, shape_for(2) or None) for flag, value in given.items()}
    shape: tuple[int, ...] = ()
    origin = "--size asks for"
    for flag, value in opened.items():
        if found := _shape(value):
            name = f"{flag} {value.name}" if isinstance(value, StoredArray) else flag
            other = ":rhs" if flag == "--boundary" else ":boundary"
            if name.lower().endswith(other) and not str(given[flag]).lower().endswith(other):
                raise TricoreError(f"{flag} would be {value.name}. Leave it out, or name a dataset as FILE.h5:NAME.")
            if len(found) not in ([dimensions] if dimensions else [2, 3]):
                raise TricoreError(
                    f"{name} has the shape {_listed(found)}, but must have {dimensions or '2 or 3'} axes."
                )
            if found != (shape := shape or shape_for(len(found)) or found):
                raise TricoreError(
                    f"{name} has the shape {_listed(found)}, but {origin} {_listed(shape)}. "
                    "Arrays cover the whole grid, boundary points included."
                )
            origin = origin if lengths else f"{name} has"
    shape = shape or shape_for(2) or (_DEFAULT_SIZES[dimensions or 2],) * (dimensions or 2)
    if min(shape) < 3:
        raise TricoreError(f"The size is {_listed(shape)}, but --size counts the boundary points: give 3 or more.")
    return shape, opened["--rhs"], opened["--boundary"]


def sides(ndim: int, neumann: str | Iterable[str] | None) -> tuple[str, ...]:
    """The names of the Neumann sides, in order. x0 is the side x = 0."""
    names = [axis + end for axis in "xyz"[:ndim] for end in "01"]
    chosen = _words(() if neumann is None else neumann, "")
    for word in chosen:
        if word not in [*names, "all"]:
            raise TricoreError(f"--neumann names the side {word!r}. Choose from {', '.join(names)}, or say all.")
    return tuple(name for name in names if name in chosen or "all" in chosen)


def operator(shape: Sequence[int], neumann: Sequence[str]) -> Operator:
    ends = [(f"{axis}0" in neumann, f"{axis}1" in neumann) for axis in "xyz"]
    return Operator(tuple(map(Axis, shape, ends)))
