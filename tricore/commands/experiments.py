"""`tricore overlap` and `tricore measure`."""

from dataclasses import asdict
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tricore.cli.console import print_result, progress, warn
from tricore.cli.decorators import AsJson, tool
from tricore_instrumentation.experiments.command_line import Command
from tricore_instrumentation.experiments.runner import Runner

Words = Annotated[
    list[str] | None, Argument(metavar="-- APP…", help="An app or a script, with its options, as in `-- wave -n 2`.")
]
Plot = Annotated[Path | None, Option(metavar="FILE.png", help="Draw the result, as PNG, SVG or PDF.")]
Unprotected = Annotated[
    bool, Option("--unprotected", help="Let every run change your real files. It is for where no sandbox can be made.")
]


def command_of(words: list[str] | None) -> Command:
    return Command.parse(words or [], entry_points(group="tricore.apps").names)


def check_outputs(plot: Path | None, table: Path | None = None) -> None:
    from tricore.io import check_output, check_plot

    if plot:
        check_plot(plot)
    if table:
        check_output(table, "--output", [".csv"])


@tool
def overlap(
    words: Words = None,
    repeat: Annotated[int, Option(min=1, metavar="N", help="Runs of each kind, of which medians are taken.")] = 3,
    region: Annotated[str | None, Option(metavar="NAME", help="The region that holds a script's time loop.")] = None,
    plot: Plot = None,
    unprotected: Unprotected = False,
    as_json: AsJson = False,
) -> None:
    """Measure how much communication each strategy hides, against communication and computation alone."""
    from tricore_instrumentation.experiments.overlap import overlap
    from tricore_instrumentation.experiments.tables import overlap_table

    command = command_of(words)
    check_outputs(plot)
    with Runner(unprotected, warn) as runner:
        result = overlap(command, runner, repeat, region, progress)
    print_result(asdict(result) if as_json else overlap_table(result))
    if plot:
        from tricore_instrumentation.experiments.plots import plot_overlap

        plot_overlap(result, str(command), plot)


@tool
def measure(
    words: Words = None,
    repeat: Annotated[int, Option(min=1, metavar="N", help="Runs of each case.")] = 5,
    sweep: Annotated[
        list[str] | None, Option(metavar="KEY=A,B,…", help="Try each value as --KEY, or in place of {KEY}. Repeatable.")
    ] = None,
    together: Annotated[
        bool, Option("--together", help="Move the sweeps in step, as for weak scaling, and not in every combination.")
    ] = False,
    warmup: Annotated[int, Option(min=0, metavar="N", help="Earlier runs of each case, which are not counted.")] = 1,
    region: Annotated[str | None, Option(metavar="NAME", help="Measure only the time in this region.")] = None,
    start: Annotated[
        float | None, Option("--from", metavar="S", help="Measure only from this second of a run on.")
    ] = None,
    end: Annotated[float | None, Option("--to", metavar="S", help="Measure only up to this second.")] = None,
    output: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the table.")] = None,
    plot: Plot = None,
    unprotected: Unprotected = False,
    as_json: AsJson = False,
) -> None:
    """Repeat a run for means with 95% intervals, and sweep its sizes, ranks, threads, strategies or devices."""
    from tricore_instrumentation.experiments.selection import Selection
    from tricore_instrumentation.experiments.sweeps import Design, measure, parse_sweeps
    from tricore_instrumentation.experiments.tables import measurement_table, write_measurement

    command = command_of(words)
    design = Design(parse_sweeps(sweep or []), together, repeat, warmup, Selection(region, start, end))
    check_outputs(plot, output)
    with Runner(unprotected, warn) as runner:
        result = measure(command, runner, design, progress)
    print_result(asdict(result) if as_json else measurement_table(result))
    if output:
        write_measurement(result, output)
    if plot:
        from tricore_instrumentation.experiments.plots import plot_measurement

        plot_measurement(result, plot)
