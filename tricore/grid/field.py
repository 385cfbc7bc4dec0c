"""A field: values on a grid. And an expression of fields, which becomes a field when its values must be stored."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from threading import get_ident
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tricore.errors import TricoreError
from tricore.grid import arithmetic, presentation, temporaries
from tricore.grid.array_methods import ArrayMethods
from tricore.grid.deferred import Deferred, is_identity
from tricore.grid.elementwise import Terms
from tricore.grid.forms import PYTHON_TYPES, Form
from tricore.grid.gathered_values import IndexedValues, read_only
from tricore.grid.grid_arguments import dtype_name
from tricore.grid.held_points import hold
from tricore.language.field_type import FieldType
from tricore.language.numbers import TracedNumber, kind_of
from tricore.language.traced_complex import TracedComplex
from tricore.runtime import loop_trace, windows
from tricore.runtime.filling import fill
from tricore.runtime.grid_runtime import FieldState, refuse_boxed
from tricore.runtime.windows import Window


class Field(ArrayMethods):
    """Values on a grid, made by `Grid.field`. It acts like a NumPy array. Every method but `local` is collective.

    Arrays that go in or come out have the field's `shape`: components first, if it has any, and then the axes that it
    varies along. Arithmetic and NumPy's ufuncs give new fields, and run where the fields live. An index gives a NumPy
    array, which is a read-only copy.

    Examples
    --------
    >>> u.set(lambda x, y: np.sin(x) * y)
    >>> u += 0.1 * np.exp(-v)
    >>> u[0, :] = 1
    >>> column, values = u[:, 64], np.asarray(u)
    """

    def __init__(self, grid: Any, name: str, type: FieldType, wall_fields: Sequence[FieldState] = ()) -> None:
        #: The `Grid` that made it. That class imports this one, and so cannot be named here.
        self.grid = grid
        super().__init__(grid.runtime, name, type, wall_fields)

    def __repr__(self) -> str:
        return presentation.summary(self)

    def __str__(self) -> str:
        with loop_trace.taping(None):  # Text has no derivative to lose.
            return presentation.with_values(self)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        """What IPython and Jupyter show."""
        printer.text(str(self))

    # Values in

    def set(self, value: Any) -> None:
        """Give every point a value.

        `value` is a number; an array, memmap or HDF5 dataset of the field's shape, of which each rank reads only its
        block; a pointwise function of the coordinates, which is called with open arrays, a slab at a time; or a field
        of the same grid, or an expression of such fields. Anything else raises `TricoreError` on all ranks.

        >>> new.set(u + dt * v)
        """
        is_temporary = temporaries.references(value) == temporaries.IN_METHOD
        if type(self) is FieldExpression and temporaries.references(self) == temporaries.AS_OWNER:
            raise _lost_write()
        self._set(value, is_temporary)

    def _set(self, value: Any, is_temporary: bool) -> None:
        self._refuse_in_kernel()
        self._compute()
        queue, is_field = self.runtime.queue, isinstance(value, Field)
        # A call can be queued, but must be compiled first. So a number or a twin that is needed at once is copied.
        is_twin = type(value) is Field and value.type_key is self.type_key
        if (is_field and not is_twin) or ((is_field or _is_number(value)) and self._queues_calls()):
            self._write(self._checked_operand(value), value if is_temporary else None, may_narrow=True)
            return
        with queue.lock:
            queue.drain()
            if tape := loop_trace.tracing.tape:
                tape.note_overwrite(self.storage)
            queue.note_edit(self.storage)
            if not is_field:
                fill(self, value)
            elif value is not self:
                self.runtime.communicator.follow(0, 0, "a copy", (self.label, value.label))
                self.runtime.device.move(value.storage, self.storage)
            hold(self)

    def _queues_calls(self) -> bool:
        is_noted = loop_trace.is_tracing_loop() or loop_trace.tracing.tape is not None
        return is_noted or get_ident() in self.runtime.queue.hierarchy.batches

    def _checked_operand(self, value: Any) -> Terms:
        """The terms of a field, or of a number that this field can hold."""
        if not isinstance(value, Field | TracedNumber | TracedComplex):
            value = arithmetic.converted(self, value).item()
        terms = self._operand(value)
        assert terms
        return terms

    def __setitem__(self, key: Any, value: Any) -> None:
        is_temporary = temporaries.references(value) == temporaries.IN_ASSIGNMENT
        if type(self) is FieldExpression and temporaries.references(self) == temporaries.AS_TARGET:
            raise _lost_write()
        self._refuse_in_kernel()
        self._compute()
        if isinstance(key, Field) and key.dtype == bool and key.shape == self.shape and _is_number(value):
            self._set(np.where(key, value, self), is_temporary=True)
            return
        window = Window.of(self.shape, key)
        if window is None:
            values = self.gather()
            values[_on_host(key)] = arithmetic.converted(self, value)
            self.set(values)
        elif isinstance(value, Field) and window == Window.of(self.shape, ...) and value.runtime is self.runtime:
            self._set(value, is_temporary)
        elif _is_number(value) and self._queues_calls() and (over := self._as_over(window)):
            self._write(self._checked_operand(value), None, may_narrow=True, over=over)
        else:
            given = arithmetic.converted(self, value)
            try:
                spread = np.broadcast_to(given, (1,) * (given.ndim - len(window.shape)) + window.shape)
            except ValueError:
                raise TricoreError(
                    f"This slice of '{self.name}' has the shape {window.shape}, but was given {given.shape}."
                ) from None
            windows.write(self, window, spread)
            hold(self)

    def _as_over(self, window: Window) -> tuple[slice, ...] | None:
        """A window as a kernel's `over`, if a kernel can write just that."""
        ndim, ranges = self.grid.ndim, window.rising
        has_all_components = window.lengths[:-ndim] == self.shape[:-ndim]
        if self.type.box or len(self.axes) < ndim or not has_all_components or 0 in window.lengths:
            return None
        return tuple(slice(r.start, r.stop, r.step) for r in ranges[-ndim:])

    @contextmanager
    def edit(self) -> Iterator[Any]:
        """A writable view of this rank's block, in NumPy or CuPy, valid inside the `with`. All ranks must enter it.

        >>> with u.edit() as block:
        ...     block += noise[grid.block]
        """
        self._compute()
        refuse_boxed(self, "with edit()")
        loop_trace.check_escape(self.storage, "edits")
        queue, cleanup = self.runtime.queue, ExitStack()
        try:
            with queue.lock:
                queue.hierarchy.dependents.preserve([self.storage])
                queue.drain()
                self.runtime.communicator.follow(0, 0, "edit()", (self.label,))
                queue.editing.append(self.storage)
                cleanup.callback(queue.editing.remove, self.storage)
                block = cleanup.enter_context(self.runtime.device.lend(self.storage))
            yield block
        finally:
            with queue.lock, cleanup:
                if self.is_allocated:
                    queue.note_edit(self.storage)
        hold(self)

    def local(self) -> Any:
        """A contiguous copy of this rank's block, in NumPy or CuPy. One rank may call it alone."""
        refuse_boxed(self, "by the block. Use gather()")
        queue = self.runtime.queue
        loop_trace.check_escape(self.storage, "takes")
        with queue.lock:
            if get_ident() in queue.hierarchy.batches or (queue.hierarchy.batches and self.grid.ranks > 1):
                raise TricoreError(
                    f"'{self.name}'.local() cannot be used inside grid.batch(): queued calls have not run yet, and "
                    "one rank cannot run them alone. Use gather() or edit(), or call it after the batch."
                )
            queue.drain()
            with self.runtime.device.lend(self.storage) as block:
                return block.copy()

    # Values out

    def gather(self, root: int | None = None) -> Any:
        """Return the global array on every rank; or on the rank `root` alone, and None on the others."""
        self._compute()
        return windows.gather(self, root)

    def __getitem__(self, key: Any) -> Any:
        self._refuse_in_kernel()
        self._compute()
        window = Window.of(self.shape, key)
        return self.gather()[_on_host(key)] if window is None else read_only(windows.read(self, window), IndexedValues)

    def copy(self) -> "Field":
        """A new field of the same grid and kind, with the same values. `copy.copy` and `copy.deepcopy` call it."""
        self._compute()
        duplicate = Field(self.grid, self.name, self.type, self.wall_fields)
        duplicate.set(self)
        return duplicate

    def astype(self, dtype: DTypeLike) -> "Field":
        """A new field of another type that the grid has, such as `float`, `int` or `bool`. Reals are truncated."""
        name, terms = dtype_name(dtype, self.grid.dtype), self._terms()
        field = Field(self.grid, self.name, arithmetic.type_for(self.grid, terms[0], name))
        field._write(terms, None, may_narrow=True)
        return field

    def to_xarray(self) -> Any:
        """Return the global values as an `xarray.DataArray` with their coordinates, on every rank.

        Its dimensions are "component", if the field has any, and "x", "y" and "z". Without xarray, it raises
        `TricoreError`.

        >>> u.to_xarray().sel(y=0.5, method="nearest").plot()
        """
        self._compute()
        return presentation.as_xarray(self)

    def checksum(self) -> str:
        """Return sixteen hexadecimal digits computed from the bits of all values, whatever the ranks and the device."""
        from tricore.checkpoint.save_and_load import checksum_of_field

        return checksum_of_field(self)

    # What `ArrayMethods` builds on

    @cached_property
    def _form(self) -> Form:
        return arithmetic.form_of(self)

    def _terms(self) -> Terms:
        return self._form, (self,)

    def _compute(self) -> None:
        """A field has its values already."""

    def _expression(self, terms: Terms) -> Any:
        expression = FieldExpression(self.grid, terms)
        if self.runtime.queue.editing and not is_identity(terms):  # A view may change an operand at any moment.
            expression._compute()
        return expression

    def _write(self, terms: Terms, temporary: Any, may_narrow: bool, over: Any = None) -> None:
        arithmetic.check_fit(self, self._form, terms[0], may_narrow)
        if type(temporary) is FieldExpression:
            temporary._abandon()
        arithmetic.assign(self, *terms, over)

    def _from_array(self, values: NDArray[Any], kind: str) -> "Field":
        name = dtype_name(PYTHON_TYPES[kind], self.grid.dtype)
        field = Field(self.grid, "an array", arithmetic.type_for(self.grid, self._terms()[0], name))
        field.set(values)
        return field


def _lost_write() -> TricoreError:
    return TricoreError(
        "An expression such as psi.real is a new field, and no view, so this write would be lost. Set the whole "
        "field, as in psi.set(a + 1j * psi.imag)."
    )


def _is_number(value: Any) -> bool:
    return kind_of(value) is not None or isinstance(value, complex | np.complexfloating | TracedComplex)


def _on_host(key: Any) -> Any:
    return tuple(np.asarray(p) if isinstance(p, Field) else p for p in (key if isinstance(key, tuple) else (key,)))


class FieldExpression(Deferred, Field):
    """The result of arithmetic on fields, before it is computed. To its user, it is a field like any other."""

    def _become_field(self, field_type: FieldType) -> None:
        self.__class__ = Field  # type: ignore[assignment]
        Field.__init__(self, self.grid, "an expression", field_type)
