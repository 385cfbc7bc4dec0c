"""What a function sees of its numbers, arrays and recorded traces while it is differentiated."""

import sys
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from tricore.errors import TricoreError
from tricore.language.graph import Kind
from tricore.language.numbers import TracedNumber, as_kind, compute
from tricore.language.tables import Table
from tricore.runtime.loop_trace import tracing
from tricore.runtime.points_state import Samples

_LIBRARIES = ("tricore", "numpy", "contextlib")
STOP_GRADIENT = "Take tc.stop_gradient first of whatever is to count as a constant, or is only for output."


def refusal(reason: str) -> TricoreError:
    """An error that names the user's line. `reason` completes a sentence whose subject is that line."""
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return TricoreError(
        f"A function that is differentiated ({Path(frame.f_code.co_filename).name}:{frame.f_lineno}) {reason}"
    )


class ActiveNumber(TracedNumber):
    """A number that has a value, and depends on the arguments of the function that is differentiated.

    Arithmetic on it goes on the tape, and comparisons give plain truth values. To a loop it is the constant
    `value` + (−0), and once the tape has ended it is like a float.
    """

    __slots__ = ("__weakref__", "tape")

    def __init__(self, tape: object, value: float = 0.0) -> None:
        super().__init__("add", (value, -0.0), "real")
        self.tape = tape

    @property
    def value(self) -> float:
        return self.operands[0]  # type: ignore[no-any-return]

    @value.setter
    def value(self, value: float) -> None:
        self.operands = float(value), -0.0

    def derived(self, op: str, operands: tuple[Any, ...], kind: Kind) -> Any:
        if tracing.step:
            return super().derived(op, operands, kind)
        if tracing.tape and kind == "real":
            return tracing.tape.compute(op, operands)
        return compute(op, kind, *map(plain, operands))

    def __float__(self) -> float:  # type: ignore[override]
        if is_active(self):
            raise refusal(
                "needs a number that depends on its arguments as a Python number, which would lose the derivative. "
                "Use arithmetic, Python's sum, and tricore's or NumPy's functions of single numbers, such as tc.sqrt. "
                f"{STOP_GRADIENT}"
            )
        return self.value

    def __array__(self, *_: object, **__: object) -> Any:
        return np.array(float(self))

    def __copy__(self, *_: object) -> "ActiveNumber":
        """The tape knows a number by its identity, so a copy would have no derivative."""
        return self

    __deepcopy__ = __copy__

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return float, (float(self),)

    def __round__(self, digits: int | None = None) -> Any:  # type: ignore[override]
        return round(float(self), digits)

    def __index__(self, *_: object) -> NoReturn:
        raise TypeError(f"The real number {float(self)} cannot be an index.")

    def __bool__(self) -> bool:  # type: ignore[override]
        return bool(self.value)

    def __format__(self, form: str) -> str:  # type: ignore[override]
        return format(self.value, form)

    def __repr__(self) -> str:
        return repr(self.value)


class StoppedNumber(TracedNumber):
    """In a loop's step, a number that equals another but has no derivative."""

    def __init__(self, number: TracedNumber) -> None:
        super().__init__("add", (number, -0.0), "real")


class ActiveTable(Table):
    """An array among the arguments. Its entries are active numbers, in a loop's step or outside one."""

    def __init__(self, tape: object, values: Any) -> None:
        super().__init__(np.array(values, np.float64, order="C"))
        self.tape = tape

    def __copy__(self, *_: object) -> "ActiveTable":
        return self

    __deepcopy__ = __copy__

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        if isinstance(index, tuple | TracedNumber) or not is_active(self):
            return super().__getitem__(index)
        row = self.checked(as_kind(index, "int"))
        columns = [(self, row, column) for column in range(self.values[row].size)]
        entries = [
            TracedNumber("lookup", c, "real") if tracing.step else tracing.tape.compute("lookup", c) for c in columns
        ]
        return entries if self.values.ndim > 1 else entries[0]

    def __array__(self, *_: object, **__: object) -> Any:
        if is_active(self):
            raise refusal(
                "uses an array among its arguments as a whole, which would lose the derivative. Index it, as in "
                "wavelet[k]; or pass a field in its place."
            )
        return self.values


class ActiveTraces:
    """What `Points.traces` returns under differentiation. The function can only return it."""

    def __init__(self, samples: Samples, values: Any) -> None:
        self.samples, self.count, self.values = samples, samples.count, values

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise refusal(
            "computes with recorded traces, which would lose the derivative. Return them, and use tc.vjp to compute "
            "the misfit outside the function."
        )

    __array__ = __getitem__ = __neg__ = __pow__ = __truediv__ = sum = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse


def is_active(value: object) -> bool:
    """Whether it is a number or a table of the tape that is running."""
    return isinstance(value, ActiveNumber | ActiveTable) and tracing.tape is not None and value.tape is tracing.tape.key


def plain(value: Any) -> Any:
    return value.value if isinstance(value, ActiveNumber) else value
