"""Tables of numbers, as people type them and spreadsheets save them."""

import codecs
import csv
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tricore.errors import TricoreError

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([ed][+-]?\d+)?", re.IGNORECASE)
_STARTS_LIKE_A_NUMBER = re.compile(r"[+-]?([.,]?\d|nan\b|inf\b)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_LARGEST_FILE = 1 << 28


def read_table(path: str | os.PathLike[str], columns: Sequence[str]) -> NDArray[np.float64]:
    """Read rows of numbers, one for each of the named columns.

    Commas, semicolons, tabs or spaces may separate them, and a decimal comma is read where the separator is not
    a comma. Blank lines, # comments and rows of text above the numbers are skipped. A header that names the
    columns may give them in any order. Anything that could be read in two ways is refused.
    """
    lines = [(n, line.split("#")[0].strip()) for n, line in enumerate(_read(Path(path)).splitlines(), start=1)]
    lines = [(n, line) for n, line in lines if line.strip(",;\t\"' ")]
    if not lines:
        raise TricoreError(f"{path} has no rows. Give one {','.join(columns)} on each line.")
    separator = _separator([line for _, line in lines], len(columns))
    rows = [(n, _cells(line, separator)) for n, line in lines]

    titles = []
    while rows and _is_text(rows[0][1]):
        titles.append(rows.pop(0)[1])
    if not rows:
        raise TricoreError(f"{path} has no rows of numbers. Give one {','.join(columns)} on each line.")
    for n, cells in rows:
        if len(cells) != len(columns) or not all(map(_NUMBER.fullmatch, cells)):
            raise TricoreError(
                f"{path}, line {n}, is {dict(lines)[n][:80]!r}, but must be {len(columns)} plain numbers: "
                f"{','.join(columns)}. With decimal commas, separate them by semicolons."
            )
    _check_marks(path, rows, separator)
    table = np.array([[float(re.sub("[dD]", "e", cell.replace(",", "."))) for cell in cells] for _, cells in rows])
    return table[:, _order(titles, columns)]


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise TricoreError(f"{path} is larger than {_LARGEST_FILE >> 20} MiB, which is too much for a table.")
        content = path.read_bytes()
    except OSError as error:
        raise TricoreError(f"Cannot read {path}: {error.strerror}.") from None
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Only titles could hold bytes that are not UTF-8, and they are skipped.
    text = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise TricoreError(f"{path} is not a text file. Save the table as CSV.")
    return text.replace("\N{MINUS SIGN}", "-").removesuffix("\x1a")


def _cells(line: str, separator: str | None) -> list[str]:
    if separator and '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    cells = [cell.strip().strip("\"'").strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _separator(lines: Sequence[str], count: int) -> str | None:
    """The one that turns the most lines into rows of numbers. None stands for any white space."""

    def rows(separator: str | None) -> int:
        split = (_cells(line, separator) for line in lines[:1000])
        return sum(len(cells) == count and all(map(_NUMBER.fullmatch, cells)) for cells in split)

    return max((",", ";", "\t", None), key=rows)


def _is_text(cells: Sequence[str]) -> bool:
    """Whether a row is a title or a header, and not numbers with a mistake in them."""
    words = [cell for cell in cells if cell]
    is_title = len(words[0].split()) > 1 and any(word.isalpha() and len(word) > 2 for word in words[0].split())
    return is_title or not any(map(_STARTS_LIKE_A_NUMBER.match, words))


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


def _order(titles: Sequence[Sequence[str]], columns: Sequence[str]) -> list[int]:
    """Where each column is, by the last header that names them all, as "x" or "X (m)"; else as given."""
    for cells in reversed(titles):
        names = [re.split(r"[^a-z]", cell.lower())[0] for cell in cells]
        if sorted(names) == sorted(columns):
            return [names.index(column) for column in columns]
    return list(range(len(columns)))
