"""The side of a trial that runs in the program's own processes."""

import json
import os
from dataclasses import asdict, dataclass, field
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

#: This environment variable holds the path of the trial's folder.
VARIABLE = "TRICORE_TRIAL"
_CONFIG = "config.json"


@dataclass(frozen=True)
class TrialConfig:
    settings: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    """Maps the real path of a source file to the changed copy that runs in its place."""
    examine: bool = False
    """Whether to write the fields' fingerprints, which takes time."""

    def write(self, folder: Path) -> None:
        (folder / _CONFIG).write_text(json.dumps(asdict(self)))


class Trial:
    """Each rank writes its output to `printed-RANK`, and one JSON object a line to `notes-RANK`."""

    def __init__(self, folder: Path, rank: int) -> None:
        self.folder, self._rank, self._process = folder, rank, os.getpid()
        self.config = TrialConfig(**json.loads((folder / _CONFIG).read_text()))

    def begin(self) -> None:
        """Make imports load the changed copies of source files, under the originals' names and with no bytecode."""
        if not self.config.sources:
            return
        usual = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if os.path.realpath(loader.path) not in self.config.sources:
                return usual(loader, name)
            return compile(self.source(Path(loader.path)), loader.path, "exec")

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]

    def source(self, path: Path) -> bytes:
        return Path(self.config.sources.get(os.path.realpath(path), path)).read_bytes()

    def capture_output(self) -> None:
        """Send standard output to this rank's file, or it would be mixed with other ranks' and with standard error."""
        with (self.folder / f"printed-{self._rank:08}").open("wb") as file:
            os.dup2(file.fileno(), 1)

    def note(self, **note: object) -> None:
        if os.getpid() == self._process:
            with (self.folder / f"notes-{self._rank:08}").open("a") as file:
                print(json.dumps(note), file=file)
