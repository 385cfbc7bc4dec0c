"""The results of `overlap` and `measure` as tables, for the terminal and as CSV."""

from pathlib import Path

from tricore_instrumentation.drafts import replacing
from tricore_instrumentation.experiments.estimates import Estimate
from tricore_instrumentation.experiments.overlap import Overlap
from tricore_instrumentation.experiments.sweeps import ENERGY, MIXED, Case, Measurement
from tricore_instrumentation.formatting import aligned, shown
from tricore_instrumentation.sensors.energy import MODEL
from tricore_instrumentation.spreadsheets import write_csv


def overlap_table(result: Overlap) -> str:
    table: list[list[str | None]] = [["", "seconds", "range", "hidden", "of peak"]]
    table[0].append("modelled J" if result.energy_source == MODEL else result.energy_source and "joules")
    for name, row in result.rows.items():
        shares = row.verdict, shown(row.share_of_peak, ".1%")
        spread = f"{min(row.samples):.3g}–{max(row.samples):.3g}"
        table.append([name, f"{row.seconds:.3f}", spread, *shares, shown(row.joules, ".4g")])
    return "\n".join([aligned(table), *result.notes])


def _with_interval(figure: Estimate | None) -> str | None:
    if figure is None:
        return None
    return f"{figure.mean:.4g}" + ("" if figure.interval is None else f" ± {figure.interval:.2g}")


def _headings(result: Measurement) -> dict[str, str]:
    modelled = "modelled " * (result.energy_source == MODEL)
    names = {key: {"rate": result.unit or ""}.get(key, key) for case in result.cases for key in case.figures}
    return {key: modelled * (key in ENERGY) + name for key, name in names.items()}


def _labels(result: Measurement, case: Case) -> dict[str, str | None]:
    """The leading columns, which tell a case from the others."""
    return {**case.settings, **({"energy by": case.energy_method} if result.energy_source == MIXED else {})}


def _scaling(case: Case) -> list[str | None]:
    speedup, efficiency = shown(case.speedup, ".2f"), shown(case.efficiency, ".0%")
    if not (case.speedup_interval and case.efficiency_interval):
        return [speedup, efficiency]
    return [f"{speedup} ± {case.speedup_interval:.2f}", f"{efficiency} ± {100 * case.efficiency_interval:.0f}"]


def measurement_table(result: Measurement) -> str:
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


def write_measurement(result: Measurement, path: Path) -> None:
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
    with replacing(path) as draft:
        write_csv(draft, [*header, "runs", "speedup", "efficiency", "speedup ci95", "efficiency ci95"], rows)
