"""Values from outside the record: `perf stat`, tables, JSON, and numbers that follow labels in any text."""

import csv
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tricore_instrumentation.advice.rule_files import Entry, is_number, read_text
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.formatting import plain

Values = dict[tuple[str, str], float]
"""Keyed by the value's normalised name, and by its subject's name, which is "" for the whole run."""
ExternalInput = str | os.PathLike[str] | Mapping[str, Any]

_MOST_BYTES = 1 << 26
_NUMBER = r"[-+]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?"
_UNCOUNTED = r"<not (?:counted|supported)>"
#: perf's `-I`, `-A` and `--per-core` put a time, or CPUs with their number, before each count.
_CPU_PREFIX = r"(?:CPU\d+{0}|[SN]\d+(?:-[A-Z][\w-]*)?{0}\d+{0})?"
_SEPARATOR = r"[,;\t|]"
_PERF_TEXT = re.compile(
    rf"\s*(?:\d+\.\d{{9}}\s+(?!seconds))?{_CPU_PREFIX.format(' +')}"
    rf"({_UNCOUNTED}|\d+(?:[.,'’ \xa0\u202f]\d+)*)\s+(?:\+- \S+ )?(?:(msec|ns|Joules|MiB|seconds) +)?(time elapsed|\S+)"
)
_PERF_CSV = re.compile(
    rf"\s*(?:\d+\.\d{{9}}{_SEPARATOR})?{_CPU_PREFIX.format(_SEPARATOR)}({_UNCOUNTED}|\d+(?:[.,]\d+)?)"
    rf"({_SEPARATOR})([A-Za-z]*)\2(\w+/[^/]*/\w*|[A-Za-z][^,;\t|]*)\2"
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")


class _Misread(ValueError):
    """A table has a cell that is ambiguous, repeated or not a number."""


def normalised(name: str) -> str:
    """Make `L1-dcache-loads:u`, `cpu_core/L1-dcache-loads/` and `l1_dcache_loads` the same name."""
    name = re.sub(r"^cpu\w*/([^/]*)/\w*$|:[ukhpPGH]+$", lambda found: found[1] or "", name.strip())
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def _count(text: str, has_decimals: bool) -> float:
    """Parse one of perf's numbers. It groups digits as the locale does, and only a figure with a unit has decimals."""
    found = re.fullmatch(r"(.*)[.,](\d{1,2}|\d{4,})" if has_decimals else r"(.*)[.,](\d{1,2})", text)
    return float(".".join(re.sub(r"\D", "", part) for part in (found.groups() if found else [text])))


def _perf_events(text: str) -> Iterator[tuple[str, float | None]]:
    is_report = re.search(r"Performance counter stats|^#\s+time\s.*counts", text[: 1 << 20], re.M)
    for line in (line[:1000] for line in text.split("\n")):
        with suppress(ValueError, KeyError):
            if line.startswith("{") and "counter-value" in line:
                row = json.loads(line)
                yield str(row["event"]), None if "<" in str(row["counter-value"]) else float(str(row["counter-value"]))
            elif found := _PERF_CSV.match(line):
                yield found[4], None if "<" in found[1] else float(found[1].replace(",", "."))
            elif is_report and (found := _PERF_TEXT.match(line)):
                yield found[3], None if "<" in found[1] else _count(found[1], bool(found[2]))


def _perf_stat(text: str) -> Values | None:
    """Counts of one event are summed, over CPUs, intervals and ranks. One that was not counted stays missing."""
    if "Performance counter stats" in text:  # The program's own output may come before it.
        text = text[text.index("Performance counter stats") :]
    events = list(_perf_events(text))
    found: Values = defaultdict(float)
    for event, count in events:
        if count is not None and is_number(count):
            found[normalised(event), ""] += count
    return dict(found) if events else None


def _of_mapping(given: Any) -> Values | None:
    if not isinstance(given, Mapping):
        return None
    parts = ((name, part if isinstance(part, Mapping) else {"": part}) for name, part in given.items())
    return {
        (normalised(str(name)), str(of)): float(v) for name, part in parts for of, v in part.items() if is_number(v)
    } or None


def _json(text: str) -> Values | None:
    try:
        return _of_mapping(json.loads(text))
    except (ValueError, RecursionError):
        return None


def _cell(text: str, group: str) -> float | None:
    """Parse a cell, or return None if it is not a number. `group` is the thousands separator."""
    text = re.sub(r"[\s'’]", "", text).replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([.,]\d+)?", text):
        text = text.replace(group, "")
    with suppress(ValueError):
        return value if is_number(value := float(text.replace(",", "."))) else None
    return None


def _table(text: str) -> Values | None:
    """Read CSV: either rows of a name and a value, or a column headed `subject` and then a column for each name."""
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    delimiter = max(";\t,", key=lambda sign: sum(sign in line for line in lines[-1000:]))
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return None
    if header := next((row for row in rows if row[1:] and normalised(row[0]) in ("subject", "region", "kernel")), None):
        below = rows[rows.index(header) + 1 :]
        cells = [(name, row[0], cell) for row in below for name, cell in zip(header[1:], row[1:], strict=False)]
    else:
        cells = [(row[0], "", row[1]) for row in rows if row[1:] and not any(row[2:])]
    group = "." if delimiter == ";" and any(re.search(r"\d,\d|\.\d{3}\.", cell) for *_, cell in cells) else ","
    values = [_cell(cell, group) for *_, cell in cells]
    if all(value is None for value in values):
        return None
    numbers = [cell.strip() for (*_, cell), value in zip(cells, values, strict=True) if value is not None]
    is_point_clear = any("." in cell and not _THOUSANDS.fullmatch(cell) for cell in numbers)
    found: Values = {}
    for (name, of, cell), value in zip(cells, values, strict=True):
        what = repr(name) + f" of {of!r}" * bool(of)
        if value is None:
            # Only a header may come before the first value, and have digits in it.
            if (found or header) and any(map(str.isdigit, cell)):
                raise _Misread(f"{what} is {cell!r}, which is not a number")
        elif delimiter == ";" and group == "," and not is_point_clear and _THOUSANDS.fullmatch(cell.strip()):
            raise _Misread(f"{what} is {cell}, where the point could mark thousands or decimals. Write it without one")
        elif (place := (normalised(name), of.strip())) in found:
            raise _Misread(f"{what} is given twice")
        else:
            found[place] = value
    return found


FORMATS: dict[str, Callable[[str], Values | None]] = {"json": _json, "perf-stat": _perf_stat, "csv": _table}


def read_values(given: ExternalInput, format: str = "") -> Values:
    if isinstance(given, Mapping):
        return _of_mapping(given) or {}
    text = read_text(Path(given), _MOST_BYTES)
    for name in [format] if format else FORMATS:
        try:
            if (found := FORMATS[name](text)) is not None:
                return found
        except _Misread as error:
            raise TricoreError(plain(f"In {given}, {error!s:.300}.")) from None
    what = format or "the output of `perf stat`, a JSON object of numbers, or CSV rows of a name and a number"
    raise TricoreError(plain(f"{given} holds no values. It must be {what}."))


@dataclass(frozen=True)
class Source:
    """A file of values that a rule file names in a `[source.NAME]` table. If it is absent, its values are missing."""

    file: Path
    format: str
    labels: dict[str, str]

    @classmethod
    def read(cls, entry: Entry) -> "Source":
        entry.only("file", "format", "labels")
        labels, name = entry.table("labels"), entry.text("file")
        if not name or "\0" in name:
            raise entry.error("`file` needs the name of a file", "file")
        if labels.values and "format" in entry.values:
            raise entry.error("give `format` or `labels`, and not both", "format")
        found = {key: labels.text(key) for key in labels.values}
        return cls(entry.file.parent / name, entry.choice("format", FORMATS, ""), found)

    def values(self) -> Values:
        if not os.path.isfile(self.file):  # noqa: PTH113  (Path's raises for a name that is too long.)
            return {}
        if not self.labels:
            return read_values(self.file, self.format)
        text, found = read_text(self.file, _MOST_BYTES), {}
        for name, label in self.labels.items():
            _, is_there, rest = text.rpartition(label or "\0")
            after = re.match(rf"[\s:=]*({_NUMBER})", rest[:200]) if is_there else None
            if after and is_number(value := float(after[1].replace(",", ""))):
                found[normalised(name), ""] = value
        return found
