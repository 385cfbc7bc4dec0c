"""What to record, and where."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tricore_instrumentation.errors import TricoreError, explaining_os_errors


@dataclass(frozen=True)
class Options:
    folder: Path
    has_timeline: bool = True
    functions: Sequence[str] = ()
    """Patterns of `module.function`. One that starts with "!" excludes."""
    allocations: bool = False
    stacks: bool = True


def check_free(folder: Path) -> None:
    """Raise a `TricoreError` unless the folder is new or empty, so that a record is never mixed with other files."""
    with explaining_os_errors(f"Cannot record in {folder}"):
        if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
            raise TricoreError(f"{folder} already exists, and a record never overwrites anything. Give a new name.")
