"""Points between a wall and the centre of the first cell use the values that a kernel would read beyond the wall.

    o   o   o   o | x o   o   o   o          x  the point
    '   '   '   '-----'   '   '   '          o  its taps, of which those beyond the wall move to their images

What the wall's g adds to those values is a constant for each point. A g that is a field may change, and so cannot be
followed; nor can a side that has no rule. There the points extrapolate.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore.axes import USED
from tricore.language import walls
from tricore.language.coordinates import AxisPoints
from tricore.language.field_type import FieldType
from tricore.runtime import point_taps
from tricore.runtime.fixed_fields import FixedField
from tricore.runtime.grid_runtime import FieldState
from tricore.schedule.actions import PointTaps


class Spread(NamedTuple):
    """Some points' taps along one of the engine's axes."""

    axis: int
    indices: NDArray[np.int64]
    """(tap, point). On a periodic axis they may lie beyond its ends."""
    weights: NDArray[np.float64]
    anchors: NDArray[np.int64]
    coordinates: NDArray[np.float64]

    def of(self, points: Any) -> "Spread":
        indices, weights = self.indices[:, points], self.weights[:, points]
        return Spread(self.axis, indices, weights, self.anchors[points], self.coordinates[points])


@dataclass(frozen=True)
class FollowedWalls:
    """The walls of one of a field's arrays, for points with so many taps along an axis."""

    type: FieldType
    array: int
    taps: int
    lines: Sequence[AxisPoints]
    given: Sequence[NDArray[Any] | None]
    """The values of each of the field's `wall_fields`, or None if they may change."""

    @classmethod
    def of(cls, field: FieldState, array: int, taps: int) -> "FollowedWalls":
        given = [g.values.array if isinstance(g, FixedField) else None for g in field.wall_fields]
        return cls(field.type, array, taps, field.runtime.points, given)

    def _images(self, array: int, axis: int, side: int) -> list[walls.Image]:
        """Those of the taps that are centred on a wall, from the outermost inwards."""
        line, depths = self.lines[axis], range(-self.taps // 2, self.taps // 2)
        return [walls.beyond(self.type, array, axis, line, line.length - 1 - d if side else d) for d in depths]

    def _follows(self, axis: int, side: int) -> bool:
        """Both parts of a complex value share their weights."""
        type, line, first = self.type, self.lines[axis], self.array - self.array % self.type.parts
        if not (line.cells and line.length > 1 and not type.faces[axis] and walls.wall_at(type, first, axis, side)):
            return False
        images = (image for array in range(first, first + type.parts) for image in self._images(array, axis, side))
        return all(self.given[term.g.number] is not None for image in images for term in image.terms)

    def beside(self, axis: int, coordinates: NDArray[np.float64]) -> list[tuple[int, NDArray[Any], NDArray[Any]]]:
        """For each side that points follow: the side, those points, and their distance from the centre in cells."""
        line, found = self.lines[axis], []
        for side in (side for side in (0, 1) if self._follows(axis, side)):
            centre = 2 * side * (line.length - 1)
            beyond = (coordinates - line.at(centre)) / (2 * (line.ends[side] - line.at(centre)))
            if len(points := np.flatnonzero(beyond > 2 * point_taps.ON_GRID)):
                found.append((side, points, beyond[points]))
        return found

    def applied(self, spreads: Sequence[Spread]) -> tuple[list[NDArray[np.float64]], NDArray[np.float64]]:
        """The weights along each axis, and each point's constant. At a corner the walls apply in axis order."""
        followed, constants = list(spreads), np.zeros(len(spreads[0].anchors))
        for k in reversed(range(len(spreads))):
            axis, indices = spreads[k].axis, spreads[k].indices
            for side, points, beyond in self.beside(axis, spreads[k].coordinates):
                centred, weights = point_taps.weights_of(self.taps // 2 - beyond, self.taps), followed[k].weights.copy()
                weights[:, points] = 0
                across = [spread.of(points) for spread in followed if spread.axis != axis]
                share = prod(spread.weights.sum(axis=0) for spread in across if spread.axis > axis)
                for weight, image in zip(centred.T, self._images(self.array, axis, side), strict=True):
                    weights[image.index - indices[0, points], points] += image.factor * weight
                    varying = sum(term.weight * self._along_wall(term, across) for term in image.terms)
                    constants[points] += weight * (image.constant * share + varying)
                followed[k] = followed[k]._replace(weights=weights)
        return [spread.weights for spread in followed], constants

    def applied_to(self, taps: PointTaps, coordinates: NDArray[np.float64]) -> tuple[PointTaps, NDArray[np.float64]]:
        """`applied`, for the stamps of points whose coordinates are given as (point, the user's axis)."""
        spreads, weights = [], taps.weights.copy()
        for axis, x in zip(USED[coordinates.shape[1]], coordinates.T, strict=True):
            indices = np.minimum(taps.lo[:, axis] + np.arange(self.taps)[:, None], taps.hi[:, axis] - 1)
            spreads.append(Spread(axis, indices, weights[:, axis, : self.taps].T, taps.anchors[:, axis], x))
        followed, constants = self.applied(spreads)
        for spread, along in zip(spreads, followed, strict=True):
            weights[:, spread.axis, : self.taps] = along.T
        return replace(taps, weights=weights), constants

    def _along_wall(self, term: walls.Term, spreads: Sequence[Spread]) -> Any:
        """A g that varies, interpolated with the taps of the other axes."""
        values: Any = self.given[term.g.number]
        total = 0.0
        for taps in product(range(self.taps), repeat=len(spreads)):
            place, weight = [0] * 3, 1.0
            for spread, tap in zip(spreads, taps, strict=True):
                place[spread.axis] = spread.indices[tap] % values.shape[1 + spread.axis]
                weight = weight * spread.weights[tap]
            total = total + weight * values[(term.g.component, *place)]
        return total
