"""Fill a rank's block from a number, an array or a function, with little memory beside it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tricore.errors import TricoreError

if TYPE_CHECKING:
    from tricore.grid.field import Field

_SLAB_POINTS = 1 << 20


def fill(field: "Field", block: NDArray[Any], value: Any) -> None:
    if callable(value):
        for slab, window in _slabs(field, block):
            _evaluate(field, value, slab, window)
        return
    source = value if hasattr(value, "shape") else _numbers(field, value)
    if tuple(source.shape) == ():
        block[...] = _numbers(field, source[()])
    elif tuple(source.shape) == field.shape:
        components = (slice(None),) * (field.components is not None)
        for slab, window in _slabs(field, block):
            slab[...] = _numbers(field, source[(*components, *window)])
    else:
        raise TricoreError(f"'{field.name}' has the global shape {field.shape}, but was given {tuple(source.shape)}.")


def _numbers(field: "Field", value: Any) -> NDArray[Any]:
    with suppress(ValueError):
        if (array := np.asarray(value)).dtype.kind in "biuf":
            return array
    kind = getattr(value, "dtype", type(value).__name__)
    raise TricoreError(f"'{field.name}' holds real numbers, but was given {kind}.")


def _slabs(field: "Field", block: NDArray[Any]) -> Iterator[tuple[NDArray[Any], tuple[slice, ...]]]:
    """Views of the block, with their global slices."""
    first, *rest = (field.grid.block[axis] for axis in field.axes)
    thickness = max(1, _SLAB_POINTS // max(1, prod(part.stop - part.start for part in rest)))
    for lo in range(first.start, first.stop if block.size else 0, thickness):
        hi = min(lo + thickness, first.stop)
        local: tuple[Any, ...] = (..., slice(lo - first.start, hi - first.start), *(slice(None) for _ in rest))
        yield block[local], (slice(lo, hi), *rest)


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # Some built-in functions have no signature.
        pass
    return True


def _evaluate(field: "Field", function: Callable[..., Any], slab: NDArray[Any], window: tuple[slice, ...]) -> None:
    grid = field.grid
    indices = dict(zip(field.axes, np.ix_(*(np.arange(part.start, part.stop) for part in window)), strict=True))
    # A profile's function may take just the coordinates that it varies along.
    axes = next((own for own in (field.axes, range(grid.ndim)) if _takes(function, len(own))), None)
    if axes is None:
        raise TricoreError(f"The function for '{field.name}' must take {len(field.axes)} coordinate(s).")
    result = function(*(grid.origin[axis] + grid.spacing[axis] * indices.get(axis, np.float64(0)) for axis in axes))
    pairs = [(slab, result)]
    if field.components is not None and isinstance(result, list | tuple):
        if len(result) != field.components:
            raise TricoreError(
                f"'{field.name}' has {field.components} components, but its function gave {len(result)}."
            )
        pairs = list(zip(slab, result, strict=True))
    for target, values in pairs:
        values = _numbers(field, values)
        try:
            target[...] = values
        except ValueError:
            raise TricoreError(
                f"The function for '{field.name}' gave the shape {values.shape} for a slab of {target.shape}. "
                "It must work point by point on the coordinates that it is given."
            ) from None
