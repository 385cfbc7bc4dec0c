"""What kernels and users' own functions share: taking a call's arguments, and finding its cached action."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import update_wrapper
from math import prod
from numbers import Real
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

import numpy as np

from tricore.axes import lift, widest
from tricore.box import Box
from tricore.device.calls import Call
from tricore.errors import KernelError
from tricore.grid.field import Field
from tricore.language.access import Reads
from tricore.language.graph import Array
from tricore.language.guards import Guard
from tricore.language.trace import Trace, definition
from tricore.schedule.actions import Action
from tricore.schedule.halo import halo_for
from tricore.schedule.plan import Footprint
from tricore_instrumentation.record import current

if TYPE_CHECKING:
    from tricore.grid.grid import Grid

#: Further than this, a read is more likely an index mistaken for an offset, and its halo would fill the memory.
LONGEST_REACH = 256
_MOST_BINDINGS, _MOST_VARIANTS = 1024, 256


@dataclass(frozen=True)
class Binding:
    """The first call of its kind."""

    grid: "Grid"
    fields: Sequence[Field]
    """The distinct ones, by slot."""
    slots: Sequence[int | None]
    """For each positional argument, its field's slot, or None for a number."""
    names: Sequence[str]
    """For each positional argument, its parameter's name."""
    constants: Mapping[str, Any]
    points: Sequence[range]
    """For each of the engine's axes, the global indices that `over` chooses."""

    def describe(self, slot: int) -> str:
        """A field in a message: its parameter's name, or all of them if it was passed more than once."""
        names = [f"'{name}'" for name, own in zip(self.names, self.slots, strict=True) if own == slot]
        return (
            names[0]
            if len(names) == 1
            else f"the field '{self.fields[slot].name}', passed as {' and as '.join(names)},"
        )

    def footprint(self, reads: Reads, writes: Sequence[Array]) -> Footprint:
        axes = self.grid._decomposition.axes
        box = Box(tuple(p.start for p in self.points), tuple(p[-1] + 1 if p else p.start for p in self.points))
        for array in (*reads, *writes):
            field, is_pointwise = self.fields[array.slot], not any(widest(reads.get(array, ())))
            if field._type.box and box.size and not (is_pointwise and box & field._type.box == box):
                field._require_whole("at an offset, or by a call whose over= goes beyond that box")
        halos = {array: halo_for(offsets, self.fields[array.slot]._type, axes) for array, offsets in reads.items()}
        reaches = {array: widest(offsets) for array, offsets in reads.items()}
        return Footprint(box, reaches, halos, frozenset(writes), reads)

    def cost(self, footprint: Footprint, flops: int) -> tuple[int, int, int]:
        """Bytes count each full field once if it is read and once if it is written, as a perfect cache would."""
        block = self.grid._decomposition.block
        count = prod(
            len(range(p.start, min(hi, p.stop), p.step)) - len(range(p.start, min(lo, p.stop), p.step))
            for p, lo, hi in zip(self.points, *block, strict=True)
        )
        full = [a for a in (*footprint.reaches, *footprint.writes) if len(self.fields[a.slot].axes) == self.grid.ndim]
        return count, count * flops, count * len(full) * self.grid.dtype.itemsize


@dataclass
class Variant:
    """An action, which serves a kind of call for as long as its guard holds."""

    action: Action
    guard: Guard = lambda _: True
    trace: Trace | None = None
    misses: int = 0
    """How often the guard has failed though the trace came out the same."""


def _key(constant: object) -> object:
    """It only narrows the search, since guards tell constants apart."""
    try:
        hash(constant)
    except (TypeError, ValueError):
        return type(constant)
    return constant


class Operation(ABC):
    """A Python function that is called with fields, and runs on all of their grid or on `over`."""

    def __init__(self, function: Callable[..., object]) -> None:
        if not inspect.isfunction(inspect.unwrap(function)):
            raise KernelError(f"A kernel must be a function, written with def or lambda. {function!r} is not.")
        update_wrapper(self, function, updated=())
        self._function = function
        self._source = inspect.unwrap(function)
        self._name = function.__name__
        self._signature = inspect.signature(self._source)
        parameters = self._signature.parameters.values()
        self._positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        if "over" in self._signature.parameters:
            raise self._refuse("has a parameter named 'over', which calls use to choose points. Rename it.")

    @abstractmethod
    def __call__(self, *arguments: Any, over: Any = None, **named: Any) -> Any: ...

    @abstractmethod
    def _variant(self, binding: Binding, earlier: Sequence[Variant]) -> Variant:
        """What serves a call for which no guard holds. It may be one of the earlier variants of that kind of call."""

    def _refuse(self, reason: str) -> KernelError:
        return definition(self._source).refuse(self._name, reason)

    def _call(self, arguments: tuple[Any, ...], over: Any, constants: dict[str, Any]) -> tuple["Grid", Call]:
        if len(arguments) < len(self._positional):
            arguments, constants = self._in_order(arguments, constants)
        slots: dict[Field, int] = {}
        numbers, field = [], None
        key: list[object] = [self, over if over is None else repr(over)]  # Slices have no hash.
        for argument in arguments:
            if isinstance(argument, Field):
                field = argument
                key += (slots.setdefault(field, len(slots)), field._kind)
            else:
                key.append(None)
                numbers.append(argument if isinstance(argument, float) else self._number(argument))
        for name, value in constants.items():
            key += (name, _key(value))
        if field is None:
            raise self._refuse("was given no field, so it has no grid to run on.")

        grid = field.grid
        variants = grid._bound.get(tuple(key), ())
        for variant in variants:
            if variant.guard(constants):
                break
        else:
            self._check_one_grid(*slots)
            start = perf_counter_ns()
            variant = self._variant(self._binding(grid, list(slots), arguments, over, constants), variants)
            current().charge("setup", start)
            grid._make_room(variant.action.reach)
        if not variants or variant is not variants[0]:  # The latest comes first, and the oldest are forgotten.
            grid._bound[tuple(key)] = [variant, *(other for other in variants if other is not variant)][:_MOST_VARIANTS]
            if len(grid._bound) > _MOST_BINDINGS:
                del grid._bound[next(iter(grid._bound))]
        return grid, Call(variant.action, [field._storage for field in slots], numbers, current())

    def _number(self, argument: Any) -> Any:
        """An argument's value now, since the call may be queued."""
        value = argument.item() if isinstance(argument, np.ndarray | np.generic) and not argument.ndim else argument
        if not isinstance(value, Real):
            raise self._refuse(
                f"was given a value of type {type(argument).__name__}. Positional arguments are fields and real "
                "numbers: put an array into a field with its set method, or make a constant keyword-only."
            )
        return value

    def _in_order(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Make positional what was passed by name or left to its default."""
        try:
            bound = self._signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise self._refuse(f"cannot take these arguments: {error}.") from None
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def _check_one_grid(self, first: Field, *others: Field) -> None:
        for field in others:
            if field.grid is not first.grid:
                raise self._refuse(
                    f"was given '{first.name}' and '{field.name}', which belong to two different grids. "
                    "Make all the fields of a call from one grid."
                )

    def _binding(
        self,
        grid: "Grid",
        fields: list[Field],
        arguments: tuple[Any, ...],
        over: Any,
        constants: dict[str, Any],
    ) -> Binding:
        self._in_order(arguments, constants)
        places = {field: slot for slot, field in enumerate(fields)}
        slots = [places[argument] if isinstance(argument, Field) else None for argument in arguments]
        extra = [getattr(argument, "name", "") for argument in arguments[len(self._positional) :]]
        return Binding(grid, fields, slots, self._positional + extra, constants, self._points(grid, over))

    def _points(self, grid: "Grid", over: Any) -> tuple[range, ...]:
        """Read `over` as NumPy would read an index."""
        parts = [] if over is None else list(over) if isinstance(over, tuple) else [over]
        gap = next((k for k, part in enumerate(parts) if part is ...), len(parts))
        parts[gap : gap + 1] = [slice(None)] * (grid.ndim - len(parts[:gap] + parts[gap + 1 :]))
        try:
            chosen = [range(length)[part] for part, length in zip(parts, grid.shape, strict=True)]
        except (TypeError, ValueError, IndexError):
            raise self._refuse(
                f"was given over={over!r}. Give a slice or an index within the grid {grid.shape} for each axis, "
                "as in np.s_[1:-1, ::2]."
            ) from None
        ranges = [c if isinstance(c, range) else range(c, c + 1) for c in chosen]
        rising = [r[::-1] if r.step < 0 else r for r in ranges]
        return lift([r if len(r) > 1 else range(r.start, r.start + len(r)) for r in rising], range(1))
