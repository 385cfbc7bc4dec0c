"""Find out whether a function reduces its arrays to one number, as `x.mean()` and `x[0]` do, and computes with it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NAMES = {"add": "sum or mean", "multiply": "product"}


def reductions_in(function: Callable[..., object], arrays: Sequence[NDArray[Any]]) -> list[str]:
    """Call a function, and name the reductions that it takes over its arrays, until it returns or raises.

    A reduction of a mask, or one that is compared with a number, only checks a range or ends an iteration, and is left
    out. Indexing some elements of an array counts as a reduction; indexing all of them is a loop, and does not.
    """
    taken: list[_Reduction] = []
    given = [_Watched.of(array, taken) if array.ndim else array for array in arrays]
    picks = []
    with suppress(Exception), np.errstate(all="ignore"):
        function(*given)
        picks = ["single element" for x in given if isinstance(x, _Watched) and 0 < len(x.indexed) < x.size]
    return [reduction.name for reduction in taken if not reduction.is_compared] + picks


class _Reduction(np.float64):
    """The number that a reduction gives."""

    name = ""
    is_compared = False

    def _compared(self, other: Any) -> np.float64:
        self.is_compared |= np.ndim(other) == 0  # A comparison with an array makes a mask.
        return np.float64(float(self))

    def __lt__(self, other: Any) -> Any:
        return self._compared(other) < other

    def __le__(self, other: Any) -> Any:
        return self._compared(other) <= other

    def __gt__(self, other: Any) -> Any:
        return self._compared(other) > other

    def __ge__(self, other: Any) -> Any:
        return self._compared(other) >= other


class _Watched(np.ndarray[Any, Any]):
    """An array, or what is computed from it point by point. It notes each reduction to one number."""

    taken: list[_Reduction] | None = None
    """The list to add reductions to. It is None in a view, which may hold a single point."""
    indexed: frozenset[float] = frozenset()
    """The values that have been taken out one at a time."""

    @classmethod
    def of(cls, array: NDArray[Any], taken: list[_Reduction]) -> "_Watched":
        watched = array.view(cls)
        watched.taken = taken
        return watched

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        if part.size == 1 and all(isinstance(k, int | np.integer | slice) for k in np.index_exp[index]):
            self.indexed |= {part.item()}
        return part

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        options = {
            name: tuple(map(_plain, value)) if name == "out" else _plain(value) for name, value in options.items()
        }
        result = getattr(ufunc, method)(*map(_plain, inputs), **options)
        if self.taken is None or not isinstance(result, np.ndarray | np.generic):
            return result
        if method == "reduce" and result.size == 1 < self.size and bool not in (self.dtype, result.dtype):
            reduction = _Reduction(result.real.item())
            reduction.name = _NAMES.get(ufunc.__name__, ufunc.__name__)
            self.taken.append(reduction)
            return reduction if isinstance(result, np.floating) else result
        is_pointwise = method == "__call__" and isinstance(result, np.ndarray) and result.ndim == self.ndim
        return _Watched.of(np.asarray(result), self.taken) if is_pointwise else result


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, _Watched) else value
