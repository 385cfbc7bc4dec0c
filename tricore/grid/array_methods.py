"""What else makes a field act like an array: its reductions, its attributes, and NumPy's protocols."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tricore.errors import TricoreError
from tricore.grid import arithmetic, forms
from tricore.grid.elementwise import Elementwise, gathered
from tricore.grid.gathered_values import read_only
from tricore.language.numbers import evaluate
from tricore.runtime import windows

_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum}


def _on_gathered(name: str) -> Callable[..., Any]:
    def method(self: Elementwise, *arguments: Any, **options: Any) -> Any:
        return getattr(read_only(np.asarray(self)), name)(*arguments, **options)

    method.__doc__ = f"NumPy's `{name}` of the gathered values."
    return method


class ArrayMethods(Elementwise):
    """The part of `Field` that follows NumPy's methods."""

    # Reductions

    def sum(self, axis: Any = None, **options: Any) -> Any:
        """The sum of all values, as a number on every rank; or along NumPy's `axis`, as an array on every rank.

        Reals are added in float64. With any of NumPy's other options but `keepdims`, the field is gathered.

        >>> mass, profile = u.sum(), u.sum(axis=1)
        """
        return self._reduced("sum", axis, options)

    def max(self, axis: Any = None, **options: Any) -> Any:
        """The largest value, or NaN if there is one. It takes the same arguments as `sum`."""
        return self._reduced("max", axis, options)

    def min(self, axis: Any = None, **options: Any) -> Any:
        """The smallest value, or NaN if there is one. It takes the same arguments as `sum`."""
        return self._reduced("min", axis, options)

    def mean(self, axis: Any = None, **options: Any) -> Any:
        """The mean of the values, each with the same weight. It takes the same arguments as `sum`."""
        if _needs_numpy(options):
            return np.mean(np.asarray(self), axis, **options)
        total = self.sum(axis, **options)
        return total / (self.size // getattr(total, "size", 1))

    def any(self, axis: Any = None, **options: Any) -> Any:
        """Whether any value is not zero, as in `np.isnan(u).any()`. It takes the same arguments as `sum`."""
        return np.asarray(self).any(axis, **options) if _needs_numpy(options) else (self != 0).max(axis, **options) > 0

    def all(self, axis: Any = None, **options: Any) -> Any:
        """Whether no value is zero, as in `(u > 0).all()`. It takes the same arguments as `sum`."""
        return np.asarray(self).all(axis, **options) if _needs_numpy(options) else (self != 0).min(axis, **options) > 0

    def dot(self, other: Any) -> Any:
        """The sum of `conj(self) * other` over all points and components, in one sweep. It is NumPy's `vdot`.

        `other` is a field or an array of the same shape. Any other shape raises `TricoreError`.

        >>> norm = tc.sqrt(r.dot(r))
        """
        if np.shape(other) != self.shape:
            raise TricoreError(f"'{self.name}' has the shape {self.shape}, but its dot was given {np.shape(other)}.")
        return ((self.conj() if self.dtype.kind == "c" else self) * other).sum()

    def _reduced(self, name: str, axis: Any, options: dict[str, Any]) -> Any:
        self._refuse_in_kernel()
        if _needs_numpy(options):
            return _UFUNCS[name].reduce(np.asarray(self), axis, **options)
        if axis is None and not options.get("keepdims"):
            return arithmetic.reduced(name, *self._terms())
        axes = np.lib.array_utils.normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        self._compute()
        result = windows.reduce_along(self, _UFUNCS[name], axes)
        result = result.astype(self.dtype) if self.dtype.kind in "fc" else result
        return result if options.get("keepdims") else result.squeeze(axes)[()]

    # Shape and type

    @property
    def ndim(self) -> int:
        """The length of `shape`."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of values, on all ranks."""
        return prod(self.shape)

    @property
    def T(self) -> NDArray[Any]:
        """The gathered values, transposed, as for `plt.imshow(u.T, origin="lower")`."""
        return read_only(np.asarray(self)).T  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def real(self) -> Any:
        """The real parts, as a new field."""
        return self._apply("real", (self,))

    @property
    def imag(self) -> Any:
        """The imaginary parts, as a new field."""
        return self._apply("imag", (self,))

    def conj(self) -> Any:
        """The complex conjugates, as a new field."""
        return self._apply("conjugate" if self.dtype.kind == "c" else "positive", (self,))

    conjugate = conj

    std, var, argmax, argmin, cumsum = map(_on_gathered, ("std", "var", "argmax", "argmin", "cumsum"))
    ravel, flatten, reshape, tolist = map(_on_gathered, ("ravel", "flatten", "reshape", "tolist"))

    # NumPy's protocols

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """`np.asarray(u)` is `u.gather()`, and so is collective."""
        self._refuse_in_kernel()
        if copy is False:
            raise ValueError(f"The global values of '{self.name}' are always a copy. For a view, use its edit().")
        self._compute()
        return np.asarray(windows.gather(self), dtype)

    def __iter__(self) -> Iterator[Any]:
        values: NDArray[Any] = read_only(np.asarray(self))
        return iter(values)

    def __contains__(self, value: object) -> bool:
        return bool(np.any(self == value))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """A ufunc that kernels have gives a field. Any other works on the gathered values, and gives an array."""
        self._refuse_in_kernel()
        target, *others = options.get("out", (None,))
        is_for_field = isinstance(target, ArrayMethods)
        if (method == "at" and isinstance(inputs[0], ArrayMethods)) or (others and is_for_field):
            raise TricoreError(f"numpy.{ufunc.__name__} cannot write to '{self.name}' so. Use its set, or a kernel.")
        if method == "__call__" and forms.is_function(ufunc.__name__) and len(options) == is_for_field:
            if not is_for_field:
                return self._apply(ufunc.__name__, inputs)
            target._compute()
            if terms := target._combine(ufunc.__name__, inputs):
                target._write(terms, None, may_narrow=False)
                return target
        on_host = {name: gathered(value) for name, value in options.items()}
        result = getattr(ufunc, method)(*map(gathered, inputs), **on_host)
        if is_for_field:
            target.set(result)
        return target if is_for_field else result

    def __array_function__(self, function: Any, types: object, arguments: Any, options: Any) -> Any:
        """Keep a few of NumPy's functions where the fields live. The others gather them, or call their methods."""
        self._refuse_in_kernel()
        result: Any = NotImplemented
        if function in (np.zeros_like, np.ones_like, np.empty_like) and arguments:  # They need none of the values.
            return function(np.empty(self.shape, self.dtype), *arguments[1:], **options)
        if not options:
            are_alike = all(isinstance(a, ArrayMethods) and a.runtime is self.runtime for a in arguments)
            if function is np.where and len(arguments) == 3:
                result = self._apply("where", arguments)
            elif function is np.angle and len(arguments) == 1:
                result = self._apply("angle", arguments)
            elif function is np.vdot and are_alike and arguments[0].shape == arguments[1].shape:
                result = arguments[0].dot(arguments[1])
            elif function is np.linalg.norm and len(arguments) == 1:
                result = evaluate("sqrt", (abs(self * 1.0) ** 2).sum())
        if result is NotImplemented:
            return getattr(function, "__wrapped__", function)(*arguments, **options)
        return result

    def __copy__(self) -> Self:
        return self.copy()  # type: ignore[attr-defined, no-any-return]

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __reduce__(self) -> NoReturn:
        raise TricoreError(f"The field '{self.name}' cannot be pickled. Pickle its gather(), or use grid.save.")


def _needs_numpy(options: dict[str, Any]) -> bool:
    return any(value is not None for name, value in options.items() if name != "keepdims")
