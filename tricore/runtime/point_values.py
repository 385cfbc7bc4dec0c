"""Read and add values at off-grid points on the host, straight from their positions.

Points that stay put have tables of taps and a plan, which take long to make and are then quick. This needs neither, and
so serves points that move. A GPU's values are copied to the host for it.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.axes import USED, ZERO, plus
from tricore.box import Box
from tricore.cluster.startup import mpi
from tricore.cpu import linear_sampling
from tricore.cpu.linear_sampling import SampledAxis
from tricore.runtime import point_taps
from tricore.runtime.grid_runtime import FieldState, identity, owned_slabs
from tricore.runtime.point_taps import Interpolation
from tricore.runtime.point_walls import FollowedWalls, Spread
from tricore_instrumentation.record import current

#: Points are taken so many taps at a time, which keeps the temporary arrays in the cache.
_TAPS_AT_ONCE = 1 << 14


def _spreads(field: FieldState, positions: NDArray[np.float64], how: Interpolation) -> list[Spread]:
    """`positions` is (the user's axis, point)."""
    found = []
    for user_axis in field.axes:
        a = USED[field.runtime.ndim][user_axis]
        axis = field.decomposition.axes[a]
        place = point_taps.locate(field.runtime.points[a], positions[user_axis], field.type.faces[a], axis, how.taps)
        if how.taps == 2 and axis.length > 1 and a != how.mirror:
            cell = np.floor(place) if axis.periodic else np.floor(place).clip(0, axis.length - 2)
            weights, indices = np.empty((2, len(place))), np.empty((2, len(place)), np.int64)
            np.subtract(1, np.subtract(place, cell, out=weights[1]), out=weights[0])
            indices[0] = cell - axis.length * np.floor(cell / axis.length) if axis.periodic else cell
            np.add(indices[0], 1, out=indices[1])
            found.append(Spread(a, indices, weights, indices[0], positions[user_axis]))
        else:
            lo, hi, anchors, weights = point_taps.along_axis(place, axis, how.taps, a == how.mirror)
            indices = np.minimum(lo + np.arange(how.taps)[:, None], hi - 1)  # Those beyond `hi` have no weight.
            found.append(Spread(a, indices, np.ascontiguousarray(weights.T[: how.taps]), anchors, positions[user_axis]))
    return found


def _walls_of(field: FieldState, how: Interpolation) -> list[FollowedWalls]:
    """One for each array."""
    return [FollowedWalls.of(field, array, how.taps) for array in range(field.type.arrays)]


def _on_host(field: FieldState, box: Box) -> NDArray[Any]:
    """A view of a box on the CPU, and a copy of it on a GPU."""
    device = field.runtime.device
    return field.storage.array(box) if device.name == "cpu" else device.read(field.storage, box)


def _components(field: FieldState, array: NDArray[Any]) -> list[NDArray[Any]]:
    return [array] if field.components is None else list(array)


class _Values:
    """A box of a field on the host, with each component as one flat array."""

    def __init__(self, field: FieldState, box: Box) -> None:
        self._field, self._box = field, box
        self._array = array = _on_host(field, box)
        parts = _components(field, array)
        axes = [axis for axis in range(3) if field.type.axes[axis]]
        self._strides = {axis: stride // array.itemsize for axis, stride in zip(axes, parts[0].strides, strict=True)}
        span = 1 + sum((box.shape[axis] - 1) * stride for axis, stride in self._strides.items())
        self.components = [np.lib.stride_tricks.as_strided(part, (span,), (array.itemsize,)) for part in parts]

    def places(self, spreads: Sequence[Spread]) -> NDArray[np.int64]:
        """Where all combinations of the taps lie in a component, as (tap, tap, ..., point)."""
        offsets = [(s.indices - self._box.lo[s.axis]) * self._strides.get(s.axis, 0) for s in spreads]
        return reduce(lambda outer, inner: outer[..., None, :] + inner, offsets)

    def store(self) -> None:
        if self._field.runtime.device.name != "cpu":
            self._field.runtime.device.write(self._field.storage, self._box, self._array)


def _around(spreads: Sequence[Spread], block: Box) -> Box:
    """The least box that has all the taps."""
    for spread in spreads:
        block = block.between(spread.axis, int(spread.indices.min()), int(spread.indices.max()) + 1)
    return block


def _chunks(spreads: Sequence[Spread]) -> list[slice]:
    size = max(64, _TAPS_AT_ONCE // len(spreads[0].indices) ** len(spreads))
    return [slice(start, start + size) for start in range(0, len(spreads[0].anchors), size)]


def sample(field: FieldState, positions: NDArray[np.float64], how: Interpolation) -> NDArray[Any]:
    """The values at some positions on every rank, as (component, point) in double precision. Halos must be fresh.

    The rank that has a point's anchor sums all its taps, in a fixed order, so the bits do not depend on the ranks.
    """
    block, ranks = field.storage.block, field.runtime.communicator
    result = np.empty((field.components or 1, positions.shape[1]), np.result_type(field.dtype, np.float64))
    result.view(np.float64).fill(-0.0)  # Adding this to the other ranks' values changes no bit of them.
    lengths = field.shape[-len(field.axes) :]
    is_plain = how.taps == 2 and how.mirror is None and min(lengths) > 1 and field.dtype.kind in "fc"
    if result.size and next(owned_slabs(field), None):
        with current().child("compute", "sample"):
            (_sample_natively if is_plain else _sample_in_numpy)(field, block, positions, how, result)
    if ranks.size > 1:
        with ranks.lock:
            ranks.agree("a sample at points", identity(field) | {"the count of points": positions.shape[1]})
            with current().child("waiting", "reduce"):
                ranks.comm.Allreduce(mpi().IN_PLACE, result.view(np.float64))
    return result


def _sample_natively(
    field: FieldState, block: Box, positions: NDArray[np.float64], how: Interpolation, result: NDArray[Any]
) -> None:
    axes = []
    for user_axis in field.axes:
        a = USED[field.runtime.ndim][user_axis]
        line, axis, x = field.runtime.points[a], field.decomposition.axes[a], positions[user_axis]
        if line.widths:
            x, origin, spacing = point_taps.locate(line, x, field.type.faces[a], axis, how.taps), 0.0, 1.0
        else:
            origin, spacing = float(line.at(-field.type.faces[a])), line.spacing
        axes.append(SampledAxis(x, origin, spacing, axis.length, axis.periodic, block.lo[a], block.hi[a]))
    arrays, rows = _components(field, _on_host(field, Box(block.lo, plus(block.hi, field.type.axes)))), list(result)
    if field.dtype.kind == "c":
        arrays, rows = ([part for z in some for part in (z.real, z.imag)] for some in (arrays, rows))
    linear_sampling.sample(arrays, axes, rows)

    # The routine extrapolates towards all walls, so the few points that must follow one are sampled again.
    is_near = np.zeros(positions.shape[1], bool)
    for walls, user_axis in product(_walls_of(field, how) if field.type.walls else (), field.axes):
        for _, points, _ in walls.beside(USED[field.runtime.ndim][user_axis], positions[user_axis]):
            is_near[points] = True
    if is_near.any():
        near = result[:, is_near]
        _sample_in_numpy(field, block, positions[:, is_near], how, near)
        result[:, is_near] = near


def _sample_in_numpy(
    field: FieldState, block: Box, positions: NDArray[np.float64], how: Interpolation, result: NDArray[Any]
) -> None:
    spreads = _spreads(field, positions, how)
    inside = [(s.anchors >= block.lo[s.axis]) & (s.anchors < block.hi[s.axis]) for s in spreads]
    if not len(points := np.flatnonzero(reduce(np.logical_and, inside))):
        return
    spreads = [spread.of(points) for spread in spreads]
    values, walls, parts = _Values(field, _around(spreads, block)), _walls_of(field, how), field.type.parts
    for chunk in _chunks(spreads):
        some = [spread.of(chunk) for spread in spreads]
        places = values.places(some)
        for k, component in enumerate(values.components):
            weights, constants = walls[k * parts].applied(some)
            if parts > 1:
                constants = constants + 1j * walls[k * parts + 1].applied(some)[1]
            total = reduce(_weighted_sum, weights, component.take(places))
            result[k, points[chunk]] = np.where(constants, total + constants, total)  # A sum of −0 stays so.


def _weighted_sum(values: NDArray[Any], weights: NDArray[np.float64]) -> NDArray[Any]:
    total: NDArray[Any] = values[0] * weights[0]
    for tap in range(1, len(weights)):
        total += values[tap] * weights[tap]
    return total


def add(
    field: FieldState,
    component: int,
    positions: NDArray[np.float64],
    how: Interpolation,
    amounts: NDArray[Any],
    scale: FieldState | None = None,
) -> None:
    """Add the taps that lie in this rank's block. Their order is the same on any ranks, and so are the sums' bits."""
    block, spreads = field.storage.block, _spreads(field, positions, how)
    for spread in spreads:
        if (axis := field.decomposition.axes[spread.axis]).periodic:
            spread.indices[...] -= spread.indices // axis.length * axis.length
    if not len(amounts) or not (box := _around(spreads, Box(ZERO, (1, 1, 1))) & block).size:
        return
    target, factors = _Values(field, box), None if scale is None else _Values(scale, box)
    walls = FollowedWalls.of(field, component * field.type.parts, how.taps)
    for chunk in _chunks(spreads):
        some = [spread.of(chunk) for spread in spreads]
        terms = reduce(lambda outer, inner: outer[..., None, :] * inner, walls.applied(some)[0]) * amounts[chunk]
        kept: Any = ...
        if field.runtime.communicator.size > 1:
            inside = [(s.indices >= box.lo[s.axis]) & (s.indices < box.hi[s.axis]) for s in some]
            kept = reduce(lambda outer, inner: outer[..., None, :] & inner, inside)
        terms = terms[kept].ravel()
        if factors:
            terms *= factors.components[0].take(factors.places(some)[kept].ravel())
        np.add.at(target.components[component], target.places(some)[kept].ravel(), terms.astype(field.dtype))
    target.store()
