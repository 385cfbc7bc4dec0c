"""`tricore wave`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tricore.cli import Report, app


def _option(panel: str, help: str, metavar: str | None = None) -> object:
    return Option(help=help, metavar=metavar, rich_help_panel=panel)


@app
def wave(
    vp: Annotated[
        str | None,
        _option(
            "Model",
            "Velocity in m/s: a number, a .npy file or raw float32. By default, layers and salt.",
            "M/S|FILE",
        ),
    ] = None,
    shape: Annotated[str | None, _option("Model", "Points per axis, depth last and fastest.", "NX,[NY,]NZ")] = None,
    spacing: Annotated[str | None, _option("Model", "Metres between points: one value, or one per axis.", "M")] = None,
    physics: Annotated[str, _option("Model", "The wave equation.", "acoustic")] = "acoustic",
    source: Annotated[
        str | None,
        _option("Shot", "Its position in metres. By default, in the middle near the top.", "X,[Y,]Z"),
    ] = None,
    receivers: Annotated[
        Path | None, _option("Shot", "One position on each line. By default, a line near the top.", "FILE")
    ] = None,
    frequency: Annotated[
        float | None,
        _option("Shot", "The Ricker wavelet's peak. By default, what the grid resolves well.", "HZ"),
    ] = None,
    delay: Annotated[float | None, _option("Shot", "The time of its centre. By default, 1.5 periods.", "S")] = None,
    time: Annotated[
        float | None, _option("Shot", "How long to record. By default, until the deepest echo is back.", "S")
    ] = None,
    steps: Annotated[int | None, _option("Shot", "Time steps, in place of --time.", "N")] = None,
    dt: Annotated[
        float | None, _option("Numerics", "The time step. By default, near the stability limit.", "S")
    ] = None,
    order: Annotated[int, _option("Numerics", "The even order of accuracy in space, from 2 to 16.", "N")] = 8,
    absorb: Annotated[
        int | None,
        _option("Numerics", "Points of absorbing layer outside the model. By default, by wavelength.", "N"),
    ] = None,
    dtype: Annotated[str, _option("Numerics", "float32 or float64.", "TYPE")] = "float32",
    output: Annotated[Path | None, _option("Output", "Write the traces as HDF5.", "FILE.h5")] = None,
    plot: Annotated[Path | None, _option("Output", "Draw the model and the shot.", "FILE.png")] = None,
) -> Report:
    """Model a seismic shot. With no options, over a built-in model with layers and a salt body."""
    # NumPy and LLVM load here, and not for --help.
    from tricore_apps.wave import acoustic, files, report
    from tricore_apps.wave.model import load_model
    from tricore_apps.wave.shot import plan_shot

    files.check(output, plot, inputs=[vp, receivers])
    model = load_model(vp, shape, spacing)
    shot = plan_shot(
        model,
        physics=physics,
        source=source,
        receivers=receivers,
        frequency=frequency,
        delay=delay,
        time=time,
        steps=steps,
        dt=dt,
        order=order,
        absorb=absorb,
    )
    solution = acoustic.shoot(model, shot, dtype)
    files.write(output, plot, model, shot, solution.traces)
    return report.describe(model, shot, solution, output, plot)
