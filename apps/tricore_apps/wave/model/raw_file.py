"""Infer the precision and byte order of a raw model file, which has no header to state them."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore import TricoreError
from tricore.cli import inform
from tricore.io import StoredArray, open_array

_SAMPLE_PLANES = 16
#: The magnitudes of a parameter's non-zero values in any unit. Swapped bytes give anything from 1e-38 to 1e38.
_LIKELY = {"vp": (0.01, 1e5), "rho": (0.01, 1e5)}
_LIKELY_OTHERS = (1e-30, 1e3)
#: A smooth parameter may fade away to nothing, but is unlikely to stay under this everywhere.
_TINY = 1e-4
#: A byte order is plausible if it makes more than this fraction of the values likely.
_PLAUSIBLE = 0.9


def open_raw(name: str, path: Path, shape: tuple[int, ...], shape_source: str, byte_order: str | None) -> StoredArray:
    """Open the file of parameter `name` as little-endian float32, unless its size or its values show otherwise."""

    def opened(raw: str) -> StoredArray:
        return open_array(path, shape, shape_source, raw=raw, byte_order=byte_order)

    is_double = path.stat().st_size == 8 * prod(shape)
    little, big = (opened(f"{order}f{8 if is_double else 4}") for order in "<>")
    samples = _sample(little), _sample(big)
    as_little, as_big = (_likely_fraction(name, sample) for sample in samples)
    array = big if as_big > max(_PLAUSIBLE, as_little) else little
    if is_double and (max(as_little, as_big) <= _PLAUSIBLE or _are_pairs(_sample(array))):
        return opened("<f4")  # This raises the error that says the size does not match the shape.
    if min(as_little, as_big) > _PLAUSIBLE and not np.array_equal(*samples, equal_nan=True):
        at = np.flatnonzero(samples[0] != samples[1])[0]
        raise TricoreError(
            f"{path} has values such as {samples[0][at]:.4g} if it is little-endian, and {samples[1][at]:.4g} if it "
            "is big-endian. Give --byte-order little or big."
        )
    if array.dtype != "<f4":
        inform(f"{path} is read as {encoding(array)}.")
    return array


def encoding(array: StoredArray) -> str:
    return {"<": "little-endian ", ">": "big-endian "}.get(array.dtype.str[0], "") + array.dtype.name


def _sample(array: StoredArray) -> NDArray[Any]:
    """Read a few traces that are spread evenly over the model."""
    return array[tuple(slice(None, None, 1 + n // _SAMPLE_PLANES) for n in array.shape[:-1])].ravel()


def _likely_fraction(name: str, values: NDArray[Any]) -> float:
    low, high = _LIKELY.get(name, _LIKELY_OTHERS)
    with np.errstate(invalid="ignore"):
        magnitudes = values[values != 0] if name in _LIKELY else abs(values[values != 0])
        if not len(magnitudes):
            return 1.0
        fraction = float(((low < magnitudes) & (magnitudes < high)).mean())
        return fraction / 2 if magnitudes.max() < _TINY else fraction


def _are_pairs(doubles: NDArray[np.float64]) -> bool:
    """Whether these are really pairs of float32: neighbours in a model are alike, but a float64's halves are not."""
    with np.errstate(all="ignore"):
        first, second = doubles[doubles != 0].view(np.float32).reshape(-1, 2).T
        return bool(np.isclose(first, second, rtol=0.03, atol=0).sum() > len(first) / 2)
