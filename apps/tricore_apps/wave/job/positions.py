"""Parse a set of sources or receivers, given as a file, as ranges along the axes, as a line, or as a list."""

import re
from math import floor, prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore_apps.wave.job import parsers
from tricore_apps.wave.job.parsers import InvalidValue

Positions = Path | NDArray[np.float64]
LINE_KEYS = ("first", "step", "count")
_RANGES = re.compile(r"[-+\d.:eE\s]+(,[-+\d.:eE\s]+)+|[-+\d.\s]*:[-+\d.:\s]*")
_MOST_POSITIONS = 10**7


def parse_positions(value: Any) -> Positions:
    """Return an array (position, axis), or the path of a table, which is read once the model's axes are known."""
    if isinstance(value, str):
        return _ranges(value) if _RANGES.fullmatch(value) else parsers.path(value)
    if isinstance(value, dict):
        return _line(value)
    if not isinstance(value, list) or not value:
        raise InvalidValue("a file, ranges such as 0:4000:25,10, or a list of positions such as [[0, 10], [25, 10]]")
    positions = list(map(parsers.position, value if isinstance(value[0], list) else [value]))
    if len(set(map(len, positions))) > 1:
        raise InvalidValue("positions that all have the same number of coordinates")
    return np.array(positions)


def _ranges(text: str) -> NDArray[np.float64]:
    """Every combination of the axes' values, with x changing fastest: 0:4000:25,10 is a line at a depth of 10 m."""
    wanted = InvalidValue("X,Z or X,Y,Z, where each is a number or FIRST:LAST:STEP, such as 0:4000:25,10")
    try:
        axes = [list(map(parsers.number, part.split(":"))) for part in text.split(",")]
    except InvalidValue:
        raise wanted from None
    if len(axes) not in (2, 3) or any(len(axis) not in (1, 3) or axis[2:] == [0] for axis in axes):
        raise wanted
    spans = [axis if len(axis) == 3 else [*axis, *axis, 1] for axis in axes]
    counts = [floor(min(abs((last - first) / step), _MOST_POSITIONS) + 1e-6) + 1 for first, last, step in spans]
    _check_count(prod(counts))
    lines = [a + np.copysign(step, b - a) * np.arange(n) for (a, b, step), n in zip(spans, counts, strict=True)]
    return np.stack([along.T.ravel() for along in np.meshgrid(*lines, indexing="ij")], axis=1)


def _line(table: dict[str, Any]) -> NDArray[np.float64]:
    wanted = InvalidValue("a line with first = [X, Z], step = [DX, DZ] and a whole count; in 3-D, with Y and DY too")
    try:
        first, step, count = parsers.position(table["first"]), table["step"], parsers.count(table["count"])
        step = parsers.position(step if isinstance(step, list) else [step, *[0] * (len(first) - 1)])
    except (KeyError, InvalidValue):
        raise wanted from None
    if len(step) != len(first) or len(table) > len(LINE_KEYS):
        raise wanted
    _check_count(count)
    return np.asarray(first + np.outer(np.arange(count), step))


def _check_count(count: int) -> None:
    if count > _MOST_POSITIONS:
        raise InvalidValue(f"at most {_MOST_POSITIONS:,} positions. Steps are in metres")
