"""Checksums of an array that add up over its blocks, so that they do not depend on how ranks divide it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PROJECTIONS, _SLAB = 16, 1 << 16


@dataclass(frozen=True)
class Fingerprint:
    bits: int = 0
    """The sum, modulo 2⁶⁴, of each value's bits times a random odd number for its place."""
    projections: tuple[float, ...] = (0.0,) * _PROJECTIONS
    """Sums of the values with random signs. Their mean square estimates the array's squared norm."""

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        sums = tuple(a + b for a, b in zip(self.projections, other.projections, strict=True))
        return Fingerprint((self.bits + other.bits) % 2**64, sums)

    def distance(self, other: "Fingerprint") -> float:
        """An estimate of ‖a − b‖ / ‖a‖, usually within a factor of two. It is infinite if they are not finite."""
        with np.errstate(all="ignore"):
            a, b = np.array(self.projections), np.array(other.projections)
            ratio = np.hypot.reduce(a - b) / max(np.hypot.reduce(a), np.finfo(float).tiny)
        return float(ratio) if np.isfinite(ratio) else np.inf


def _weights(axis: int, start: int, count: int) -> NDArray[np.uint64]:
    """The SplitMix64 hash of each index, made odd."""
    z = (np.arange(start, start + count, dtype=np.uint64) + np.uint64((axis << 48) + 1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray((z ^ (z >> np.uint64(31))) | np.uint64(1))


def _signs(weights: NDArray[np.uint64]) -> NDArray[np.float64]:
    return 1.0 - 2.0 * (weights[:, None] >> np.arange(32, 32 + _PROJECTIONS, dtype=np.uint64) & np.uint64(1))


def fingerprint(values: NDArray[Any], corner: Sequence[int] = ()) -> Fingerprint:
    """The fingerprint of a block of an array of floats. `corner` gives the global indices of its first value."""
    values, total = np.atleast_1d(values), Fingerprint()
    if not values.size:
        return total
    *outer, first = corner or [0] * values.ndim
    rows, of_rows = values.reshape(-1, values.shape[-1]), np.ones(1, np.uint64)
    for axis, (start, count) in enumerate(zip(outer, values.shape, strict=False), 1):
        of_rows = np.outer(of_rows, _weights(axis, start, count)).ravel()
    for column in range(0, rows.shape[1], _SLAB):
        of_columns = _weights(0, first + column, min(_SLAB, rows.shape[1] - column))
        signs, height = _signs(of_columns), _SLAB // len(of_columns)
        for row in range(0, len(rows), height):
            slab = np.ascontiguousarray(rows[row : row + height, column : column + _SLAB])
            bits, weights = slab.view(f"u{slab.itemsize}").astype(np.uint64), of_rows[row : row + height]
            bits ^= bits >> np.uint64(32)  # Without this, two flipped sign bits would cancel in the sum.
            with np.errstate(all="ignore"):
                projections = ((slab @ signs) * _signs(weights)).sum(axis=0)
            total += Fingerprint(int((bits @ of_columns) @ weights), tuple(projections.tolist()))
    return total
