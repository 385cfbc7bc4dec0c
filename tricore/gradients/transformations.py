"""`tc.value_and_grad`, `tc.vjp` and `tc.jvp`."""

from collections.abc import Callable, Sequence
from functools import wraps
from numbers import Integral, Real
from typing import Any

import numpy as np

from tricore.axes import USED, lower
from tricore.errors import TricoreError
from tricore.gradients.adjoint_tape import AdjointTape
from tricore.gradients.arguments import leaves, mapped
from tricore.gradients.derived_kernels import plain_type
from tricore.gradients.kernel_call import copy_without_derivative
from tricore.gradients.passes import Pass, Variable
from tricore.gradients.tape import TangentTape
from tricore.gradients.taped_run import TapedRun
from tricore.gradients.values import ActiveNumber, ActiveTable, ActiveTraces, StoppedNumber, plain
from tricore.grid.field import Field
from tricore.language.numbers import TracedNumber, kind_of
from tricore.language.tables import Table, table
from tricore.runtime import windows
from tricore.runtime.loop_trace import taping


def _array(values: Any, shape: tuple[int, ...], what: str, dtype: Any = np.float64) -> Any:
    found = np.asarray(values, dtype)
    if found.shape != shape:
        raise TricoreError(f"The derivative for {what} must have the shape {shape}, but has {found.shape}.")
    return found


def _number(value: Any) -> float:
    if not isinstance(value, Real):
        raise TricoreError(f"The derivative for a number must be a real number, and not {value!r:.80}.")
    return float(value)


class Pullback:
    """What `vjp` returns. It takes a weight for each output, and gives the gradient of their weighted sum."""

    def __init__(self, run: TapedRun) -> None:
        self._run = run
        #: Which outputs are active must be noted now, since the function's fields may be gone later.
        self._active = {x for x in leaves(run.outputs) if isinstance(x, Variable) and x.is_active}

    def __call__(self, weights: Any) -> tuple[Any, ...]:
        tape, run = self._run.tape, Pass(is_first=False, is_reverse=True)
        assert isinstance(tape, AdjointTape)
        with taping(None):
            mapped(lambda output, weight: self._seed(run, output, weight), self._run.outputs, weights)
            tape.reverse(run)
            return mapped(lambda name: _gradient(run, name), self._run.inputs)  # type: ignore[no-any-return]

    def _seed(self, run: Pass, output: Any, weight: Any) -> None:
        if weight is None:
            return
        if isinstance(output, ActiveNumber):
            run.add_derivative(output, _number(weight))
        elif isinstance(output, ActiveTable):
            run.derivatives[output] = run.derivatives.get(output, 0) + _array(weight, output.values.shape, "an array")
        elif isinstance(output, ActiveTraces):
            points = self._run.tape.active_samples[output.samples]
            shape, dtype = (len(points), output.count), points.grid.dtype
            rows = run.derivatives.get(output.samples) or Table(np.zeros((output.samples.count, shape[0]), dtype))
            rows.values[: output.count] += _array(weight, shape, "recorded traces", dtype).T
            run.derivatives[output.samples] = rows
        elif isinstance(output, Variable) and output in self._active:
            if sum(output.type.axes) < output.runtime.ndim:
                raise TricoreError(f"The profile '{output.name}' is returned as it came. Give None for its weight.")
            earlier = run.derivative_fields.pop(output, None)
            run.derivative(output).set(weight if earlier is None else earlier + weight)


def _gradient(run: Pass, name: Any) -> Any:
    if isinstance(name, ActiveTable):
        return run.derivatives.get(name, np.zeros_like(name.values))
    if isinstance(name, ActiveNumber):
        return float(run.derivative_of(name))
    adjoint, lead = run.derivative(name), name.type.components is not None
    spread = [lead + k for k, axis in enumerate(USED[name.runtime.ndim]) if not name.type.axes[axis]]
    if not spread:
        return adjoint
    profile = name.new_field(" adjoint", plain_type(name.type))
    profile.set(windows.reduce_along(adjoint, np.add, spread).reshape(profile.shape))
    return profile


def _reverse(
    function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any], chosen: Sequence[int], memory: Any
) -> tuple[Any, TapedRun]:
    if memory is not None and not (isinstance(memory, Real) and float(memory) >= 0):
        raise TricoreError(f"memory is {memory!r}, but must be a number of bytes, or None.")
    run = TapedRun(AdjointTape(None if memory is None else float(memory)), arguments, chosen)
    return run.call(function, keywords), run


def vjp(function: Callable[..., Any], *arguments: Any, memory: float | None = None) -> tuple[Any, Pullback]:
    """Run a function, and return its outputs with a function that multiplies by the transpose of its Jacobian.

    Parameters
    ----------
    function
        It works on copies of the fields. It returns fields, numbers and recorded traces, alone or in tuples, lists and
        dictionaries.
    arguments
        Fields, numbers and arrays of one or two axes, alone or in such containers. An array arrives as a `table`.
    memory
        The bytes on each rank for values that are kept for the way back. By default, half of what is free. With less
        than they need, steps are run again from snapshots, which changes no bit.

    Returns
    -------
    outputs, pullback
        `pullback(weights)` takes a field, an array, a number or None for each output, and returns a tuple with a
        gradient for each argument. It may be called more than once.

    Raises
    ------
    TricoreError
        With the line at fault, if a value that depends on the arguments leaves for Python.

    Examples
    --------
    >>> traces, pullback = vjp(shoot, velocity)
    >>> [gradient] = pullback(traces - observed)
    """
    outputs, run = _reverse(function, arguments, {}, range(len(arguments)), memory)
    assert isinstance(run.tape, AdjointTape)
    run.tape.detach()
    return outputs, Pullback(run)


def value_and_grad(
    function: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    memory: float | None = None,
) -> Callable[..., tuple[Any, Any]]:
    """Make a function that returns another's value, which is one real number, and its gradient.

    Parameters
    ----------
    function, memory
        As for `vjp`.
    argnums
        The position of the argument to differentiate by; or several, which give a tuple of gradients. That of a field
        is a new field, that of a number a float, and that of an array an array.
    has_aux
        Whether the function returns a pair, of which the second is only passed on. The value is then that pair.

    Raises
    ------
    TricoreError
        As `vjp` does; and if the value does not depend on those arguments at all.

    Examples
    --------
    >>> value, (du, dk) = value_and_grad(misfit, argnums=(0, 1))(u, k)
    """
    positions: list[Any] = np.ravel(argnums).tolist()

    @wraps(function)
    def with_gradient(*arguments: Any, **keywords: Any) -> tuple[Any, Any]:
        if not all(isinstance(k, int) and -len(arguments) <= k < len(arguments) for k in positions):
            raise TricoreError(f"argnums is {argnums!r}, but the call has {len(arguments)} positional argument(s).")
        outputs, run = _reverse(function, arguments, keywords, [k % len(arguments) for k in positions], memory)
        if has_aux and not (isinstance(outputs, tuple | list) and len(outputs) == 2):
            raise TricoreError(f"With has_aux, the function must return a pair, and not {outputs!r:.80}.")
        value, run.outputs = (outputs[0], run.outputs[0]) if has_aux else (outputs, run.outputs)
        if kind_of(value) is None:
            raise TricoreError(
                f"The function must return one real number, and not {value!r:.80}. For others, use tc.vjp."
            )
        if not isinstance(run.outputs, ActiveNumber):
            raise TricoreError(
                "The function's value does not depend on the arguments that it is differentiated by. It works on "
                "copies of them, so it must use its own parameters, and not the fields that were passed."
            )
        gradients = Pullback(run)(1.0)
        return outputs, gradients[0] if isinstance(argnums, Integral) else gradients

    return with_gradient


def jvp(function: Callable[..., Any], arguments: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Run a function, and return its outputs with their derivatives in one direction. No values are kept.

    Parameters
    ----------
    function, arguments
        As for `vjp`, with the arguments in a tuple.
    tangents
        The direction: for each argument a field, an array or a number.

    Raises
    ------
    TricoreError
        As `vjp` does.

    Examples
    --------
    >>> traces, scattered = jvp(shoot, (velocity,), (perturbation,))
    """
    if not isinstance(arguments, tuple | list):
        raise TricoreError(
            "jvp takes the arguments as a tuple, and their tangents as another, as in jvp(f, (u,), (du,))."
        )
    run = TapedRun(tape := TangentTape(), arguments, range(len(arguments)))
    first = tape.first_pass

    def seed(name: Any, tangent: Any) -> None:
        if isinstance(name, Variable):
            first.derivative(name).set(tangent)
        elif isinstance(name, ActiveTable):
            first.derivatives[name] = table(_array(getattr(tangent, "values", tangent), name.values.shape, "an array"))
        else:
            first.derivatives[name] = _number(tangent)

    def tangent(name: Any) -> Any:
        if isinstance(name, Variable):
            return first.derivative(name)
        if isinstance(name, ActiveTraces):
            recorded = first.derivatives[name.samples].traces()
            return np.pad(recorded, [(0, 0), (name.samples.count - recorded.shape[1], 0)])[:, : name.count]
        if isinstance(name, ActiveTable):
            return first.derivatives[name].values
        return np.zeros_like(name) if isinstance(name, np.ndarray) else float(first.derivative_of(name))

    mapped(seed, run.inputs, tuple(tangents) if isinstance(tangents, list) else tangents)
    return run.call(function, {}), mapped(tangent, run.outputs)


def stop_gradient(value: Any) -> Any:
    """Return a number, or a copy of a field, that counts as a constant when derivatives are taken.

    Examples
    --------
    >>> dt = 0.4 / stop_gradient(fastest(u))
    >>> plt.imshow(stop_gradient(u))
    """
    if isinstance(value, Field):
        duplicate = Field(value.grid, value.name, value.type, value.wall_fields)
        if len(value.axes) < value.grid.ndim:
            with taping(None):
                duplicate.set(value)
        else:
            copy_without_derivative(
                duplicate, value, over=value.type.box and lower(value.type.box.slices, value.grid.ndim)
            )
        return duplicate
    if isinstance(value, ActiveTraces | ActiveTable):
        return value.values
    is_in_step = isinstance(value, TracedNumber) and not isinstance(value, ActiveNumber) and value.kind == "real"
    return StoppedNumber(value) if is_in_step else plain(value)
