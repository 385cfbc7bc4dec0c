"""`tricore analyze` and `tricore export`, and the options that all commands on a record share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import tricore_instrumentation as instrumentation
from tricore.cli.console import print_result, warn
from tricore.cli.decorators import AsJson, tool
from tricore.errors import TricoreError
from tricore_instrumentation.formatting import plain

Run = Annotated[Path, Argument(metavar="RUN", help="The folder that --record made, or an OTF2 anchor file.")]

ProbeFile = Annotated[
    Path | None,
    Option("--probe", metavar="FILE.json", help="`tricore probe --output` of the run's machine, for the roofline."),
]
Region = Annotated[
    str | None, Option(metavar="NAME", help="Judge only the time in this region. By default, the main loop is found.")
]
Start = Annotated[float | None, Option("--from", metavar="S", help="Judge only from this second of the record on.")]
End = Annotated[float | None, Option("--to", metavar="S", help="Judge only up to this second.")]


def probe_for(record: "instrumentation.Record", file: Path | None) -> dict[str, Any] | None:
    """Load the probe from `file`. Without one, use the record's, or else the one saved for the run's host."""
    from tricore.probes import saved_probes

    facts = next(iter(record.facts.values()))
    return saved_probes.read(file) if file else facts.get("probe") or saved_probes.of_host(facts["machine"]["host"])


@tool
def analyze(
    run: Run,
    region: Region = None,
    start: Start = None,
    end: End = None,
    probe: ProbeFile = None,
    as_json: AsJson = False,
) -> None:
    """Say where a run's time and energy went, who waited for whom, and why."""
    record = instrumentation.read_record(run)
    window = instrumentation.select_window(record, region, start, end)
    analysis = instrumentation.analyze(record, probe_for(record, probe), window)
    print_result(analysis.as_json() if as_json else analysis)


def read(run: Path) -> "instrumentation.Record":
    record = instrumentation.read_record(run)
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
    record = read(run)
    written = export_record(record, format, output or run.resolve().name + FORMATS[format][1])
    print_result({"output": str(written), "problems": record.problems} if as_json else f"wrote {written}")
