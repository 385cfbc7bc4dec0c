"""What a shot's run says of itself."""

from math import prod
from pathlib import Path

from tricore.cli import Report
from tricore_apps.wave.acoustic import Solution
from tricore_apps.wave.model import Model
from tricore_apps.wave.options import listed
from tricore_apps.wave.shot import Shot


def describe(model: Model, shot: Shot, solution: Solution, output: Path | None, plot: Path | None) -> Report:
    grid, traces = solution.grid, solution.traces
    peak = None if traces is None else float(abs(traces).max())
    result = {
        "shape": model.shape,
        "spacing": model.spacing,
        "absorb": shot.absorb,
        "order": shot.order,
        "dt": shot.dt,
        "steps": shot.steps,
        "frequency": shot.frequency,
        "delay": shot.delay,
        "source": shot.source,
        "receivers": len(shot.receivers),
        "peak_pressure": peak,
    }
    spacing = " × ".join(f"{h:g}" for h in (model.spacing if len(set(model.spacing)) > 1 else model.spacing[:1]))
    speeds = " to ".join(dict.fromkeys(f"{speed:.5g}" for speed in (model.slowest, model.fastest)))
    written = " and ".join(str(path) for path in (output, plot) if path)
    lines = [
        f"model: {model.name}, {' × '.join(map(str, model.shape))} points at {spacing} m, {speeds} m/s, "
        f"{shot.absorb} absorbing points around it",
        f"shot: {shot.frequency:g} Hz at {listed(shot.source)} m, {len(shot.receivers):,} receiver(s), "
        f"{shot.steps:,} steps of {1000 * shot.dt:g} ms, peak pressure {peak or 0:.3g}",
        f"wrote {written}" if written else "wrote nothing: add --output shot.h5 or --plot shot.png to keep the shot",
    ]
    return Report(
        grid,
        solution.seconds,
        prod(grid.shape) * shot.steps / solution.seconds / 1e9,
        "GPts/s",
        result,
        lines,
    )
