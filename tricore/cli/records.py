"""The commands that read a record."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tricore.cli.commands import AsJson, tool
from tricore.cli.console import warn
from tricore.errors import TricoreError
from tricore_instrumentation.text import plain

if TYPE_CHECKING:
    from tricore_instrumentation import Record

Run = Annotated[Path, Argument(metavar="RUN", help="The folder that --record made.", show_default=False)]


def _read(run: Path) -> "Record":
    from tricore_instrumentation import read_record

    record = read_record(run)
    for problem in record.problems:
        warn(plain(problem))
    return record


@tool
def export(
    run: Run,
    format: Annotated[str, Option(metavar="perfetto|otf2|csv|hatchet", help="Which tools it is for.")] = "perfetto",
    output: Annotated[
        Path | None, Option(metavar="PATH", help="By default, the record's name with the format's ending.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a record for Perfetto, for Vampir and other OTF2 tools, for spreadsheets, or for Hatchet."""
    from tricore_instrumentation.export.formats import FORMATS, export_record

    if (format := format.lower()) not in FORMATS:
        raise TricoreError(f"--format is {format!r}, but must be one of: {', '.join(FORMATS)}.")
    record = _read(run)
    written = export_record(record, format, output or run.resolve().name + FORMATS[format][1])
    print(json.dumps({"output": str(written), "problems": record.problems}) if as_json else f"wrote {written}")
