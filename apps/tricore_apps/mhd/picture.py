"""A picture of the current and the vorticity."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from tricore_apps.mhd.cases import CASES
from tricore_apps.mhd.problem import Problem

_FORMULAS = {"current": "∇ × B", "vorticity": "∇ × u"}
_TICKS = {0: "0", np.pi: "π", 2 * np.pi: "2π"}


def draw(panels: Mapping[str, NDArray[Any]], problem: Problem) -> Figure:
    figure = Figure(figsize=(12, 5.3), dpi=120, layout="constrained")
    figure.suptitle(
        f"{CASES[problem.case].title} at t = {problem.time:.4g}: {problem.size} × {problem.size} points, "
        f"ν = {problem.viscosity:g}, η = {problem.resistivity:g}"
    )
    for axes, (name, values) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        peak, half = float(abs(values).max()) or 1.0, np.pi / len(values)
        closed, extent = np.pad(values, (0, 1), "wrap"), (-half, 2 * np.pi + half) * 2
        figure.colorbar(axes.imshow(closed.T, origin="lower", extent=extent, cmap="RdBu_r", vmin=-peak, vmax=peak))
        axes.set(title=f"{name.capitalize()}, {_FORMULAS[name]}", xlabel="x", ylabel="y")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(list(_TICKS), list(_TICKS.values()))
    return figure
