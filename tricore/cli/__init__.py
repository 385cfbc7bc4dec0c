"""What an app needs to be a `tricore` command. Register it under the entry-point group `tricore.apps`."""

from tricore.cli.commands import Report, app
from tricore.cli.console import progress, warn

__all__ = ["Report", "app", "progress", "warn"]
