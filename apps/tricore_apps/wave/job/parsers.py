"""Read the value of a flag, which is text, or of a key in a job file, which may also be a number or a list."""

import re
from collections.abc import Callable, Iterable
from math import isfinite
from pathlib import Path
from typing import Any

#: Wide enough for anything from ultrasound to planets, in metres and seconds.
_SMALLEST, _LARGEST = 1e-12, 1e12
_MOST_POINTS = 2**20
_WITH_COMMA = re.compile(r"[+-]?\d+,\d+")


class Unfit(Exception):
    """Its message says what the value must be."""


def number(value: Any) -> float:
    if isinstance(value, str) and _WITH_COMMA.fullmatch(value.strip()):
        raise Unfit("a number with a decimal point, and no comma")
    try:
        if not isinstance(value, bool) and isfinite(result := float(value)):
            return result
    except (ValueError, TypeError, OverflowError):
        pass
    raise Unfit("a plain number, with no unit")


def positive(value: Any) -> float:
    if not _SMALLEST <= number(value) <= _LARGEST:
        raise Unfit(f"positive, from {_SMALLEST:g} to {_LARGEST:g}")
    return number(value)


def not_negative(value: Any) -> float:
    if not 0 <= number(value) <= _LARGEST:
        raise Unfit(f"zero or positive, up to {_LARGEST:g}")
    return number(value)


def whole(value: Any) -> int:
    if not not_negative(value).is_integer():
        raise Unfit("a whole number")
    return int(number(value))


def thickness(value: Any) -> int:
    if whole(value) >= _MOST_POINTS:
        raise Unfit(f"a number of points below {_MOST_POINTS:,}, such as 20")
    return whole(value)


def count(value: Any) -> int:
    if number(value) < 1:
        raise Unfit("a positive whole number")
    return whole(value)


def word(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise Unfit("a word in quotes")
    return value.strip().lower()


def words(value: Any) -> tuple[str, ...]:
    return tuple(map(word, value if isinstance(value, list) else word(value).split(",")))


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise Unfit("true or false, without quotes")
    return value


def path(value: Any) -> Path:
    if isinstance(value, Path):
        return value
    if not isinstance(value, str) or not value.strip() or re.search(r"[\0-\x1f]", value):
        raise Unfit("the name of a file (in a job file, put one with backslashes in single quotes)")
    return Path(value).expanduser() if value.startswith("~/") else Path(value)


def paths(value: Any) -> tuple[Path, ...]:
    return tuple(map(path, value if isinstance(value, list) else [value]))


def number_or_path(value: Any) -> float | Path:
    if isinstance(value, str) and not _WITH_COMMA.fullmatch(value):
        try:
            float(value)
        except ValueError:
            return path(value)
    return number(value)


def _several(value: Any, read: Callable[[Any], Any], counts: tuple[int, ...], wanted: str) -> tuple[Any, ...]:
    parts = re.split("[,x×]", value.strip("()[] ").lower()) if isinstance(value, str) else value
    try:
        values = tuple(map(read, parts if isinstance(parts, list) else [parts]))
    except Unfit:
        values = ()
    if len(values) not in counts:
        raise Unfit(wanted)
    return values


def position(value: Any) -> tuple[float, ...]:
    return _several(value, number, (2, 3), "X,Z or X,Y,Z in metres")


def spacing(value: Any) -> tuple[float, ...]:
    return _several(value, positive, (1, 2, 3), "a positive number of metres, or one for each axis")


def shape(value: Any) -> tuple[int, ...]:
    wanted = f"NX,NZ or NX,NY,NZ in positive whole numbers below {_MOST_POINTS:,}, such as 500,174"
    if max(counts := _several(value, count, (2, 3), wanted)) >= _MOST_POINTS:
        raise Unfit(wanted)
    return counts


def listed(values: Iterable[float]) -> str:
    """The way that such a list is typed."""
    return ",".join(f"{value:.10g}" for value in values)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
