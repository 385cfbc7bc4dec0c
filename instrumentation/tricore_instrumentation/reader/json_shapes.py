"""Check JSON against a shape.

A shape is a type; a range of whole numbers; a frozenset of words; `[shape]`, for a list of any length; a tuple, for a
list of just those; `{str: shape}`, for any keys; a dictionary of keys, which may be absent if they end in "?"; or
`OrNone` or `Between`.
"""

from dataclasses import dataclass
from typing import Any

from tricore_instrumentation.formatting import plain

COUNT = range(1 << 63)


@dataclass(frozen=True)
class OrNone:
    shape: Any


@dataclass(frozen=True)
class Between:
    """Any number from `least` to `most`."""

    least: float
    most: float


AMOUNT, POSITIVE = Between(0, 1e30), Between(1e-30, 1e30)


class Misfit(ValueError):
    """Its message says which value is wrong."""


def check(value: Any, shape: Any, where: str) -> None:
    match shape:
        case OrNone(inner):
            return None if value is None else check(value, inner, where)
        case range():
            fits = type(value) is int and value in shape
        case Between(least, most):
            fits = type(value) in (int, float) and least <= value <= most
        case frozenset():
            fits = type(value) is str and value in shape
        case list() | tuple():
            fits = type(value) is list and (type(shape) is list or len(value) == len(shape))
            for k, item in enumerate(value if fits else ()):
                check(item, shape[0 if type(shape) is list else k], f"{where}[{k}]")
        case dict():
            if fits := type(value) is dict:
                _check_keys(value, shape, where)
        case _ if shape is float:  # Any at all, even NaN.
            fits = type(value) is float or (type(value) is int and abs(value) < 1e300)
        case _:
            fits = isinstance(value, shape)
    if not fits:
        found = f"a {type(value).__name__}" if type(value) in (list, dict) else repr(value)
        raise Misfit(f"{plain(where):.200} is {found:.60}")


def _check_keys(value: dict[str, Any], shape: dict[Any, Any], where: str) -> None:
    for key, inner in shape.items():
        for name in value if key is str else [key.removesuffix("?")]:
            if name in value:
                check(value[name], inner, f"{where}.{name}")
            elif name == key:
                raise Misfit(f"{where} has no {name}")
