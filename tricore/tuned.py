"""The file of tuned settings: reading it, finding the entry for a run, and writing it."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from tricore.errors import TricoreError
from tricore.knobs import Values, checked
from tricore_instrumentation.formatting import settings_in_words

VERSION = 1
NAME = "tricore-tuned.toml"
_LARGEST_FILE = 1 << 22
_HEADING = "# Settings found by `tricore tune`. An entry without `options`, `machine` or `ranks` holds for any.\n"
#: Options that say how long or where a problem runs, or what is kept of it, and not which problem it is.
_INCIDENTAL = {
    *("--steps", "--time", "--iterations", "--tol", "--output", "--plot", "--checkpoint", "--checkpoint-every"),
    *("-n", "--ranks", "--threads", "--strategy", "--storage-order", "--model-watts"),
    *("--record", "--record-mode", "--record-functions"),
}
_INCIDENTAL_SWITCHES = {"--json", "--resume", "--record-allocations"}
_TYPES = {"program": str, "options": str, "machine": str, "ranks": int, "found": dict, "settings": dict}


def machine_name(processor: str, cpus: int | None) -> str:
    return f"{processor}, {cpus} CPUs"


@cache
def this_machine() -> str:
    from tricore_instrumentation.record.facts import processor

    return machine_name(processor(), os.cpu_count())


def problem(arguments: Sequence[str]) -> str:
    """The arguments that tell a program's problems apart, in a form that does not depend on their order."""
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    groups: list[list[str]] = [[]]
    for word in (rest := iter(words)):
        if word in _INCIDENTAL:
            next(rest, None)
        elif word in _INCIDENTAL_SWITCHES or (word[:2] == "-n" and word[2:].isdecimal()):
            continue
        elif word.startswith("--"):
            groups.append([word])
        else:
            groups[-1 if len(groups[-1]) == 1 else 0].append(word)
    return shlex.join(word for group in (groups[0], *sorted(groups[1:])) for word in group)


def program_name(script: str, file: Path) -> str:
    """A script's name in the file. It is relative if the script is beside or below it, so that they can move."""
    path, folder = Path(script).resolve(), file.resolve().parent
    return f"./{path.relative_to(folder)}" if path.is_relative_to(folder) else str(path)


@dataclass(frozen=True)
class Entry:
    program: str
    """An app's name, or a script's path."""
    options: str | None = None
    machine: str | None = None
    ranks: int | None = None
    found: dict[str, Any] = field(default_factory=dict)
    """When the settings were found, and with what gain. Only people read it."""
    settings: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return settings_in_words(self.settings)

    def values(self, file: Path) -> Values:
        return {key: checked(key, value, f"{file}: '{key}' of {self.program}") for key, value in self.settings.items()}

    def suits(self, arguments: Sequence[str], machine: str, ranks: int | None) -> bool:
        """Whether this entry applies to a run. `ranks` is None if the entry may still choose the rank count."""
        is_problem = self.options is None or problem(shlex.split(self.options)) == problem(arguments)
        has_ranks = self.ranks in (None, ranks or 1) or (ranks is None and "ranks" in self.settings)
        return is_problem and has_ranks and self.machine in (None, machine)


def read(file: Path) -> list[Entry]:
    """Read the file, and check all of its entries, whichever one is wanted."""
    import tomllib

    try:
        if file.stat().st_size > _LARGEST_FILE:
            raise TricoreError(f"{file} is larger than {_LARGEST_FILE >> 20} MiB, which is too much for settings.")
        document = tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise TricoreError(f"Cannot read the tuned settings in {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise TricoreError(f"{file} is not valid TOML: {error}. Mend it, or delete it.") from None
    version, runs = document.pop("version", None), document.pop("run", [])
    if type(version) is int and version > VERSION:
        raise TricoreError(f"{file} has version {version} of its format. Use a newer tricore, or TRICORE_TUNED=off.")
    if version != VERSION or document or not (isinstance(runs, list) and all(isinstance(run, dict) for run in runs)):
        raise TricoreError(f"{file} must hold `version = {VERSION}` and [[run]] tables, and nothing else.")
    return [_entry(run, file, number) for number, run in enumerate(runs, 1)]


def _entry(run: dict[str, Any], file: Path, number: int) -> Entry:
    for key, value in ({"program": None} | run).items():
        if type(value) is not _TYPES.get(key):
            raise TricoreError(
                f"{file}: [[run]] number {number} cannot have {key} = {value!r}. It needs the text `program`, and may "
                "have the texts `options` and `machine`, the number `ranks`, and the tables `settings` and `found`."
            )
    entry = Entry(**run)
    entry.values(file)
    try:
        shlex.split(entry.options or "")
    except ValueError as error:
        raise TricoreError(f"{file}: the options of [[run]] number {number} cannot be split: {error}.") from None
    return entry


def text(entries: Sequence[Entry]) -> str:
    import tomli_w

    runs = [{key: value for key, value in asdict(entry).items() if value is not None} for entry in entries]
    return _HEADING + tomli_w.dumps({"version": VERSION, "run": runs})
