"""Open the file of one parameter of the model: find its number type and its axes, and look it through."""

import re
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

import tricore as tc
from tricore.cli import inform, warn
from tricore.io import Axis, StoredArray, once, open_array
from tricore_apps.wave.values import listed

_SLAB_VALUES, _SAMPLE_PLANES = 1 << 21, 16
#: Sizes that a parameter has in any unit, apart from zero. Bytes in the wrong order fall anywhere from 1e-38 to 1e38.
_LIKELY = {"vp": (0.01, 1e5), "rho": (0.01, 1e5)}
_LIKELY_OTHERS = (1e-30, 1e3)
#: A smooth parameter may fade away to nothing, but is unlikely to stay under this everywhere.
_TINY = 1e-4
_AXIS_WORDS = {"x": "x", "distance": "x", "y": "y", "z": "z", "depth": "z"}


@dataclass(frozen=True)
class Parameter:
    """A file as the model sees it: with depth last, and in the model's units."""

    array: StoredArray
    order: tuple[int, ...]
    """For each axis of the model, the file's."""
    scale: float = 1.0

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[axis] for axis in self.order)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(self.array.axes[axis] if self.array.axes else Axis() for axis in self.order)

    def __getitem__(self, window: tuple[slice, ...]) -> NDArray[Any]:
        parts = dict(zip(self.order, window, strict=False))
        values = self.array[tuple(parts.get(axis, slice(None)) for axis in sorted(self.order))].transpose(self.order)
        return values if self.scale == 1 else self.scale * values.astype(np.float64)


@dataclass(frozen=True)
class Contents:
    least: float
    most: float
    """Of the values that are finite and not zero."""
    checksum: int


def open_parameter(
    name: str, path: Path, shape: tuple[int, ...] | None, called: str, byte_order: str | None, transpose: bool | None
) -> Parameter:
    """`shape` is the model's, if it is known, and `called` says where that came from.

    `transpose` is None if the user has not said. A velocity that looks transposed is then refused.
    """
    try:
        array = open_array(path, None, called, dataset=name, byte_order=byte_order)
    except tc.TricoreError:
        array = None
    if array is None or (shape and array.format != "RSF"):  # It may need the shape, and must agree with it.
        stored = shape and (shape[::-1] if transpose else shape)
        array = _with_shape(name, path, stored, f"{called}{' reversed' * bool(transpose)}", byte_order)
    for note in array.notes:
        warn(note)
    if array.ndim not in (2, 3) or not all(array.shape):
        raise tc.TricoreError(f"{array.name} has the shape {array.shape}, but a model is (NX, NZ) or (NX, NY, NZ).")
    parameter = Parameter(array, _axis_order(array, bool(transpose)))
    if shape and parameter.shape != shape:
        raise tc.TricoreError(
            f"{array.name} has the shape {listed(parameter.shape)}, but {called} is {listed(shape)}. They must agree."
        )
    if name == "vp" and transpose is None and (doubt := once(lambda: _doubt_of_axes(parameter))):
        raise tc.TricoreError(f"{doubt} If it is right as it is, give --no-transpose.")
    return parameter


def _with_shape(
    name: str, path: Path, shape: tuple[int, ...] | None, called: str, byte_order: str | None
) -> StoredArray:
    """A raw file is little-endian float32, unless its size or its values show otherwise."""

    def opened(raw: str) -> StoredArray:
        return open_array(path, shape, called, dataset=name, raw=raw, byte_order=byte_order)

    is_double = shape is not None and path.is_file() and path.stat().st_size == 8 * prod(shape)
    little = opened("<f8" if is_double else "<f4")
    if little.format != "raw":
        return little
    big = opened(f">f{little.dtype.itemsize}")
    samples = _sample(little), _sample(big)
    as_little, as_big = (_likelihood(name, sample) for sample in samples)
    array = big if as_big > 0.9 and as_big > as_little else little
    if is_double and max(as_little, as_big) <= 0.9:
        return opened("<f4")  # It says that the size is wrong.
    if as_little == as_big == 1 and not np.array_equal(*samples):
        at = np.flatnonzero(samples[0] != samples[1])[0]
        raise tc.TricoreError(
            f"{path} has values such as {samples[0][at]:.4g} if it is little-endian, and {samples[1][at]:.4g} if it "
            "is big-endian. Give --byte-order little or big."
        )
    if array.dtype != "<f4":
        inform(f"{path} is read as {encoding(array)}.")
    return array


def encoding(array: StoredArray) -> str:
    return {"<": "little-endian ", ">": "big-endian "}.get(array.dtype.str[0], "") + array.dtype.name


def _sample(array: StoredArray) -> NDArray[Any]:
    """Some traces from all over the model."""
    return array[tuple(slice(None, None, 1 + n // _SAMPLE_PLANES) for n in array.shape[:-1])].ravel()


def _likelihood(name: str, values: NDArray[Any]) -> float:
    low, high = _LIKELY.get(name, _LIKELY_OTHERS)
    with np.errstate(invalid="ignore"):
        sizes = values[values != 0] if name in _LIKELY else abs(values[values != 0])
        if not len(sizes):
            return 1.0
        share = float(((low < sizes) & (sizes < high)).mean())
        return share / 2 if sizes.max() < _TINY else share


def _axis_order(array: StoredArray, transpose: bool) -> tuple[int, ...]:
    """By the labels, where they name every axis."""
    plain, wanted = tuple(range(array.ndim)), "xz" if array.ndim == 2 else "xyz"
    words = [re.findall("[a-z]+", axis.label.lower()) for axis in array.axes]
    names = [next((_AXIS_WORDS[word] for word in label if word in _AXIS_WORDS), "") for label in words]
    if sorted(names) != sorted(wanted):
        return plain[::-1] if transpose else plain
    order = tuple(map(names.index, wanted))
    if order != plain:
        inform(f"{array.name} labels its axes {', '.join(names[::-1])}, fastest first, and is read accordingly.")
    return order


def _doubt_of_axes(velocity: Parameter) -> str | None:
    array, shape = velocity.array, velocity.shape
    with np.errstate(all="ignore"):
        if array.format == "raw":  # Read with the right row length, a model's neighbouring rows are alike.
            start = array[: 1 + _SLAB_VALUES // prod(shape[1:])].ravel().astype(np.float64)
            if max(shape[-1], shape[0]) < len(start):
                given, reverse = (np.abs(start[n:] - start[:-n]).mean() for n in (shape[-1], shape[0]))
                if reverse < given / 3:
                    return (
                        f"{array.name} is much smoother with --shape {listed(shape[::-1])}. Depth must be the last and "
                        "fastest axis; if it is the slowest, give --transpose."
                    )
        sample = velocity[tuple(slice(None, None, 1 + n // _SAMPLE_PLANES) for n in shape)].astype(np.float64)
        along_x, along_z = (sample.swapaxes(0, axis).reshape(sample.shape[axis], -1).mean(1) for axis in (0, -1))
        if along_x[-1] - along_x[0] > max(4 * np.ptp(along_z), 0.2 * along_x[0]):
            return f"{array.name} gets faster along x, and hardly with depth. If its depth is first, give --transpose."
    return None


def look_through(parameter: Parameter, ranks: tc.Groups) -> Contents:
    """The ranks share out slabs of the file, whose size does not depend on how many they are."""
    array, found = parameter.array, {}
    thickness = 1 + _SLAB_VALUES // prod(array.shape[1:])
    for start in ranks.share(range(0, array.shape[0], thickness)):
        slab = np.ascontiguousarray(array[start : start + thickness])
        with np.errstate(invalid="ignore"):
            telling = slab[np.isfinite(slab) & (slab != 0)].astype(np.float64)
        found[start] = (telling.min(initial=np.inf), telling.max(initial=-np.inf), crc32(slab.data))
    slabs = sorted(item for share in ranks.gather(found) for item in share.items())
    least, most, checksums = zip(*(figures for _, figures in slabs), strict=True)
    return Contents(float(min(least)), float(max(most)), crc32(repr((checksums, parameter.order)).encode()))
