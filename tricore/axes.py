"""Inside the engine every grid has three axes, so that no layer needs a case for each dimension.

Axis 2 is contiguous in memory and is vectorized. Axis 0 is the slowest, and sweeps advance along it. A 1-D grid is
stored as (1, 1, n) and a 2-D grid as (nx, 1, nz).
"""

from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")

Vector = tuple[int, ...]
ZERO: Vector = (0, 0, 0)

#: For a grid of 1, 2 or 3 dimensions, the engine's axes that stand for the user's.
USED = {1: (2,), 2: (0, 2), 3: (0, 1, 2)}


def lift(values: Sequence[T], fill: T) -> tuple[T, ...]:
    """Turn one value for each of the user's axes into three, with `fill` on the unused axes."""
    given = dict(zip(USED[len(values)], values, strict=True))
    return tuple(given.get(axis, fill) for axis in range(3))


def lower(values: Sequence[T], ndim: int) -> tuple[T, ...]:
    """Undo `lift`."""
    return tuple(values[axis] for axis in USED[ndim])


def along(axis: int, length: int) -> Vector:
    return tuple(length if a == axis else 0 for a in range(3))


def plus(a: Vector, b: Vector) -> Vector:
    return (a[0] + b[0], a[1] + b[1], a[2] + b[2])


def minus(a: Vector, b: Vector) -> Vector:
    return (a[0] - b[0], a[1] - b[1], a[2] - b[2])


def dot(a: Vector, b: Vector) -> int:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def only(vector: Vector, axes: Sequence[bool]) -> Vector:
    """Keep the components on the marked axes, and zero the others."""
    return (vector[0] if axes[0] else 0, vector[1] if axes[1] else 0, vector[2] if axes[2] else 0)


def widest(vectors: Iterable[Vector]) -> Vector:
    """The largest magnitude on each axis."""
    x = y = z = 0
    for a, b, c in vectors:
        x, y, z = max(x, a, -a), max(y, b, -b), max(z, c, -c)
    return x, y, z
