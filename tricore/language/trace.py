"""Run a kernel's Python function once, on stand-ins for its arguments, to get its graph."""

import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from numbers import Integral
from pathlib import Path
from types import FrameType
from typing import NamedTuple, NoReturn

from tricore.axes import USED, ZERO, Vector, only
from tricore.errors import KernelError, TricoreError
from tricore.language.complex_values import ComplexExpression
from tricore.language.components import Components
from tricore.language.expression import (
    Expression,
    Refusal,
    apply,
    as_expression,
    convert,
    traced_ndim,
)
from tricore.language.field_type import FieldType
from tricore.language.graph import Array, Load, Node, node, rebuilt, replaced, rewrite, walk
from tricore.language.held_stores import with_held
from tricore.language.operations import holds_integers
from tricore.language.placement import Faces, Placement


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.line}"

    def refuse(self, kernel: str, reason: object) -> KernelError:
        return KernelError(f"Kernel '{kernel}' ({self}) {reason}")


@dataclass(frozen=True)
class Reduction:
    """What `tc.sum`, `tc.max` and `tc.min` give. The call of the kernel turns it into a float."""

    op: str
    term: Node
    """A real; or an integer, which is then combined with the others as a double, whatever the grid's dtype."""
    imag: Node | None = None
    """The imaginary part of a complex sum's term. In a `Trace`, that is a reduction of its own."""
    faces: Faces = (False, False, False)
    """Where it is taken."""

    def _refuse(self, *_: object) -> NoReturn:
        raise Refusal("computes with a reduction. Return it as it is, and compute with the call's result.")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __pow__ = _refuse


def reduction(op: str, value: object) -> Reduction:
    """Reduce a value by "add", "maximum" or "minimum", over the call's points and over its components."""
    term = as_expression(value)
    if isinstance(term, Components):
        term = reduce(partial(apply, op), term)
    if isinstance(term, ComplexExpression) and op == "add":
        return Reduction(op, term.re.node, term.im.node)
    return Reduction(op, term.node if holds_integers(term.node) else convert(term, "real"))


class _Text(str):
    """Text that is its own `repr`."""

    __slots__ = ()
    __repr__ = str.__str__


@dataclass(frozen=True)
class Trace:
    """A kernel as a graph. Every load sees the fields as they were before the call."""

    stores: tuple[tuple[Array, Node], ...]
    reductions: tuple[Reduction, ...]
    returns_tuple: bool
    places: Mapping[Array, Place] = field(compare=False)
    """Where each array is written."""
    integer_fields: tuple[tuple[int, str | None], ...] = ()
    """The slot and the dtype of each field that holds integers or truth values."""
    imaginary: tuple[int, ...] = ()
    """The reductions that are the imaginary part of the one before them."""

    @property
    def roots(self) -> list[Node]:
        return [value for _, value in self.stores] + [r.term for r in self.reductions]

    def with_roots(self, roots: Sequence[Node]) -> "Trace":
        if list(roots) == self.roots:  # It then keeps what it has cached.
            return self
        values, terms = roots[: len(self.stores)], roots[len(self.stores) :]
        stores = tuple((array, value) for (array, _), value in zip(self.stores, values, strict=True))
        reductions = tuple(replace(old, term=term) for old, term in zip(self.reductions, terms, strict=True))
        return replace(self, stores=stores, reductions=reductions)

    def integer_dtype(self, slot: int) -> str | None:
        """A field's dtype, or None if its arrays hold the grid's reals."""
        return dict(self.integer_fields).get(slot)

    @cached_property
    def shifts(self) -> list[Vector]:
        """The offsets at which its staged expressions are read."""
        return [n.value for n in walk(self.roots) if n.op == "shift"]

    @cached_property
    def integer_words(self) -> set[int]:
        """The positions of the run-time numbers that are passed as integers."""
        return {n.value for n in walk(self.roots) if n.op == "number" and n.kind == "int"}

    @cached_property
    def description(self) -> object:
        """An object whose `repr` is equal for equal traces in any process."""
        nodes = {n: number for number, n in enumerate(walk(self.roots))}
        graph = [(n.op, n.value, n.kind, [nodes[arg] for arg in n.args]) for n in nodes]
        results = [array for array, _ in self.stores], [reduction.op for reduction in self.reductions]
        return _Text(repr((graph, results, [nodes[root] for root in self.roots], *self.integer_fields)))


@dataclass
class Tracer:
    ndim: int
    placement: Placement
    periods: Vector
    """For each of the engine's axes, its number of points if it is periodic, and else 0."""
    written: dict[Array, Node] = field(default_factory=dict)
    places: dict[Array, Place] = field(default_factory=dict)
    types: dict[int, FieldType] = field(default_factory=dict)
    """The types of the fields that have been used, by slot."""

    def axis(self, axis: int) -> int:
        """The engine's axis for one of the user's."""
        if not isinstance(axis, Integral) or not -self.ndim <= axis < self.ndim:
            raise Refusal(f"needs a constant axis from 0 to {self.ndim - 1}, on a grid of {self.ndim} axes.")
        return USED[self.ndim][axis]

    def read(self, array: Array, type: FieldType, offset: Vector) -> Node:
        self.types[array.slot] = type
        load = node("load", value=Load(array, only(offset, type.axes), type.axes), kind=type.kind)
        if (written := self.written.get(array)) is None:
            return load
        # A derivative may still shift this read, so `_settled` later chooses between memory and the written value.
        stored = Expression(written).astype(type.dtype).node if type.dtype and type.kind == "int" else written
        return node("latest", load, value=stored, kind=type.kind)

    def write(self, array: Array, type: FieldType, value: Node) -> None:
        self.types[array.slot] = type
        stored = _settled(self.placement.resolved(value, type.faces))
        self.written[array] = with_held(stored, array, type, self.placement.points)
        self.places[array] = users_line(traceback.walk_stack(sys._getframe())) or Place(__file__, 0)


_tracer: ContextVar[Tracer | None] = ContextVar("tracer", default=None)


def current() -> Tracer:
    if (tracer := _tracer.get()) is None:
        raise TricoreError("tricore's functions work only inside a @tc.kernel. On arrays, use NumPy's.")
    return tracer


def is_tracing() -> bool:
    return _tracer.get() is not None


def users_line(frames: Iterable[tuple[FrameType, int]]) -> Place | None:
    """The first of the frames that is not tricore's, nor that of a library which merely passes a call on."""
    theirs = (
        Place(frame.f_code.co_filename, line)
        for frame, line in frames
        if frame.f_globals.get("__name__", "").split(".")[0] not in ("tricore", "numpy", "contextlib", "functools")
    )
    return next(theirs, None)


def raised_at(error: BaseException) -> Place | None:
    """The user's line that is nearest to where an error was raised."""
    return users_line(reversed(list(traceback.walk_tb(error.__traceback__))))


def definition(function: Callable[..., object]) -> Place:
    return Place(function.__code__.co_filename, function.__code__.co_firstlineno)


def _settled(root: Node) -> Node:
    """Let reads at offset zero see what earlier statements wrote, and the others see memory."""

    def rule(old: Node, args: list[Node]) -> Node:
        if old.op != "latest":
            return rebuilt(old, args)
        return old.value if args[0].value.offset == ZERO else args[0]

    return rewrite([root], rule)[0]


def _taken(op: str, term: Node, placement: Placement) -> Reduction:
    faces = placement.of_sum(term)
    return Reduction(op, _settled(placement.resolved(term, faces)), faces=faces)


def number(position: int, kind: str = "real") -> Expression:
    """What a kernel sees in place of a run-time number. A complex one takes the word after `position` too."""
    if kind == "complex":
        return ComplexExpression(number(position), number(position + 1))
    exact = node("number", value=position, kind="int") if kind == "int" else None
    return Expression(node("number", value=position), exact)


def _with_one_kind_for_each_word(traced: Trace) -> Trace:
    """Where a run-time number is used as an integer, let its uses as a real convert that integer."""
    exact = {node("number", value=k): node("real", node("number", value=k, kind="int")) for k in traced.integer_words}
    return traced.with_roots(replaced(traced.roots, exact)) if exact else traced


def trace(
    function: Callable[..., object],
    arguments: Sequence[Expression],
    constants: Mapping[str, object],
    tracer: Tracer,
) -> Trace:
    """Trace a function, with a new `tracer` that describes the grid."""
    context = copy_context()  # A copy needs no reset, which Ctrl-C could interrupt.
    context.run(_tracer.set, tracer)
    context.run(traced_ndim.set, tracer.ndim)
    try:
        returned = context.run(function, *arguments, **constants)
    except Refusal as refusal:
        raise (raised_at(refusal) or definition(function)).refuse(function.__name__, refusal) from None

    results = returned if isinstance(returned, tuple | list) else () if returned is None else (returned,)
    if not all(isinstance(result, Reduction) for result in results):
        reason = "returns something other than tc.sum, tc.max or tc.min. To keep a value, write it to a field."
        raise definition(function).refuse(function.__name__, reason)
    if not results and not tracer.written:
        reason = "writes no field and returns no reduction. Write with `u[...] = value`, not `u = value`."
        raise definition(function).refuse(function.__name__, reason)
    parts = [(r.op, term, k) for r in results for k, term in enumerate((r.term, r.imag)) if term is not None]
    try:
        taken = [_taken(op, term, tracer.placement) for op, term, _ in parts]
    except Refusal as refusal:
        raise definition(function).refuse(function.__name__, refusal) from None
    traced = Trace(
        tuple(tracer.written.items()),
        tuple(taken),
        isinstance(returned, tuple | list),
        tracer.places,
        tuple((slot, type.dtype) for slot, type in sorted(tracer.types.items()) if type.kind != "real"),
        tuple(position for position, (_, _, is_imaginary) in enumerate(parts) if is_imaginary),
    )
    return _with_one_kind_for_each_word(traced)
