"""What an app needs to be a `tricore` command. Register it under the entry-point group `tricore.apps`."""

from tricore.cli.checkpoints import CheckpointEvery, CheckpointFile, Resume, checkpointing
from tricore.cli.commands import Report, app
from tricore.cli.console import inform, progress, warn
from tricore.cli.stopwatch import Stopwatch

__all__ = [
    "CheckpointEvery",
    "CheckpointFile",
    "Report",
    "Resume",
    "Stopwatch",
    "app",
    "checkpointing",
    "inform",
    "progress",
    "warn",
]
