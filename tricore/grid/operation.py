"""What kernels and external functions share: sorting a call's arguments, and finding its cached action."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import update_wrapper
from numbers import Complex
from time import perf_counter_ns
from typing import Any

import numpy as np

from tricore.device.calls import Call
from tricore.errors import KernelError
from tricore.eviction import remember
from tricore.grid.binding import Binding
from tricore.grid.repeated_calls import MISSED, PLAIN_NUMBERS, Repeat, never, short_way
from tricore.language.expression import Refusal
from tricore.language.guards import Guard
from tricore.language.numbers import TracedNumber, kind_of
from tricore.language.placement import Faces
from tricore.language.trace import Trace, definition, is_tracing
from tricore.language.traced_complex import TracedComplex
from tricore.runtime.grid_runtime import FieldState, GridRuntime
from tricore.runtime.loop_trace import is_tracing_loop, noting_in, tracing
from tricore.schedule.actions import Action
from tricore_instrumentation.record import current

#: A longer offset is more likely a mistaken index, and its halo would fill the memory.
LONGEST_REACH = 256
_MOST_BINDINGS, _MOST_VARIANTS = 1024, 256


@dataclass
class Variant:
    """A cached action, which serves calls of one signature for as long as its guard holds."""

    action: Action
    guard: Guard = lambda _: True
    trace: Trace | None = None
    extras: Sequence[FieldState] = ()
    """Fields that the action uses though they are not arguments, such as coordinates. Their slots follow the others."""
    faces: Faces = (False, False, False)
    """For each of the engine's axes, whether the call works on the faces across it."""
    flops: int = 0
    """Those of one point."""
    misses: int = 0
    """How often the guard has failed though the trace came out the same."""


def _hashable(constant: tuple[str, object]) -> object:
    """A constant's name and value, or else its name alone. That suffices, since guards tell constants apart."""
    try:
        hash(constant)
    except (TypeError, ValueError):
        return constant[0]
    return constant


def _kind(number: object) -> str:
    """The kind of a plain or traced number, as kernels tell them apart."""
    return {"real": "real", "int": "int", "bool": "int", None: "complex"}[kind_of(number)]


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
        self._repeat: Repeat = never
        if "over" in self._signature.parameters:
            raise self._refuse("has a parameter named 'over', which calls use to choose points. Rename it.")

    def __call__(self, *arguments: Any, over: Any = None, **constants: Any) -> Any:
        if is_tracing():
            if over is not None:
                raise self._refuse("is called with over= from another kernel, where it is only a helper.")
            return self._function(*arguments, **constants)
        if (result := self._repeat(self, arguments, over, constants)) is not MISSED:
            return result
        runtime, call = self._call(arguments, over, constants)
        totals = runtime.queue.submit(call)
        return call.action.result(totals) if totals else None

    def action_for(self, *arguments: Any, over: Any = None, **constants: Any) -> Action:
        """What a call would do now, without running it. It differs once a value that the function reads has changed."""
        return self._call(arguments, over, constants)[1].action

    @abstractmethod
    def _variant(self, binding: Binding, earlier: Sequence[Variant]) -> Variant:
        """Make the variant for a call that no guard accepts, or return one of the `earlier` ones of its signature."""

    def _moved(self, variant: Variant, binding: Binding) -> Variant:
        """The variant for a call that differs from an earlier one only in its `over`."""
        return self._variant(binding, ())

    def _refuse(self, reason: str) -> KernelError:
        return definition(self._source).refuse(self._name, reason)

    def _call(self, arguments: tuple[Any, ...], over: Any, constants: dict[str, Any]) -> tuple[GridRuntime, Call]:
        if len(arguments) < len(self._positional):
            arguments, constants = self._in_order(arguments, constants)
        slots: dict[FieldState, int] = {}
        numbers, field = [], None
        key: list[object] = [self, over if over is None else repr(over)]  # Slices have no hash.
        for argument in arguments:
            if isinstance(argument, FieldState):
                field = argument
                key += (slots.setdefault(field, len(slots)), field.type_key)
            elif isinstance(argument, float):
                key.append("real")
                numbers.append(argument)
            else:
                numbers.append(self._number(argument))
                key.append(_kind(numbers[-1]))
        if field is None:
            raise self._refuse("was given no field, so it has no grid to run on.")

        runtime = field.runtime
        try:
            variants = runtime.actions.get(signature := (*key, *constants.items()), ())
        except (TypeError, ValueError):  # A constant has no hash.
            variants = runtime.actions.get(signature := (*key, *map(_hashable, constants.items())), ())
        for variant in variants:
            if variant.guard(constants):
                break
        else:
            self._check_one_grid(*slots)
            binding = self._binding(runtime, list(slots), arguments, over, constants, numbers)
            variant = self._set_up(binding, variants, any_window=(self, ..., *signature[2:]))
        if not variants or variant is not variants[0]:  # The latest comes first, and the oldest are forgotten.
            others = [other for other in variants if other is not variant]
            remember(runtime.actions, signature, [variant, *others][:_MOST_VARIANTS], _MOST_BINDINGS)
        elif not is_tracing_loop():
            self._expect_repeats(arguments, slots)
        action = variant.action
        words = action.words(numbers) if action.converts_numbers else numbers
        return runtime, Call(action, [field.storage for field in (*slots, *variant.extras)], words, current())

    def _set_up(self, binding: Binding, earlier: Sequence[Variant], any_window: tuple[object, ...]) -> Variant:
        """Make the variant for a new call. One for any `over` is kept too, so a moving one is not traced anew."""
        runtime, start = binding.runtime, perf_counter_ns()
        latest = None if earlier else runtime.actions.get(any_window)
        with noting_in(None):
            try:
                if latest and latest.guard(binding.constants):
                    variant = self._moved(latest, binding)
                else:
                    variant = self._variant(binding, earlier)
            except Refusal as refusal:
                raise self._refuse(str(refusal)) from None
            if binding.over is not None:
                runtime.actions[any_window] = variant
            current().charge("setup", start)
            runtime.widen_halos(variant.action.reach)
        return variant

    def _expect_repeats(self, arguments: tuple[Any, ...], slots: dict[FieldState, int]) -> None:
        """Let the next call try the short way, if these arguments allow it."""
        pattern: list[Any] = [
            slots[x] if isinstance(x, FieldState) else float if isinstance(x, float) else type(x) for x in arguments
        ]
        if all(isinstance(entry, int) or entry in PLAIN_NUMBERS for entry in pattern):
            self._repeat = short_way(tuple(pattern))

    def _number(self, argument: Any) -> Any:
        """Take a number's value now, since an array that holds it may change before a queued call runs."""
        if isinstance(argument, TracedNumber | TracedComplex):
            if is_tracing_loop() or tracing.tape:
                return argument
            return float(argument) if isinstance(argument, TracedNumber) else complex(argument)  # This may raise.
        value = argument.item() if isinstance(argument, np.ndarray | np.generic) and not argument.ndim else argument
        if not isinstance(value, Complex):
            raise self._refuse(
                f"was given a value of type {type(argument).__name__}. Positional arguments are fields and "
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

    def _check_one_grid(self, first: FieldState, *others: FieldState) -> None:
        for field in others:
            if field.runtime is not first.runtime:
                raise self._refuse(
                    f"was given '{first.name}' and '{field.name}', which belong to two different grids. "
                    "Make all the fields of a call from one grid."
                )

    def _binding(
        self,
        runtime: GridRuntime,
        fields: list[FieldState],
        arguments: tuple[Any, ...],
        over: Any,
        constants: dict[str, Any],
        numbers: Sequence[Any],
    ) -> Binding:
        self._in_order(arguments, constants)  # This raises if the function cannot take the arguments.
        for name in (name for name, value in constants.items() if isinstance(value, TracedNumber)):
            raise self._refuse(f"was given a traced number for '{name}', a keyword-only constant. Make it positional.")
        places = {field: slot for slot, field in enumerate(fields)}
        slots = [places[argument] if isinstance(argument, FieldState) else None for argument in arguments]
        extra = [getattr(argument, "name", "") for argument in arguments[len(self._positional) :]]
        return Binding(runtime, fields, slots, self._positional + extra, constants, over, list(map(_kind, numbers)))
