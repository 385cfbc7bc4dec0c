"""Tables of positions and of samples, as people type them and spreadsheets save them."""

import csv
import os
import re
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore.errors import TricoreError
from tricore.io.text import LONGEST_LINE, read_text

_MOST_LINES = 1 << 22
_NUMBER = re.compile(r"[+-]?(\d++[.,]?\d*+|[.,]\d+)([ed][+-]?\d+)?", re.IGNORECASE)
_STARTS_LIKE_A_NUMBER = re.compile(r"[+-]?([.,]?\d|nan\b|inf\b)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
#: A spreadsheet's #N/A, #REF! or #DIV/0! is a broken value, and not the start of a comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")
_AXES = {"x": "x", "y": "y", "z": "z", "depth": "z"}
_SEPARATORS = (",", ";", "\t", None)
_OTHER_UNITS = {"km", "cm", "mm", "ft", "feet"}
_SERIES = {"t": "time", "time": "time", "amplitude": "amplitude", "amp": "amplitude", "value": "amplitude"}
_SERIES_AXES = ("time", "amplitude")
_TIME_UNITS = {"ms": 1e-3, "msec": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "microseconds": 1e-6}


class _Line(NamedTuple):
    number: int
    text: str


def read_positions(path: str | os.PathLike[str], axes: str) -> NDArray[np.float64]:
    """Read one position in metres from each line, with a column for each of `axes`, such as "xz".

    Commas, semicolons, tabs or spaces may separate the numbers, and a decimal comma is read where the separator
    is not a comma. Blank lines, # comments and titles are skipped. Under a header that names the axes, they may
    come in any order, among other columns. Anything that could be read in two ways is refused.
    """
    return _table(path, _lines(path), axes)[0]


def read_series(path: str | os.PathLike[str]) -> tuple[NDArray[np.float64] | None, NDArray[np.float64]]:
    """Read (times, amplitudes) from a table like those of `read_positions`; with one column, (None, amplitudes).

    Times are in seconds, unless a header says that they are in ms or µs.
    """
    lines = _lines(path)
    try:
        table, above = _table(path, lines, _SERIES_AXES)
        if len(table) > 1 and (np.diff(table[:, 0]) > 0).all():
            words = _words(above.replace("\N{MICRO SIGN}", "u").replace("\N{GREEK SMALL LETTER MU}", "u"))
            return table[:, 0] * next((_TIME_UNITS[word] for word in words if word in _TIME_UNITS), 1), table[:, 1]
        trouble = TricoreError(f"{path} has two columns, but the first is not a rising series of times.")
    except TricoreError as error:
        trouble = error
    if any(_names(line, separator, _SERIES_AXES) for line in lines[:100] for separator in _SEPARATORS):
        raise trouble
    try:  # One column with decimal commas looks like two.
        return None, _table(path, lines, ("amplitude",))[0][:, 0]
    except TricoreError:
        if max(_count_numbers(re.split(r"[,;\s]+", line.text)) for line in lines[-3:] or [_Line(0, "")]) < 2:
            raise
        raise trouble from None


def _lines(path: str | os.PathLike[str]) -> list[_Line]:
    text = read_text(path).replace("\N{MINUS SIGN}", "-")
    if sum(map(text.count, "\n\v\f\x1c\x1d\x1e\x85\u2028\u2029")) > _MOST_LINES:
        raise TricoreError(f"{path} has more than {_MOST_LINES:,} lines, which is too many for a table.")
    lines = text.splitlines()
    if max(map(len, lines), default=0) > LONGEST_LINE:
        raise TricoreError(f"{path} has a line of more than {LONGEST_LINE:,} characters. Give one row on each line.")
    return [_Line(n, line.strip()) for n, line in enumerate(lines, start=1)]


def _table(path: object, everything: list[_Line], axes: Sequence[str]) -> tuple[NDArray[np.float64], str]:
    """The columns for `axes`, and the header or other line of text above them."""
    uncommented = (_Line(n, _COMMENT.sub("", text).strip()) for n, text in everything)
    lines = [line for line in uncommented if line.text.strip(",;\t\"' ")]
    separator = _separator([line.text for line in lines[:1000]], len(axes))

    first = next((n for n, text in lines if _count_numbers(_cells(text, separator)) >= len(axes)), 0)
    header = next((line for line in everything[:first][::-1] if _names(line, separator, axes)), None)
    if header:
        names = _checked_names(path, header, separator, axes)
        lines = [line for line in lines if line.number > header.number]
    else:
        names = list(axes)
    lines = list(dropwhile(lambda line: _is_title(_cells(line.text, separator), len(names)), lines))
    if not lines:
        raise TricoreError(f"{path} has no rows of numbers. Give one {','.join(axes)} on each line.")

    rows, places = [], [names.index(axis) for axis in axes]
    for number, text in lines:
        cells = _cells(text, separator)
        rows.append((number, [cells[place] if place < len(cells) else "" for place in places]))
        if len(cells) > len(names) or _count_numbers(rows[-1][1]) < len(axes):
            commas = separator == "," and _count_numbers(cells) > len(names)
            raise TricoreError(
                f"{path}, line {number}, is {text[:80]!r}, but must hold just {','.join(axes)} as plain numbers."
                + " With decimal commas, separate them by semicolons." * commas
            )
    _check_marks(path, rows, separator)
    if len(axes) == 1:
        _check_not_numbered(path, [cells[0] for _, cells in rows])
    table = np.array([[float(re.sub("[dD]", "e", cell.replace(",", "."))) for cell in cells] for _, cells in rows])
    if not np.isfinite(table).all():
        raise TricoreError(f"{path}, line {rows[np.isfinite(table).all(axis=1).argmin()][0]}, has too large a number.")
    above = header.text if header else next((text for _, text in everything[: rows[0][0] - 1][::-1] if text), "")
    return table, above if _count_numbers(above.split()) == 0 or header else ""


def _cells(text: str, separator: str | None) -> list[str]:
    if separator and '"' in text and len(text) < csv.field_size_limit():
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    else:
        cells = text.split(separator)
    cells = [cell.strip().strip("\"'").strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _separator(lines: Sequence[str], count: int) -> str | None:
    """The one that turns the most lines into rows of numbers. None stands for any white space."""

    def fit(separator: str | None) -> tuple[int, int]:
        rows = [_cells(line, separator) for line in lines]
        exact = sum(len(cells) == _count_numbers(cells) == count for cells in rows)
        return exact, sum(_count_numbers(cells) >= count for cells in rows)

    return max(_SEPARATORS, key=fit)


def _is_title(cells: Sequence[str], width: int) -> bool:
    """Whether a row is text, and not numbers with a mistake in them."""
    telling = cells if len(cells) <= width else cells[:1]
    return not any(map(_STARTS_LIKE_A_NUMBER.match, telling))


def _words(text: str) -> list[str]:
    return re.findall("[a-z]+", text.lower())


def _names(line: _Line, separator: str | None, axes: Sequence[str]) -> list[str]:
    """If a line is a header, with cells like "x", "rec_x" or "Depth (m)": each column's axis, or "" for others."""
    cells = _cells(re.sub(r"\([^()]*\)|\[[^][]*\]", "", line.text.lstrip("# ")), separator)
    known = _SERIES if "amplitude" in axes else _AXES
    names = [next((known[word] for word in _words(cell) if word in known), "") for cell in cells]
    is_prose = separator is None and line.text.startswith("#") and "" in names
    return names if all(names.count(axis) == 1 for axis in axes) and not is_prose else []


def _checked_names(path: object, header: _Line, separator: str | None, axes: Sequence[str]) -> list[str]:
    names, where = _names(header, separator, axes), f"{path}, line {header.number},"
    if "amplitude" in axes:
        return names
    if units := _OTHER_UNITS.intersection(_words(header.text)):
        raise TricoreError(f"{where} gives positions in {min(units)}. Convert them to metres.")
    if extra := set(names) - {"", *axes}:
        raise TricoreError(f"{where} has a column for {min(extra)}, but positions here are {','.join(axes)}.")
    return names


def _check_marks(path: object, rows: Sequence[tuple[int, Sequence[str]]], separator: str | None) -> None:
    """Refuse 1,500, and 1.500 among semicolons, unless another number shows that the mark is a decimal one."""
    marked = [(n, cell) for n, cells in rows for cell in cells if "," in cell or "." in cell]
    decimal = {"," if "," in cell else "." for _, cell in marked if not _MAYBE_THOUSANDS.fullmatch(cell)}
    for n, cell in marked:
        mark = "," if "," in cell else "."
        in_doubt = mark == "," or separator == ";" or "," in decimal
        if in_doubt and mark not in decimal:
            raise TricoreError(
                f"{path}, line {n}: {cell} could be {float(cell.replace(',', '.')):g} or {cell.replace(mark, '')}. "
                "Write it without a thousands separator, or with other than three decimals."
            )


def _check_not_numbered(path: object, column: Sequence[str]) -> None:
    """Refuse 0,5 then 1,12 then 2,7: whole numbers after their row's number look like decimals."""
    if len(column) > 2 and any(all(cell.startswith(f"{n},") for n, cell in enumerate(column, k)) for k in (0, 1)):
        raise TricoreError(
            f"{path}: {column[1]:.80} could be one number, or a row's number and its value. "
            "Write decimals with a point, and leave out the rows' numbers."
        )
