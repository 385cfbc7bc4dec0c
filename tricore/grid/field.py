"""A field: values on a grid."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from numbers import Number
from threading import get_ident
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tricore.axes import USED
from tricore.box import Box
from tricore.cluster.disagreement import Label
from tricore.device.layout import Storage
from tricore.errors import TricoreError
from tricore.grid.filling import fill
from tricore.language.expression import Refusal
from tricore.language.trace import FieldType, is_tracing
from tricore.runtime import field_memory
from tricore_instrumentation.record import current

if TYPE_CHECKING:
    from tricore.grid.grid import Grid

#: Each is told of every storage that a field is given.
observers: list[Callable[["Field", Storage], None]] = []


class _AtFirstUse:
    """Allocates a field's storage when the depth of the halos is more likely to be known. It then hides this."""

    def __get__(self, field: "Field", owner: type) -> Storage:
        if field is None:
            return self
        with field.grid._runner.lock:
            if not field._is_allocated:
                field_memory.count(field)
                field_memory.check(field.grid, field.grid._device.layout)
                with current().child("setup", "allocate"):
                    field._keep(field.grid._device.allocate(field._type))
        return field._storage


class Field:
    """Values on a grid, made by `Grid.field`.

    Arrays that go in or come out have the field's `shape`: components first, if it has any, and then the
    axes that it varies along.
    """

    _storage = _AtFirstUse()

    def __init__(self, grid: "Grid", name: str, type: FieldType) -> None:
        self.grid, self.name, self.components, self._type = grid, name, type.components, type
        #: What all fields of one grid and type share. It is quicker to look up than they are.
        self._kind = grid._kinds.setdefault(type, object())
        number = next(grid._field_numbers)
        #: What ranks compare, to be sure that they all mean this field.
        self.label = Label.of(grid._number, number, f"'{name}' (field {number} of grid {grid._number})")
        self.axes = tuple(axis for axis, own in enumerate(USED[grid.ndim]) if type.axes[own])
        self.storage_order = "interleaved" if type.interleaved else "planar"
        leading = () if type.components is None else (type.components,)
        self.shape = (*leading, *(grid.shape[axis] for axis in self.axes))

    def __repr__(self) -> str:
        return f"Field({self.name!r}, shape={self.shape})"

    def set(self, value: Any) -> None:
        """Give every point a value.

        `value` is a number; or an array, memmap or HDF5 dataset of the field's shape, of which each rank reads
        only its block; or a pointwise function of the coordinates, which gets open arrays, a slab at a time; or a
        field of the same kind on the same grid. A function that is not pointwise raises `TricoreError`.
        """
        with self.grid._runner.lock:
            self.grid._runner.drain()
            self.grid._runner.note_edit(self._storage)
            if isinstance(value, Field):
                self._take(value)
            else:
                fill(self, value)

    def _take(self, source: "Field") -> None:
        kinds = [(f.components, f.axes, f._type.box) for f in (self, source)]
        if source.grid is not self.grid or kinds[0] != kinds[1]:
            raise TricoreError(
                f"'{source.name}' is not of the same grid, components, axes and box as '{self.name}'. "
                "Use a kernel, or pass the values from its gather()."
            )
        self.grid._communicator.follow(0, 0, "a copy", (self.label, source.label))
        if source is not self:
            self.grid._device.move(source._storage, self._storage)

    def copy(self) -> "Field":
        """A new field of the same grid and kind, with the same values. `copy.copy` and `copy.deepcopy` call it."""
        twin = self.grid._new_field(self.name, self._type)
        twin.set(self)
        return twin

    @contextmanager
    def edit(self) -> Iterator[Any]:
        """A writable view of this rank's block, in NumPy or CuPy, valid inside the `with`. All ranks must enter it."""
        self._require_whole("with edit()")
        runner, lending = self.grid._runner, ExitStack()
        try:
            with runner.lock:
                runner.drain()
                self.grid._communicator.follow(0, 0, "edit()", (self.label,))
                runner.editing.append(self._storage)
                lending.callback(runner.editing.remove, self._storage)
                block = lending.enter_context(self.grid._device.lend(self._storage))
            yield block
        finally:
            with runner.lock, lending:
                if self._is_allocated:
                    runner.note_edit(self._storage)

    def local(self) -> Any:
        """A contiguous copy of this rank's block, in NumPy or CuPy. One rank may call it alone."""
        self._require_whole("by the block. Use gather()")
        runner = self.grid._runner
        with runner.lock:
            if get_ident() in runner.family.batches or (runner.family.batches and self.grid.ranks > 1):
                raise TricoreError(
                    f"'{self.name}'.local() cannot be used inside grid.batch(): queued calls have not run yet, and "
                    "one rank cannot run them alone. Use gather() or edit(), or call it after the batch."
                )
            runner.drain()
            with self.grid._device.lend(self._storage) as block:
                return block.copy()

    def gather(self, root: int | None = None) -> Any:
        """The global array, on every rank; or on `root` alone, with None on the others."""
        grid, box = self.grid, self._type.box
        with grid._runner.lock:
            grid._runner.drain()
            field_memory.check_gather(self, root)
            if grid.ranks == 1 and root in (None, 0) and not box:
                return grid._device.read(self._storage)
            whole = np.zeros(self.shape, grid.dtype) if root in (None, grid.rank) else None
            mine = grid._device.read(self._storage) if self._storage.block.size else None
            for rank, block in enumerate(grid._communicator.collect(mine, root, self._facts)):
                if whole is not None and block is not None:
                    own = grid._decomposition.block_of(rank)
                    whole[self._slices(own & (box or own))] = block
        return whole

    def sum(self, axis: Any = None, **options: Any) -> Any:
        """The sum of all values, as a float on every rank. With NumPy's `axis` or options, the field is gathered."""
        return self._reduced("add", axis, options)

    def max(self, axis: Any = None, **options: Any) -> Any:
        """The largest value, or NaN if there is one. It takes the same arguments as `sum`."""
        return self._reduced("maximum", axis, options)

    def min(self, axis: Any = None, **options: Any) -> Any:
        """The smallest value, or NaN if there is one. It takes the same arguments as `sum`."""
        return self._reduced("minimum", axis, options)

    def _reduced(self, op: str, axis: Any, options: dict[str, Any]) -> Any:
        from tricore.grid.reductions import reduced

        if is_tracing() or axis is not None or any(value is not None for value in options.values()):
            return getattr(np, op).reduce(np.asarray(self), axis, **options)
        with self.grid._runner.lock:
            self.grid._runner.drain()
            return reduced(self, op)

    def checksum(self) -> str:
        """Sixteen hexadecimal digits from the bits of all its values, which are the same on any ranks and device."""
        from tricore.checkpoint.save_and_load import checksum_of_field

        return checksum_of_field(self)

    @property
    def _facts(self) -> dict[str, object]:
        """What all ranks must have alike in a collective call on this field."""
        axes, box = self.axes, self._type.box
        return {"the field": self.label, "its shape": self.shape, "the tuple of its axes": axes, "its box": box}

    def _require_whole(self, use: str) -> None:
        if self._type.box:
            raise TricoreError(f"'{self.name}' is stored only over a box, so it cannot be used {use}.")

    # As an object of Python and NumPy

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """`np.asarray(u)` is `u.gather()`, and so is collective."""
        if is_tracing():
            self._misused()
        if copy is False:
            raise ValueError(f"The global values of '{self.name}' are always a copy. For a view, use its edit().")
        return np.asarray(self.gather(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """`np.any(u)` and its like reduce the gathered values."""
        if method != "reduce" or inputs[0] is not self or any(isinstance(o, Field) for o in options.get("out", ())):
            self._misused()
        return ufunc.reduce(np.asarray(self), **options)

    def __copy__(self) -> "Field":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Field":
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise TricoreError(f"The field '{self.name}' cannot be pickled. Pickle its gather(), or use grid.save.")

    def __eq__(self, other: object) -> bool:
        """An answer by identity would be taken for one about the values."""
        if other is not self and isinstance(other, Field | Number | np.ndarray | list):
            if is_tracing():
                self._misused()
            raise TricoreError(
                f"'{self.name}' cannot be compared with == or !=, nor looked for in a list. For its values, use "
                "np.array_equal or np.allclose; to tell fields apart, use `is`, a set or a dictionary."
            )
        return other is self

    __hash__ = object.__hash__

    def _misused(self, *_: object) -> NoReturn:
        if is_tracing():
            raise Refusal(f"uses the field '{self.name}' from outside. Pass it as a positional argument.")
        raise TricoreError(
            f"'{self.name}' is indexed, compared and computed with only inside a kernel. Use its set, gather, local "
            "or edit; and `is not None` to ask whether there is a field."
        )

    __getitem__ = __setitem__ = __iter__ = __contains__ = __bool__ = __lt__ = __le__ = __gt__ = __ge__ = _misused
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _misused
    __pow__ = __neg__ = __abs__ = _misused

    def _slices(self, box: Box) -> tuple[Any, ...]:
        return (..., *(part for part, varies in zip(box.slices, self._type.axes, strict=True) if varies))

    def _keep(self, storage: Storage) -> None:
        storage.label = self.label
        vars(self)["_storage"] = storage
        field_memory.count(self)
        for observe in observers:
            observe(self, storage)

    @property
    def _is_allocated(self) -> bool:
        return "_storage" in vars(self)

    def _move(self) -> None:
        """Follow the grid to a new layout. The storage stays the same object, which another thread may be holding."""
        if not self._is_allocated:
            field_memory.count(self)
            return
        storage, old = self._storage, copy(self._storage)
        vars(storage).update(vars(self.grid._device.allocate(self._type)))
        self._keep(storage)
        self.grid._device.move(old, storage)
