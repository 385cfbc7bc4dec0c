"""A program's fields as the tape knows them, and the fields and numbers of one pass over the tape."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary, ref

from tricore.device.calls import Call
from tricore.gradients.derived_kernels import DerivedKernel, Slot, adjoint_type
from tricore.gradients.values import ActiveNumber
from tricore.grid.field import Field
from tricore.language.field_type import FieldType
from tricore.language.numbers import TracedNumber, as_kind
from tricore.language.placement import Faces
from tricore.language.walls import homogeneous
from tricore.runtime.grid_runtime import FieldState, GridRuntime
from tricore_instrumentation.record import Site, current

_built: WeakKeyDictionary[object, dict[object, Any]] = WeakKeyDictionary()


def cached(owner: object, key: object, build: Callable[[], Any]) -> Any:
    """Keep what is built for as long as an action, a grid or a solver lives, so that later gradients find it."""
    known = _built.setdefault(owner, {})
    if key not in known:
        known[key] = build()
    return known[key]


class Variable:
    """Stands for a field, and does not keep it alive."""

    def __init__(self, original: FieldState, walls: Sequence["Variable"]) -> None:
        self.original, self.name, self.type, self.walls = ref(original), original.name, original.type, walls
        self.runtime = original.runtime
        self.grid = next(f.grid for f in (original, *self.runtime.fields) if isinstance(f, Field))
        #: Whether its present values depend on the function's arguments.
        self.is_active = False
        #: Whether its present values come from the host, and not from a call on the tape.
        self.is_given = not self.type.fixed
        #: Whether it has values that matter. A solve's residual has only a derivative, and a fixed field never changes.
        self.needs_saving = not self.type.fixed
        #: Whether its stand-in and its derivative must last for a whole pass, as when a loop refers to them.
        self.is_pinned = False
        #: Whether the function has given it to any call.
        self.is_used = False
        #: The first and the last place on the tape at which it is used, and how many entries write it.
        self.first_use, self.last_use, self.writers = -1, -1, 0

    def new_field(self, suffix: str, type: FieldType, walls: Sequence[FieldState] = ()) -> Field:
        return Field(self.grid, self.name + suffix, type, walls)


def slots_of(variables: Sequence[Variable]) -> tuple[Slot, ...]:
    """Describe a call's variables, which include those of their walls."""
    return tuple(Slot(v.type, tuple(map(variables.index, v.walls)), v.is_active) for v in variables)


@dataclass(eq=False)
class Pass:
    """The function's own run works on its own fields. Any later pass works on stand-ins, and leaves those alone."""

    is_first: bool
    is_reverse: bool
    values: dict[Variable, Any] = field(default_factory=dict)
    derivative_fields: dict[Variable, Field] = field(default_factory=dict)
    numbers: dict[TracedNumber, Any] = field(default_factory=dict)
    derivatives: dict[Any, Any] = field(default_factory=dict)
    """Of numbers, tables and sets of samples. One that is missing is zero."""
    helpers: dict[object, Any] = field(default_factory=dict)
    """Temporary fields, and whatever else operations make once for the whole pass."""

    def for_step(self) -> "Pass":
        """The same pass, with room for the numbers of one step of a loop."""
        step = copy(self)
        step.numbers, step.derivatives = {}, {}
        self.helpers.setdefault("outermost", self.derivatives)
        return step

    @property
    def outer_derivatives(self) -> dict[Any, Any]:
        return self.helpers.get("outermost", self.derivatives)  # type: ignore[no-any-return]

    def helper(self, key: object, make: Callable[[], Any]) -> Any:
        if key not in self.helpers:
            self.helpers[key] = make()
        return self.helpers[key]

    def value(self, variable: Variable) -> Any:
        if self.is_first or variable.type.fixed:
            return variable.original()
        if variable not in self.values:
            self.values[variable] = variable.new_field("", variable.type, list(map(self.value, variable.walls)))
        return self.values[variable]

    def derivative(self, variable: Variable) -> Field:
        if variable not in self.derivative_fields:
            if self.is_reverse:
                found = variable.new_field(" adjoint", adjoint_type(variable.type, variable.runtime.ndim))
            else:
                found = variable.new_field(" tangent", homogeneous(variable.type)._replace(fixed=""))
            self.derivative_fields[variable] = found
        return self.derivative_fields[variable]

    def temporary(self, like: Variable, faces: Faces, key: object) -> Field:
        type = adjoint_type(FieldType(faces=faces), like.runtime.ndim)
        return self.helper((like.runtime, faces, key), lambda: Field(like.grid, "temporary", type))  # type: ignore[no-any-return]

    def number(self, operand: Any) -> Any:
        if isinstance(operand, ActiveNumber):
            return operand.value
        return self.numbers[operand] if isinstance(operand, TracedNumber) else operand

    def define(self, results: Iterable[TracedNumber], values: Iterable[Any]) -> None:
        for result, value in zip(results, values, strict=True):
            if not isinstance(result, ActiveNumber):
                self.numbers[result] = value
            elif self.is_first:
                result.value = value

    def derivative_of(self, operand: Any) -> Any:
        return self.derivatives.get(operand, 0.0) if isinstance(operand, TracedNumber) else 0.0

    def add_derivative(self, number: TracedNumber, amount: Any) -> None:
        self.derivatives[number] = self.derivatives[number] + amount if number in self.derivatives else amount

    def region(self, original: Site) -> Site:
        return original if self.is_first else current()


def launch(
    runtime: GridRuntime,
    kernel: DerivedKernel,
    fields: Sequence[FieldState],
    numbers: Sequence[Any] = (),
    addresses: Sequence[Any] = (),
    region: Site | None = None,
) -> Sequence[Any]:
    """Call a derived kernel. `addresses` are those of its kept values, and `fields` are its others."""
    words = [*numbers, *(as_kind(address, "int") for address in addresses)]
    return runtime.queue.submit(Call(kernel.action, [f.storage for f in fields], words, region or current()))
