"""Fields and points as arrays in a file: which parts are this rank's to write, and how it takes its values back."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.axes import ZERO, lift
from tricore.box import Box
from tricore.grid.field import Field
from tricore.grid.points import Points
from tricore.io.checksums import checksum

Window = tuple[slice, ...]
Part = tuple[Window, NDArray[Any]]


def checksum_of(part: Part) -> int:
    return checksum(part[1], [along.start for along in part[0]])


class FieldArray:
    """A field over a box is an array of that box alone."""

    def __init__(self, field: Field) -> None:
        grid, box = field.grid, field._type.box
        self._field, self._box = field, box or Box(ZERO, lift(grid.shape, 1))
        self.shape = field._storage.shape(self._box)
        spans = field._slices(self._box)[1:]
        #: What a field that is loaded from it must be too.
        self.holds = "a full field" if len(field.axes) == grid.ndim else f"a profile along the axes {field.axes}"
        if box:
            self.holds = f"a field over [{', '.join(f'{span.start}:{span.stop}' for span in spans)}]"
        self.holds += f" of {field.components} component(s)" * (field.components is not None)
        spacing = [grid.spacing[axis] for axis in field.axes]
        origin = [grid.origin[a] + span.start * grid.spacing[a] for a, span in zip(field.axes, spans, strict=True)]
        self.attrs = {"spacing": spacing, "origin": origin}

    def _window(self, slab: Box) -> Window:
        components = [slice(0, self._field.components)] * (self._field.components is not None)
        return (*components, *self._field._slices(slab.relative_to(self._box.lo))[1:])

    def _own_slabs(self) -> Iterator[Box]:
        """Of the ranks that hold the same part of a profile, the first along the other axes answers for it."""
        storage, varies = self._field._storage, self._field._type.axes
        if storage.block.size and all(along or lo == 0 for along, lo in zip(varies, storage.block.lo, strict=True)):
            yield from storage.slabs(storage.block)

    def windows(self) -> Iterator[Window]:
        return map(self._window, self._own_slabs())

    def parts(self) -> Iterator[Part]:
        for slab in self._own_slabs():
            yield self._window(slab), self._field.grid._device.read(self._field._storage, slab)

    def restore(self, dataset: Any) -> None:
        storage = self._field._storage
        self._field.grid._runner.note_edit(storage)
        for slab in storage.slabs(storage.block):
            self._field.grid._device.write(storage, slab, dataset[self._window(slab)])


class TracesArray:
    """The samples that points have recorded, as (point, sample)."""

    def __init__(self, points: Points) -> None:
        self._points, self.shape = points, (len(points), points._samples.count)
        self.holds = f"traces of {len(points)} point(s) at positions with the checksum {checksum(points.coordinates):x}"
        self.attrs: dict[str, Any] = {}

    def windows(self) -> Iterator[Window]:
        """One for each run of this rank's points that follow each other."""
        mine = self._points._mine.points
        for run in np.split(mine, np.flatnonzero(np.diff(mine) != 1) + 1) if len(mine) else ():
            yield slice(int(run[0]), int(run[-1]) + 1), slice(0, None)

    def parts(self) -> Iterator[Part]:
        traces, done = self._points._samples.array().T, 0
        for window in self.windows():
            yield window, traces[done : (done := done + window[0].stop - window[0].start)]

    def restore(self, dataset: Any) -> None:
        none = np.empty((0, dataset.shape[1]), self._points.grid.dtype)
        self._points.clear()
        self._points._samples.begin_with(np.concatenate([none, *(dataset[window] for window in self.windows())]).T)
