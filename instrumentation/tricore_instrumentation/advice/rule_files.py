"""Read rule files: TOML with named tables, whose mistakes are reported with their file and line."""

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import webencodings

from tricore_instrumentation.advice.expressions import Expression, ExpressionError, parse
from tricore_instrumentation.advice.templates import Template
from tricore_instrumentation.errors import TricoreError, explaining_os_errors
from tricore_instrumentation.formatting import plain

VERSION = 1
SECTIONS = ("threshold", "metric", "source", "rule", "solution")
REQUIRED: Any = object()
_MOST_BYTES, _LONGEST_LINE, _LONGEST_STATEMENT = 1 << 18, 4000, 100


def read_text(path: Path, most_bytes: int) -> str:
    """Read UTF-8, or UTF-16 with a byte-order mark, and normalise the line endings."""
    with explaining_os_errors(f"Cannot read {path}"), path.open("rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise TricoreError(f"{path} is larger than {most_bytes >> 10:,} KiB, which is the most for such a file.")
    try:
        text: str = webencodings.decode(data, "utf-8", "strict")[0]
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise TricoreError(f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from None
    return re.sub("\r\n?", "\n", text)


def suggestion(name: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name[:80], list(known), 1))


def _statements(lines: list[str]) -> Iterator[tuple[tuple[str, ...], range]]:
    """Yield the keys and the lines of each header and assignment. tomllib gives no lines, so each is parsed alone."""
    table: tuple[str, ...] = ()
    start = 0
    for stop in range(1, len(lines) + 1):
        with suppress(tomllib.TOMLDecodeError):
            value: Any = tomllib.loads("\n".join(lines[start:stop]))
            keys: tuple[str, ...] = ()
            while isinstance(value, dict) and len(value) == 1:
                [(key, value)] = value.items()
                keys += (key,)
            if lines[start].lstrip().startswith("["):
                table, keys = keys, ()
            yield table + keys, range(start, stop)
            start = stop
        if stop - start > _LONGEST_STATEMENT:
            return


@dataclass(frozen=True)
class Entry:
    """One table of a rule file. Each getter checks a value's type, and raises an error that names its line."""

    file: Path
    path: tuple[str, ...]
    values: dict[str, Any]
    lines: list[str]

    @property
    def name(self) -> str:
        return self.path[-1]

    def line(self, key: str = "", fragment: str = "") -> int:
        """The line of a key, or else of the table. In a value of several lines, it is the line that has `fragment`."""
        wanted, best, where = (*self.path, key) if key else self.path, 0, range(1)
        for keys, lines in _statements(self.lines):
            if (shared := sum(keys[: k + 1] == wanted[: k + 1] for k in range(len(wanted)))) > best:
                best, where = shared, lines
        return 1 + next((k for k in where if fragment and fragment[:12] in self.lines[k]), where[0])

    def error(self, cause: str, key: str = "", fragment: str = "") -> TricoreError:
        owner = f"{self.path[0]} '{self.path[1][:80]}': " if len(self.path) > 1 else ""
        ending = "" if cause.endswith((".", "?")) else "."
        return TricoreError(plain(f"{self.file}, line {self.line(key, fragment)}: {owner}{cause}{ending}"))

    @contextmanager
    def blamed(self, key: str) -> Iterator[None]:
        """Turn an ExpressionError in the block into a TricoreError that names this key and its line."""
        try:
            yield
        except ExpressionError as error:
            raise self.error(f"in `{key}`, {error}", key, error.fragment) from None

    def only(self, *keys: str) -> None:
        for key in self.values:
            if key not in keys:
                hint = suggestion(key, keys) or f" The keys are {', '.join(keys)}."
                raise self.error(f"`{key[:80]}` is not a key here.{hint}", key)

    def get(self, key: str, default: Any = REQUIRED) -> Any:
        if key not in self.values and default is REQUIRED:
            raise self.error(f"it needs `{key}`")
        return self.values.get(key, default)

    def _checked(self, key: str, default: Any, what: str, passes: Callable[[Any], bool]) -> Any:
        value = self.get(key, default)
        if key in self.values and not passes(value):
            raise self.error(f"`{key}` must be {what}, and not {repr(value)[:60]}", key)
        return value

    def text(self, key: str, default: str = REQUIRED) -> str:
        return str(self._checked(key, default, "a text in quotes", lambda value: isinstance(value, str)))

    def texts(self, key: str, default: Collection[str] = REQUIRED) -> list[str]:
        def passes(value: Any) -> bool:
            return isinstance(value, str) or (isinstance(value, list) and all(isinstance(item, str) for item in value))

        found = self._checked(key, default, "a text in quotes, or a list of them", passes)
        return [found] if isinstance(found, str) else list(found)

    def number(self, key: str, default: float = REQUIRED) -> float:
        return float(self._checked(key, default, "a finite number", is_number))

    def flag(self, key: str, default: bool = REQUIRED) -> bool:
        return bool(self._checked(key, default, "true or false", lambda value: isinstance(value, bool)))

    def choice(self, key: str, options: Collection[str], default: str = REQUIRED) -> str:
        return str(self._checked(key, default, f"one of {', '.join(options)}", list(options).__contains__))

    def table(self, key: str) -> "Entry":
        """A nested table, which is empty if the key is absent."""
        values = self._checked(key, {}, "a table", lambda value: isinstance(value, dict))
        return replace(self, path=(*self.path, key), values=values)

    def expression(self, key: str, default: str = REQUIRED) -> Expression:
        with self.blamed(key):
            value = self.values.get(key)
            return parse(str(value).lower() if isinstance(value, bool) or is_number(value) else self.text(key, default))

    def template(self, key: str, default: str = REQUIRED) -> Template:
        with self.blamed(key):
            return Template(self.text(key, default))


def is_number(value: Any) -> bool:
    """Whether a value is a finite number. Booleans are not numbers."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300


def _parsed(path: Path, lines: list[str]) -> dict[str, Any]:
    for number, line in enumerate(lines, 1):
        if len(line) > _LONGEST_LINE:
            raise TricoreError(f"{path}, line {number}: it is longer than {_LONGEST_LINE:,} characters.")
    try:
        return tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        found, readable = re.search(r"\d+", place), [0, *(span.stop for _, span in _statements(lines))]
        # If tomllib gives no line, name the unclosed statement.
        last = found[0] if found else min(readable[-1] + 1, len(lines))
        raise TricoreError(plain(f"{path}, line {last}: this is not valid TOML: {cause[:200]}.")) from None
    except RecursionError:
        deepest = max(range(len(lines)), key=lambda k: lines[k].count("[") + lines[k].count("{"))
        raise TricoreError(f"{path}, line {deepest + 1}: lists or tables are nested too deeply.") from None


def read_document(path: str | os.PathLike[str]) -> dict[str, dict[str, Entry]]:
    """Read a rule file, and return the entries of each of SECTIONS by name."""
    lines = read_text(Path(path), _MOST_BYTES).split("\n")
    top = Entry(Path(path), (), _parsed(Path(path), lines), lines)
    if (version := top.number("version", VERSION)) != VERSION:
        hint = "Read it with a newer tricore" if version > VERSION else f"Write version = {VERSION}"
        raise top.error(f"this is version {version:g} of the rule format. {hint}", "version")
    top.only("version", *SECTIONS)
    found: dict[str, dict[str, Entry]] = {}
    for section in SECTIONS:
        if not isinstance(top.get(section, {}), dict):
            raise top.error(f"each {section} is a table with a name, as in [{section}.NAME]", section)
        tables = top.table(section)
        if section == "threshold":  # A threshold may be a bare number.
            levels = {name: v if isinstance(v, dict) else {"low": v} for name, v in tables.values.items()}
            tables = replace(tables, values=levels)
        for name, value in tables.values.items():
            if not isinstance(value, dict):
                raise tables.error(f"each {section} is a table with a name, as in [{section}.NAME]", name)
        found[section] = {name: tables.table(name) for name in tables.values}
    return found
