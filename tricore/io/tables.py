"""Tables of positions, as people type them and spreadsheets save them."""

import codecs
import csv
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore.cluster import world
from tricore.errors import TricoreError

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([ed][+-]?\d+)?", re.IGNORECASE)
_STARTS_LIKE_A_NUMBER = re.compile(r"[+-]?([.,]?\d|nan\b|inf\b)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
#: A spreadsheet's #N/A, #REF! or #DIV/0! is a broken value, and not the start of a comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")
_AXES = {"x": "x", "y": "y", "z": "z", "depth": "z"}
_OTHER_UNITS = {"km", "cm", "mm", "ft", "feet"}
_LARGEST_FILE = 1 << 28


class _Line(NamedTuple):
    number: int
    text: str


def read_positions(path: str | os.PathLike[str], axes: str) -> NDArray[np.float64]:
    """Read one position in metres from each line, with a column for each of `axes`, such as "xz".

    Commas, semicolons, tabs or spaces may separate the numbers, and a decimal comma is read where the separator
    is not a comma. Blank lines, # comments and titles are skipped. Under a header that names the axes, they may
    come in any order, among other columns. Anything that could be read in two ways is refused.
    """
    everything = [_Line(n, text.strip()) for n, text in enumerate(_read(Path(path)).splitlines(), start=1)]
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
    while lines and _is_title(_cells(lines[0].text, separator), len(names)):
        del lines[0]
    if not lines:
        raise TricoreError(f"{path} has no rows of numbers. Give one {','.join(axes)} on each line.")

    rows = []
    for number, text in lines:
        cells = _cells(text, separator)
        cells += [""] * (len(names) - len(cells))
        rows.append((number, [cells[names.index(axis)] for axis in axes]))
        if len(cells) > len(names) or _count_numbers(rows[-1][1]) < len(axes):
            commas = separator == "," and _count_numbers(cells) > len(names)
            raise TricoreError(
                f"{path}, line {number}, is {text[:80]!r}, but must hold just {','.join(axes)} as plain numbers."
                + " With decimal commas, separate them by semicolons." * commas
            )
    _check_marks(path, rows, separator)
    return np.array([[float(re.sub("[dD]", "e", cell.replace(",", "."))) for cell in cells] for _, cells in rows])


def _read(path: Path) -> str:
    try:
        if world.size() > 1 and path.exists() and not path.is_file():
            raise TricoreError(f"{path} is not an ordinary file, so several ranks cannot all read it.")
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise TricoreError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > _LARGEST_FILE:
        raise TricoreError(f"{path} is larger than {_LARGEST_FILE >> 20} MiB, which is too much for a table.")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Only titles could hold bytes that are not UTF-8, and they are skipped.
    text = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise TricoreError(f"{path} is not a text file. Save the table as CSV.")
    return text.replace("\N{MINUS SIGN}", "-").removesuffix("\x1a")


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

    return max((",", ";", "\t", None), key=fit)


def _is_title(cells: Sequence[str], width: int) -> bool:
    """Whether a row is text, and not numbers with a mistake in them."""
    telling = cells if len(cells) <= width else cells[:1]
    return not any(map(_STARTS_LIKE_A_NUMBER.match, telling))


def _words(text: str) -> list[str]:
    return re.findall("[a-z]+", text.lower())


def _names(line: _Line, separator: str | None, axes: str) -> list[str]:
    """If a line is a header, with cells like "x", "rec_x" or "Depth (m)": each column's axis, or "" for others."""
    cells = _cells(re.sub(r"\(.*?\)|\[.*?\]", "", line.text.lstrip("# ")), separator)
    names = [next((_AXES[word] for word in _words(cell) if word in _AXES), "") for cell in cells]
    is_prose = separator is None and line.text.startswith("#") and "" in names
    return names if all(names.count(axis) == 1 for axis in axes) and not is_prose else []


def _checked_names(path: object, header: _Line, separator: str | None, axes: str) -> list[str]:
    names, where = _names(header, separator, axes), f"{path}, line {header.number},"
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
