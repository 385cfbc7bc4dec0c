"""Read and check the values of options."""

from math import isfinite

from tricore import TricoreError

#: Wide enough for anything from ultrasound to planets, in metres and seconds.
_SMALLEST, _LARGEST = 1e-12, 1e12


def numbers(flag: str, text: str, counts: tuple[int, ...], example: str) -> tuple[float, ...]:
    """A list such as 500,174, whose length is one of `counts`."""
    try:
        values = tuple(float(part) for part in text.strip("()[] ").lower().replace("x", ",").split(","))
    except ValueError:
        values = ()
    if len(values) not in counts or not all(map(isfinite, values)):
        raise TricoreError(f"{flag} is {text!r}, but must be {example}.")
    return values


def require_positive(flag: str, value: float | None, or_zero: bool = False) -> None:
    if value is not None and not (_SMALLEST <= value <= _LARGEST or (or_zero and value == 0)):
        raise TricoreError(
            f"{flag} is {value}, but must be {'zero or ' * or_zero}positive, from {_SMALLEST:g} to {_LARGEST:g}."
        )


def listed(values: tuple[float, ...]) -> str:
    """The way that such a list is typed."""
    return ",".join(f"{value:.10g}" for value in values)
