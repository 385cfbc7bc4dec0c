"""Fill a rank's block from a number, an array or a function, with little memory beside it."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tricore.box import Box
from tricore.cluster.disagreement import SAME_CALLS
from tricore.errors import TricoreError
from tricore.grid.pointwise import PointwiseFunction
from tricore.grid.values import real_numbers, too_large

if TYPE_CHECKING:
    from tricore.grid.field import Field


def fill(field: "Field", value: Any) -> None:
    """Collective. What is refused on one rank is refused on all."""
    ranks, storage = field.grid._communicator, field._storage
    axes = zip(field.grid._decomposition.axes, field._type.axes, strict=True)
    is_replicated = any(axis.parts > 1 and not varies for axis, varies in axes)
    checksum, trouble = 0, None
    try:
        for slab, values in _slabs(field, value):
            try:
                with np.errstate(over="raise"):
                    field.grid._device.write(storage, slab, values)
            except FloatingPointError:
                raise too_large(field.name) from None
            if is_replicated:
                checksum = crc32(np.ascontiguousarray(values, field.grid.dtype).data, checksum)
    except TricoreError as error:
        trouble = error
    if ranks.reduce(["maximum"], [trouble is not None], "a field's set", field._facts)[0]:
        messages = list(ranks.collect(trouble and str(trouble)))
        raise trouble or TricoreError(next(filter(None, messages)))
    if is_replicated:
        _check_replicas(field, checksum)


def _slabs(field: "Field", value: Any) -> Iterator[tuple[Box, NDArray[Any]]]:
    storage = field._storage
    values_on = PointwiseFunction(field, value).on if callable(value) else _reader(field, value)
    for slab in storage.slabs(storage.block):
        yield slab, np.broadcast_to(values_on(field._slices(slab)[1:]), storage.shape(slab))


def _reader(field: "Field", value: Any) -> Callable[[tuple[slice, ...]], NDArray[Any]]:
    source = value if hasattr(value, "shape") else real_numbers(field.name, value)
    if tuple(source.shape) not in ((), field.shape):
        raise TricoreError(f"'{field.name}' has the global shape {field.shape}, but was given {tuple(source.shape)}.")
    components = (slice(None),) * (field.components is not None)
    return lambda window: real_numbers(field.name, source[(*components, *window) if source.shape else ()])


def _check_replicas(field: "Field", checksum: int) -> None:
    """Several ranks hold the same points of a profile, and must have the same values for them."""
    block, holders = field._storage.block, dict[str, tuple[int, int]]()
    mine = (repr(field._slices(block)), checksum) if block.size else None
    for rank, held in enumerate(list(field.grid._communicator.collect(mine))):
        if held and (first := holders.setdefault(held[0], (rank, held[1])))[1] != held[1]:
            raise TricoreError(
                f"Ranks {first[0]} and {rank} gave different values to the same points of the profile "
                f"'{field.name}'. {SAME_CALLS} Give random numbers a seed."
            )
