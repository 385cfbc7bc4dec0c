"""Split a table's text into rows of cells, and turn cells into numbers."""

import csv
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore.errors import TricoreError
from tricore.io.text import LONGEST_LINE, read_text

_MOST_LINES = 1 << 22
#: The separator and the number of columns are found from this many lines at the top.
_SAMPLE = 1000
#: None stands for any white space. A comma comes after the others, since it may also be a decimal mark.
_SEPARATORS = (";", "\t", ",", None)
_NUMBER = re.compile(r"[+-]?(\d++[.,]?\d*+|[.,]\d+)([ed][+-]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
#: A # starts a comment, except in a spreadsheet's #N/A or #DIV/0!, or in a column's name such as "shot #".
_COMMENT = re.compile(r"(^\s*+#|(?<![^\W\d])#(?![,;\t\"]))(?!N/?[ADV]\b|[A-Z/0]+[!?])")


class Line(NamedTuple):
    number: int
    text: str
    """What stands before any comment. It is empty if that is only separators."""
    comment: str


@dataclass(frozen=True)
class Sheet:
    """A table's lines, with the separator, the width and the first row that were inferred from them."""

    path: str | os.PathLike[str]
    lines: list[Line]
    separator: str | None
    width: int
    """The usual number of cells in a row."""
    first_row: int
    """The index in `lines` of the first row that has its numbers in the usual columns."""

    def cells(self, line: Line) -> list[str]:
        return split(line.text, self.separator)

    def error(self, line: Line, cause: str) -> TricoreError:
        shown = (line.text or f"#{line.comment}").strip()[:80]
        advice = " Save the file as UTF-8." if "\N{REPLACEMENT CHARACTER}" in shown else ""
        return TricoreError(f"{self.path}, line {line.number}, {shown!r}, {cause}{advice}")


def read_sheet(path: str | os.PathLike[str], count: int) -> Sheet:
    """Read a table whose rows hold at least `count` numbers."""
    lines = _lines(path)
    sample = [index for index, line in enumerate(lines) if line.text][:_SAMPLE]
    texts = [lines[index].text for index in sample]
    separator = max(_SEPARATORS, key=lambda separator: _score([split(text, separator) for text in texts], count))
    patterns = [tuple(map(is_number, split(text, separator))) for text in texts]
    # Among equally common patterns the last one wins, since exporters put their metadata above the table.
    common = Counter(pattern for pattern in reversed(patterns) if sum(pattern) >= count).most_common(1)
    if not common:
        return Sheet(path, lines, separator, count, len(lines))
    usual = common[0][0]
    return Sheet(path, lines, separator, len(usual), sample[patterns.index(usual)])


def _lines(path: str | os.PathLike[str]) -> list[Line]:
    content = read_text(path).replace("\N{MINUS SIGN}", "-")
    if sum(map(content.count, "\n\v\f\x1c\x1d\x1e\x85\u2028\u2029")) > _MOST_LINES:
        raise TricoreError(f"{path} has more than {_MOST_LINES:,} lines, which is too many for a table.")
    lines = []
    for number, text in enumerate(content.splitlines(), start=1):
        if len(text) > LONGEST_LINE:
            raise TricoreError(f"{path} has a line of more than {LONGEST_LINE:,} characters. Put one row on each line.")
        comment = ""
        if "#" in text and (mark := _COMMENT.search(text)):
            text, comment = text[: mark.start()], text[mark.end() :]
        # A spreadsheet writes an empty cell of a single column as "", which is a missing value and no blank line.
        if not text.strip(",;\t\"' \N{NO-BREAK SPACE}") and text != '""':
            text = ""
        if text or comment:
            lines.append(Line(number, text, comment))
    return lines


def _score(rows: Sequence[Sequence[str]], count: int) -> tuple[int, int, int, bool]:
    """Rate a separator by its rows: many with numbers, then few text cells, then one width, then a header above."""
    full = [index for index, cells in enumerate(rows) if sum(map(is_number, cells)) >= count]
    texts = sum(bool(cell) and not is_number(cell) for index in full for cell in rows[index])
    widths = {len(rows[index]) for index in full}
    has_header = bool(full and full[0] and len(rows[full[0] - 1]) == len(rows[full[0]]) > 1)
    return len(full), -texts, -len(widths), has_header


def split(text: str, separator: str | None) -> list[str]:
    """A line's cells, without their quotes and without empty cells at the end."""
    if separator and '"' in text and len(text) < csv.field_size_limit():
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    else:
        cells = text.split(separator)
    cells = [cell.strip().strip("\"'").strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def to_numbers(sheet: Sheet, lines: Sequence[Line], rows: Sequence[Sequence[str]]) -> NDArray[np.float64]:
    """The values of `rows`, whose cells all look like numbers and come from `lines`."""
    _check_marks(sheet, lines, rows)
    if sheet.width == 1:
        _check_not_numbered(sheet, lines, [cells[0] for cells in rows])
    return np.array([[float(cell.replace(",", ".").lower().replace("d", "e")) for cell in cells] for cells in rows])


def _check_marks(sheet: Sheet, lines: Sequence[Line], rows: Sequence[Sequence[str]]) -> None:
    """Refuse 1,500, and 1.500 among semicolons, unless the other numbers show that the mark is the decimal one."""
    marked = [(line, cell) for line, cells in zip(lines, rows, strict=True) for cell in cells if not cell.isdecimal()]
    unclear = [(line, cell) for line, cell in marked if _MAYBE_THOUSANDS.fullmatch(cell)]
    decimal = {mark for _, cell in marked for mark in ".," if mark in cell and not _MAYBE_THOUSANDS.fullmatch(cell)}
    if not decimal and not (sheet.separator == ";" and sheet.width > 1):
        decimal = {"."}
    for line, cell in unclear:
        mark = "," if "," in cell else "."
        if decimal != {mark}:
            raise sheet.error(
                line,
                f"has {cell}, which could be {float(cell.replace(',', '.')):g} or {cell.replace(mark, '')}. "
                "Write it without a thousands separator, or with other than three decimals.",
            )


def _check_not_numbered(sheet: Sheet, lines: Sequence[Line], column: Sequence[str]) -> None:
    """Refuse a column like 0,5 then 1,12 then 2,7. It could be decimals, or row numbers with integer values."""
    if len(column) < 3 or not all("," in cell for cell in column):
        return
    steps = np.diff([float(cell.partition(",")[0].rstrip("+-") or 0) for cell in column])
    if steps[0] > 0 and (steps == steps[0]).all():
        raise sheet.error(
            lines[1],
            "could be one number, or a row's number or time and its value. "
            "Write decimals with a point, or name the columns in a header.",
        )
