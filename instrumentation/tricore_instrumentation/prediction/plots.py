"""The plot of modelled scaling."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, PercentFormatter, StrMethodFormatter

from tricore_instrumentation.charts import GREY, row_of_panels, save
from tricore_instrumentation.prediction.prediction import Prediction, describe_layout


def plot_scaling(prediction: Prediction, path: Path) -> None:
    save(path, lambda: _figure(prediction))


def _figure(prediction: Prediction) -> Figure:
    titles = {"seconds": "Time (s)", "speedup": "Speed-up", "efficiency": "Parallel efficiency"}
    layout, most = prediction.layout, max(points[-1].ranks for points in prediction.scaling.values())
    far = describe_layout(prediction.run.moved(layout.machine, most, layout.threads, layout.shape)).partition(" of ")[2]
    figure, axes = row_of_panels(3, f"{prediction.run.name}: modelled, not measured\n{far}", 3.8)
    for panel, (key, title) in zip(axes, titles.items(), strict=True):
        for name, points in prediction.scaling.items():
            panel.plot([p.ranks for p in points], [getattr(p, key) for p in points], "o-", ms=4, label=name)
        if key != "seconds":
            panel.plot([1, most], [1, most if key == "speedup" else 1], "--", color=GREY, label="ideal")
        panel.set(xlabel="ranks", xscale="log", yscale="linear" if key == "efficiency" else "log")
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.yaxis.set_major_formatter(StrMethodFormatter("{x:,.8g}"))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_minor_formatter(NullFormatter())
        panel.set_title(title, fontsize="medium")
    axes[2].set_ylim(bottom=0)
    axes[2].yaxis.set_major_formatter(PercentFormatter(1))
    axes[1].legend(fontsize="small", frameon=False)
    return figure
