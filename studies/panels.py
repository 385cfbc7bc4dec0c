"""Draw what `tricore measure` found: means, with their 95% intervals."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tricore.io import replacing
from tricore_instrumentation.sensors.energy import MODEL

TITLES = {
    "share_of_peak": "Share of peak",
    "joules": "Energy (J)",
    "nj_per_point": "nJ a point",
    "gflops_per_watt": "GFLOP/s per watt",
}
_OF_ENERGY = ("joules", "nj_per_point", "gflops_per_watt")
_COLOURS = ("#2b6cb0", "#dd8a1f", "#2f8f5b", "#9b4f96")


@contextmanager
def sheet(path: Path, title: str, rows: int, columns: int) -> Iterator[Any]:
    """Rows of panels. The first panel's bars give the legend."""
    figure = Figure((max(7, 3.7 * columns), 0.9 + 3 * rows), layout="constrained")
    figure.suptitle(f"{title}\nmeans, with 95% intervals", fontsize="medium")
    panels = figure.subplots(rows, columns, squeeze=False)
    for panel in panels.flat:
        panel.spines[["top", "right"]].set_visible(False)
    yield panels
    handles, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)


def shown(keys: Sequence[str], measurement: Mapping[str, Any]) -> list[str]:
    """With no sensor and no model, there is no energy to draw."""
    return [key for key in keys if measurement["energy_source"] or key not in _OF_ENERGY]


def energy_note(measurement: Mapping[str, Any]) -> str:
    source = measurement["energy_source"]
    return "no energy sensor" if source is None else "energy is modelled" if source == MODEL else f"energy by {source}"


def bars(panel: Any, key: str, groups: Mapping[str, Mapping[str, Any]], where: str) -> None:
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
