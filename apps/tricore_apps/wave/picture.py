"""A picture of the model and the shot."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from tricore_apps.wave.model import Model
from tricore_apps.wave.shot import Shot

#: Up to this many traces are drawn as curves, and more as an image.
_MOST_CURVES = 12
#: The direct wave would drown the reflections, so the strongest samples are clipped.
_CLIP_PERCENTILE = 94


def draw(model: Model, shot: Shot, traces: NDArray[Any]) -> Figure:
    figure = Figure(figsize=(10, 10), dpi=120, layout="constrained")
    above, below = figure.subplots(2, 1, height_ratios=(2, 3))
    _model(figure, above, model, shot)
    times = np.arange(traces.shape[1]) * shot.dt
    if len(traces) <= _MOST_CURVES:
        for position, trace in zip(shot.receivers, traces, strict=True):
            below.plot(times, trace, linewidth=1, label=", ".join(f"{metres:g}" for metres in position))
        below.set(xlabel="time (s)", ylabel="pressure")
        below.legend(title=f"receiver at {', '.join(model.axes)} (m)", fontsize="small")
    else:
        _gather(figure, below, model, shot, traces)
    below.set_title(f"Shot record, {shot.frequency:g} Hz Ricker wavelet")
    return figure


def _model(figure: Figure, axes: Axes, model: Model, shot: Shot) -> None:
    """In 3-D, the vertical section through the source."""
    title, section = f"Velocity model: {model.name}", []
    if len(model.shape) == 3:
        y = round(shot.source[1] / model.spacing[1])
        title, section = f"{title}, at y = {y * model.spacing[1]:g} m", [slice(y, y + 1)]
    velocity = model.velocity[(slice(None), *section, slice(None))].reshape(model.shape[0], model.shape[-1])
    dx, dz = model.spacing[0], model.spacing[-1]
    extent = (-dx / 2, model.extent[0] + dx / 2, model.extent[-1] + dz / 2, -dz / 2)
    figure.colorbar(axes.imshow(velocity.T, extent=extent, aspect="auto"), label="velocity (m/s)")

    shown = shot.receivers[:: -(-len(shot.receivers) // 50)]
    marks: dict[str, Any] = {
        "linestyle": "",
        "markeredgecolor": "black",
        "markeredgewidth": 0.5,
        "clip_on": False,
    }
    axes.plot(shown[:, 0], shown[:, -1], marker="v", color="white", markersize=6, label="receivers", **marks)
    axes.plot(shot.source[0], shot.source[-1], marker="*", color="red", markersize=16, label="source", **marks)
    axes.set(xlabel="x (m)", ylabel="depth (m)")
    axes.set_title(title, parse_math=False, pad=10)
    axes.legend(loc="lower left", fontsize="small")


def _gather(figure: Figure, axes: Axes, model: Model, shot: Shot, traces: NDArray[Any]) -> None:
    axis = int(np.ptp(shot.receivers, axis=0).argmax())
    x, label = shot.receivers[:, axis], f"receiver {model.axes[axis]} (m)"
    if x[1] == x[0] or not np.allclose(np.diff(x), x[1] - x[0], rtol=0.01):
        x, label = np.arange(1.0, len(x) + 1), "receiver number"
    half, strength = (x[1] - x[0]) / 2, np.abs(traces)
    heard = strength[strength >= 1e-6 * strength.max()]
    clip = float(np.percentile(heard, _CLIP_PERCENTILE)) or 1.0
    extent = (x[0] - half, x[-1] + half, (shot.steps + 0.5) * shot.dt, -shot.dt / 2)
    image = axes.imshow(traces.T, extent=extent, aspect="auto", cmap="gray_r", vmin=-clip, vmax=clip)
    figure.colorbar(image, label="pressure", extend="both")
    axes.set(xlabel=label, ylabel="time (s)")
