"""Draw what `tricore measure` found: means, with their 95% intervals."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tricore_instrumentation.charts import BLUE, save
from tricore_instrumentation.sensors.energy import MODEL

TITLES = {
    "share_of_peak": "Share of peak",
    "joules": "Energy (J)",
    "nj_per_point": "nJ a point",
    "gflops_per_watt": "GFLOP/s per watt",
}
_OF_ENERGY = ("joules", "nj_per_point", "gflops_per_watt")
_COLOURS = (BLUE, "#dd8a1f", "#2f8f5b", "#9b4f96")


def draw(
    path: Path, title: str, keys: Sequence[str], rows: Mapping[str, Any], last: Callable[[Any], None] | None = None
) -> Path:
    """Plot the figures named by `keys`, with a row of panels for each of `rows`. `last` fills one more in each row."""
    source = next(measurement for groups in rows.values() for measurement in groups.values())["energy_source"]
    keys = [key for key in keys if source or key not in _OF_ENERGY]
    note = "no energy sensor" if source is None else "energy is modelled" if source == MODEL else f"energy by {source}"
    save(path, lambda: _figure(f"{title}; {note}", keys, rows, last))
    return path


def _figure(title: str, keys: Sequence[str], rows: Mapping[str, Any], last: Callable[[Any], None] | None) -> Figure:
    columns = len(keys) + bool(last)
    figure = Figure((max(7, 3.7 * columns), 0.9 + 3 * len(rows)), layout="constrained")
    figure.suptitle(f"{title}\nmeans, with 95% intervals", fontsize="medium")
    for row, (where, groups) in zip(figure.subplots(len(rows), columns, squeeze=False), rows.items(), strict=True):
        for panel, key in zip(row, keys, strict=False):
            _bars(panel, key, groups, where)
        if last:
            last(row[-1])
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    return figure


def _bars(panel: Any, key: str, groups: Mapping[str, Mapping[str, Any]], where: str) -> None:
    """`groups` has a measurement for each place along the axis. Each of its cases is a bar."""
    first = next(iter(groups.values()))
    width = 0.8 / len(first["cases"])
    for number, case in enumerate(first["cases"]):
        figures = [measurement["cases"][number]["figures"][key] for measurement in groups.values()]
        places = [k - 0.4 + width * (number + 0.5) for k in range(len(groups))]
        means, intervals = ([figure[part] for figure in figures] for part in ("mean", "interval"))
        label = ", ".join(case["settings"].values())
        panel.bar(places, means, 0.92 * width, yerr=intervals, capsize=2, color=_COLOURS[number], label=label)
    title = TITLES.get(key, first["unit"]) + ", modelled" * (key in _OF_ENERGY and first["energy_source"] == MODEL)
    panel.set_title(f"{where}\n{title}", fontsize="medium")
    panel.set_xticks(range(len(groups)), list(groups))
    panel.set_ylim(bottom=0)
    if key == "share_of_peak":
        panel.yaxis.set_major_formatter(PercentFormatter(1))
