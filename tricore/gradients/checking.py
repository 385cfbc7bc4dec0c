"""`tc.check_gradient`: compare a gradient with differences of the function itself."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tricore.errors import NumericalError
from tricore.gradients.arguments import Copies, leaves, mapped
from tricore.gradients.transformations import value_and_grad
from tricore.grid.field import Field
from tricore.grid.held_points import hold
from tricore.language.tables import Table, table

#: The steps of the differences, relative to an argument's size. Which is best depends on the function's own rounding.
_STEPS = 10.0 ** np.arange(-1.5, -7, -1)


def _values(x: Any) -> Any:
    return x.values if isinstance(x, Table) else np.asarray(x)


def _as_table(x: Any) -> Any:
    return table(x) if isinstance(x, np.ndarray) else x


def _moved(x: Any, values: Any) -> Any:
    if isinstance(x, Field):
        x.set(values)
        return x
    return Table(values) if np.ndim(values) else float(values)


def check_gradient(
    function: Callable[..., Any], *arguments: Any, argnums: int | Sequence[int] = 0, tol: float | None = None
) -> float:
    """Check a function's gradient against central differences, in one random direction for each argument.

    Parameters
    ----------
    function, argnums
        As for `value_and_grad`. The function must give the same value whenever it is given the same arguments.
    arguments
        The point at which to check. The fields are gathered, so use a small grid.
    tol
        The relative error that is allowed. By default 1e-6, or 1e-2 if any field has single precision.

    Returns
    -------
    The largest relative error, each at the step that suits it best.

    Raises
    ------
    NumericalError
        If that is above `tol`. It names the argument.

    Examples
    --------
    >>> check_gradient(misfit, u, k, 0.1, argnums=(0, 1, 2))
    """
    positions: list[int] = np.ravel(argnums).tolist()
    arguments = tuple(mapped(_as_table, x) if k in positions else x for k, x in enumerate(arguments))
    _, gradients = value_and_grad(function, positions)(*arguments)
    is_single = any(isinstance(x, Field) and x.grid.dtype == np.float32 for x in leaves(arguments))
    allowed, random, worst = tol or (1e-2 if is_single else 1e-6), np.random.default_rng(0), 0.0

    def direction(x: Any, gradient: Any) -> Any:
        """Its signs are mostly the gradient's, so that the slope is not lost to cancellation."""
        values, slopes = _values(x), _values(gradient)
        parts = [
            np.where(part(slopes) < 0, -1, 1) * random.uniform(-0.5, 1, values.shape) for part in (np.real, np.imag)
        ]
        size = np.sqrt(np.mean(abs(values) ** 2)) or 1.0
        return size * (parts[0] + 1j * parts[1] if np.iscomplexobj(values) else parts[0])

    def value_at(position: int, towards: Any, step: float) -> float:
        given = Copies(arguments).arguments
        given[position] = mapped(lambda x, d: _moved(x, _values(x) + step * d), given[position], towards)
        for field in (x for x in leaves(given) if isinstance(x, Field)):
            hold(field)
        return float(function(*given))

    for position, gradient in zip(positions, gradients, strict=True):
        towards = mapped(direction, arguments[position], gradient)
        slope = sum(leaves(mapped(lambda g, d: np.vdot(_values(g), d).real, gradient, towards)))
        errors: list[tuple[float, float]] = []
        for step in _STEPS:
            difference = (value_at(position, towards, step) - value_at(position, towards, -step)) / (2 * step)
            error = abs(difference - slope) / (max(abs(difference), abs(slope)) or 1)
            errors.append((error if error == error else np.inf, difference))
            if error < allowed / 100:
                break
        error, difference = min(errors)
        if not error <= allowed:
            raise NumericalError(
                f"The gradient by argument {position} gives the slope {slope:.9g}, but differences give "
                f"{difference:.9g}: they differ by {error:.1e}, and {allowed:g} is allowed. Look for a kink at this "
                "point, a stop_gradient, a loose solve, or a field that one call of the function leaves changed."
            )
        worst = max(worst, float(error))
    return worst
