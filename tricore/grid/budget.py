"""Add up the memory that a process's fields take, or will take once they are used."""

import gc
from math import prod
from typing import TYPE_CHECKING
from weakref import WeakSet

from tricore.axes import lift
from tricore.device.layout import Layout
from tricore.device.machine import resident_memory
from tricore.errors import TricoreError
from tricore.language.trace import FieldType

if TYPE_CHECKING:
    from tricore.grid.field import Field
    from tricore.grid.grid import Grid

#: Those of all grids. One that has been refused no longer counts, unless it is used after all.
fields: WeakSet["Field"] = WeakSet()
#: Smaller gathers are not worth a look.
_LARGE = 1 << 26


def check(grid: "Grid", layout: Layout, more: float = 0) -> None:
    """Refuse the fields made so far, and `more` plain ones, if they cannot fit with `grid` in this layout."""
    try:
        _check(grid, layout, more)
    except TricoreError:
        gc.collect()  # A grid and its fields refer to each other, and so outlive their last use.
        try:
            _check(grid, layout, more)
        except TricoreError:
            fields.difference_update([field for field in fields if not field._is_allocated])
            raise


def _check(grid: "Grid", layout: Layout, more: float) -> None:
    def size(field: "Field") -> int:
        return (layout if field.grid is grid else field.grid._device.layout).size(field._type)

    near = [field for field in fields if field.grid.device == grid.device]
    needed = sum(map(size, near)) + more * layout.size(FieldType(axes=lift([True] * grid.ndim, False)))
    held = sum(field._storage.memory.size for field in near if field._is_allocated)
    count = round(more) + sum(field.grid is grid for field in near)
    others = ", with those of other grids," * any(field.grid is not grid for field in near)
    what = f"{count} field(s) of this {'×'.join(map(str, grid.shape))} grid{others}"
    grid._device.check_room(what, int(needed), held)


def check_gather(field: "Field", root: int | None) -> None:
    """A rank holds the whole array, and on its way there two blocks."""
    grid = field.grid
    whole = prod(field.shape) * grid.dtype.itemsize
    if whole >= _LARGE and root in (None, grid.rank):
        needed = whole + 2 * whole // grid.ranks * (grid.ranks > 1)
        remedy = "Gather it on one root, or " * (root is None and grid.ranks > 1) + "write it with write_arrays."
        grid._device.host.check(
            f"The values of '{field.name}', gathered,",
            needed * (root is None),
            needed * (root is not None) + resident_memory(),
            remedy[0].upper() + remedy[1:],
        )
