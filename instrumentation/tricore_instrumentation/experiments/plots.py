"""Pictures of experiments."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from tricore_instrumentation.experiments.overlap import Outcome, Overlap
from tricore_instrumentation.experiments.sweeps import WORKERS, Case, Measurement, workers
from tricore_instrumentation.sensors.energy import MODEL

STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "savefig.dpi": 130}
GREY, _BLUE = "#a0a6ad", "#2b6cb0"


def _energy_title(source: str | None) -> str:
    return f"Energy (J), {'modelled' if source == MODEL else f'by {source}'}"


def figure_of(count: int, title: str, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((max(6, 3.6 * count), height), layout="constrained")
    figure.suptitle(title, fontsize="medium", wrap=True)
    return figure, figure.subplots(1, count, squeeze=False, **options)[0]


def plot_overlap(result: Overlap, title: str, path: Path) -> None:
    rows: dict[str, Outcome] = {"communication alone": result.communication, "computation alone": result.computation}
    rows |= result.strategies
    panels = {"seconds": "Time (s)", "hidden": "Communication hidden", "share_of_peak": "Share of peak"}
    panels |= {"joules": _energy_title(result.energy_source)} if result.energy_source else {}
    with matplotlib.rc_context(STYLE):
        figure, axes = figure_of(len(panels), title, 3.2, sharey=True)
        for panel, (key, name) in zip(axes, panels.items(), strict=True):
            values, is_share = [getattr(row, key) for row in rows.values()], key in ("hidden", "share_of_peak")
            bars = panel.barh(list(rows), [value or 0 for value in values], color=[GREY] * 2 + [_BLUE] * 3)
            form = "{:.0%}" if is_share else "{:.3g}"
            panel.bar_label(bars, ["" if value is None else form.format(value) for value in values], padding=4)
            panel.set_title(name, fontsize="medium")
            panel.margins(x=0.2)
            if is_share:
                panel.set_xlim(0, 1.15)
                panel.xaxis.set_major_formatter(PercentFormatter(1))
        for place, row in enumerate(rows.values()):
            axes[0].plot(row.samples, [place + 0.3] * len(row.samples), "|", color="black", markersize=5)
        axes[0].set_xlabel("ticks: single runs", fontsize="small")
        axes[0].invert_yaxis()
        figure.savefig(path)


def _lines(result: Measurement) -> tuple[str, dict[str, list[tuple[Any, Case]]]]:
    """What goes along the axis, and a line for each choice of the other settings."""
    keys = list(result.cases[0].settings)
    along = [key for key in keys if key in WORKERS] or keys[:1]
    is_in_step = result.scaling == "weak"
    lines = defaultdict(list)
    for case in result.cases:
        place = workers(case) if result.scaling else case.settings[along[0]] if keys else "all runs"
        label = ", ".join(f"{key} {case.settings[key]}" for key in keys if key not in along and not is_in_step)
        lines[label].append((place, case))
    return " × ".join(along), {
        k: sorted(own, key=lambda p: p[0]) if result.scaling else own for k, own in lines.items()
    }


def _draw(panel: Any, key: str, label: str, points: Sequence[tuple[Any, Case]], is_joined: bool) -> None:
    points = [(place, case) for place, case in points if key in case.figures or hasattr(case, key)]
    figures = [case.figures.get(key) for _, case in points]
    values = [own.mean if own else getattr(case, key) for own, (_, case) in zip(figures, points, strict=True)]
    errors = [(own and own.interval) or 0 for own in figures]
    panel.errorbar(
        [place for place, _ in points], values, errors, fmt="o-" if is_joined else "o", capsize=3, label=label
    )


def plot_measurement(result: Measurement, path: Path) -> None:
    titles = {"seconds": "Time (s)", "rate": f"Rate ({result.unit})", "joules": _energy_title(result.energy_source)}
    panels = {key: title for key, title in titles.items() if key in result.cases[0].figures}
    if result.scaling:
        panels |= {"speedup": f"Speed-up, {result.scaling} scaling", "efficiency": "Parallel efficiency"}
    along, lines = _lines(result)
    places = sorted({place for points in lines.values() for place, _ in points})
    with matplotlib.rc_context(STYLE):
        figure, axes = figure_of(len(panels), f"{result.command}\nmeans, with 95% intervals", 3.6)
        for panel, (key, title) in zip(axes, panels.items(), strict=True):
            for label, points in lines.items():
                _draw(panel, key, label, points, is_joined=all(str(place)[:1].isdecimal() for place in places))
            if result.scaling:
                panel.set_xscale("log", base=2)
                panel.set_xticks(places, map(str, places))
                panel.xaxis.set_minor_locator(NullLocator())
            if key in ("speedup", "efficiency"):
                ideal = [place / places[0] if key == "speedup" else 1 for place in places]
                panel.plot(places, ideal, "--", color=GREY, label="ideal")
            panel.set(xlabel=along, ylim=(0, 1.08 * panel.get_ylim()[1]))
            panel.set_title(title, fontsize="medium")
            panel.margins(x=0.15)
        if result.scaling or len(lines) > 1:
            axes[-1].legend(fontsize="small", frameon=False)
        figure.savefig(path)
