"""The arrays that a field gives where NumPy would give a view. They are read-only, since a write would be lost."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.errors import TricoreError


def _on_a_copy(name: str) -> Callable[..., Any]:
    def operator(self: NDArray[Any], other: Any) -> Any:
        return getattr(np.ndarray, name)(self if self.flags.writeable else np.array(self), other)

    return operator


class GatheredValues(np.ndarray[Any, Any]):
    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.flags.writeable:
            raise TricoreError(
                "These values are a copy of a field's, so a write to them would be lost. Index the field once, as in "
                "u[3, 0] = 1 in place of u[:, 0][3] = 1. For an array of your own to change, take their .copy()."
            )
        super().__setitem__(key, value)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        if array is self:  # It was an operation's `out`.
            return self
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class IndexedValues(GatheredValues):
    """`u[0, :] += 1` applies the operator to a slice, and then assigns its result to the field. So a slice takes it."""

    __iadd__, __isub__, __imul__, __itruediv__ = map(_on_a_copy, ("__iadd__", "__isub__", "__imul__", "__itruediv__"))
    __ifloordiv__, __imod__, __ipow__ = map(_on_a_copy, ("__ifloordiv__", "__imod__", "__ipow__"))
    __ilshift__, __irshift__, __imatmul__ = map(_on_a_copy, ("__ilshift__", "__irshift__", "__imatmul__"))
    __iand__, __ior__, __ixor__ = map(_on_a_copy, ("__iand__", "__ior__", "__ixor__"))


def read_only(values: Any, kind: type[GatheredValues] = GatheredValues) -> Any:
    """A single value stays as it is."""
    if not isinstance(values, np.ndarray):
        return values
    view = values.view(kind)
    view.flags.writeable = False
    return view
