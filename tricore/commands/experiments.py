"""`tricore overlap` and `tricore measure`."""

from dataclasses import asdict
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tricore.cli.console import print_json, progress, warn
from tricore.cli.decorators import AsJson, tool
from tricore_instrumentation.experiments.command_line import Command
from tricore_instrumentation.experiments.runner import Runner
from tricore_instrumentation.formatting import aligned, shown
from tricore_instrumentation.sensors.energy import MODEL

if TYPE_CHECKING:
    from tricore_instrumentation.experiments.estimates import Estimate
    from tricore_instrumentation.experiments.sweeps import Case, Measurement

Words = Annotated[
    list[str] | None,
    Argument(metavar="-- APP…", help="An app or a script, with its options, as in `-- wave -n 2`.", show_default=False),
]
Plot = Annotated[Path | None, Option(metavar="FILE.png", help="Draw the result, as PNG, SVG or PDF.")]
Unprotected = Annotated[
    bool,
    Option("--unprotected", help="Let every run change your real files. It is for where no sandbox can be made."),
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
    from tricore.io import replacing
    from tricore_instrumentation.experiments.overlap import overlap

    command = command_of(words)
    check_outputs(plot)
    with Runner(unprotected, warn) as runner:
        result = overlap(command, runner, repeat, region, progress)
    rows = {"communication alone": result.communication, "computation alone": result.computation} | result.strategies
    table: list[list[str | None]] = [["", "seconds", "range", "hidden", "of peak"]]
    table[0].append("modelled J" if result.energy_source == MODEL else result.energy_source and "joules")
    for name, row in rows.items():
        shares = row.verdict, shown(row.share_of_peak, ".1%")
        spread = f"{min(row.samples):.3g}–{max(row.samples):.3g}"
        table.append([name, f"{row.seconds:.3f}", spread, *shares, shown(row.joules, ".4g")])
    if as_json:
        print_json(asdict(result))
    else:
        print(aligned(table), *result.notes, sep="\n")
    if plot:
        from tricore_instrumentation.experiments.plots import plot_overlap

        with replacing(plot) as draft:
            plot_overlap(result, str(command), draft)


def _with_interval(figure: "Estimate | None") -> str | None:
    if figure is None:
        return None
    return f"{figure.mean:.4g}" + ("" if figure.interval is None else f" ± {figure.interval:.2g}")


def _headings(result: "Measurement") -> dict[str, str]:
    from tricore_instrumentation.experiments.sweeps import ENERGY

    modelled = "modelled " * (result.energy_source == MODEL)
    names = {key: {"rate": result.unit or ""}.get(key, key) for case in result.cases for key in case.figures}
    return {key: modelled * (key in ENERGY) + name for key, name in names.items()}


def _labels(result: "Measurement", case: "Case") -> dict[str, str | None]:
    """What tells a case from the others."""
    from tricore_instrumentation.experiments.sweeps import MIXED

    return {**case.settings, **({"energy by": case.energy_method} if result.energy_source == MIXED else {})}


def _scaling(case: "Case") -> list[str | None]:
    speedup, efficiency = shown(case.speedup, ".2f"), shown(case.efficiency, ".0%")
    if not (case.speedup_interval and case.efficiency_interval):
        return [speedup, efficiency]
    return [f"{speedup} ± {case.speedup_interval:.2f}", f"{efficiency} ± {100 * case.efficiency_interval:.0f}"]


def _table(result: "Measurement") -> str:
    headings, keys = _headings(result), list(_labels(result, result.cases[0]))
    rows: list[list[str | None]] = [[*keys, *headings.values(), "range of seconds"]]
    rows[0] += [f"{result.scaling} speed-up", "efficiency"] if result.scaling else []
    for case in result.cases:
        time, figures = case.figures["seconds"], (_with_interval(case.figures.get(key)) for key in headings)
        rows.append([*_labels(result, case).values(), *figures, f"{time.least:.3g}–{time.most:.3g}"])
        rows[-1] += _scaling(case) if result.scaling else []
    count = len(result.cases[0].figures["seconds"].samples)
    basis = f"Means of {count} runs, ± their 95% interval." if count > 1 else "One run each, so the noise is unknown."
    return "\n".join([aligned(rows, len(keys)), basis, *result.notes])


def _write_table(result: "Measurement", path: Path) -> None:
    from tricore_instrumentation.spreadsheets import write_csv

    headings, parts = _headings(result), {"mean": "", "interval": " ci95", "least": " min", "most": " max"}
    header = [*_labels(result, result.cases[0]), *(name + end for name in headings.values() for end in parts.values())]
    rows = (
        [
            *_labels(result, case).values(),
            *(getattr(case.figures.get(key), part, None) for key in headings for part in parts),
            *(len(case.figures["seconds"].samples), case.speedup, case.efficiency),
            *(case.speedup_interval, case.efficiency_interval),
        ]
        for case in result.cases
    )
    write_csv(path, [*header, "runs", "speedup", "efficiency", "speedup ci95", "efficiency ci95"], rows)


@tool
def measure(
    words: Words = None,
    repeat: Annotated[int, Option(min=1, metavar="N", help="Runs of each case.")] = 5,
    sweep: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B,…", help="Try each value as --KEY, or in place of {KEY}. Repeatable."),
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
    from tricore.io import replacing
    from tricore_instrumentation.experiments.selection import Selection
    from tricore_instrumentation.experiments.sweeps import Design, measure, parse_sweeps

    command = command_of(words)
    design = Design(parse_sweeps(sweep or []), together, repeat, warmup, Selection(region, start, end))
    check_outputs(plot, output)
    with Runner(unprotected, warn) as runner:
        result = measure(command, runner, design, progress)
    if as_json:
        print_json(asdict(result))
    else:
        print(_table(result))
    if output:
        with replacing(output) as draft:
            _write_table(result, draft)
    if plot:
        from tricore_instrumentation.experiments.plots import plot_measurement

        with replacing(plot) as draft:
            plot_measurement(result, draft)
