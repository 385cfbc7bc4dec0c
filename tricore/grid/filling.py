"""Fill a rank's block from a number, an array or a function, with little memory beside it."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tricore.errors import TricoreError

if TYPE_CHECKING:
    from tricore.grid.field import Field


def fill(field: "Field", value: Any) -> None:
    source = value if callable(value) or hasattr(value, "shape") else _numbers(field, value)
    if not callable(source) and tuple(source.shape) not in ((), field.shape):
        raise TricoreError(f"'{field.name}' has the global shape {field.shape}, but was given {tuple(source.shape)}.")
    device, storage = field.grid._device, field._storage
    components = (slice(None),) * (field.components is not None)
    for slab in storage.slabs(storage.block):
        shape, window = storage.shape(slab), field._slices(slab)[1:]
        if callable(source):
            values = _evaluate(field, source, shape, window)
        else:
            values = _spread(field, source[(*components, *window) if source.shape else ()], shape)
        device.write(storage, slab, values)


def _numbers(field: "Field", value: Any) -> NDArray[Any]:
    if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):
        value = value.get()
    with suppress(ValueError):
        if (array := np.asarray(value)).dtype.kind in "biuf":
            return array
    kind = getattr(value, "dtype", type(value).__name__)
    raise TricoreError(f"'{field.name}' holds real numbers, but was given {kind}.")


def _spread(field: "Field", value: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    values = _numbers(field, value)
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise TricoreError(
            f"'{field.name}' was given the shape {values.shape} for a slab of {shape}. "
            "A function must work point by point on the coordinates that it is given."
        ) from None


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # Some built-in functions have no signature.
        pass
    return True


def _evaluate(
    field: "Field", function: Callable[..., Any], shape: tuple[int, ...], window: tuple[slice, ...]
) -> NDArray[Any]:
    grid = field.grid
    indices = dict(zip(field.axes, np.ix_(*(np.arange(part.start, part.stop) for part in window)), strict=True))
    # A profile's function may take just the coordinates that it varies along.
    axes = next((own for own in (field.axes, range(grid.ndim)) if _takes(function, len(own))), None)
    if axes is None:
        raise TricoreError(f"The function for '{field.name}' must take {len(field.axes)} coordinate(s).")
    result = function(*(grid.origin[axis] + grid.spacing[axis] * indices.get(axis, np.float64(0)) for axis in axes))
    if field.components is None or not isinstance(result, list | tuple):
        return _spread(field, result, shape)
    if len(result) != field.components:
        raise TricoreError(f"'{field.name}' has {field.components} components, but its function gave {len(result)}.")
    return np.stack([_spread(field, component, shape[1:]) for component in result])
