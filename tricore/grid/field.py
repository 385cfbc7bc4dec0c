"""A field: values on a grid."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tricore.axes import USED
from tricore.box import Box
from tricore.device.layout import Storage
from tricore.errors import TricoreError
from tricore.grid import budget
from tricore.grid.filling import fill
from tricore.language.expression import Refusal
from tricore.language.trace import FieldType, is_tracing
from tricore_instrumentation.record import current, loops

if TYPE_CHECKING:
    from tricore.grid.grid import Grid

#: Each is told of every storage that a field is given.
observers: list[Callable[["Field", Storage], None]] = []


class Field:
    """Values on a grid, made by `Grid.field`.

    Arrays that go in or come out have the field's `shape`: components first, if it has any, and then the
    axes that it varies along.
    """

    def __init__(self, grid: "Grid", name: str, type: FieldType) -> None:
        self.grid, self.name, self.components, self._type = grid, name, type.components, type
        #: What all fields of one grid and type share. It is quicker to look up than they are.
        self._kind = grid._kinds.setdefault(type, object())
        self.axes = tuple(axis for axis, own in enumerate(USED[grid.ndim]) if type.axes[own])
        self.storage_order = "interleaved" if type.interleaved else "planar"
        leading = () if type.components is None else (type.components,)
        self.shape = (*leading, *(grid.shape[axis] for axis in self.axes))

    def __repr__(self) -> str:
        return f"Field({self.name!r}, shape={self.shape})"

    def set(self, value: Any) -> None:
        """Give every point a value.

        `value` is a number; or an array, memmap or HDF5 dataset of the field's shape, of which each rank reads
        only its block; or a pointwise function of the coordinates, which gets open arrays, a slab at a time.
        """
        if isinstance(value, Field):
            raise TricoreError(f"To copy '{value.name}' to '{self.name}', use a kernel: `new[...] = old`.")
        self.grid._runner.drain()
        self._storage.fresh = frozenset()
        fill(self, value)

    @contextmanager
    def edit(self) -> Iterator[Any]:
        """A writable view of this rank's block, in NumPy or CuPy, valid inside the `with`. All ranks must enter it."""
        self._require_whole("with edit()")
        runner = self.grid._runner
        runner.drain()
        runner.editing.append(self._storage)
        try:
            with self.grid._device.lend(self._storage) as block:
                yield block
        finally:
            runner.editing.remove(self._storage)
            self._storage.fresh = frozenset()

    def local(self) -> Any:
        """A contiguous copy of this rank's block, in NumPy or CuPy. One rank may call it alone."""
        self._require_whole("by the block. Use gather()")
        if self.grid._runner.family.batches:
            raise TricoreError(
                f"'{self.name}'.local() cannot be used inside grid.batch(): queued calls have not run yet, and one "
                "rank cannot run them alone. Use gather() or edit(), or call it after the batch."
            )
        loops.interrupt()
        with self.grid._device.lend(self._storage) as block:
            return block.copy()

    def gather(self, root: int | None = None) -> Any:
        """The global array, on every rank; or on `root` alone, with None on the others."""
        grid = self.grid
        grid._runner.drain()
        budget.check_gather(self, root)
        box = self._type.box
        if grid.ranks == 1 and root in (None, 0) and not box:
            return grid._device.read(self._storage)
        whole = np.zeros(self.shape, grid.dtype) if root in (None, grid.rank) else None
        mine = grid._device.read(self._storage) if self._storage.block.size else None
        for rank, block in enumerate(grid._communicator.collect(mine, root)):
            if whole is not None and block is not None:
                own = grid._decomposition.block_of(rank)
                whole[self._slices(own & (box or own))] = block
        return whole

    def checksum(self) -> str:
        """Sixteen hexadecimal digits from the bits of all its values, which are the same on any ranks and device."""
        from tricore.grid.saving import checksum_of_field

        return checksum_of_field(self)

    def _require_whole(self, use: str) -> None:
        if self._type.box:
            raise TricoreError(f"'{self.name}' is stored only over a box, so it cannot be used {use}.")

    def _misused(self, *_: object) -> NoReturn:
        if is_tracing():
            raise Refusal(f"uses the field '{self.name}' from outside. Pass it as a positional argument.")
        raise TricoreError(
            f"'{self.name}' is indexed and computed with only inside a kernel. Use its set, gather, local or edit."
        )

    __getitem__ = __setitem__ = __add__ = __radd__ = __sub__ = __rsub__ = _misused
    __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __pow__ = __neg__ = _misused

    def _slices(self, box: Box) -> tuple[Any, ...]:
        return (..., *(part for part, varies in zip(box.slices, self._type.axes, strict=True) if varies))

    @cached_property
    def _storage(self) -> Storage:
        """Allocated at first use, when the depth of the halos is more likely to be known."""
        budget.count(self)
        budget.check(self.grid, self.grid._device.layout)
        with current().child("setup", "allocate"):
            vars(self)["_storage"] = storage = self._allocate()
        budget.count(self)
        return storage

    def _allocate(self) -> Storage:
        storage = self.grid._device.allocate(self._type)
        for observe in observers:
            observe(self, storage)
        return storage

    @property
    def _is_allocated(self) -> bool:
        return "_storage" in vars(self)

    def _move(self) -> None:
        """Follow the grid to a new layout."""
        if self._is_allocated:
            old, self._storage = self._storage, self._allocate()
            self.grid._device.move(old, self._storage)
