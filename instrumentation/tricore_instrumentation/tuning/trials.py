"""Run the user's command with some changes, and measure its cost or collect its results."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import monotonic
from typing import Any

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.experiments.command_line import Command
from tricore_instrumentation.experiments.runner import Runner, short_name
from tricore_instrumentation.experiments.sweeps import figures
from tricore_instrumentation.formatting import settings_in_words
from tricore_instrumentation.reader.folder import read_record
from tricore_instrumentation.reader.model import Record
from tricore_instrumentation.rewrites import Change
from tricore_instrumentation.tuning import results
from tricore_instrumentation.tuning.trial_process import VARIABLE, TrialConfig

#: A trial is stopped after this multiple of the first run's time, plus these seconds.
_TIMEOUT_FACTOR, _TIMEOUT_SECONDS = 4, 20


@dataclass(frozen=True)
class Variant:
    """How a trial differs from the user's command. Variants add up, and the right-hand one overrides the other."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    """In the form of the file of tuned settings."""
    options: Mapping[str, str] = field(default_factory=dict)
    """The program's options, by their names without dashes."""
    environment: Mapping[str, str] = field(default_factory=dict)
    changes: tuple[Change, ...] = ()
    """Source changes, in order. Each applies to the text that the previous change of its file produced."""

    def __add__(self, other: "Variant") -> "Variant":
        settings = dict(self.settings)
        if "ranks" in other.settings:
            settings.pop("topology", None)
        for key, value in other.settings.items():
            is_table = isinstance(value, dict) and isinstance(settings.get(key), dict)
            settings[key] = settings[key] | value if is_table else value
        options, environment = {**self.options, **other.options}, {**self.environment, **other.environment}
        return Variant(settings, options, environment, self.changes + other.changes)

    def __str__(self) -> str:
        flags = (f"--{key} {value}" for key, value in self.options.items())
        variables = (f"{name}={value}" for name, value in self.environment.items())
        files = (f"a change to {path.name}" for path in self.sources)
        return "; ".join(filter(None, [settings_in_words(self.settings), *flags, *variables, *files]))

    @property
    def sources(self) -> dict[Path, Change]:
        """For each file, all its changes merged into one."""
        merged: dict[Path, Change] = {}
        for change in self.changes:
            first = merged.get(change.path)
            summary = f"{first.summary} {change.summary}" if first else change.summary
            merged[change.path] = replace(first or change, text=change.text, summary=summary)
        return merged


@dataclass(frozen=True)
class RecordedTrial:
    record: Record
    results: results.Results
    displaced: list[tuple[str, str, int]]
    """The program's own arguments that a setting overrode: the setting, the file and the line."""
    energy_source: str | None
    warnings: list[str]


class TrialRunner:
    def __init__(self, command: Command, runner: Runner, aim: str, writes: Sequence[Path] = ()) -> None:
        """`writes` names output files to compare even without a sandbox, which would otherwise find them."""
        self.command, self._runner, self._aim, self._writes = command, runner, aim, writes
        self._folder = runner.folder(command.invocation()) / "trial"
        #: The seconds that the latest run of each variant took, from start to end.
        self._lengths: dict[str, float] = {}
        self._limit: float | None = None
        self.runs = 0

    def length(self, variant: Variant) -> float:
        return self._lengths.get(repr(variant), max(self._lengths.values(), default=0))

    def cost(self, variant: Variant) -> float:
        """Run a variant, and return its seconds or joules without compiling."""
        return self._cost(self._run(variant, examine=False))

    def _cost(self, run: Mapping[str, Any]) -> float:
        if (cost := figures(run)["joules" if self._aim == "energy" else "seconds"]) is None:
            raise TricoreError(
                "--aim energy needs an energy sensor, and none can be read here: see `tricore doctor`. "
                "To aim at modelled energy, add --model-watts CORE+IDLE to the command after --."
            )
        return cost

    def examine(self, variant: Variant) -> RecordedTrial:
        """Record a run and collect its results. That slows the run, so its time is not used."""
        run, found = self._run(variant, examine=True), results.Results()
        self._cost(run)
        named = {path.resolve(): path for path in self._writes if path.is_file()}
        for path, copy in (named | self._runner.written).items():
            found |= results.of_file(copy, short_name(path))
        notes = [json.loads(line) for path in self._left("notes") for line in path.read_text().splitlines()]
        printed = "".join(path.read_text(errors="replace") for path in self._left("printed"))
        said = results.of_app(run["result"]) if "result" in run else results.of_text(printed, "printed", "printed")
        displaced = sorted({tuple(place) for note in notes for place in note.get("displaced", ())})
        record = read_record(self._folder / "record")
        found = results.of_fields(notes) | found | said
        return RecordedTrial(record, found, displaced, run["energy"]["source"], run["warnings"])

    def _left(self, kind: str) -> list[Path]:
        return sorted(self._folder.glob(f"{kind}-*"))

    def _prepare(self, variant: Variant, examine: bool) -> Command:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(exist_ok=True)
        copies = {os.path.realpath(path): self._folder / f"source-{k}.py" for k, path in enumerate(variant.sources)}
        for change, copy in zip(variant.sources.values(), copies.values(), strict=True):
            change.write(copy)
        sources = {path: str(copy) for path, copy in copies.items()}
        TrialConfig(dict(variant.settings), sources, examine).write(self._folder)
        command, ranks = self.command, variant.settings.get("ranks")
        for key, value in ({"ranks": ranks} if ranks else {}).items() | variant.options.items():
            command = command.with_setting(key, str(value))
        return command

    def _run(self, variant: Variant, examine: bool) -> dict[str, Any]:
        command = self._prepare(variant, examine)
        environment = {**variant.environment, VARIABLE: str(self._folder), "TRICORE_TUNED": "off"}
        environment |= {"TRICORE_RECORD": str(self._folder / "record")} if examine else {}
        start, self.runs = monotonic(), self.runs + 1
        run = self._runner.report(command, environment, self._limit)
        self._lengths[repr(variant)] = length = monotonic() - start
        self._limit = self._limit or _TIMEOUT_FACTOR * length + _TIMEOUT_SECONDS
        return run
