"""Add up the memory that a process's fields take, or will take once they are used."""

import gc
import threading
import weakref
from collections import Counter
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from tricore.axes import lift
from tricore.device.layout import Layout
from tricore.errors import TricoreError
from tricore.language.trace import FieldType
from tricore.machine import resident_memory

if TYPE_CHECKING:
    from tricore.grid.field import Field
    from tricore.grid.grid import Grid

#: Smaller gathers are not worth a look.
_LARGE = 1 << 26


class _Entry(NamedTuple):
    device: str
    needed: int
    held: int
    """The bytes that are allocated."""


class _Totals:
    """Running totals over the fields of all grids, by device, so that a check need not visit each field."""

    def __init__(self) -> None:
        self.fields, self.needed, self.held = Counter[str](), Counter[str](), Counter[str]()
        self._entries: dict[weakref.ref[Field], _Entry] = {}
        #: The collector may free a field at any moment, so it only lists it here.
        self._freed: list[weakref.ref[Field]] = []
        self._lock = threading.Lock()

    def enter(self, field: "Field", entry: _Entry) -> None:
        self.forget_freed()
        with self._lock:
            self._remove(key := weakref.ref(field, self._freed.append))
            self._entries[key] = entry
            self._add(entry, 1)

    def forget_freed(self) -> None:
        with self._lock:
            while self._freed:
                self._remove(self._freed.pop())

    def forget_unallocated(self) -> None:
        with self._lock:
            for key in [key for key, entry in self._entries.items() if not entry.held]:
                self._remove(key)

    def _remove(self, key: "weakref.ref[Field]") -> None:
        if entry := self._entries.pop(key, None):
            self._add(entry, -1)

    def _add(self, entry: _Entry, sign: int) -> None:
        self.fields[entry.device] += sign
        self.needed[entry.device] += sign * entry.needed
        self.held[entry.device] += sign * entry.held


_totals = _Totals()


def count(field: "Field") -> None:
    """Enter a field's present size. One that has been refused no longer counts, until it is entered again."""
    held = field._storage.memory.size if field._is_allocated else 0
    _totals.enter(field, _Entry(field.grid.device, field.grid._device.layout.size(field._type), held))


def check(grid: "Grid", layout: Layout, more: float = 0) -> None:
    """Refuse the fields made so far, and `more` plain ones, if they cannot fit with `grid` in this layout."""
    try:
        _check(grid, layout, more)
    except TricoreError:
        gc.collect()  # A grid and its fields refer to each other, and so outlive their last use.
        try:
            _check(grid, layout, more)
        except TricoreError:
            _totals.forget_unallocated()
            raise


def _check(grid: "Grid", layout: Layout, more: float) -> None:
    _totals.forget_freed()
    needed = _totals.needed[grid.device] + more * layout.size(FieldType(axes=lift([True] * grid.ndim, False)))
    if layout != (present := grid._device.layout):
        needed += sum(layout.size(field._type) - present.size(field._type) for field in grid._fields)
    others = ", with those of other grids," * (_totals.fields[grid.device] > len(grid._fields))
    what = f"{round(more) + len(grid._fields)} field(s) of this {'×'.join(map(str, grid.shape))} grid{others}"
    grid._device.check_room(what, int(needed), _totals.held[grid.device])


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
