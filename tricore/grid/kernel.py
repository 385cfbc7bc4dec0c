"""`@tc.kernel`: a Python function that says what happens at one grid point."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial, wraps
from inspect import Parameter, isfunction, signature, unwrap
from itertools import accumulate
from types import MethodType
from typing import Any, overload

from tricore.axes import lower
from tricore.compiler.passes import divisions, flops, fused, with_reciprocals
from tricore.grid.binding import Binding
from tricore.grid.kernel_walls import WalledCall
from tricore.grid.operation import LONGEST_REACH, Operation, Variant
from tricore.language.captures import Captures
from tricore.language.field_argument import FieldArgument
from tricore.language.graph import inlined
from tricore.language.guards import Guard, Unguardable
from tricore.language.trace import Trace, Tracer, definition, is_tracing, number, trace
from tricore.runtime.grid_runtime import FieldState
from tricore.runtime.grid_settings import chosen
from tricore.schedule.actions import KernelAction

_UNREPEATABLE = (
    "comes out differently each time that it is traced, as with a random number, a clock or a counter in it. Such a "
    "value would be one constant for all points. Pass it as a positional number, or use tc.uniform(seed) or "
    "tc.normal(seed) for a random number at each point."
)


def _trace(function: Callable[..., object], binding: Binding, constants: Mapping[str, object]) -> Trace:
    kinds, runtime = binding.kinds, binding.runtime
    numbers = map(number, accumulate((1 + (kind == "complex") for kind in kinds), initial=0), kinds)
    arguments = [
        next(numbers) if slot is None else FieldArgument(name, slot, binding.fields[slot].type)
        for name, slot in zip(binding.names, binding.slots, strict=True)
    ]
    periods = tuple(axis.length if axis.periodic else 0 for axis in runtime.decomposition.axes)
    return trace(function, arguments, constants, Tracer(runtime.ndim, binding.placement, periods))


def _lattice(binding: Binding) -> tuple[tuple[int, int], ...]:
    return tuple((points.start % points.step, points.step) for points in binding.points)


def _never(_: Mapping[str, object]) -> bool:
    """A guard that always fails, so that the kernel is traced at every call."""
    return False


class Kernel(Operation):
    """A kernel. Call it with fields and numbers; `over=np.s_[...]` chooses the points that it updates."""

    def __init__(self, function: Callable[..., object], stage: bool | None) -> None:
        super().__init__(function)
        self._stage = stage

    def _variant(self, binding: Binding, earlier: Sequence[Variant]) -> Variant:
        for name, value in binding.constants.items():
            if isinstance(value, FieldState):
                raise self._refuse(f"was given a field for '{name}', a keyword-only constant. Make it positional.")
        traced = self._traced(binding)
        if any(isinstance(value, Iterator) for value in binding.constants.values()):  # Tracing has exhausted it.
            return self._new_variant(binding, traced, _never)
        if variant := next((known for known in earlier if known.trace == traced), None):
            variant.misses += 1
            if variant.misses.bit_count() == 1:  # Rewrite a guard that keeps failing only at powers of two.
                variant.guard = self._guard(binding, traced) or _never
            return variant
        guard = self._guard(binding, traced)
        if guard is None and self._traced(binding) != traced:
            raise self._refuse(_UNREPEATABLE)
        return self._new_variant(binding, traced, guard or _never)

    def _traced(self, binding: Binding) -> Trace:
        return _trace(self._function, binding, binding.constants)

    def _guard(self, binding: Binding, traced: Trace) -> Guard | None:
        """A guard that holds for as long as the kernel would give this trace, if one can be written."""
        for follows_libraries in (False, True):
            watched_trace = partial(self._watched_trace, binding, traced, follows_libraries)
            guard, random_states = watched_trace()
            # Two traces can agree by chance, so compare the random generators' states as well.
            if random_states and watched_trace()[1] != random_states:
                raise self._refuse(_UNREPEATABLE)
            if guard and guard(binding.constants):
                return guard
        return None

    def _watched_trace(
        self, binding: Binding, traced: Trace, follows_libraries: bool
    ) -> tuple[Guard | None, list[bytes]]:
        """Trace again while watching what the kernel reads from outside.

        Returns a guard on those reads if the trace is the same, and the states of the random generators that it used.
        """
        guard, captures = None, Captures(self._function, binding.constants, follows_libraries)
        with closing(captures), suppress(Exception, Unguardable):
            if _trace(captures.run, binding, {}) == traced:
                guard = captures.guard()
        return guard, captures.random_states

    def _new_variant(self, binding: Binding, traced: Trace, guard: Guard) -> Variant:
        call = WalledCall(binding, traced)
        self._check_collisions(call)
        action, flops_per_point = self._action(call)
        return Variant(action, guard, traced, call.extras, call.binding.faces, flops_per_point)

    def _moved(self, variant: Variant, binding: Binding) -> Variant:
        action, footprint = variant.action, variant.action.footprint
        assert variant.trace
        assert isinstance(action, KernelAction)
        if any(any(footprint.reaches.get(array, ())) for array in footprint.writes):  # Its reads may collide now.
            return self._new_variant(binding, variant.trace, variant.guard)
        binding = replace(binding, fields=[*binding.fields, *variant.extras], faces=variant.faces)
        reads = {array: frozenset([reach]) for array, reach in footprint.reaches.items()}
        exchanged = {array: frozenset(offsets) for array, offsets in footprint.offsets.items()}
        footprint = binding.footprint(reads, list(footprint.writes), exchanged)
        cost = binding.cost(footprint, variant.flops)
        return replace(variant, action=replace(action, footprint=footprint, cost=cost, lattice=_lattice(binding)))

    def _action(self, call: WalledCall) -> tuple[KernelAction, int]:
        """The action, and its flops for one point."""
        binding, traced, footprint = call.binding, call.trace, call.footprint
        knobs, source, divisions_removed = binding.runtime.knobs, definition(self._source), 0
        stage = chosen(knobs, "stage", self._stage, self._name, source) in (None, True)
        if knobs.get("reciprocals", name=self._name):
            traced = traced.with_roots(with_reciprocals(traced.roots))
            divisions_removed = divisions(call.trace.roots) - divisions(traced.roots)
        roots = fused(traced.roots)
        per_point = flops(roots if stage else inlined(roots))
        action = KernelAction(
            self._name,
            footprint,
            tuple(field.type for field in binding.fields),
            binding.cost(footprint, per_point),
            traced,
            tuple(binding.kinds),
            _lattice(binding),
            stage,
            knobs.get("unroll", name=self._name),
            knobs.get("jam", name=self._name),
            divisions_removed,
            binding.runtime.geometry.shape,
            tuple((field.name, binding.parameter(slot)) for slot, field in enumerate(binding.fields)),
            call.work,
            source=source,
        )
        if max(action.reach) > LONGEST_REACH:
            raise self._refuse(f"reads {max(action.reach)} points away. Offsets may be at most {LONGEST_REACH}.")
        return action, per_point

    def _check_collisions(self, call: WalledCall) -> None:
        """Refuse a read that could see a point either before or after it is written."""
        if found := call.collision():
            binding = call.binding
            where = f"at offset ({', '.join(map(str, lower(found.offset, binding.runtime.ndim)))})"
            if found.wall_of is not None:
                where = f"as the g of {binding.describe(found.wall_of)}"
            reason = f"writes {binding.describe(found.written.slot)} and also reads it {where}."
            raise call.trace.places[found.written].refuse(self._name, f"{reason} Write to a second field.")


class KernelMethod(Kernel):
    """A kernel in a class. Its instance is passed on as a constant, so the guard watches the attributes that it reads.

    The instance travels in a list. That has no hash, and so stays out of the cache's keys, which would keep it alive.
    """

    def __init__(self, method: Callable[..., object], stage: bool | None) -> None:
        instance, *others = signature(method).parameters.values()
        name = f"_{instance.name}"

        @wraps(method)
        def function(*arguments: object, **constants: Any) -> object:
            return method(constants.pop(name)[0], *arguments, **constants)

        super().__init__(function, stage)
        self._method, self._instance_name = method, name
        parameters = sorted([*others, Parameter(name, Parameter.KEYWORD_ONLY)], key=lambda parameter: parameter.kind)
        self._signature, self._positional = self._signature.replace(parameters=parameters), self._positional[1:]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, instance: object, /, *arguments: Any, **constants: Any) -> Any:  # type: ignore[override]
        if is_tracing() and "over" not in constants:
            return self._method(instance, *arguments, **constants)
        return super().__call__(*arguments, **constants, **{self._instance_name: [instance]})


def _made(function: Callable[..., object], stage: bool | None) -> Any:
    if isinstance(function, MethodType):
        return MethodType(KernelMethod(function.__func__, stage), function.__self__)
    is_method = isfunction(unwrap(function)) and next(iter(signature(function).parameters), "") in ("self", "cls")
    return (KernelMethod if is_method else Kernel)(function, stage)


@overload
def kernel(function: Callable[..., object], /) -> Kernel: ...
@overload
def kernel(*, stage: bool | None = None) -> Callable[[Callable[..., object]], Kernel]: ...
def kernel(function: Callable[..., object] | None = None, /, *, stage: bool | None = None) -> Any:
    """Make a function of one grid point into a kernel.

    The function is traced, so its loops and helpers unroll. Indices are offsets from the point. Positional arguments
    are fields and run-time numbers; keyword-only ones are compile-time constants. With ``stage=False``, a derivative
    of a derivative is inlined, and not stored in ring buffers, with the same bits. A call returns the kernel's
    reductions, if it has any, and raises `KernelError` if the function cannot be a kernel. If its first parameter
    is `self`, it is a method, whose instance's attributes are constants.

    Examples
    --------
    >>> @kernel
    ... def smooth(new, u):
    ...     new[0] = (u[-1] + u[0] + u[1]) / 3
    >>> smooth(new, u, over=np.s_[1:-1])
    """
    return partial(_made, stage=stage) if function is None else _made(function, stage)
